"""What a running eval tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Progress:
    stage: str = "Running"
    done: int = 0  # attempts, in this stage
    total: int = 0
    calls: int = 0
    reused: int = 0
    failures: int = 0
    cost_usd: float | None = 0.0
    waiting: str | None = None  # why a call is waiting to be tried again
    runs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # only ever added to


OnProgress = Callable[[Progress], None]
