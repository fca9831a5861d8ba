"""The comparison of two runs as a result: its figures, its verdict and the reasons for it."""

import numpy as np

from markscheme.core.figures import p_value
from markscheme.core.results import (
    Change,
    Comparison,
    Resampled,
    Standing,
    TagChange,
    verdict_of,
    worded,
)
from markscheme.core.text import counted
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating, Tested
from markscheme.gate.pairing import Paired
from markscheme.gate.procedure import EPSILON
from markscheme.gate.resamples import NEW
from markscheme.gate.rules import apply_rules
from markscheme.gate.rules.coverage import coverage
from markscheme.gate.score_table import FAIL, PASS
from markscheme.stats import Flags
from markscheme.stats.significance import holm

_SHOWN_BY: dict[str, Standing] = {
    "cases": "reproduced",
    "rounds": "reproduced",
    "first": "confirmed",
    "threshold": "threshold",
}


def comparison(gating: Gating) -> Comparison:
    comparer = gating.comparer
    assert comparer
    reasons = apply_rules(gating)
    tests = {
        item.measured.metric: item for item in gating.tested if not item.measured.tag and not item.question.is_bound
    }
    named: set[str] = set()
    changes = {name: _change(gating, pair, tests.get(name), named) for name, pair in comparer.pairs.items()}
    preferences = {tally.name: tally.result() for tally in gating.tallies}
    for name in preferences:
        if name in tests and tests[name].is_worse:
            shown = {"regressed": True, "evidence": _evidence(tests[name], set())}
            preferences[name] = preferences[name].model_copy(update=shown)
    tags = _tags(gating, comparer)
    crossed = (reason for reason in reasons if (reason.code, reason.verdict) == ("red_line", "regressed"))
    return Comparison(
        baseline=comparer.baseline.run.variant,
        candidate=gating.run.variant,
        baseline_run=comparer.baseline.run.id,
        candidate_run=gating.run.id,
        verdict=verdict_of(reasons),
        **worded(reasons),
        paired=len(comparer.pairing.rows),
        coverage=coverage(gating).share,
        metrics=changes,
        preferences=preferences,
        tags=tags,
        worst_tag=tags[0].tag if tags and (tags[0].worse or tags[0].regressed_on) else None,
        detectable_drop=_detectable(gating, comparer, tests),
        retries=_resampled(gating),
        new_red_lines=list(dict.fromkeys(case for reason in crossed for case in reason.data["cases"])),
        accepted=gating.accepted,
        **_moves(comparer),
        **comparer.left_out,
    )


def _change(gating: Gating, pair: Paired, tested: Tested | None, named: set[str]) -> Change:
    """`named` has the cases that the metrics before this one gave as evidence."""
    tolerance = None
    if tested:
        share = tested.question.threshold if tested.decision.basis == "threshold" else tested.question.tolerance
        tolerance = share * tested.measured.span
    was_resampled = tested is not None and tested.decision.basis in ("cases", "rounds") and tested.question.drawn.any()
    is_worse = tested is not None and tested.is_worse
    repeats = tested is not None and is_worse and tested.decision.basis == "cases" and named.issuperset(tested.broke)
    return Change(
        baseline=pair.values[0],
        candidate=pair.values[1],
        delta=pair.delta,
        ci=pair.ci,
        p=pair.p,
        regressed=is_worse,
        standing=_standing(gating, pair, tested, tolerance or 0.0),
        evidence=_evidence(tested, named) if tested and is_worse else None,
        repeats_evidence=repeats,
        direction=pair.measure.direction,
        tolerance=tolerance if pair.name in gating.plan.core else None,
        scored=len(pair.rows),
        total=pair.total,
        retry_p=tested.decision.p if tested and was_resampled else None,
    )


def _standing(gating: Gating, pair: Paired, tested: Tested | None, tolerance: float) -> Standing:
    fell = pair.drop > tolerance + EPSILON
    if tested and tested.is_worse:
        return _SHOWN_BY[tested.decision.basis]
    if pair.name not in gating.plan.core:
        return "shown"
    if not tested:
        return "accepted" if fell and not gating.is_gated(pair.name) else "within"
    if tested.broke and tested.fixed and tested.is_ok:
        return "traded"
    if fell and pair.without_changes_in(gating.accepted_rows).drop <= tolerance + EPSILON:
        return "accepted"
    if not tested.is_ok and (fell or not tested.decision.wanted):
        return "unclear"
    if fell and len(pair.rows) < gating.settings.coverage_needed * pair.total:
        return "unclear"
    return "noise" if fell and tested.decision.basis != "threshold" else "within"


