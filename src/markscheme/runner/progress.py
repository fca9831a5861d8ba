"""What a running eval tells whoever is watching."""

import time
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
        self._reported_at = 0.0

    def report(self, at_once: bool = False) -> None:
        if self._on_progress and (at_once or time.monotonic() - self._reported_at > 0.1):
            self._reported_at = time.monotonic()
            self._on_progress(self.progress)

    def called(self, cost: float | None) -> None:
        self.progress.calls += 1
        self.progress.waiting = None
        self.spent(cost)

    def spent(self, cost: float | None) -> None:
        so_far = self.progress.cost_usd
        self.progress.cost_usd = None if cost is None or so_far is None else so_far + cost

    def failed(self, server: str, reason: str, wait: float | None) -> None:
        self.progress.failures += 1
        if wait is not None:
            self.progress.waiting = f"{server}: {shorten(redact(reason), 80)} Trying again in {wait:.1f} s."
        self.report(at_once=True)

    def note(self, text: str) -> None:
        if text not in self.progress.notes:
            self.progress.notes.append(text)
            self.report(at_once=True)
