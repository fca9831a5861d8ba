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

from markscheme.core.results import Excerpt, Result
from markscheme.core.text import counted, shorten
from markscheme.reports.case_view import about, detail_lines, text_lines
from markscheme.reports.tables import TONES, Table, Tone, usage_line
from markscheme.reports.view import BRIEF, TO_BLAME, GateView, view_of
from markscheme.spec.files import shown_path

STYLES: dict[Tone, str] = {"plain": "", "good": "green", "bad": "red", "doubt": "yellow", "quiet": "dim"}
# Escape codes, and marks that reorder text, would let an answer rewrite the screen.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_REASONS = 3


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
    view = view_of(result, BRIEF)
    screen.line(text(view.eval, "bold"), text(f"  judged by {view.judges}" if view.judges else "", "dim"))
    screen.table(view.runs)
    if view.stopped:
        screen.line()
        screen.line(badge("stopped", "doubt"), " ", text(view.stopped, "bold"))
    if not view.is_partial:
        for gate in view.gates:
            _show_gate(screen, gate)
    if view.corrected.rows:
        screen.line()
        screen.line(text(f"{view.corrected.title}.", "bold"), " ", view.corrected.hint)
        screen.table(view.corrected)
    screen.line()
    for note in view.notes:
        screen.line(text("Note: ", "yellow"), note)


def show_spending(screen: Screen, result: Result, runs: Sequence[str]) -> None:
    """`runs` are those that this command made; a stored baseline was paid for earlier."""
    screen.line(text(usage_line([run.usage for run in result.runs if run.id in runs]), "dim"))
    if result.report:
        screen.line(text(f"Report: {shown_path(Path(result.report))}", "dim"), whole=True)


def show_next_step(screen: Screen, result: Result) -> None:
    if result.blame_command:
        screen.line(TO_BLAME, " ", text(result.blame_command, "bold"), whole=True)


def badge(word: str, tone: Tone) -> Text:
    return Text(word.upper(), f"bold {STYLES[tone]}")


def _show_gate(screen: Screen, gate: GateView) -> None:
    screen.line()
    screen.line(badge(gate.verdict, TONES[gate.verdict]), "  ", text(f"{gate.title}: {gate.headline}", "bold"))
    for finding in gate.findings:
        screen.line(finding, indent=2)
    if gate.requests:
        screen.line(gate.requests.summary, indent=2)
        for edit in gate.requests.edits:
            screen.line(text(f"{edit.heading}:", "dim"), indent=2)
            for line in edit.lines:
                screen.line(text(line, {"-": "red", "+": "green"}.get(line[0], "dim")), indent=4)
    for table in gate.tables:
        screen.table(table)
    for excerpt in gate.excerpts:
        _show_excerpt(screen, excerpt)
    rest = [f"{counted(gate.more_cases, 'more case')} in the report"] if gate.more_cases else []
    if rest or gate.changed_cases:
        screen.line()
    for line in (*rest, *gate.changed_cases):
        screen.line(text(f"{line}.", "dim"))


def _show_excerpt(screen: Screen, excerpt: Excerpt) -> None:
    mark, style = ("?", "yellow") if excerpt.kind == "pending" else ("✗", "red")
    beside = " · ".join([*about(excerpt), *excerpt.tags[:5]])
    screen.line()
    screen.line(text(f"{mark} {excerpt.case}", f"bold {style}"), text(f"  {beside}", "dim"))
    lines = [*text_lines(excerpt), *detail_lines(excerpt)]
    width = max(len(label) for label, _ in lines) + 2
    for label, line in lines:
        screen.line(text(label.ljust(width), "dim"), line, indent=2)
    for grader, reason in excerpt.reasons[:_MOST_REASONS]:
        screen.line(text(f"{grader}: ", style), shorten(reason, 200), indent=2)
