"""Chooses the variants, cases and baseline of a run, and refuses what it can before anything is called."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from markscheme.api.comparisons.baselines import named_run, require_finished
from markscheme.api.comparisons.git_baseline import GIT, draft, with_earlier_runs
from markscheme.api.project import Workspace
from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.plan import Run, RunOptions
from markscheme.core.settings import Invalid
from markscheme.core.text import counted
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.loaded_variants import earlier_eval, load_variant
from markscheme.execution.versions.version import Versions
from markscheme.gate.comparable import require_same_asking
from markscheme.models.model import Model
from markscheme.spec.config import Config
from markscheme.spec.suite import Suite, load_suite
from markscheme.spec.warnings import suite_warnings
from markscheme.store import runs

Names = Sequence[str] | str


@dataclass(frozen=True)
class Setup:
    suite: Suite
    variant_runs: list[VariantRun]
    baseline: Run | None  # a stored run, or the run of the first of them. None where each run names its own.
    versions: Versions

    @property
    def models(self) -> list[Model]:
        """Every model that the runs may call."""
        called = [item.variant for item in self.variant_runs if item.variant and not item.recorded]
        conversation = self.suite.config.conversation if called else None
        answering = [model for variant in called for model in variant.models()]
        return [*answering, *(conversation.models() if conversation else ()), *self.suite.judge_models]


def as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def set_up(
    workspace: Workspace,
    files: ExitStack,
    variants: Names,
    tags: Names,
    limit: int | None,
    baseline: str | os.PathLike[str] | None,
    fresh: bool,
    resume: bool = False,
    spares: int | None = None,
    options: RunOptions | None = None,
    is_dry_run: bool = False,
) -> Setup:
    """Everything that can be refused is refused here, before any call. `spares` is for a baseline file."""
    versions = files.enter_context(Versions(workspace.root, is_dry_run))
    config = workspace.config()
    if limit is not None and limit < 1:
        raise MarkschemeError("`--limit` should be 1 or more.")
    names = as_list([full for name in as_list(variants) for full in config.variant_names(name)])
    if not (names := names or list(config.variants)):
        example = 'variants: {first: {model: "openai:gpt-6-luna"}}'
        raise config.document.error(Invalid(("variants",), f"there is nothing to run. Add one: {example}"))
    if spares is not None and len(names) > 1:
        raise MarkschemeError(f"`--save-baseline` saves one variant. Choose it, as in `--variant {names[0]}`.")
    named = None if baseline is None else os.fspath(baseline)
    named = named or (_unfinished_baseline(workspace, names) if resume else None)
    earlier = against = None
    if named and named.startswith(GIT) and named not in config.variants:
        earlier = earlier_eval(config, named.removeprefix(GIT), versions)
    elif isinstance(against := _baseline(workspace, config, names, named), str):
        names = [against, *(name for name in names if name != against)]
    chosen = {name: load_variant(config, name, versions) for name in names}
    old = {name: earlier.variant(name) for name in names} if earlier else {}
    for loaded in [*chosen.values(), *filter(None, old.values())]:
        loaded.begin()
    for loaded in chosen.values():
        loaded.prepare(config)
    suite = load_suite(config, {name: loaded.variant for name, loaded in chosen.items()}, as_list(tags), limit)

    variant_runs, notes = [], list(_notes(workspace, suite))
    for name, loaded in chosen.items():
        variant_runs.append(item := draft(suite, loaded, name, fresh, versions))
        item.notes[:0] = notes
        chosen_with = {"options": options, "spares": spares if spares and item.can_resample and name != against else 0}
        item.run = item.run.model_copy(update={"plan": item.run.plan.model_copy(update=chosen_with)})
    if earlier:
        variant_runs = with_earlier_runs(suite, earlier, old, variant_runs)
    if isinstance(against, Run):
        require_same_asking(against, variant_runs[0].run.plan)
    return Setup(suite, variant_runs, variant_runs[0].run if isinstance(against, str) else against, versions)


def _baseline(workspace: Workspace, config: Config, names: list[str], named: str | None) -> Run | str | None:
    """A stored run, or the name of a variant that is to be run now."""
    if named is None:
        pinned = runs.pinned(workspace.store, config.name) if workspace.has_store else None
        return pinned or (min(names, key=[*config.variants, *names].index) if len(names) > 1 else None)
    if named in names and len(names) > 1:
        return named
    try:
        return require_finished(named_run(workspace, named))
    except NotFound:
        if named in config.variants and named not in names:
            return named
        raise


def _unfinished_baseline(workspace: Workspace, names: list[str]) -> str | None:
    """What the run that is being resumed was to be compared with, or it would end with no gate."""
    db = workspace.store
    for run in runs.list_runs(db, workspace.name, names[-1], limit=1):
        if since := run.plan.since:  # it may have stopped while a drop was being confirmed, or by another variant
            return GIT + since.given
        if run.status != "finished" and (old := runs.get_run(db, run.baseline or "")):
            return old.variant if old.command == run.command else old.rejudged_from if old.plan.regraded else old.id
    return None


def _notes(workspace: Workspace, suite: Suite) -> Iterator[str]:
    yield from suite_warnings(suite)
    if len(suite.selected) < len(suite.ids):
        yield f"Only {len(suite.selected):,} of the suite's {counted(len(suite.ids), 'case')} were chosen to run."
    if workspace.has_store and not workspace.db_url and not runs.list_runs(workspace.store, suite.config.name, limit=1):
        for other in runs.list_runs(workspace.store, None, limit=1):
            if runs.pinned(workspace.store, other.eval):
                yield (
                    f"The pinned baseline here is of the eval `{other.eval}`, not `{suite.config.name}`, and "
                    "was not used."
                )
