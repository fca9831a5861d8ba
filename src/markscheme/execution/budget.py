"""Keeps a command's spending under a cap, with what is in flight."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from markscheme.core.errors import MarkschemeError, Stop
from markscheme.core.figures import dollars

# A call inside an attempt cannot wait for attempts to end. One that blocks an event loop cannot wait for calls either.
WaitsFor = Literal["anything", "calls", "nothing"]


class BudgetUsedUp(Stop):
    """The next call would not fit under the cap."""


def unknown_price(model: str, in_code: bool = False) -> MarkschemeError:
    on_model = "" if in_code else ", or beside the model as `price: {input: 0.5, output: 2}`"
    return MarkschemeError(
        f"A budget cannot be kept: the price of `{model}` is unknown. Set it in dollars per million tokens, "
        f'at the top of the eval file as `prices: {{"{model}": {{input: 0.5, output: 2}}}}`{on_model}.'
    )


@dataclass(eq=False)
class _Reservation:
    name: str  # the model, or the run whose attempt this is
    least: float
    is_call: bool


class Budget:
    """Something may start if it would fit even at the highest cost seen under its name.

    Nothing is known of a cost before it has been paid once. So a model's first call goes alone, and so does the first
    attempt of a run that may report a cost of its own.
    """

    def __init__(self, cap: float) -> None:
        self._cap = cap
        self._spent = 0.0
        self._highest_cost: dict[str, float] = {}
        self._in_flight: list[_Reservation] = []
        self._changed = asyncio.Event()
        self._without_usage: str | None = None

    def call(self, model: str, least: float, waits_for: WaitsFor) -> contextlib.AbstractAsyncContextManager[None]:
        """`least` is what the request's own tokens will cost."""
        return self._reserved(_Reservation(model, least, is_call=True), waits_for)

    def attempt(self, run: str, price: float | None) -> contextlib.AbstractAsyncContextManager[None]:
        """For what an attempt spends apart from the calls that are seen."""
        if price is not None:
            self._highest_cost.setdefault(run, price)
        return self._reserved(_Reservation(run, price or 0, is_call=False), "anything")

    @contextlib.asynccontextmanager
    async def _reserved(self, wanted: _Reservation, waits_for: WaitsFor) -> AsyncIterator[None]:
        while True:
            if self._without_usage:
                raise Stop(
                    f"The budget cannot be kept: {self._without_usage} does not report the tokens that it used. "
                    "If your own code calls it, give the variant a cost in dollars: price: {attempt: 0.01}"
                )
            awaited = [item for item in self._in_flight if item.is_call or waits_for == "anything"]
            awaited = [] if waits_for == "nothing" else awaited
            if self._fits(wanted) and not any(self._must_go_alone(wanted, other) for other in awaited):
                break
            if not awaited:
                raise self._used_up()
            self._changed.clear()
            await self._changed.wait()

        self._in_flight.append(wanted)
        try:
            yield
        finally:
            self._in_flight.remove(wanted)
            self._changed.set()

    def _must_go_alone(self, wanted: _Reservation, other: _Reservation) -> bool:
        if wanted.is_call and other.is_call:
            return wanted.name not in self._highest_cost or other.name not in self._highest_cost
        return wanted.name == other.name and wanted.name not in self._highest_cost

    def _amount(self, reservation: _Reservation) -> float:
        return max(reservation.least, self._highest_cost.get(reservation.name, 0))

    def _fits(self, wanted: _Reservation) -> bool:
        amount = self._amount(wanted)
        return not amount or self._committed() + amount <= self._cap + 1e-12

    def _committed(self) -> float:
        return self._spent + sum(map(self._amount, self._in_flight))

    def allow_retry(self, model: str, least: float) -> None:
        """Raises Stop unless a call in flight, whose last try was billed, can be paid for again."""
        beyond_its_reservation = max(0.0, least - self._highest_cost.get(model, 0))
        if self._committed() + beyond_its_reservation > self._cap:
            raise self._used_up()

    def _used_up(self) -> Stop:
        return BudgetUsedUp(f"The budget of {dollars(self._cap)} is used up: {dollars(self._spent)} was spent.")

    def charge(self, name: str, cost: float | None) -> None:
        if cost is None:
            self._without_usage = name
        else:
            self._spent += cost
            self._highest_cost[name] = max(cost, self._highest_cost.get(name, 0))

    def spend(self, cost: float) -> None:
        """Count what says nothing of the next call's cost."""
        self._spent += cost
