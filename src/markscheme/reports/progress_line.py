"""A run's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from markscheme.core.figures import dollars
from markscheme.core.text import counted
from markscheme.execution.progress import Progress
from markscheme.reports.terminal import inert, text

_LOG_SECONDS = 15
_WAIT_SECONDS = 5


def counts(progress: Progress) -> str:
    reused = [f"{progress.reused:,} reused"] if progress.reused else []
    parts = [counted(progress.calls, "call"), *reused, f"{progress.failures:,} failed"]
    return " · ".join([f"{progress.done:,}/{progress.total:,}", *parts, f"cost {dollars(progress.cost_usd)}"])


class Watcher:
    """Pass it as `progress`. It remembers the runs that were begun."""

    def __init__(self, live: Live | None) -> None:
        self._live = live
        self._logged_at = self._waited_at = -float("inf")
        self._stage = ""
        self.runs: list[str] = []

    def __call__(self, progress: Progress) -> None:
        self.runs = progress.runs
        if self._live:
            line = Table.grid(padding=(0, 1))
            line.add_row(
                text(progress.stage), ProgressBar(progress.total or 1, progress.done, 24), text(counts(progress))
            )
            self._live.update(Group(line, text(progress.waiting, "yellow")) if progress.waiting else line)
            self._live.start()  # only now, so that nothing printed while loading is drawn over
            return
        now = time.monotonic()
        if progress.waiting and now - self._waited_at > _WAIT_SECONDS:
            self._waited_at = now
            print(inert(progress.waiting), file=sys.stderr, flush=True)
        if progress.stage != self._stage or now - self._logged_at > _LOG_SECONDS:
            self._stage = progress.stage
            self._logged_at = now
            print(f"{progress.stage}: {counts(progress)}", file=sys.stderr, flush=True)


@contextmanager
def watching() -> Iterator[Watcher]:
    console = Console(file=sys.stderr)
    live = Live(console=console, transient=True, refresh_per_second=8) if console.is_interactive else None
    try:
        yield Watcher(live)
    finally:
        if live:
            live.stop()
