"""The tables of a result, as plain rows. Each format only escapes and lays them out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from markscheme.core.figures import dollars, figure
from markscheme.core.plan import Usage
from markscheme.core.results import (
    Change,
    ClassResult,
    Comparison,
    Corrected,
    FieldResult,
    Metric,
    RunResult,
    TagChange,
)
from markscheme.core.text import counted, shorten

Tone = Literal["plain", "good", "bad", "doubt", "quiet"]
TONES: dict[str, Tone] = {"ok": "good", "regressed": "bad", "inconclusive": "doubt"}
_STANDINGS = {"noise": "likely noise", "traded": "cases traded", "accepted": "loss accepted", "unclear": "cannot tell"}
_MOST_CLASS_COLUMNS = 8  # with more classes, each row names those that were given instead


@dataclass(frozen=True)
class TableRow:
    cells: list[str]
    tone: Tone = "plain"
    cell_tones: Mapping[int, Tone] = field(default_factory=dict)  # by column


@dataclass(frozen=True)
class Table:
    headings: list[str]  # a last column with no heading holds each row's standing, such as `regressed`
    align: str  # "l" or "r" for each column
    rows: list[TableRow]
    kind: str = ""  # such as `metrics` or `tags`
    title: str = ""
    hint: str = ""

    @property
    def has_regression(self) -> bool:
        return any(row.tone == "bad" for row in self.rows)


def interval(metric: str, ci: tuple[float, float], signed: bool = False) -> str:
    """With as many digits as it takes for the ends to differ: rounding must not make a figure look exact."""
    for more_digits in range(6):
        low, high = (figure(metric, end, signed, more_digits) for end in ci)
        if low != high:
            break
    return f"{low} to {high}"


def sides(comparison: Comparison) -> tuple[str, str]:
    """Two runs of one variant are told apart by their ids."""
    if comparison.baseline != comparison.candidate:
        return comparison.baseline, comparison.candidate
    return (
        f"{comparison.baseline} {comparison.baseline_run[:4]}",
        f"{comparison.candidate} {comparison.candidate_run[:4]}",
    )


def from_to(baseline: str | None, candidate: str) -> str:
    return candidate if baseline in (None, candidate) else f"{baseline} → {candidate}"


def runs_table(runs: Sequence[RunResult]) -> Table:
    rows = []
    for run in runs:
        state = "" if run.status == "finished" else f" ({status(run)})"
        rows.append(TableRow([run.variant, run.id + state, tally(run), run.answered_by]))
    return Table(["variant", "run", "cases", "answered by"], "llll", rows)


def status(run: RunResult) -> str:
    """A run that was killed never got to say so."""
    return {"running": "unfinished", "stopped_early": "stopped early"}.get(run.status, run.status)


def tally(run: RunResult) -> str:
    words = {"pass": "pass" if "pass_rate" in run.metrics else "scored", "fail": "fail", "pending": "pending"}
    return ", ".join(f"{count:,} {words[outcome]}" for outcome, count in run.cases.items() if count)


def changes_table(comparison: Comparison) -> Table:
    """Beside a regression stands the evidence that showed it. An interval is of the first attempts alone."""
    rows = []
    for name, change in sorted(comparison.metrics.items(), key=lambda item: not item[1].regressed):
        word, tone = _standing(change)
        evidence = change.evidence or interval(name, change.ci, True)
        scored = f"{change.scored:,}/{change.total:,}"
        short: dict[int, Tone] = {5: "doubt"} if change.scored < change.total else {}
        rows.append(
            TableRow([name, *_moved(name, change.baseline, change.candidate), evidence, scored, word], tone, short)
        )
    heading = _evidence_heading([change.evidence for change in comparison.metrics.values()])
    return Table(["metric", *sides(comparison), "change", heading, "scored", ""], "lrrrrrl", rows, "metrics", "Metrics")


def _standing(change: Change) -> tuple[str, Tone]:
    """Only a gain that chance cannot explain is called better."""
    if change.regressed:
        return "" if change.repeats_evidence else "regressed", "bad"
    if change.standing in _STANDINGS:
        return _STANDINGS[change.standing], "doubt"
    if change.standing == "shown":
        return "", "quiet"
    gained = change.direction != "shown" and (change.delta > 0) == (change.direction == "higher")
    return ("better", "good") if gained and change.p < 0.05 else ("", "plain")


def _moved(metric: str, baseline: float, candidate: float) -> list[str]:
    return [figure(metric, baseline), figure(metric, candidate), figure(metric, candidate - baseline, True)]


def _evidence_heading(evidence: Sequence[str | None]) -> str:
    return "evidence, or 95% interval" if any(evidence) else "95% interval"


def tag_changes_table(comparison: Comparison, most: int, only_worse: bool) -> Table:
    """Tags that the verdict rests on come first, and one that regressed is never left out."""
    tags = [tag for tag in comparison.tags if tag.worse or tag.evidence or not only_worse]
    tags.sort(key=lambda tag: (not tag.regressed_on, not tag.evidence))
    shown = tags[: max(most, sum(bool(tag.regressed_on) for tag in tags))]
    rows = []
    for tag in shown:
        words, tone = _tag_standing(tag)
        evidence = tag.evidence or interval(tag.metric, tag.ci, True)
        figures = _moved(tag.metric, tag.baseline, tag.candidate)
        if tag.regressed_values:
            figures = _moved(tag.regressed_on[0], *tag.regressed_values)
        rows.append(TableRow([tag.tag, *figures, evidence, f"{tag.cases:,}", words], tone))
    first = f"tag, by {tags[0].metric}" if tags else "tag"
    if any(tag.regressed_values for tag in shown):
        first += " or as named"
    headings = [first, *sides(comparison), "change", _evidence_heading([tag.evidence for tag in shown]), "cases", ""]
    return Table(headings, "lrrrrrl", rows, "tags", "Tags, worst first", _part(len(shown), len(tags), "tags"))


def _tag_standing(tag: TagChange) -> tuple[str, Tone]:
    if tag.regressed_on:
        return "regressed" if tag.metric in tag.regressed_on else f"regressed on {tag.regressed_on[0]}", "bad"
    if tag.evidence:
        return "", "bad"
    if not tag.worse:
        return "", "plain"
    if tag.p_holm < 0.05:
        return "probably worse", "doubt"
    # Under six cases, the test could not show even the loss of all.
    return "too few cases to tell" if tag.cases < 6 else "could be chance", "plain"


def _part(shown: int, total: int, what: str) -> str:
    return f"{shown:,} of {total:,} {what}." if shown < total else ""


def preferences_table(comparison: Comparison) -> Table:
    rows = []
    for name, item in comparison.preferences.items():
        cells = [name, *(f"{count:,}" for count in (item.wins, item.ties, item.losses, item.pending))]
        if item.win_rate is not None and item.ci:
            lengths = f"{item.baseline_length:,.0f} → {item.candidate_length:,.0f}"
            cells += [figure(name, item.win_rate), item.evidence or interval(name, item.ci), lengths]
        else:
            cells += ["", "", ""]
        rows.append(TableRow([*cells, "regressed"], "bad") if item.regressed else TableRow([*cells, ""]))
    evidence = _evidence_heading([item.evidence for item in comparison.preferences.values()])
    headings = ["preference", "wins", "ties", "losses", "pending", "win rate", evidence, "mean length", ""]
    baseline, candidate = sides(comparison)
    hint = f"For {candidate}, against {baseline}. A tie counts half."
    return Table(headings, "lrrrrrrrl", rows, "preferences", "Preferences", hint)


def metrics_table(run: RunResult) -> Table:
    rows = [_level_row(name, name, metric) for name, metric in run.metrics.items()]
    return Table(["metric", run.variant, "95% interval", "scored"], "lrrr", rows, "metrics", "Metrics")


def lead_metric(run: RunResult) -> str:
    return next((name for name, metric in run.metrics.items() if metric.core), "")


def tags_table(run: RunResult, most: int) -> Table:
    name = lead_metric(run)
    tags = [tag for tag in run.tags if name in tag.metrics]
    rows = [_level_row(tag.tag, name, tag.metrics[name]) for tag in tags[:most]]
    hint = _part(len(rows), len(tags), "tags")
    return Table(["tag", name, "95% interval", "scored"], "lrrr", rows, "tags", "Tags, weakest first", hint)


def _level_row(label: str, name: str, metric: Metric) -> TableRow:
    cells = [label, figure(name, metric.value), interval(name, metric.ci), f"{metric.scored:,}/{metric.total:,}"]
    return TableRow(cells, "plain" if metric.core else "quiet", {3: "doubt"} if metric.scored < metric.total else {})


def confusion_table(
    grader: str, classes: Mapping[str, ClassResult], baseline: Mapping[str, ClassResult], most: int
) -> Table:
    """A figure that moved has the baseline's before it."""
    given = [name for side in (classes, baseline) for item in side.values() for name in item.given]
    columns = list(dict.fromkeys([*classes, *given]))
    is_grid = len(columns) <= _MOST_CLASS_COLUMNS

    def worst_first(name: str) -> tuple[float, float]:
        return min(0.0, classes[name].f1 - baseline.get(name, classes[name]).f1), classes[name].f1

    rows = []
    for name in list(classes) if is_grid else sorted(classes, key=worst_first)[:most]:
        now = classes[name]
        before = baseline.get(name)
        tones: dict[int, Tone] = {}
        if is_grid:
            counts = [_count_given(other, before, now) for other in columns]
            for at, other in enumerate(columns, 1):
                tones[at] = "quiet" if other not in now.given else "good" if other == name else "bad"
        else:
            mistakes = [other for other in now.given if other != name][:3]
            counts = [", ".join(f"{_class_name(other)} ({_count_given(other, before, now)})" for other in mistakes)]
        figures = _class_figures(now)
        if before:
            figures = list(map(from_to, _class_figures(before), figures))
        rows.append(TableRow([_class_name(name), *counts, *figures], cell_tones=tones))

    middle = list(map(_class_name, columns)) if is_grid else ["most often given instead"]
    headings = [f"{grader}: expected ↓, given →", *middle, "answers", "precision", "recall", "F1"]
    align = "l" + ("r" * len(columns) if is_grid else "l") + "rrrr"
    hints = [_part(len(rows), len(classes), "classes"), "An arrow leads from the baseline's figure." * bool(baseline)]
    return Table(headings, align, rows, "confusion", f"{grader}: confusion matrix", " ".join(hints).strip())


