"""No core metric may drop, over the suite or within a tag, and no case may begin to crash or to answer nothing."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from markscheme.core.figures import amount, p_value
from markscheme.core.plan import MetricSpec
from markscheme.core.results import Reason, noted, regressed
from markscheme.core.text import counted, listed
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating, Tested
from markscheme.gate.pairing import Paired
from markscheme.gate.procedure import EPSILON, Decision, beyond_chance
from markscheme.gate.score_table import FAIL, PASS

ORDER = 20
_TAG_TESTED_AT = 0.05  # a tag with no rule of its own is tested only on this much evidence: five lost cases or more
_FEWEST_TO_SHARE = 8


def check(gating: Gating) -> Iterator[Reason]:
    comparer = gating.comparer
    if not comparer:
        return
    pairs = _gated_pairs(gating, comparer)
    tests = _distinct(pairs)
    results = [(pair, _test(gating, pair, tests)) for pair in pairs]
    results += _tags(gating, comparer, [pair for pair in pairs if pair.is_a_mean and pair.name in gating.plan.core])

    if worse := [(pair, tested) for pair, tested in results if tested.is_worse]:
        yield from _regressions(gating, worse)
    for pair, tested in [item for item in results if not item[1].is_ok and not item[1].is_worse][:1]:
        yield from gating.doubts(tested, _may_have_fallen(pair, tested))
    if results and all(tested.is_ok for _, tested in results):
        yield from _all_clear(gating, comparer, results)


def _gated_pairs(gating: Gating, comparer: RunComparer) -> list[Paired]:
    pairs = []
    for name, pair in comparer.pairs.items():
        is_only_shown = pair.measure.direction == "shown" and gating.settings.own_tolerance(name) is None
        if name in gating.plan.core and not is_only_shown:
            pairs.append(pair)
        elif name == "error_rate":
            # An empty or cut-off answer is no loss where it is the one that passes.
            was = comparer.baseline.table.verdicts[gating.partners(pair.applicable)]
            now = gating.table.verdicts[pair.applicable]
            pairs += filter(None, [pair.part(pair.applicable[(was != FAIL) | (now != PASS)])])
    return [pair for pair in pairs if gating.is_gated(pair.name)]


def _test(gating: Gating, pair: Paired, tests: int, tag: str | None = None, **traits: Any) -> Tested:
    measured = gating.measure(pair, tag)
    threshold = gating.settings.threshold(pair.name, measured.span) / measured.span
    is_written = gating.settings.tolerance is not None or gating.settings.own_tolerance(pair.name) is not None
    # Latency and the like always differ a little, and one case's says nothing.
    has_range = pair.measure.span is not None
    tolerance = threshold if is_written or not has_range else 0.0
    given: dict[str, Any] = {
        "tolerance": tolerance,
        "threshold": threshold,
        "tests": tests,
    }
    given |= {"judged": measured.metric in gating.table.judged} | traits
    if not has_range:
        given["follow_at"] = None
    if pair.name == "error_rate":
        measured = replace(measured, worst=None)  # the graders' metrics speak for an attempt that was never made
    if not pair.is_a_mean:
        # Its gains and losses have different weights, so the cases' accuracy stands in for it only once it has fallen.
        fell = pair.without_changes_in(gating.accepted_rows).drop > EPSILON + (
            tolerance if gating.resamples else threshold
        )
        given |= {"tolerance": 0.0, "gains_offset": False, "fails_unsampled": lambda _: True}
        measured = (
            measured if fell else replace(measured, rows=measured.rows[:0], old=measured.old[:0], new=measured.new[:0])
        )
    tested = gating.test(measured, **given)
    if gating.stopped and (pair.name, tag) == (gating.stopped.stopped_on, None):
        gating.tested[-1] = tested = replace(tested, decision=Decision("worse", "first", drop=tested.decision.drop))
    return tested


def _tags(gating: Gating, comparer: RunComparer, pairs: list[Paired]) -> Iterator[tuple[Paired, Tested]]:
    settings = gating.settings
    if settings.tags is False or not comparer.lead:
        return
    tests = _distinct(pairs)
    for whole in pairs:
        parts = {tag: pair for tag, rows in gating.table.tags.items() if (pair := whole.part(rows))}
        # A tag with too few changed cases to reach the level takes no share of it (Tarone's rule).
        shared = tests * max(1, sum(int(pair.moved.sum() >= _FEWEST_TO_SHARE) for pair in parts.values()))
        for tag, pair in parts.items():
            own = settings.tag_rules[tag].tolerance if tag in settings.tag_rules else None
            traits: dict[str, Any] = {}
            if own is not None and pair.measure.span:  # for another metric, the same share of its range
                traits["tolerance"] = traits["threshold"] = own / (comparer.lead.measure.span or 1)
            if own is not None and pair.name == comparer.lead.name:
                yield pair, _test(gating, pair, tests, tag, **traits)
            elif len(pair.rows) < len(whole.rows) and pair.drop > 0 and pair.p / 2 <= _TAG_TESTED_AT:
                yield pair, _test(gating, pair, shared, tag, fails_unsampled=beyond_chance, **traits)


def _distinct(pairs: list[Paired]) -> int:
    """Metrics that move alike on every case, as `pass_rate` and a lone check do, are one test."""
    moves = {np.sign(pair.sign * pair.differences).astype(np.int8).tobytes() for pair in pairs if pair.moved.any()}
    return max(1, len(moves))


def _regressions(gating: Gating, worse: list[tuple[Paired, Tested]]) -> Iterator[Reason]:
    """The best evidence, and any other metric that names further cases. The table of metrics has the rest."""
    worse = sorted(worse, key=lambda item: (item[1].measured.tag is not None, item[1].decision.basis != "cases"))
    named: set[str] = set()
    for at, (pair, tested) in enumerate(worse):
        is_another_tag = worse[0][1].measured.tag is not None and pair.name == worse[0][0].name
        if not at or is_another_tag or (tested.decision.basis == "cases" and not named.issuperset(tested.broke)):
            about = {"metric": pair.name, "tag": tested.measured.tag, "delta": pair.delta, "p": tested.decision.p}
            yield regressed("drop", *_evidence(gating, pair, tested), broke=tested.broke, **about)
        named.update(tested.broke)


def _evidence(gating: Gating, pair: Paired, tested: Tested) -> list[str]:
    decision = tested.decision
    if decision.basis == "cases":
        return _cases_that_broke(pair, tested)
    assert gating.comparer
    earned = _earned(gating.comparer, pair)
    if pair.drop < earned.drop and len(tested.rows) and not gating.comparer.gains_nothing[tested.rows].any():
        first, *rest = _spread(gating, earned, tested)
        return [first, f"That leaves out {_not_earned(gating.comparer, pair)}, whose gains make up for nothing.", *rest]
    return _spread(gating, pair, tested)


def _earned(comparer: RunComparer, pair: Paired) -> Paired:
    """Without the cases whose gains make up for nothing."""
    return (pair.is_a_mean and pair.part(pair.applicable[~comparer.gains_nothing[pair.applicable]])) or pair


def _not_earned(comparer: RunComparer, pair: Paired) -> str:
    cases = counted(int(comparer.gains_nothing[pair.rows].sum()), "case")
    return f"{cases} that the change added or edited, or where people labelled only the baseline's answer"


def _spread(gating: Gating, pair: Paired, tested: Tested) -> list[str]:
    decision = tested.decision
    moved = _lost_and_moved(gating, pair, tested)
    if gating.stopped and decision.p is None:
        return [
            f"{moved}, and that was already clear after {counted(gating.stopped.stopped_after or 0, 'case')}.",
            "The run stopped early on cases that went badly, so its figures may overstate the drop.",
        ]
    if decision.basis == "rounds":
        rounds = f"{counted(tested.question.rounds_drawn, 'round')} of resamples"
        again = f"{_size(pair, decision.drop * tested.measured.span)} worse"
        sure = "with the same results every time" if decision.p is None else p_value(decision.p)
        named = [f"Worse every time: {listed(tested.broke)}."] if tested.broke else []
        if pair.drop > EPSILON:
            return [f"{moved}. It was {again} in {rounds} too ({sure}).", *named]
        return [f"{tested.measured.name} was {again} in {rounds} ({sure}), though not in the first attempts."]
    assert decision.p is not None
    if decision.basis == "first":
        return [f"{moved}, which is more than chance can explain ({p_value(decision.p)})."]
    threshold = _size(pair, tested.question.threshold * tested.measured.span if pair.is_a_mean else 0)
    strength = "weak, and could be chance" if pair.p >= 0.05 else "fairly strong"
    why = "The cases were not sampled again" if gating.settings.confirm else "`confirm` is off"
    return [
        f"{moved}, past its tolerance{f' of {threshold}' * pair.is_a_mean}.",
        f"{why}, so the threshold decides. The evidence is {strength} ({p_value(pair.p)}).",
    ]


def _cases_that_broke(pair: Paired, tested: Tested) -> list[str]:
    question = tested.question
    rows = tested.decision.broke
    old = question.old[rows, 1:]
    new = question.new[rows, 1:]
    usual = np.nanmean(question.old[rows], axis=1, keepdims=True)
    counts = list(zip((new < usual - EPSILON).sum(axis=1).tolist(), question.drawn[rows].tolist(), strict=True))
    times, of = min(counts, key=lambda count: count[0] / count[1])
    how_often = f"{'at least ' * (len(set(counts)) > 1)}{times} of {of} resamples"
    what = _BROKE.get(pair.name, f"got worse on {pair.name} and stayed worse")
    of_tag = f" of the tag `{tested.measured.tag}`" if tested.measured.tag else ""
    said = [f"{counted(len(rows), 'case')}{of_tag} {what} in {how_often}: {listed(tested.broke)}."]
    if tested.decision.p is None:
        said.append("The baseline cannot be sampled again, and the candidate's results never varied.")
    elif pair.name == "pass_rate":
        passes = [f"{int(np.nansum(side))} of {int((~np.isnan(side)).sum())}" for side in (old, new)]
        sure = p_value(tested.decision.p)
        said.append(f"On those, the baseline passed {passes[0]} resamples, and the candidate {passes[1]} ({sure}).")
    else:
        size = _size(pair, float(np.nanmean(old) - np.nanmean(new)) * tested.measured.span)
        said.append(f"On those, the candidate's resamples were {size} worse ({p_value(tested.decision.p)}).")
    if tested.fixed:
        said.append(f"That outweighs the {counted(len(tested.fixed), 'case')} that got better: {listed(tested.fixed)}.")
    return said


_BROKE = {"pass_rate": "broke and stayed broken", "error_rate": "ended in an error, or an empty or cut-off answer,"}


def _size(pair: Paired, size: float) -> str:
    return amount(pair.name, size, MetricSpec(low=pair.measure.low, high=pair.measure.high))


def _moved(pair: Paired, tested: Tested) -> str:
    if abs(pair.delta) < EPSILON:
        return f"{tested.measured.name} did not change"
    return f"{tested.measured.name} {'fell' if pair.delta < 0 else 'rose'} by {_size(pair, pair.delta)}"


def _lost_and_moved(gating: Gating, pair: Paired, tested: Tested) -> str:
    lost = np.setdiff1d(pair.rows[pair.differences < 0], gating.accepted_rows)
    if pair.name != "pass_rate" or tested.measured.tag or not len(lost):
        return _moved(pair, tested)
    return f"{counted(len(lost), 'case')} newly {'fails' if len(lost) == 1 else 'fail'}, and {_moved(pair, tested)}"


def _may_have_fallen(pair: Paired, tested: Tested) -> str:
    return _moved(pair, tested) if pair.drop > EPSILON else f"{tested.measured.name} may have got worse"


def _all_clear(gating: Gating, comparer: RunComparer, results: list[tuple[Paired, Tested]]) -> Iterator[Reason]:
    pair, tested = results[0]
    paired = len(comparer.pairing.rows)
    cases = len(gating.own_rows)
    part = f" on the {paired:,} of {cases:,} cases compared" if paired < cases else ""
    accepted = ", apart from accepted losses" if gating.accepted else ""
    if traded := next((item for _, item in results if item.broke), None):
        said = _traded(traded)
    elif comparer.same_replies[comparer.pairing.rows].all() and not any(len(item.rows) for _, item in results):
        yield noted("no_drop", f"Nothing changed{part}: both sides made the same requests and gave the same answers.")
        return
    elif pair.drop > EPSILON and not gating.accepted:
        is_allowed = pair.drop <= EPSILON + (tested.question.tolerance * tested.measured.span)
        why = "which is within its tolerance" if is_allowed or not gating.resamples else "but that looks like noise"
        said = [f"{_moved(pair, tested)}{part}, {why}."]
    else:
        said = [f"Nothing got worse{part}{accepted}."]
    if pair.measure.span and tested.decision.ruled_out:
        size = _size(pair, min(1.0, np.ceil(100 * tested.decision.ruled_out - EPSILON) / 100) * pair.measure.span)
        said.append(f"With {counted(paired, 'case')}, a drop in {pair.name} of {size} or more is ruled out.")
    for one, item in results:
        if one.drop < 0 and one.p < 0.05 / len(results):
            earned = _earned(comparer, one)
            is_earned = (
                earned.drop < 0 and earned.p < 0.05 / len(results) and not comparer.gains_nothing[earned.rows].any()
            )
            is_earned |= not comparer.gains_nothing[one.rows].any()
            meaning = (
                ": better, by more than chance can explain"
                if is_earned
                else f", but that rests on {_not_earned(comparer, one)}"
            )
            said.append(f"{_moved(one, item)}{meaning}.")
            break
    yield noted("no_drop", *said)


def _traded(tested: Tested) -> list[str]:
    broke = counted(len(tested.broke), "case")
    if not tested.fixed:
        return [
            f"{broke} got worse, which is within the tolerance of {tested.measured.name}: {listed(tested.broke, 20)}."
        ]
    meaning = f"so {tested.measured.name} shows no net drop"
    if tested.question.judged and len(tested.broke) > len(tested.fixed):
        meaning = "which the judge's own errors could explain"
    return [
        f"{broke} got worse and {len(tested.fixed):,} got better, {meaning}.",
        f"Worse in resamples too: {listed(tested.broke, 20)}. Better: {listed(tested.fixed, 20)}.",
    ]
