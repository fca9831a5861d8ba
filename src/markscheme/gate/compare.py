"""The comparison of two runs as a result: its figures, its verdict and the reasons for it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from markscheme.core.resamples import Confirmation
from markscheme.core.results import (
    REGRESSED,
    Change,
    Comparison,
    Reason,
    Retries,
    TagChange,
    inconclusive,
    noted,
    regressed,
    verdict_of,
)
from markscheme.gate import unseen
from markscheme.gate.confirm import Decision, Suspect
from markscheme.gate.coverage import Coverage, coverage, unfinished_or_broken
from markscheme.gate.gate import Assessment, RunComparer
from markscheme.gate.pairing import Paired
from markscheme.gate.preferences import PreferenceTally
from markscheme.gate.score_table import FAIL, PASS
from markscheme.gate.summary import accepted_losses, changes_since, pending_causes, undecided_bounds
from markscheme.stats import Flags
from markscheme.stats.significance import detectable_drop, holm

# Of several drops, the summary gives the one with the most evidence.
_EVIDENCE = ("reproduced", "confirmed", "threshold")
_FIRST = ("regressed", "inconclusive", "ok")


def comparison(
    comparer: RunComparer, confirmation: Confirmation | None = None, tallies: Sequence[PreferenceTally] = ()
) -> Comparison:
    """Its `summary` and `findings` are empty; `reports` words them from its `reasons`."""
    old, new, pairing, gate = comparer.baseline, comparer.candidate, comparer.pairing, comparer.plan.gate
    assessment, moves, covered = (
        comparer.assess(confirmation),
        _moves(comparer),
        coverage(comparer.plan, *comparer.sides),
    )
    changes = {name: _change(comparer, pair, assessment) for name, pair in comparer.pairs.items()}
    detectable = {
        name: detectable_drop(pair.differences, span, pair.clusters, gate.allows(name, span))
        for name, pair in comparer.core.items()
        if (span := pair.measure.span) and pair.is_a_mean
    }
    reasons = list(_failures(comparer, assessment, confirmation, moves["newly_failing"]))
    reasons += _open_questions(comparer, assessment, confirmation, changes, covered)
    preferences = {tally.name: tally.result() for tally in tallies}
    of_pairs = [reason for tally in tallies for reason in tally.reasons(preferences[tally.name])]
    if not reasons and comparer.core and verdict_of(of_pairs) == "ok":
        reasons += _all_clear(comparer, assessment, detectable)
    reasons = sorted([*reasons, *of_pairs], key=lambda reason: _FIRST.index(reason.verdict))
    reasons += _notes(comparer, assessment)

    retries, tags = None, _tags(comparer, assessment)
    if confirmation and confirmation.fresh:
        broke = (case for _, decision in assessment.decisions for case in decision.broke)
        retries = Retries(each=confirmation.resamples, cases=list(confirmation.fresh), broke=list(dict.fromkeys(broke)))
    return Comparison(
        baseline=old.run.variant,
        candidate=new.run.variant,
        baseline_run=old.run.id,
        candidate_run=new.run.id,
        verdict=verdict_of(reasons),
        reasons=reasons,
        paired=len(pairing.rows),
        coverage=covered.share,
        metrics=changes,
        preferences=preferences,
        tags=tags,
        worst_tag=tags[0].tag if tags and (tags[0].worse or tags[0].regressed_on) else None,
        detectable_drop=detectable,
        retries=retries,
        new_red_lines=assessment.red_lines.new,
        accepted=gate.accept,
        **moves,
        **unseen.cases_left_out(pairing, comparer.edits),
    )


def _change(comparer: RunComparer, pair: Paired, assessment: Assessment) -> Change:
    standing, decision = comparer.standing(pair.name, assessment), assessment.of(pair.name)
    return Change(
        baseline=pair.values[0],
        candidate=pair.values[1],
        delta=pair.delta,
        ci=pair.ci,
        p=pair.p,
        regressed=standing in REGRESSED,
        standing=standing,
        direction=pair.measure.direction,
        tolerance=pair.tolerance(comparer.plan.gate) if pair.name in comparer.core else None,
        scored=len(pair.rows),
        total=pair.total,
        retry_p=decision.p if decision else None,
    )


def _moved(pair: Paired, tag: str | None = None) -> dict[str, object]:
    return {"metric": pair.name, "tag": tag, "delta": pair.delta, "range": [pair.measure.low, pair.measure.high]}


def _about(suspect: Suspect, decision: Decision) -> dict[str, object]:
    facts = {"resamples": decision.resamples, "resampled": int(suspect.chosen.sum()), "resample_p": decision.p}
    return _moved(suspect.pair, suspect.tag) | facts | {"p": suspect.pair.p, "tolerance": suspect.tolerance}


def _failures(
    comparer: RunComparer, assessment: Assessment, confirmation: Confirmation | None, newly_failing: list[str]
) -> Iterator[Reason]:
    if assessment.red_lines.new:
        yield regressed("new_red_lines", cases=assessment.red_lines.new)
    yield from comparer.missed_bounds
    drops = [item for item in assessment.decisions if item[1].standing in REGRESSED]
    first_by_tag: dict[str | None, tuple[Suspect, Decision]] = {}
    for item in sorted(drops, key=lambda item: (item[0].tag is not None, _EVIDENCE.index(item[1].standing))):
        first_by_tag.setdefault(item[0].tag, item)
    gate, rate = comparer.plan.gate, assessment.of("pass_rate")
    lost = sum(case not in gate.accept for case in newly_failing) if rate and rate.standing in REGRESSED else 0
    for tag, (suspect, decision) in first_by_tag.items():
        about = _about(suspect, decision) | {"newly_failing": 0 if tag else lost}
        if confirmation and confirmation.stopped_on and tag is None:
            yield regressed("stopped_early", cases=confirmation.stopped_after, **about)
        elif decision.standing != "threshold" or decision.cause:
            yield regressed(decision.cause or decision.standing, broke=decision.broke, **about)
        else:
            why = "confirm_off" if not gate.confirm else "reviewed" if decision.wanted and confirmation else None
            yield regressed("threshold", why=why if confirmation is None or confirmation.fresh else None, **about)
        if tag is None:
            return  # the tags' table says where


def _open_questions(
    comparer: RunComparer,
    assessment: Assessment,
    confirmation: Confirmation | None,
    changes: Mapping[str, Change],
    covered: Coverage,
) -> Iterator[Reason]:
    pairing, plan, old, new = comparer.pairing, comparer.plan, comparer.baseline, comparer.candidate
    if not len(pairing.rows):
        yield inconclusive("nothing_in_common")
        return
    if confirmation and confirmation.unfinished and assessment.wanted:
        yield inconclusive("resampling_unfinished")
    elif confirmation and (unclear := [item for item in assessment.decisions if item[1].standing == "unclear"]):
        about = _about(*unclear[0]) | {"source": confirmation.source, "variant": old.run.variant}
        yield inconclusive(unclear[0][1].cause or "unclear", **about)
    yield from unfinished_or_broken(new)
    yield from unfinished_or_broken(old)
    yield from (shortfall := covered.shortfall(plan))
    yield from unseen.uncompared(pairing, comparer.edits, plan, old.run.id)
    if not (comparer.core or plan.preferences or shortfall):
        yield inconclusive("no_metric")
    if not (failing := [name for name, change in changes.items() if change.regressed]) and not shortfall:
        standings = {name: change.standing for name, change in changes.items()}
        pending = unseen.newly_pending(pairing, comparer.gated_rows, comparer.core, standings, plan)
        yield from [*pending, *undecided_bounds(new.table, plan)][:1]
        yield from unseen.newly_empty(pairing, comparer.gated_rows, plan)
    yield from unseen.reviewed_on_one_side(pairing, comparer.core, failing, plan, new.run.id)
    yield from unseen.disputed_in_baseline(pairing, comparer.core, failing, plan, old.run.id)


def _all_clear(comparer: RunComparer, assessment: Assessment, detectable: Mapping[str, float]) -> Iterator[Reason]:
    core, paired = comparer.core, len(comparer.pairing.rows)
    by_standing = {decision.standing: (suspect, decision) for suspect, decision in reversed(assessment.decisions)}
    if traded := by_standing.get("traded"):
        yield noted("traded", broke=list(traded[1].broke), fixed=traded[1].fixed, **_about(*traded))
    elif noise := by_standing.get("noise"):
        yield noted("noise", **_about(*noise))
    else:
        yield noted(
            "no_drop", paired=paired, cases=len(comparer.candidate.table), accepted=len(comparer.plan.gate.accept)
        )
    for pair in [pair for pair in core.values() if pair.drop < 0 and pair.p < 0.05 / len(core)][:1]:
        yield noted("gain", **_moved(pair))
    for name, size in list(detectable.items())[:1]:
        yield noted("detectable_drop", **_moved(core[name]) | {"delta": size, "cases": paired})


def _notes(comparer: RunComparer, assessment: Assessment) -> Iterator[Reason]:
    pairing, old = comparer.pairing, comparer.baseline
    if assessment.red_lines.not_new:
        yield noted("red_line_not_new", cases=assessment.red_lines.not_new)
    yield from accepted_losses(comparer.plan)
    yield from changes_since(comparer.plan)
    if worst := [name for name, pair in comparer.core.items() if _always_the_worst(pair)]:
        yield noted("always_the_worst", metrics=worst)
    for kind, cases in unseen.cases_left_out(pairing, comparer.edits).items():
        if cases:
            yield noted("left_out", kind=kind, cases=cases)
    if comparer.edits.graded:
        yield noted("rejudge_to_compare", cases=len(comparer.edits.graded), run=old.run.id)
    if old.run.plan.checks != comparer.plan.checks:
        yield noted("checks_changed", run=min(old.run, comparer.candidate.run, key=lambda run: run.plan.checks).id)
    yield from pending_causes(old.table, "baseline")
    yield from pending_causes(comparer.candidate.table, "candidate")


def _always_the_worst(pair: Paired) -> bool:
    """A mistyped check fails alike on both sides, and so never regresses."""
    worst = pair.measure.low if pair.sign > 0 else pair.measure.high
    return bool(
        pair.measure.span and len(pair.rows) > 1 and (pair.before == worst).all() and (pair.after == worst).all()
    )


def _moves(comparer: RunComparer) -> dict[str, list[str]]:
    rows, old, new = comparer.pairing.rows, comparer.baseline.table, comparer.candidate.table
    partners = comparer.pairing.partners[rows]
    was, now = old.verdicts[partners], new.verdicts[rows]
    lost: Flags = np.zeros(len(new), bool)
    lost[rows] = (new.fails[rows] > old.fails[partners]) & (new.passes[rows] < old.passes[partners])
    for pair in (comparer.pairs[name] for name in comparer.core):
        if span := pair.measure.span:
            fell = pair.sign * (pair.before - pair.after) > comparer.plan.gate.allows(pair.name, span) + 1e-9
            lost[pair.rows[fell]] = True
    failing, passing = (was == PASS) & (now == FAIL), (was == FAIL) & (now == PASS)
    return {
        "newly_failing": new.names(rows[failing]),
        "newly_passing": new.names(rows[passing]),
        "worse": new.names(rows[lost[rows] & ~failing & ~passing]),
    }


def _tags(comparer: RunComparer, assessment: Assessment) -> list[TagChange]:
    if not (lead := comparer.lead):
        return []
    parts = {tag: lead.part(rows) for tag, rows in comparer.candidate.table.tags.items()}
    pairs = {tag: pair for tag, pair in parts.items() if pair}
    failing = [(item.tag, item.pair.name) for item, decision in assessment.decisions if decision.standing in REGRESSED]
    failing += [(reason.data["tag"], reason.data["metric"]) for reason in comparer.missed_bounds]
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
            worse=lead.sign * pair.delta < -1e-9,
            regressed_on=list(dict.fromkeys(metric for name, metric in failing if name == tag)),
        )
        for (tag, pair), adjusted in zip(pairs.items(), holm([pair.p for pair in pairs.values()]), strict=True)
    ]
    changes.sort(key=lambda tag: (round(lead.sign * tag.delta, 9), -tag.cases, tag.tag))
    if all(tag for tag, _ in failing):  # the whole suite does not fail, so the tags that do come first
        changes.sort(key=lambda tag: not tag.regressed_on)
    return changes
