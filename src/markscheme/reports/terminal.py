"""Results on a terminal."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from markscheme.core.results import Comparison, Excerpt, RequestChanges, Result, RunResult
from markscheme.core.text import counted, listed, shorten
from markscheme.reports import tables
from markscheme.reports.breakdowns import breakdown_tables
from markscheme.reports.tables import Table, Tone
from markscheme.spec.files import shown_path

STYLES: dict[Tone, str] = {"plain": "", "good": "green", "bad": "red", "doubt": "yellow", "quiet": "dim"}
# Escape codes, and marks that reorder text, would let an answer rewrite the screen.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CASES, _TAGS, _REASONS, _PARTS = 3, 3, 3, 8


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def text(words: str, style: str = "") -> Text:
    return Text(inert(words), style)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which means a regression. `| head` has merely seen enough."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Screen:
    """Prints text as text: nothing in it is read as markup or as an escape code."""

    def __init__(self, file: TextIO | None = None) -> None:
        file = file or sys.stdout
        # A log has no width, and a line broken in one cannot be searched for.
        self.console = _Console(file=file, highlight=False, width=None if file.isatty() else 160)

    def line(self, *parts: str | Text, indent: int = 0, whole: bool = False) -> None:
        """`whole` is for a command or a path, which must not be broken if it is to be copied."""
        joined = Text.assemble(*(text(part) if isinstance(part, str) else part for part in parts))
        if self.console.file.isatty() and not whole:
            self.console.print(Padding(joined, (0, 0, 0, indent), expand=False))
        else:
            self.console.print(
                " " * indent + joined.plain if indent else joined, soft_wrap=True, markup=False, emoji=False
            )

    def table(self, table: Table) -> None:
        if not table.rows:
            return
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold", border_style="dim")
        grid.collapse_padding = True
        for heading, side in zip(table.headings, table.align, strict=True):
            grid.add_column(text(heading), justify="right" if side == "r" else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(text, row.cells), style=STYLES[row.tone])
        if self.console.measure(grid, options=self.console.options.update_width(1000)).maximum > self.console.width:
            grid.padding = (0, 0)  # closer columns read better than folded cells
        self.console.print()
        for segments in self.console.render_lines(grid, pad=False):
            row_text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            row_text.rstrip()
            self.console.print(row_text, soft_wrap=True)


def show_result(screen: Screen, result: Result) -> None:
    judges = sorted({judge for run in result.runs for judge in run.judged_by})
    screen.line(text(result.eval, "bold"), text(f"  judged by {listed(judges)}" if judges else "", "dim"))
    screen.table(tables.runs_table(result.runs))
    if result.stopped:
        screen.line()
        screen.line(badge("stopped", "doubt"), " ", text(result.stopped, "bold"))
    if not result.stopped or all(run.status == "finished" for run in result.runs):  # only resamples are missing
        for item in result.gated:
            run = item.candidate_run if isinstance(item, Comparison) else item.id
            _show_gated(screen, result, item, [excerpt for excerpt in result.excerpts if excerpt.run == run])
    if result.corrected:
        screen.line()
        screen.line(text("Corrected for the judge's errors, from the blind sample", "bold"))
        screen.table(tables.corrected_table(result.corrected))
    screen.line()
    for remark in tables.remarks(result):
        screen.line(text("Note: ", "yellow"), remark)


def show_spending(screen: Screen, result: Result, runs: Sequence[str]) -> None:
    """`runs` are those that this command made; a stored baseline was paid for earlier."""
    screen.line(text(tables.usage_line([run.usage for run in result.runs if run.id in runs]), "dim"))
    if result.report:
        screen.line(text(f"Report: {shown_path(Path(result.report))}", "dim"), whole=True)


def show_next_step(screen: Screen, result: Result) -> None:
    if result.blame_command:
        screen.line(tables.TO_BLAME, " ", text(result.blame_command, "bold"), whole=True)


def badge(word: str, tone: Tone) -> Text:
    return Text(word.upper(), f"bold {STYLES[tone]}")


def _show_gated(screen: Screen, result: Result, item: Comparison | RunResult, excerpts: list[Excerpt]) -> None:
    name = " → ".join(tables.sides(item)) if isinstance(item, Comparison) else item.variant
    screen.line()
    screen.line(badge(item.verdict, tables.TONES[item.verdict]), "  ", text(f"{name}: {item.summary}", "bold"))
    for finding in tables.findings(item):
        screen.line(finding, indent=2)
    if isinstance(item, Comparison):
        if item.requests:
            _show_requests(screen, item.requests)
        screen.table(tables.preferences_table(item))
        screen.table(tables.changes_table(item))
        screen.table(tables.tag_changes_table(item, _TAGS))
        total = len(item.lost_cases)
    else:
        screen.table(tables.metrics_table(item))
        screen.table(tables.tags_table(item, _TAGS))
        total = item.cases["fail"]
    for table in breakdown_tables(result, item, _PARTS):
        screen.table(table)
    for excerpt in excerpts[:_CASES]:
        _show_excerpt(screen, excerpt)
    rest = [f"{counted(total - _CASES, 'more case')} in the report."] if total > _CASES else []
    if isinstance(item, Comparison) and item.newly_passing:
        rest.append(f"Newly passing: {listed(item.newly_passing)}.")
    if rest:
        screen.line()
        screen.line(text(" ".join(rest), "dim"))


def _show_requests(screen: Screen, requests: RequestChanges) -> None:
    screen.line(requests.summary, indent=2)
    for difference in requests.differences:
        screen.line(text(f"{difference.heading}:", "dim"), indent=2)
        for line in difference.lines:
            screen.line(text(line, {"-": "red", "+": "green"}.get(line[0], "dim")), indent=4)


def _show_excerpt(screen: Screen, excerpt: Excerpt) -> None:
    mark, style = ("?", "yellow") if excerpt.kind == "pending" else ("✗", "red")
    about = [excerpt.kind, *([excerpt.stability] if excerpt.stability else []), *excerpt.tags[:5]]
    screen.line()
    screen.line(text(f"{mark} {excerpt.case}", f"bold {style}"), text(f"  {' · '.join(about)}", "dim"))
    screen.line(text("input   ", "dim"), shorten(excerpt.input, 100), indent=2)
    screen.line(text("answer  ", "dim"), shorten(excerpt.answer, 100) or text("(none)", "dim"), indent=2)
    if excerpt.first_difference:
        screen.line(text("calls   ", "dim"), excerpt.first_difference, indent=2)
    for grader, reason in excerpt.reasons[:_REASONS]:
        screen.line(text(f"{grader}: ", style), shorten(reason, 200), indent=2)
