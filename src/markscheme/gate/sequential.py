"""An anytime-valid test for `--stop-early`: bet, case after case, that the candidate is past a tolerance.

If it is not, no bet is better than fair, and the chance that the stake ever grows twentyfold is under 5%.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from markscheme.core.jsontext import digest
from markscheme.core.plan import Plan
from markscheme.gate.outcomes import Values

# The shares of the stake to bet. The best depends on the size of the drop, so the stake is split among several.
_BETS = (0.15, 0.25, 0.35, 0.7)
_STOP_AT = 20


def shuffle_key(unit: str, seed: int) -> str:
    """Orders cases, or whole groups, the same way on every machine."""
    return digest([seed, unit])


@dataclass
class _Account:
    stakes: list[float]  # one for each bet
    excess: float = 0.0  # how far the cases so far are past the tolerance, summed


class EarlyStop:
    def __init__(self, plan: Plan) -> None:
        # A fair bet needs a bounded mean. The others wait for the gate at the end.
        self._rules = {
            name: ((-1 if measure.direction == "lower" else 1) / span, plan.gate.threshold(name, span) / span)
            for name in plan.core
            if (span := (measure := plan.metrics[name]).span) and measure.aggregation == "mean"
        }
        self._accounts: dict[str, _Account] = {}

    def add(self, pairs: Sequence[tuple[Values, Values]]) -> str | None:
        """Take one case, or one group's cases. Returns the metric that has regressed, once one has."""
        excesses = {}
        for name, (scale, tolerance) in self._rules.items():
            scored = [
                (a, b) for old, new in pairs if (a := old.get(name)) is not None and (b := new.get(name)) is not None
            ]
            if scored:
                # No lower than -1, so that a stake cannot turn negative.
                excesses[name] = [(scale * (old - new) - tolerance) / (1 + tolerance) for old, new in scored]
                if name not in self._accounts:
                    # A metric first met late starts at the mean stake, since a fresh stake would be free money.
                    self._accounts[name] = _Account([self._stake()] * len(_BETS))
        for name, excess in excesses.items():
            account = self._accounts[name]
            mean = sum(excess) / len(excess)
            # Capped far above the goal, so that a long run cannot overflow.
            account.stakes = [min(1e100, s * (1 + bet * mean)) for s, bet in zip(account.stakes, _BETS, strict=True)]
            account.excess += sum(excess)
        if self._stake() < _STOP_AT:
            return None
        name = max(self._accounts, key=lambda name: sum(self._accounts[name].stakes))
        # The bets weigh each group alike and the metric weighs each case alike; both must show the drop.
        return name if self._accounts[name].excess > 0 else None

    def _stake(self) -> float:
        stakes = [stake for account in self._accounts.values() for stake in account.stakes]
        return sum(stakes) / len(stakes) if stakes else 1.0
