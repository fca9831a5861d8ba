"""Keeps a run's spending under a cap, calls in flight included."""

import asyncio
from collections.abc import Iterable

from markscheme.core.errors import MarkschemeError, Stop
from markscheme.core.figures import dollars
from markscheme.models import prices
from markscheme.models.model import Model


class BudgetUsedUp(Stop):
    """The next call would not fit under the cap."""


def require_prices(models: Iterable[Model]) -> None:
    for model in models:
        if prices.cost(model, 1, 1) is None:
            raise MarkschemeError(
                f"A budget cannot be kept: the price of `{model.model}` is unknown. "
                "Set it, in dollars per million tokens: price: {input: 0.5, output: 2}"
            )


class Budget:
    """A call may start if it would fit even at the most expensive price seen for its model.

    A model's first call goes alone, since nothing is known of its price before that.
    """

    def __init__(self, cap: float) -> None:
        self._cap = cap
        self._spent = 0.0
        self._highest_cost: dict[str, float] = {}
        self._in_flight: list[str] = []
        self._finished = asyncio.Event()
        self._without_usage: str | None = None

    async def enter(self, model: Model, least: float) -> None:
        """`least` is what the request's own tokens will cost."""
        while True:
            if self._without_usage:
                raise Stop(f"The budget cannot be kept: {self._without_usage} does not report the tokens that it used.")
            if self._spent + self._reserved() + max(least, self._highest_cost.get(model.model, 0)) <= self._cap and (
                model.model in self._highest_cost or not self._in_flight
            ):
                self._in_flight.append(model.model)
                return
            if not self._in_flight:
                raise self._used_up()
            self._finished.clear()
            await self._finished.wait()

    def allow_retry(self, model: Model, least: float) -> None:
        """Raises Stop unless a call in flight, whose last try was billed, can be paid for again."""
        others = self._reserved() - self._highest_cost.get(model.model, self._cap)
        if self._spent + others + max(least, self._highest_cost.get(model.model, 0)) > self._cap:
            raise self._used_up()

    def _reserved(self) -> float:
        return sum(self._highest_cost.get(name, self._cap) for name in self._in_flight)

    def _used_up(self) -> Stop:
        return BudgetUsedUp(f"The budget of {dollars(self._cap)} is used up: {dollars(self._spent)} was spent.")

    def charge(self, model: Model, cost: float | None) -> None:
        if cost is None:
            self._without_usage = model.model
        else:
            self._spent += cost
            self._highest_cost[model.model] = max(cost, self._highest_cost.get(model.model, 0))

    def set_aside(self, cost: float) -> None:
        """Count a call that says nothing of what the next one will cost."""
        self._spent += cost

    def leave(self, model: Model) -> None:
        self._in_flight.remove(model.model)
        self._finished.set()
