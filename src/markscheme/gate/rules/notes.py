"""What a reader should know beside the verdict: how cost and latency moved, and what was left out or pending."""

from collections.abc import Iterator

from markscheme.core.figures import figure
from markscheme.core.results import Reason, inconclusive, noted
from markscheme.core.text import counted, listed
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating
from markscheme.gate.pairing import Paired
from markscheme.gate.score_table import PASS, PENDING, ScoreTable

ORDER = 50
_AGAIN = "(run or `rejudge` again to ask for just those)"
_PENDING = {
    "needs_review": "for a person to decide (run `markscheme review`)",
    "not_run": "as not run yet (use `markscheme run --resume`)",
    "server_unavailable": f"as a server gave no usable reply {_AGAIN}",
    "unreadable_reply": f"as the judge's reply could not be read {_AGAIN}",
    "simulator_failed": "as the simulated user failed (use `markscheme run --resume`)",
    "judge_unsure": "as the judge could not tell (see `markscheme review`)",
    "no_recorded_answer": "with no recorded answer",
}
_LEFT_OUT = {"added": "not in the baseline", "removed": "only in the baseline", "edited": "edited since the baseline"}
_SMALLEST_MOVE = 0.05  # of cost or latency
_SHORTEST_LATENCY_MS = 50  # below this, a change says more about the machine than about the variant


def check(gating: Gating) -> Iterator[Reason]:
    if comparer := gating.comparer:
        yield from _cost_and_latency(comparer)
        yield from _about_the_comparison(comparer)
        yield from _pending(comparer.baseline.table, " of the baseline")
        yield from _pending(gating.table, " of the candidate")
    else:
        yield noted("note", _tally(gating))
        yield from _pending(gating.table, "")


def _tally(gating: Gating) -> str:
    rows = gating.own_rows
    verdicts = gating.table.verdicts[rows]
    passed = int((verdicts == PASS).sum())
    if passed and not gating.table.column("pass_rate", rows).scored.any():
        return f"{counted(int((verdicts != PENDING).sum()), 'case')} scored; no grader decides pass or fail."
    return f"{passed:,} of {counted(len(rows), 'case')} passed."


def _cost_and_latency(comparer: RunComparer) -> Iterator[Reason]:
    said = []
    cost = comparer.pairs.get("avg_cost_usd")
    if cost and any(cost.values):
        thousand = [f"${1000 * value:,.{2 if 1000 * value >= 0.01 else 4}f}" for value in cost.values]
        said.append(_moved("Cost", cost, thousand, " a thousand attempts"))
    latency = comparer.pairs.get("avg_latency_ms")
    if latency and max(latency.values) >= _SHORTEST_LATENCY_MS:
        said.append(_moved("Latency", latency, [figure(latency.name, value) for value in latency.values], " ms"))
    if said:
        yield noted("note", " ".join(said))


def _moved(name: str, pair: Paired, shown: list[str], unit: str) -> str:
    before = pair.values[0]
    if pair.p >= 0.05 or abs(pair.delta) < _SMALLEST_MOVE * before:
        return f"{name} is about the same, at {shown[1]}{unit}."
    share = f" by {abs(pair.delta) / before:.0%}" if before else ""
    return f"{name} {'rose' if pair.delta > 0 else 'fell'}{share}, from {shown[0]} to {shown[1]}{unit}."


def _about_the_comparison(comparer: RunComparer) -> Iterator[Reason]:
    old = comparer.baseline.run
    yield from _at_the_worst(comparer)
    for kind, cases in comparer.left_out.items():
        if cases:
            yield noted("note", f"Left out: {counted(len(cases), 'case')} {_LEFT_OUT[kind]} ({listed(cases)}).")
    if count := len(comparer.edits.graded):
        fix = f"`markscheme rejudge {old.id}` brings those back in"
        yield noted("note", f"For {count:,} of them only the grading changed: {fix}.")
    if old.plan.checks != comparer.plan.checks:
        run = min(old, comparer.candidate.run, key=lambda run: run.plan.checks).id
        said = f"The run {run} was graded by an earlier release's checks."
        yield noted("note", f"{said} To grade it again: `markscheme rejudge {run}`.")


def _at_the_worst(comparer: RunComparer) -> Iterator[Reason]:
    plan = comparer.plan
    core = [name for name in plan.core if name in comparer.pairs]
    worst = [name for name in core if _is_worst(comparer.pairs[name])]
    if not worst:
        return
    said = f"Every case has the worst {listed(worst)} in both runs, so no drop could show there."
    if worst == core and plan.since and not plan.partial:  # the code may have caught its error about a missing file
        fix = "If the code needs a file that git ignores, list it under `shared:`, or build it with `setup:`."
        yield inconclusive("missing", said, fix)
    else:
        yield noted("note", said)


def _is_worst(pair: Paired) -> bool:
    """A mistyped check fails alike on both sides, and so never regresses."""
    worst = pair.measure.low if pair.sign > 0 else pair.measure.high
    everywhere = (pair.before == worst).all() and (pair.after == worst).all()
    return bool(pair.measure.span and len(pair.rows) > 1 and everywhere)


def _pending(table: ScoreTable, whose: str) -> Iterator[Reason]:
    for problem, count in table.problem_counts().items():
        cause = _PENDING.get(problem, f"with {problem}")
        said = f"{counted(count, 'case')}{whose} {'is' if count == 1 else 'are'} pending, {cause}."
        yield noted("note", said, problem=problem, cases=count)
