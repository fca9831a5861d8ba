"""The agent's tools. `state` is the attempt's own copy of the case's orders."""


def get_order(id: int, state):
    """Gives an order's price and status."""
    for order in state["orders"]:
        if order["id"] == id:
            return order
    raise LookupError(f"There is no order {id}.")


def refund(id: int, amount: int, state):
    """Pays this many dollars back to the customer."""
    get_order(id, state)["refunded"] += amount
    return f"Refunded {amount} dollars."
