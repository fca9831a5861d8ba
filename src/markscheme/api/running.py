"""`run`: answer, grade, compare with the baseline, and write a report."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from markscheme.analysis.comparable import require_comparable
from markscheme.analysis.results import Estimate, Result
from markscheme.api.baselines import named_run, require_whole
from markscheme.api.blocking import blocking
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.api.results import assemble, with_report
from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.plan import Run
from markscheme.core.settings import Invalid
from markscheme.runner.contest import Contestant, hold_contest
from markscheme.runner.engine import Engine, Options
from markscheme.runner.estimate import estimate
from markscheme.runner.lifecycle import draft_run
from markscheme.runner.progress import OnProgress
from markscheme.store import runs
from markscheme.suite.answers import RecordedAnswers
from markscheme.suite.config import Config
from markscheme.suite.suite import Suite, load_suite
from markscheme.variants.prompted import ModelVariant
from markscheme.variants.recorded import RecordedVariant

Names = Sequence[str] | str


@dataclass(frozen=True)
class _Setup:
    suite: Suite
    contestants: list[Contestant]
    baseline: Run | None  # a stored run, or the draft of one of the contestants


async def run_async(
    project: ProjectLike = None,
    *,
    variants: Names = (),
    tags: Names = (),
    limit: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
    concurrency: int = 8,
    fresh: bool = False,
    resume: bool = False,
    budget: float | None = None,
    stop_early: bool = False,
    seed: int = 0,
    ray: str | None = None,
    progress: OnProgress | None = None,
) -> Result:
    """Answer and grade the cases, compare each variant with the baseline, and write a report.

    The arguments are the flags of `markscheme run`. A regression is a result; only bad input raises.
    """
    workspace = open_project(project)
    options = checked(Options(concurrency, fresh, budget, ray, progress))
    with ExitStack() as files:
        setup = _set_up(workspace, files, variants, tags, limit, baseline, fresh)
        if stop_early and not setup.baseline:
            raise MarkschemeError("`--stop-early` needs a baseline to lose to. Run two variants, or give `--baseline`.")
        answering = [item.variant for item in setup.contestants if isinstance(item.variant, ModelVariant)]
        async with Engine(workspace.store, workspace.root, options, [*answering, *setup.suite.judge_models]) as engine:
            held = await hold_contest(
                workspace.store,
                setup.suite,
                engine,
                setup.contestants,
                setup.baseline,
                resume=resume,
                early_seed=seed if stop_early else None,
            )
    return with_report(workspace, assemble(workspace.store, held.runs, held.baseline, held.stopped))


async def dry_run_async(
    project: ProjectLike = None,
    *,
    variants: Names = (),
    tags: Names = (),
    limit: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
    fresh: bool = False,
) -> Estimate:
    """What `run` would ask of models: calls to make, calls to reuse, tokens and money. Nothing is called."""
    workspace = open_project(project)
    with ExitStack() as files:
        setup = _set_up(workspace, files, variants, tags, limit, baseline, fresh)
        answerers = {item.draft.variant: item.answer for item in setup.contestants}
        result = await estimate(setup.suite, answerers, workspace.store if workspace.has_store else None, fresh)
    return result.model_copy(
        update={"notes": [note for item in setup.contestants for note in item.notes] + result.notes}
    )


run = blocking(run_async)
dry_run = blocking(dry_run_async)


def checked(options: Options) -> Options:
    if not 1 <= options.concurrency <= limits.CONCURRENCY:
        raise MarkschemeError(f"`--concurrency` should be from 1 to {limits.CONCURRENCY:,}.")
    if options.budget is not None and not 0 <= options.budget < float("inf"):
        raise MarkschemeError("`--budget` is an amount of US dollars, such as 2.50.")
    return options


def as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _set_up(
    workspace: Workspace,
    files: ExitStack,
    variants: Names,
    tags: Names,
    limit: int | None,
    baseline: str | os.PathLike[str] | None,
    fresh: bool,
) -> _Setup:
    """Everything that can be refused is refused here, before any call."""
    config = workspace.config()
    if limit is not None and limit < 1:
        raise MarkschemeError("`--limit` should be 1 or more.")
    if not (names := as_list(variants) or list(config.variants)):
        example = 'variants: {first: {model: "openai:gpt-5-mini"}}'
        raise config.document.error(Invalid(("variants",), f"there is nothing to run. Add one: {example}"))
    against = _baseline(workspace, config, names, None if baseline is None else os.fspath(baseline))
    if isinstance(against, str):
        names = [against, *(name for name in names if name != against)]
    chosen = {name: config.variant(name) for name in names}
    suite = load_suite(config, chosen, as_list(tags), limit)

    contestants = []
    for name, variant in chosen.items():
        draft = draft_run(suite, name, suite.plan(variant.definition(), fresh), len(suite.selected))
        if isinstance(variant, RecordedVariant):
            recorded = files.enter_context(closing(RecordedAnswers(config.root, variant.answers)))
            notes = recorded.mismatches(suite.ids, suite.selected, config.samples.n)
            contestants.append(Contestant(draft, variant, recorded.answer, notes))
        else:
            contestants.append(Contestant(draft, variant, variant.answer))
    if isinstance(against, Run):
        require_comparable(against, contestants[0].draft)
    return _Setup(suite, contestants, contestants[0].draft if isinstance(against, str) else against)


def _baseline(workspace: Workspace, config: Config, names: list[str], named: str | None) -> Run | str | None:
    """A stored run, or the name of a variant that is to be run now."""
    if named is None:
        pinned = runs.pinned(workspace.store, config.name) if workspace.has_store else None
        return pinned or (min(names, key=[*config.variants, *names].index) if len(names) > 1 else None)
    if named in names and len(names) > 1:
        return named
    try:
        return require_whole(named_run(workspace, named))
    except NotFound:
        if named in config.variants and named not in names:
            return named
        raise