def _evidence(tested: Tested, named: set[str]) -> str:
    decision = tested.decision
    sure = "" if decision.p is None else f", {p_value(decision.p)}"
    if decision.basis == "cases":
        are_named = named.issuperset(tested.broke)
        count = len(tested.broke)
        said = "the same cases" if count == len(named) > 1 else "the same case" if count == len(named) else ""
        named.update(tested.broke)
        return said or f"{count:,} of those cases" if are_named else f"{counted(count, 'case')} broke{sure}"
    if decision.basis == "rounds":
        return f"again in {counted(tested.question.rounds_drawn, 'round')}{sure}"
    return "past the tolerance" if decision.basis == "threshold" else f"beyond chance{sure}"


def _tag_evidence(gating: Gating, tag: str, broke: Flags) -> str | None:
    for tested in gating.tested:
        if tested.is_worse and tested.measured.tag == tag:
            return _evidence(tested, set())
    count = int(broke[gating.table.tags[tag]].sum())
    return f"{counted(count, 'case')} broke" if count else None


def _regressed_values(
    gating: Gating, comparer: RunComparer, tag: str, metrics: list[str]
) -> tuple[float, float] | None:
    if not metrics or not comparer.lead or comparer.lead.name in metrics:
        return None
    pair = comparer.pairs[metrics[0]].part(gating.table.tags[tag])
    return (pair.values[0], pair.values[1]) if pair else None


def _detectable(gating: Gating, comparer: RunComparer, tests: dict[str, Tested]) -> dict[str, float]:
    sizes = {}
    for name, tested in tests.items():
        pair = comparer.pairs.get(name)
        if pair and pair.measure.span and pair.is_a_mean and name in gating.plan.core:
            share = tested.question.limit if tested.decision.ruled_out is None else tested.decision.ruled_out
            sizes[name] = min(1.0, share) * pair.measure.span
    return sizes


def _resampled(gating: Gating) -> Resampled | None:
    if not gating.resamples or not (drawn := gating.resamples.drawn[NEW]).any():
        return None
    broke = dict.fromkeys(case for tested in gating.tested for case in tested.broke)
    return Resampled(each=int(drawn.max()), cases=gating.table.names(np.flatnonzero(drawn)), broke=list(broke))


def _moves(comparer: RunComparer) -> dict[str, list[str]]:
    old = comparer.baseline.table
    new = comparer.candidate.table
    rows = comparer.pairing.rows
    partners = comparer.pairing.partners[rows]
    lost: Flags = np.zeros(len(new), bool)
    lost[rows] = (new.fails[rows] > old.fails[partners]) & (new.passes[rows] < old.passes[partners])
    lost[rows] |= (new.empty[rows] > old.empty[partners]) & (new.passes[rows] <= old.passes[partners])
    for name in comparer.plan.core:
        pair = comparer.pairs.get(name)
        if pair and (span := pair.measure.span):
            fell = pair.sign * (pair.before - pair.after) > comparer.plan.gate.threshold(name, span) + EPSILON
            lost[pair.rows[fell]] = True
    failing = (old.verdicts[partners] == PASS) & (new.verdicts[rows] == FAIL)
    passing = (old.verdicts[partners] == FAIL) & (new.verdicts[rows] == PASS)
    return {
        "newly_failing": new.names(rows[failing]),
        "newly_passing": new.names(rows[passing]),
        "worse": new.names(rows[lost[rows] & ~failing & ~passing]),
    }


def _tags(gating: Gating, comparer: RunComparer) -> list[TagChange]:
    lead = comparer.lead
    if not lead:
        return []
    parts = {tag: lead.part(rows) for tag, rows in gating.table.tags.items()}
    pairs = {tag: pair for tag, pair in parts.items() if pair}
    failing = [(item.measured.tag, item.measured.metric) for item in gating.tested if item.is_worse]
    broke = np.zeros(len(gating.table), bool)
    for item in gating.tested:
        if item.is_worse and item.measured.metric == lead.name:
            broke[gating.table.rows_of(item.broke)] = True
    changes = [
        TagChange(
            tag=tag,
            cases=len(pair.rows),
            metric=lead.name,
            baseline=pair.values[0],
            candidate=pair.values[1],
            delta=pair.delta,
            ci=pair.ci,
            p=pair.p,
            p_holm=adjusted,
            worse=lead.sign * pair.delta < -EPSILON,
            regressed_on=list(dict.fromkeys(metric for name, metric in failing if name == tag)),
            evidence=_tag_evidence(gating, tag, broke),
            regressed_values=_regressed_values(
                gating, comparer, tag, [metric for name, metric in failing if name == tag]
            ),
        )
        for (tag, pair), adjusted in zip(pairs.items(), holm([pair.p for pair in pairs.values()]), strict=True)
    ]
    changes.sort(key=lambda tag: (round(lead.sign * tag.delta, 9), -tag.cases, tag.tag))
    if all(tag for tag, _ in failing):  # the whole suite does not fail, so the tags that do come first
        changes.sort(key=lambda tag: not tag.regressed_on)
    return changes
