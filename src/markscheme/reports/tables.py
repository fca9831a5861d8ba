"""What the reports say, as plain rows. Each format only escapes and lays these out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markscheme.core.figures import dollars, figure
from markscheme.core.plan import Usage
from markscheme.core.results import Change, Comparison, Corrected, Result, RunResult, TagChange
from markscheme.core.text import counted, listed

Tone = Literal["plain", "good", "bad", "doubt", "quiet"]
TONES: dict[str, Tone] = {"ok": "good", "regressed": "bad", "inconclusive": "doubt"}
_STANDINGS = {"noise": "likely noise", "traded": "cases traded", "accepted": "loss accepted", "unclear": "cannot tell"}


@dataclass(frozen=True)
class TableRow:
    cells: list[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table:
    headings: list[str]
    align: str  # "l" or "r" for each column
    rows: list[TableRow]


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


def standing(change: Change) -> tuple[str, Tone]:
    """A metric's change in plain words. Only a gain that chance cannot explain is called better."""
    if change.regressed:
        return "regressed", "bad"
    if change.standing in _STANDINGS:
        return _STANDINGS[change.standing], "doubt"
    if change.standing == "shown":
        return "", "quiet"
    gained = change.direction != "shown" and (change.delta > 0) == (change.direction == "higher")
    return ("better", "good") if gained and change.p < 0.05 else ("", "plain")


def tag_standing(tag: TagChange) -> tuple[str, Tone]:
    if tag.regressed_on:
        return "regressed" if tag.metric in tag.regressed_on else f"regressed on {tag.regressed_on[0]}", "bad"
    if not tag.worse:
        return "", "plain"
    if tag.p_holm < 0.05:
        return "probably worse", "doubt"
    # Under six cases, the test could not show even the loss of all.
    return "too few cases to tell" if tag.cases < 6 else "could be chance", "plain"


TO_BLAME = "To find what broke each case:"


def findings(item: Comparison | RunResult) -> list[str]:
    alone = isinstance(item, RunResult) and item.verdict == "ok"
    return item.findings + ["Nothing was compared: with no baseline, only red lines, bounds and coverage gate."] * alone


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
    rows = []
    for name, change in comparison.metrics.items():
        word, tone = standing(change)
        values = [figure(name, change.baseline), figure(name, change.candidate), figure(name, change.delta, True)]
        scored = f"{change.scored:,}/{change.total:,}"
        rows.append(TableRow([name, *values, evidence(name, change), scored, word], tone))
    return Table(["metric", *sides(comparison), "change", evidence_heading(comparison), "scored", ""], "lrrrrrl", rows)


def evidence(name: str, change: Change) -> str:
    """Beside `regressed` stands what showed it. The interval is of the first attempts, and about cases like these."""
    return change.evidence or interval(name, change.ci, True)


def evidence_heading(comparison: Comparison) -> str:
    return "evidence, or 95% interval" if any(item.evidence for item in comparison.metrics.values()) else "95% interval"


def preferences_table(comparison: Comparison) -> Table:
    rows = []
    for name, item in comparison.preferences.items():
        cells = [name, *(f"{count:,}" for count in (item.wins, item.ties, item.losses, item.pending))]
        if item.win_rate is not None and item.ci:
            lengths = f"{item.baseline_length:,.0f} → {item.candidate_length:,.0f}"
            cells += [figure(name, item.win_rate), interval(name, item.ci), lengths]
        else:
            cells += ["", "", ""]
        rows.append(TableRow([*cells, "regressed"], "bad") if item.regressed else TableRow([*cells, ""]))
    headings = ["preference", "wins", "ties", "losses", "pending", "win rate", "95% interval", "mean length", ""]
    return Table(headings, "lrrrrrrrl", rows)


def metrics_table(run: RunResult) -> Table:
    rows = [
        TableRow(
            [name, figure(name, metric.value), interval(name, metric.ci), f"{metric.scored:,}/{metric.total:,}"],
            "plain" if metric.core else "quiet",
        )
        for name, metric in run.metrics.items()
    ]
    return Table(["metric", run.variant, "95% interval", "scored"], "lrrr", rows)


def tag_changes_table(comparison: Comparison, most: int, only_worse: bool = True) -> Table:
    tags = [tag for tag in comparison.tags if tag.worse or tag.regressed_on or not only_worse][:most]
    rows = []
    for tag in tags:
        name = tag.metric
        values = [figure(name, tag.baseline), figure(name, tag.candidate), figure(name, tag.delta, True)]
        words, tone = tag_standing(tag)
        rows.append(TableRow([tag.tag, f"{tag.cases:,}", *values, interval(name, tag.ci, True), words], tone))
    heading = f"tag, by {tags[0].metric}" if tags else "tag"
    return Table([heading, "cases", *sides(comparison), "change", "95% interval", ""], "lrrrrrl", rows)


def tags_table(run: RunResult, most: int) -> Table:
    name = next((name for name, metric in run.metrics.items() if metric.core), "")
    rows = [
        TableRow(
            [tag.tag, figure(name, metric.value), interval(name, metric.ci), f"{metric.scored:,}/{metric.total:,}"]
        )
        for tag in run.tags[:most]
        if (metric := tag.metrics.get(name))
    ]
    return Table(["tag", name, "95% interval", "scored"], "lrrr", rows)


def corrected_table(corrected: Sequence[Corrected]) -> Table:
    rows = []
    for item in corrected:
        cells = [item.metric, item.of]
        for side in (item.raw, item.corrected):
            cells += [figure(item.metric, side.value), interval(item.metric, side.ci)]
        rows.append(TableRow([*cells, f"{item.labels:,}"]))
    headings = ["metric", "of", "by the judge", "95% interval", "corrected", "95% interval", "labels"]
    return Table(headings, "llrrrrr", rows)


def remarks(result: Result) -> list[str]:
    """What a reader should know about the runs themselves."""
    found = list(dict.fromkeys(note for run in result.runs for note in run.notes))
    for run in result.runs:
        if run.flaky:
            cases = listed([f"{case} {passes}" for case, passes in run.flaky.items()])
            found.append(f"{counted(len(run.flaky), 'case')} of {run.variant} both passed and failed: {cases}.")
    return found


def usage_line(usages: Sequence[Usage]) -> str:
    calls, reused, failed = (sum(getattr(usage, key) for usage in usages) for key in ("calls", "reused", "failed"))
    if not calls + reused + failed:
        return "No model calls."
    parts = [counted(calls, "model call"), *([f"{reused:,} reused"] if reused else [])]
    parts += [f"{failed:,} failed"] if failed else []
    if tokens := sum(usage.input_tokens + usage.output_tokens for usage in usages):
        parts.append(counted(tokens, "token"))
    line = ", ".join([*parts, f"cost {_total([usage.cost_usd for usage in usages])}"]) + "."
    if simulated := sum(usage.simulator_calls for usage in usages):
        cost = _total([usage.simulator_cost_usd for usage in usages])
        line += f" The simulated user's part: {counted(simulated, 'call')}, cost {cost}."
    return line


def _total(costs: list[float | None]) -> str:
    return dollars(None if None in costs else sum(filter(None, costs)))
