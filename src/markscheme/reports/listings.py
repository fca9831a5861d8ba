"""The other things that commands print: runs, estimates, calibration, alignment and edits."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from markscheme.core.figures import dollars, figure, percent
from markscheme.core.jsontext import as_text
from markscheme.core.results import Estimate, RunResult
from markscheme.core.text import counted, shorten
from markscheme.labels.agreement import Agreement
from markscheme.labels.judge_change import Alignment, JudgeChange
from markscheme.reports import tables
from markscheme.reports.tables import Table, TableRow
from markscheme.reports.terminal import Screen, text

_DISAGREEMENTS = 5


def local_time(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M}"


def show_runs(screen: Screen, runs: Sequence[RunResult], pinned: str | None) -> None:
    rows = []
    for run in runs:
        state = [
            *(["baseline"] if run.id == pinned else []),
            *([] if run.status == "finished" else [tables.status(run)]),
            *(["partial"] if run.partial else []),
        ]
        about = [run.id, local_time(run.created_at), run.variant, tables.tally(run)]
        rows.append(TableRow([*about, percent(run.coverage), dollars(run.usage.cost_usd), ", ".join(state)]))
    screen.table(Table(["run", "started", "variant", "cases", "scored", "cost", ""], "llllrrl", rows))
    if not runs:
        screen.line("Nothing has been run yet. Start with `markscheme run`.")


def show_estimate(screen: Screen, estimate: Estimate) -> None:
    cost = (
        "an unknown cost"
        if estimate.cost_usd is None
        else f"about {dollars(estimate.cost_usd)}".replace("about <", "under ")
    )
    calls = f"{counted(estimate.calls, 'model call')} to make and {estimate.reused:,} to reuse"
    screen.line(text(f"{counted(estimate.attempts, 'attempt')}: {calls}, for {cost}.", "bold"), " Nothing was called.")
    rows = []
    for item in estimate.models:
        counts = (item.calls, item.reused, item.input_tokens, item.output_tokens)
        rows.append(TableRow([item.model, *(f"{count:,}" for count in counts), dollars(item.cost_usd)]))
    screen.table(Table(["model", "calls", "reused", "≈ tokens in", "≈ tokens out", "≈ cost"], "lrrrrr", rows))
    notes = list(estimate.notes)
    if estimate.other_calls:
        notes.append(f"Your own code or service would be called {counted(estimate.other_calls, 'time')}.")
    if estimate.cost_usd is None:
        notes.append("A model with no price can be given one under `prices`, and a service as price: {attempt: USD}.")
    for note in ["", *notes] if notes else []:
        screen.line(note)


def show_agreements(screen: Screen, agreements: Sequence[Agreement]) -> None:
    for number, grader in enumerate(dict.fromkeys(item.grader for item in agreements)):
        judges = [item for item in agreements if item.grader == grader]
        screen.line(*["\n"] * bool(number), text(grader, "bold"))
        for item in judges:
            screen.line(text(f"{item.judge}: ", "red" if item.useless else ""), _in_full(item), indent=2)
        screen.table(statistics_table(judges))
        for item in judges:
            screen.table(confusion_table(item))
            screen.table(_disagreements_table(item))
    for note in dict.fromkeys(note for item in agreements for note in item.notes):
        screen.line(note)
    for item in agreements:
        if gate := item.gate:
            style = {"ok": "green", "regressed": "red", "inconclusive": "yellow"}[gate.verdict]
            screen.line(text(f"{gate.verdict}: ", style), f"{item.grader}, {item.judge}. {gate.reason}")


def _in_full(item: Agreement) -> str:
    parts = [
        item.summary,
        item.unscored and f"It left {item.unscored:,} more unscored.",
        item.disputed and f"Left out as disputed: {counted(item.disputed, 'answer')}.",
        item.older_wording and f"Given under an older wording of the rule: {counted(item.older_wording, 'label')}.",
    ]
    return " ".join(str(part) for part in parts if part)


def show_alignment(screen: Screen, result: Alignment) -> None:
    split = f"{counted(result.learned_from, 'label')} to learn from, and {result.held_out:,} held out."
    screen.line(text(f"{result.grader}: ", "bold"), split, f" This is try {result.tries}." if result.tries else "")
    if result.reason:
        screen.line("The model's reason: ", result.reason)
    if result.after is not None:
        screen.line()
        before = dict(_settings(result.before))
        after = dict(_settings(result.after))
        for key in before | after:
            if before.get(key) != after.get(key):
                show_edit(screen, key, before.get(key), after.get(key))
    if result.change:
        screen.table(_change_table(result.change))
    screen.line()
    for note in result.notes:
        screen.line(note)
    screen.line(text(result.summary, "green" if result.recommended else "yellow"))


def _settings(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each single value, under a name such as `spec.good_examples.1`."""
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        yield from _settings(item, f"{path}.{key}" if path else str(key))


def _change_table(change: JudgeChange) -> Table:
    name = change.metric
    delta = f"{figure(name, change.delta, signed=True)} ({tables.interval(name, change.ci, signed=True)})"
    rows = [TableRow([name, figure(name, change.before), figure(name, change.after), delta])]
    for other in (other for other in change.old if other != name):
        sides = (figure(other, side[other].value) if other in side else "–" for side in (change.old, change.new))
        rows.append(TableRow([other, *sides, ""], "quiet"))
    heading = f"on {counted(change.labels, 'held-out label')}"
    return Table([heading, "old judge", "new judge", "change, with 95% interval"], "lrrr", rows)


def statistics_table(judges: Sequence[Agreement]) -> Table:
    rows = []
    for name in dict.fromkeys(name for item in judges for name in item.statistics):
        found = (item.statistics.get(name) for item in judges)
        rows.append(
            TableRow([name, *(f"{figure(name, s.value)} ({tables.interval(name, s.ci)})" if s else "–" for s in found)])
        )
    rows += [TableRow(["labels", *(f"{item.labels:,}" for item in judges)], "quiet")] if rows else []
    return Table(["with 95% interval", *(item.judge for item in judges)], "l" + "r" * len(judges), rows)


def confusion_table(item: Agreement) -> Table:
    rows = []
    if cells := item.confusion:
        rows.append(TableRow(["a person passed", f"{cells.both_pass:,}", f"{cells.judge_too_strict:,}"]))
        rows.append(TableRow(["a person failed", f"{cells.judge_too_lenient:,}", f"{cells.both_fail:,}"]))
    return Table([item.judge, "judge passed", "judge failed"], "lrr", rows)


def _disagreements_table(item: Agreement) -> Table:
    shown = item.disagreements[:_DISAGREEMENTS]
    rows = [
        TableRow([f"{row.case} {row.grader}", row.variant, row.human_label, row.judge_label, shorten(row.reason, 60)])
        for row in shown
    ]
    heading = f"worst {len(shown)} of {counted(len(item.disagreements), 'disagreement')}"
    return Table([heading, "variant", "person", "judge", "the judge's reason"], "lllll", rows)


def show_edit(screen: Screen, title: str, before: Any, after: Any) -> None:
    screen.line(text(title, "bold"))
    for sign, value, style in (("-", before, "red"), ("+", after, "green")):
        for line in [] if value is None else as_text(value).split("\n"):
            screen.line(text(f"{sign} {line}", style), indent=2)