def _count_given(name: str, before: ClassResult | None, now: ClassResult) -> str:
    return from_to(f"{before.given.get(name, 0):,}" if before else None, f"{now.given.get(name, 0):,}")


def _class_figures(item: ClassResult) -> list[str]:
    precision = "none given" if item.precision is None else f"{item.precision:.3f}"
    return [f"{item.support:,}", precision, f"{item.recall:.3f}", f"{item.f1:.3f}"]


def _class_name(name: str) -> str:
    return shorten(name, 24) or "(none)"


def fields_table(grader: str, columns: Mapping[str, Mapping[str, FieldResult]], most: int) -> Table:
    """`columns` has each side's fields by its name. The last sets the fields and their order."""
    last = list(columns.values())[-1]
    rows = []
    for name in list(last)[:most]:
        found = [side.get(name) for side in columns.values()]
        accuracies = [f"{item.accuracy:.3f}" if item else "" for item in found]
        counts = " → ".join(f"{item.right:,}/{item.total:,}" for item in found if item)
        rows.append(TableRow([shorten(name, 200), *accuracies, counts]))
    headings = [f"{grader}: field", *columns, "right"]
    hint = _part(len(rows), len(last), "fields")
    return Table(headings, "l" + "r" * (len(columns) + 1), rows, "accuracy", f"{grader}: field accuracy", hint)


