"""Is a drop real? The cases that changed are sampled again, and only those resamples are tested.

The cases were chosen because they changed, so their first results prove nothing. Their resamples do not depend on
that choice. docs/statistics.md gives the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from markscheme.core.resamples import Confirmation
from markscheme.core.results import Standing
from markscheme.gate.pairing import Paired
from markscheme.stats import Flags
from markscheme.stats.significance import Stratum, discoveries, net_p, stratified_p


@dataclass(frozen=True)
class Look:
    resamples: int  # of each case so far, on each side
    real_at: float  # the drop is real at or under this p
    noise_above: float


# One command makes the first three looks. Each further one is made by running again.
LOOKS = (
    Look(5, 0.004, 0.18),
    Look(10, 0.006, 0.1),
    Look(20, 0.01, 0.05),
    Look(40, 0.004, 0.05),
    Look(80, 0.002, 0.05),
    Look(160, 0.002, 0.05),
)
USUAL_RESAMPLES = LOOKS[2].resamples
_ENOUGH_SCORED = 0.8
_GAINS_AT = 0.1  # the cases that got better did so for real
_NET_LOSS_AT = 0.01  # and the real losses are larger all the same
_SAME_EVERY_TIME = LOOKS[1].resamples  # a system that repeats its results this often is taken to be deterministic


@dataclass(frozen=True)
class _Unit:
    """One case, or the cases that share one model reply."""

    cases: list[str]
    before: float  # turned so that higher is better, as are the resamples
    after: float

    @property
    def fell(self) -> bool:
        return self.after < self.before


@dataclass(frozen=True)
class Suspect:
    """A metric, of the whole suite or of one tag, that may have dropped."""

    pair: Paired
    tolerance: float
    chosen: Flags  # the cases to sample again
    ids: list[str]  # of the candidate's rows
    tag: str | None = None
    past: bool = True  # the first results alone fail the gate's threshold

    @cached_property
    def units(self) -> list[_Unit]:
        pair, by_reply = self.pair, dict[int, list[int]]()
        for index in self.chosen.nonzero()[0].tolist():
            by_reply.setdefault(int(pair.replies[index]), []).append(index)
        before, after = (pair.sign * pair.before).tolist(), (pair.sign * pair.after).tolist()
        return [
            _Unit(
                [self.ids[pair.rows[index]] for index in indexes],
                sum(before[index] for index in indexes),
                sum(after[index] for index in indexes),
            )
            for indexes in by_reply.values()
        ]

    @cached_property
    def cases(self) -> list[str]:
        return [case for unit in self.units for case in unit.cases]

    def strata(self, confirmation: Confirmation, count: int) -> list[Stratum]:
        """Each unit's first `count` resamples, without those that were not scored."""
        metric, sign = self.pair.resampled_as, self.pair.sign

        def values(unit: _Unit, side: int) -> list[float]:
            lists = [confirmation.fresh[case].get(metric, ([], []))[side][:count] for case in unit.cases]
            if len(lists) == 1:
                return [sign * value for value in lists[0] if value is not None]
            return [sign * sum(filter(None, sample)) for sample in zip(*lists, strict=False) if None not in sample]

        return [(values(unit, 0), values(unit, 1)) for unit in self.units]


@dataclass(frozen=True)
class Decision:
    standing: Standing
    resamples: int = 0  # that it rests on
    p: float | None = None
    wanted: int = 0  # the resamples of each case that would take it further
    broke: dict[str, int] = field(default_factory=dict)  # cases that were worse again, and in how many resamples
    fixed: list[str] = field(default_factory=list)
    cause: str | None = None  # why the standing is not the test's: "model_changed" or "no_spares"


def decide(suspects: Sequence[Suspect], confirmation: Confirmation | None) -> list[Decision]:
    """The chance of a false alarm is divided among the suspects. Those with the same results count once."""
    if confirmation is None:
        return [_untested(suspect) for suspect in suspects]
    first = LOOKS[0].resamples
    sampled = [suspect for suspect in suspects if _fewest(suspect, confirmation) >= first]
    tests = len({repr((suspect.cases, suspect.strata(confirmation, first))) for suspect in sampled})
    return [_decide(suspect, confirmation, tests) for suspect in suspects]


def _untested(suspect: Suspect, wanted: int = 0) -> Decision:
    return Decision("threshold" if suspect.past else "within", wanted=wanted)


def _fewest(suspect: Suspect, confirmation: Confirmation) -> int:
    return min(map(confirmation.count, suspect.cases), default=0)


