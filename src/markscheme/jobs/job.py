"""A comparison job: what is to be run, and against what."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from markscheme.core.plan import Run, RunOptions
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.version import Versions
from markscheme.models.model import Model
from markscheme.spec.config import Config
from markscheme.spec.suite import Suite
from markscheme.store.database import Database

Resume = bool | Literal["quietly"]  # `quietly` does not say so where there is no run to resume


class OpenProject(Protocol):
    """An eval and its store, as `api.project.open_project` gives them."""

    root: Path
    db_url: str | None

    @property
    def name(self) -> str | None: ...

    @property
    def has_store(self) -> bool: ...

    @property
    def store(self) -> Database: ...

    def config(self) -> Config: ...


@dataclass(frozen=True)
class JobRequest:
    """What a command asks for, by name. `jobs.setup.set_up` makes the job."""

    variants: Sequence[str] = ()
    tags: Sequence[str] = ()
    cases: Sequence[str] = ()
    failed: bool = False
    samples: int | None = None
    limit: int | None = None
    baseline: str | None = None
    fresh: bool = False
    resume: Resume = False
    early_seed: int | None = None  # with `--stop-early`, what shuffles the cases
    spares: int | None = None  # with `--save-baseline`
    saves_to_folder: bool = False  # so each variant is saved, and may have no baseline file there yet
    options: RunOptions | None = None  # kept with the runs, for resuming
    is_dry_run: bool = False


@dataclass
class Lineup:
    """Candidates that are run side by side, with the baseline that they share. With none, each is gated alone."""

    candidates: list[VariantRun]
    baseline: VariantRun | None = None
    is_stored: bool = False  # the baseline is an earlier command's run, and is not run again

    @property
    def to_run(self) -> list[VariantRun]:
        return [self.baseline, *self.candidates] if self.baseline and not self.is_stored else self.candidates


@dataclass(frozen=True)
class ComparisonJob:
    """Its runs are drafts until `execute` has stored them. They can be called while `versions` is open."""

    suite: Suite
    lineups: list[Lineup]
    versions: Versions
    request: JobRequest = field(default_factory=JobRequest)

    @property
    def to_run(self) -> list[VariantRun]:
        return [item for lineup in self.lineups for item in lineup.to_run]

    @property
    def gated(self) -> list[tuple[Run | None, Run]]:
        """Each candidate's run, after its baseline's."""
        return [
            (lineup.baseline.run if lineup.baseline else None, candidate.run)
            for lineup in self.lineups
            for candidate in lineup.candidates
        ]

    @property
    def models(self) -> list[Model]:
        """Every model that the runs may call."""
        called = [item.variant for item in self.to_run if item.variant and not item.recorded]
        conversation = self.suite.config.conversation if called else None
        answering = [model for variant in called for model in variant.models()]
        return [*answering, *(conversation.models() if conversation else ()), *self.suite.judge_models]