def corrected_table(corrected: Sequence[Corrected]) -> Table:
    rows = []
    for item in corrected:
        cells = [item.metric, item.of]
        for side in (item.raw, item.corrected):
            cells += [figure(item.metric, side.value), interval(item.metric, side.ci)]
        rows.append(TableRow([*cells, f"{item.labels:,}"]))
    headings = ["metric", "of", "by the judge", "95% interval", "corrected", "95% interval", "labels"]
    title = "Corrected for the judge's errors"
    return Table(headings, "llrrrrr", rows, "corrected", title, "From people's labels on a blind sample.")


def usage_line(usages: Sequence[Usage]) -> str:
    calls = sum(usage.calls for usage in usages)
    reused = sum(usage.reused for usage in usages)
    failed = sum(usage.failed for usage in usages)
    if not calls + reused + failed:
        costs = [usage.cost_usd for usage in usages]  # as the variants reported them
        return f"No model calls were seen. The attempts cost {_total(costs)}." if any(costs) else "No model calls."
    parts = [counted(calls, "model call")]
    if reused:
        parts.append(f"{reused:,} reused")
    if failed:
        parts.append(f"{failed:,} failed")
    tokens = sum(usage.input_tokens + usage.output_tokens for usage in usages)
    if tokens:
        parts.append(counted(tokens, "token"))
    line = ", ".join([*parts, f"cost {_total([usage.cost_usd for usage in usages])}"]) + "."
    simulated = sum(usage.simulator_calls for usage in usages)
    if simulated:
        cost = _total([usage.simulator_cost_usd for usage in usages])
        line += f" The simulated user's part: {counted(simulated, 'call')}, cost {cost}."
    return line


def _total(costs: list[float | None]) -> str:
    return dollars(None if None in costs else sum(filter(None, costs)))
