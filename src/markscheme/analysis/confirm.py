"""Is a drop real? First the paired test; then fresh samples of just the cases that changed.

Half of the 5% chance of a false alarm goes to each step. The changed cases were picked for having
changed, so their first results prove nothing; their fresh samples know nothing of that choice.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from markscheme.analysis.pairing import Paired
from markscheme.analysis.results import Standing, Value
from markscheme.analysis.significance import Stratum, discoveries, net_p, stratified_p
from markscheme.core.plan import Gate


@dataclass(frozen=True)
class Look:
    retries: int  # fresh samples of each case so far, on each side
    real_at: float  # the drop is real at or under this p
    gone_over: float  # and noise above this one


LOOKS = (Look(5, 0.01, 0.5), Look(10, 0.015, 0.08))
_ENOUGH_SCORED = 0.8
# The part of each look's chance of error that goes to finding losses among gains. See `_retry_p`.
_MIXED_SHARE = 0.05


class Confirmation(Value):
    """What was learned about a drop beyond the runs' own results. Stored, so a later `compare` agrees."""

    retries: int = 0
    fresh: dict[str, dict[str, tuple[list[float], list[float]]]] = {}  # noqa: RUF012 - by case, then metric
    stopped_on: str | None = None  # the metric on which `--stop-early` ended the run
    stopped_after: int | None = None
    begun: bool = False  # retries were started, and none has been counted yet
    stored_baseline: bool = False  # the baseline's first results are from an earlier run


@dataclass
class Assessment:
    standings: dict[str, Standing]
    retry_p: dict[str, float] = field(default_factory=dict)
    wanted: list[str] = field(default_factory=list)  # cases that more fresh samples should be drawn of
    next_retries: int = 0


def assess(
    core: Mapping[str, Paired], ids: list[str], gate: Gate, confirmation: Confirmation | None, decided: bool
) -> Assessment:
    """`decided` says that the verdict is `regressed` already, so no more samples are worth paying for."""
    past = {
        name: pair
        for name, pair in core.items()
        if (tolerance := pair.tolerance(gate)) is not None and pair.drop > tolerance + 1e-9
    }
    standings: dict[str, Standing] = {name: "threshold" if name in past else "within" for name in core}
    level = 0.05 / _chances(core.values()) if past else 0.0
    standings.update({name: "confirmed" for name, pair in past.items() if pair.p < level})
    if confirmation and confirmation.stopped_on and confirmation.stopped_on in core:
        standings[confirmation.stopped_on] = "confirmed"
    if not past or not gate.confirm or decided or "confirmed" in standings.values():
        return Assessment(standings)

    changed = {name: _changes(pair, ids) for name, pair in past.items()}
    wanted = list(dict.fromkeys(case for cases in changed.values() for case in cases))
    look = next((look for look in LOOKS if confirmation and look.retries == confirmation.retries), None)
    if confirmation and confirmation.begun:
        return Assessment(standings | dict.fromkeys(past, "unclear"))
    # A review since then may have changed cases that were never sampled again.
    if confirmation is None or look is None or not confirmation.fresh.keys() >= set(wanted):
        return Assessment(standings, wanted=wanted, next_retries=LOOKS[0].retries)

    assessment = Assessment(standings)
    fresh = {name: [_stratum(confirmation, case, pair) for case in changed[name]] for name, pair in past.items()}
    # Counted on the fresh samples: metrics that moved alike at first may part ways in them.
    tests = len({repr((changed[name], strata)) for name, strata in fresh.items()})
    for name, strata in fresh.items():
        p = assessment.retry_p[name] = _retry_p(strata, changed[name].values())
        scored = sum(min(len(old), len(new)) for old, new in strata) / (len(strata) * look.retries)
        if p <= look.real_at / tests:
            standings[name] = "reproduced"
        elif confirmation.stored_baseline and _drifted(past[name], strata):
            standings[name] = "threshold"
        else:
            gone = p > (look.gone_over / tests if look is LOOKS[-1] else look.gone_over)
            standings[name] = "noise" if gone and scored >= _ENOUGH_SCORED else "unclear"
    if {"reproduced", "threshold"} & set(standings.values()):
        standings.update({name: "threshold" for name in past if standings[name] == "unclear"})
    elif "unclear" in standings.values() and look is not LOOKS[-1]:
        assessment.wanted, assessment.next_retries = wanted, LOOKS[LOOKS.index(look) + 1].retries
    return assessment


def worse_again(pair: Paired, ids: list[str], confirmation: Confirmation) -> dict[str, int]:
    """The cases that got worse and whose own fresh samples are worse too, with how many of the candidate's were."""
    cases = [case for case, worse in _changes(pair, ids).items() if worse]
    strata = [_stratum(confirmation, case, pair) for case in cases]
    found = discoveries([stratified_p([stratum]) for stratum in strata], rate=0.1)
    return {
        cases[index]: sum(value < sum(strata[index][0]) / len(strata[index][0]) for value in strata[index][1])
        for index in found
    }


def _changes(pair: Paired, ids: list[str]) -> dict[str, bool]:
    """The cases that changed, each with whether it got worse."""
    worse = (pair.sign * pair.differences < 0)[pair.moved]
    return dict(zip((ids[row] for row in pair.changed().tolist()), worse.tolist(), strict=True))


def _drifted(pair: Paired, strata: Sequence[Stratum]) -> bool:
    """Most cases that fell never got up again, on either side. That is a changed model, not noise."""
    first = zip(strata, (pair.sign * pair.before)[pair.moved], (pair.sign * pair.after)[pair.moved], strict=True)
    stayed = [bool(old and new) and max(*old, *new) <= now for (old, new), was, now in first if now < was]
    return 2 * sum(stayed) > len(stayed)


def _retry_p(strata: Sequence[Stratum], worse: Iterable[bool]) -> float:
    """The better of two ways to show the drop, each paying for its share of the chance of error.

    The plain test takes real gains for noise, so it cannot confirm three cases broken for good beside two fixed.
    The second way can: each case moves again as it first did, and the moves add up to a loss.
    """
    as_before = [(old, new) if fell else (new, old) for (old, new), fell in zip(strata, worse, strict=True)]
    mixed = max(stratified_p(as_before) / _MIXED_SHARE, net_p(strata))
    return min(1.0, stratified_p(strata) / (1 - _MIXED_SHARE), mixed)


def _stratum(confirmation: Confirmation, case: str, pair: Paired) -> Stratum:
    """Turned so that higher is better. Case-level rates are retried as the passes of single attempts."""
    old, new = confirmation.fresh[case].get("pass_rate" if pair.name == "pass^k" else pair.name, ([], []))
    return [pair.sign * value for value in old], [pair.sign * value for value in new]


def _chances(pairs: Iterable[Paired]) -> int:
    """How many ways the paired test has to err.

    Metrics that move alike on every case, as `pass_rate` and a lone check do, are one. One that never moves is
    none, and one that may move neither way is two.
    """
    ways = set()
    for pair in pairs:
        if len(moves := pair.differences[pair.moved]):
            for sign in (1, -1) if pair.measure.direction == "shown" else (pair.sign,):
                ways.add((pair.changed().tobytes(), (sign * moves / np.abs(moves).max()).tobytes()))
    return max(1, len(ways))
