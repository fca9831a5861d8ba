"""What a running eval tells whoever is watching."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from markscheme.core.secrets import redact
from markscheme.core.text import shorten


@dataclass
class Progress:
    stage: str = "Running"
    done: int = 0  # attempts, in this stage
    total: int = 0
    calls: int = 0
    reused: int = 0
    failures: int = 0
    cost_usd: float | None = 0.0
    waiting: str | None = None  # why a call is waiting
    runs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # only ever added to


OnProgress = Callable[[Progress], None]


class Reporter:
    """Keeps one command's progress, and passes it on about ten times a second."""

    def __init__(self, on_progress: OnProgress | None) -> None:
        self.progress = Progress()
        self._on_progress = on_progress
        self._pause: asyncio.TimerHandle | None = None
        self._unreported = False
        self._dollars = 0.0
        self._unpriced = 0

    def report(self, at_once: bool = False) -> None:
        """What comes too soon after the last report is passed on a moment later."""
        self._unreported = True
        if self._on_progress and (at_once or not self._pause):
            self.close()
            self._pause = asyncio.get_running_loop().call_later(0.1, self._end_pause)
            self._on_progress(self.progress)

    def _end_pause(self) -> None:
        self._pause = None
        if self._unreported:
            self.report()

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = None
        self._unreported = False

    def called(self, cost: float | None) -> None:
        self.progress.calls += 1
        self.progress.waiting = None
        self.spent(cost)

    def spent(self, cost: float | None, priced: int = 0) -> None:
        """`priced` is the number of calls, so far of unknown cost, that this amount is for."""
        self._dollars += cost or 0
        self._unpriced += (cost is None) - priced
        self.progress.cost_usd = None if self._unpriced else self._dollars

    def failed(self, server: str, reason: str, wait: float | None) -> None:
        self.progress.failures += 1
        if wait is not None:
            self.progress.waiting = f"{server}: {shorten(redact(reason), 80)} Trying again in {wait:.1f} s."
        self.report(at_once=True)

    def note(self, text: str) -> None:
        if text not in self.progress.notes:
            self.progress.notes.append(text)
            self.report(at_once=True)
