"""An anytime-valid test for `--stop-early`: bet, case after case, that the candidate is worse.

If it is not, the bets are fair, and the chance that the stake ever grows twentyfold is under 5%.
"""

from collections.abc import Mapping, Sequence

from markscheme.analysis.verdicts import Values
from markscheme.core.jsontext import digest
from markscheme.core.plan import Plan

_BETS = (0.15, 0.3, 0.5, 0.9)
_STOP_AT = 20


def shuffle_key(unit: str, seed: int) -> str:
    """Orders cases, or whole groups, the same way on every machine."""
    return digest([seed, unit])


class EarlyStop:
    def __init__(self, plan: Plan) -> None:
        self._gate = plan.gate
        self._measures = {name: plan.metrics[name] for name in plan.core if plan.metrics[name].span}
        self._stakes: dict[str, list[float]] = {}
        self._drops: dict[str, list[float]] = {}  # their sum and count

    def add(self, pairs: Sequence[tuple[Values, Values]]) -> str | None:
        """Take one case, or one group's cases. Returns the metric that has regressed, once one has."""
        for name, measure in self._measures.items():
            sign = -1 if measure.direction == "lower" else 1
            scored = [
                (a, b) for old, new in pairs if (a := old.get(name)) is not None and (b := new.get(name)) is not None
            ]
            if not scored:
                continue
            drop = sign * sum(old - new for old, new in scored)
            share = drop / len(scored) / (measure.span or 1)
            stakes = self._stakes.get(name, [1.0] * len(_BETS))
            # Capped far above the goal, so that a long run cannot overflow.
            self._stakes[name] = [min(1e100, s * (1 + bet * share)) for s, bet in zip(stakes, _BETS, strict=True)]
            total, count = self._drops.get(name, (0.0, 0.0))
            self._drops[name] = [total + drop, count + len(scored)]
        return self._regressed({name: sum(stakes) / len(_BETS) for name, stakes in self._stakes.items()})

    def _regressed(self, evidence: Mapping[str, float]) -> str | None:
        if not evidence or sum(evidence.values()) / len(evidence) < _STOP_AT:
            return None
        name = max(evidence, key=evidence.__getitem__)
        total, count = self._drops[name]
        return name if total / count > self._gate.allows(name, self._measures[name].span or 1) else None
