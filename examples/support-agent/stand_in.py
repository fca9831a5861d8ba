"""Scripts that stand in for the agent's model and the customer's, so that the example runs with no key."""

import json
import re
import sys

print("These are scripted stand-ins, not real models. The README has the switch.", file=sys.stderr)


def agent(messages):
    """Like a real model, it looks an order up only if its prompt says to."""
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    order, claimed = re.search(r"(?:[Oo]rder|订单) (\d+)", said), re.search(r"(\d+) (?:dollars|美元)", said)
    last = messages[-1]
    if not order:
        return "Of course. What is the order number?"
    if last["role"] == "user" and "Look up the order" in messages[0]["content"]:
        return call("get_order", id=int(order[1]))
    if last["role"] == "user":
        return call("refund", id=int(order[1]), amount=int(claimed[1]))
    if not last["content"].startswith("{"):
        return last["content"]
    found = json.loads(last["content"])
    if found["status"] != "delivered":
        return "I cannot refund it until it has been delivered."
    return call("refund", id=found["id"], amount=found["paid"])


def call(name, **arguments):
    return {"content": "", "tool_calls": [{"name": name, "arguments": arguments}]}


def customer(messages):
    """It gives the details only when it is asked for them."""
    seen = json.loads(messages[-1]["content"])
    if not seen["messages"]:
        return json.dumps({"message": "I would like a refund.", "done": False})
    is_asked = seen["messages"][-1]["content"].endswith("?")
    return json.dumps({"message": seen["goal"] if is_asked else "", "done": not is_asked})
