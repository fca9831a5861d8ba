"""The versions between a baseline and a candidate that `blame` runs: mixtures of their settings, or commits."""

import contextlib
from collections.abc import Sequence
from typing import Any, Protocol, cast

from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.secrets import redact
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.git import Repository
from markscheme.execution.versions.loaded_variants import load_settings, load_variant
from markscheme.execution.versions.version import Versions
from markscheme.explain.bisection import History, Version
from markscheme.explain.blame import WORKING_TREE, CommitHistory, EditHistory
from markscheme.explain.variant_edits import VariantEdits
from markscheme.jobs.git_baseline import checked_draft, variant_at
from markscheme.jobs.resampling import uses_known_servers
from markscheme.spec.suite import Suite
from markscheme.variants import read_variant


class Steps(Protocol):
    history: History

    def draft(self, version: Version) -> VariantRun | None:
        """None if it cannot run."""

    def describe(self, cause: Any) -> dict[str, Any]:
        """The fields of a `Cause` that name it."""


class Mixtures:
    def __init__(self, suite: Suite, versions: Versions, sides: Sequence[Run], stored: Sequence[bool]) -> None:
        """`stored` says of each side whether it was named as a stored run, and not as one of today's variants."""
        self._suite, self._checkouts = suite, versions
        old, new = (self._settings(run, is_stored) for run, is_stored in zip(sides, stored, strict=True))
        self._edits = VariantEdits(old, new)
        self.history: History = EditHistory(self._edits)
        names = " and ".join(f"`{run.variant}`" for run in sides)
        if type(read_variant(old)) is not type(read_variant(new)):
            raise MarkschemeError(f"{names} are variants of different kinds, so no edits lead from one to the other.")
        if not self._edits.edits:
            raise MarkschemeError(
                f"{names} have the same settings. To search the commits that changed their code, run "
                "`markscheme blame --baseline git:REF`."
            )

    def _settings(self, run: Run, is_stored: bool) -> dict[str, Any]:
        config = self._suite.config
        variant = read_variant(run.plan.variant) if is_stored else config.variants[run.variant]
        if not variant.can_resample:
            raise MarkschemeError(
                f"`{run.variant}` has recorded answers, so it cannot be run with some edits left out."
            )
        if is_stored and not (variant.is_stored_whole and uses_known_servers(variant, config.models())):
            raise MarkschemeError(
                f"The run {run.id} of `{run.variant}` cannot be called again from what is stored of it. "
                "Add its settings to the eval as a variant, and name that."
            )
        return dict(run.plan.variant) if is_stored or variant.ref or variant.root else variant.written()

    def draft(self, version: Version) -> VariantRun | None:
        edits = cast(frozenset[int], version)
        name = f"edits {', '.join(str(edit + 1) for edit in sorted(edits)) or 'none'}"
        with contextlib.suppress(MarkschemeError):
            loaded = load_settings(self._suite.config, name, self._edits.applied(edits), self._checkouts)
            return checked_draft(self._suite, loaded, name, False, self._checkouts)
        return None

    def describe(self, cause: frozenset[int]) -> dict[str, Any]:
        return {"edit": redact(self._edits.describe(cause))}


class Commits:
    def __init__(self, suite: Suite, versions: Versions, name: str, ref: str) -> None:
        self._suite, self._checkouts, self._name = suite, versions, name
        repository = Repository.of(suite.config.root.resolve())
        commits = repository.commits_since(first := repository.commit(ref))
        self._subjects = {commit.id: commit.subject for commit in commits} | {WORKING_TREE: "Changes not yet committed"}
        parents = {commit.id: commit.parent for commit in commits if commit.parent}
        self.history: History = CommitHistory(
            [first, *self._subjects], parents | {WORKING_TREE: repository.commit("HEAD")}
        )

    def draft(self, version: Version) -> VariantRun | None:
        suite, versions = self._suite, self._checkouts
        with contextlib.suppress(MarkschemeError):
            if version == WORKING_TREE:
                return checked_draft(
                    suite, load_variant(suite.config, self._name, versions), self._name, False, versions
                )
            return variant_at(suite, self._name, str(version), versions)
        return None

    def describe(self, cause: str) -> dict[str, Any]:
        return {"commit": cause, "subject": self._subjects[cause]}