def _decide(suspect: Suspect, confirmation: Confirmation, tests: int) -> Decision:
    drawn, decision = _fewest(suspect, confirmation), None
    for look in LOOKS:
        if drawn < look.resamples:
            if decision is None:
                return _untested(suspect, look.resamples)
            return Decision("unclear", decision.resamples, decision.p, look.resamples)
        strata = suspect.strata(confirmation, look.resamples)
        if confirmation.source == "none":
            decision = _by_the_candidate_alone(suspect, strata, look)
        else:
            decision = _by_both_sides(suspect, strata, look, tests, confirmation.baseline_is_earlier)
        if decision.standing != "unclear" or decision.cause:
            break
    assert decision
    return decision


def _by_the_candidate_alone(suspect: Suspect, strata: Sequence[Stratum], look: Look) -> Decision:
    """If the candidate's results vary, the baseline's one result may have been luck, and nothing can show it."""
    pairs = list(zip(suspect.units, strata, strict=True))
    if any(abs(value - unit.after) > 1e-9 for unit, (_, new) in pairs for value in new):
        return Decision("unclear" if suspect.past else "within", look.resamples, cause="no_spares")
    if min(len(new) for _, new in strata) < _ENOUGH_SCORED * _SAME_EVERY_TIME:
        return Decision("unclear", look.resamples)
    broke = {case: len(new) for unit, (_, new) in pairs if unit.fell for case in unit.cases}
    return Decision("reproduced", look.resamples, broke=broke)


def _by_both_sides(suspect: Suspect, strata: Sequence[Stratum], look: Look, tests: int, earlier: bool) -> Decision:
    units, level = suspect.units, look.real_at / tests
    losses = [stratum for unit, stratum in zip(units, strata, strict=True) if unit.fell]
    gains = [(new, old) for unit, (old, new) in zip(units, strata, strict=True) if not unit.fell]
    # The permutation test takes real gains for noise, and the changed cases may hold more of the real losses than of
    # the real gains by chance. With real gains, the losses must be real and must add up to more.
    mixed = stratified_p(gains) <= _GAINS_AT
    if not suspect.pair.is_a_mean:  # its gains and losses have different weights, so they cannot be added up
        p, real = (p := stratified_p(losses)), p <= level
    elif mixed:
        p = max(net := net_p(strata), lost := stratified_p(losses))
        real = lost <= level and net <= _NET_LOSS_AT
    else:
        p, real = (p := stratified_p(strata)), p <= level

    drop = sum(fmean(old) - fmean(new) for old, new in strata if old and new) / len(suspect.pair.rows)
    matters = suspect.past or drop > suspect.tolerance + 1e-9
    if real and matters:
        return Decision("reproduced", look.resamples, p, broke=_worse_again(units, strata))
    if earlier and suspect.past and _stayed_down(units, strata):
        return Decision("threshold", look.resamples, p, cause="model_changed")
    scored = sum(len(new) for old, new in strata if old) / (len(strata) * look.resamples)
    if scored < _ENOUGH_SCORED or (matters and p <= look.noise_above / tests**0.5):
        return Decision("unclear", look.resamples, p)
    if mixed and (broke := _worse_again(units, strata)):
        reverse = [_Unit(unit.cases, unit.after, unit.before) for unit in units]
        if fixed := _worse_again(reverse, [(new, old) for old, new in strata]):
            return Decision("traded", look.resamples, p, broke=broke, fixed=list(fixed))
    return Decision("noise" if suspect.past else "within", look.resamples, p)


def _worse_again(units: Sequence[_Unit], strata: Sequence[Stratum]) -> dict[str, int]:
    """The cases that fell and whose own resamples are worse too, with how many of the candidate's were."""
    fell = [(unit, stratum) for unit, stratum in zip(units, strata, strict=True) if unit.fell]
    found = (fell[index] for index in discoveries([stratified_p([stratum]) for _, stratum in fell], rate=0.1))
    return {case: sum(value < fmean(old) for value in new) for unit, (old, new) in found for case in unit.cases}


def _stayed_down(units: Sequence[_Unit], strata: Sequence[Stratum]) -> bool:
    """Most cases that fell never recovered, on either side. That is a changed model, not noise."""
    stayed = [
        bool(old and new) and max(*old, *new) <= unit.after
        for unit, (old, new) in zip(units, strata, strict=True)
        if unit.fell
    ]
    return 2 * sum(stayed) > len(stayed)
