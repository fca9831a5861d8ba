"""`run`: answer, grade, compare with the baseline, and write a report."""

import os
from contextlib import ExitStack

from markscheme.api.blocking import blocking
from markscheme.api.comparisons.baselines import saving
from markscheme.api.comparisons.latest_command import latest_command
from markscheme.api.comparisons.results import assemble, with_report
from markscheme.api.comparisons.setup import Names, as_list, set_up
from markscheme.api.outputs import output_path
from markscheme.api.project import ProjectLike, open_project
from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import RunOptions
from markscheme.core.results import Estimate, Result
from markscheme.execution.engine import Engine, Options
from markscheme.execution.estimate import estimate
from markscheme.execution.progress import OnProgress
from markscheme.jobs.execute import execute_runs


async def run_async(
    project: ProjectLike = None,
    *,
    variants: Names = (),
    tags: Names = (),
    limit: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
    save_baseline: str | os.PathLike[str] | None = None,
    spares: int = 4,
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
    given = RunOptions.model_construct(  # `set_up` checks them
        variants=as_list(variants),
        tags=as_list(tags),
        limit=limit,
        baseline=None if baseline is None else os.fspath(baseline),
        budget=budget,
        concurrency=concurrency,
        stop_early=stop_early,
        seed=seed,
    )
    with latest_command(workspace) as made, ExitStack() as files:
        options = checked(Options(concurrency, fresh, budget, ray, progress))
        saved = None if save_baseline is None else output_path(save_baseline, project)
        drawn, kept = _spares(save_baseline, spares), None if saved else given
        setup = set_up(workspace, files, variants, tags, limit, baseline, fresh, resume, drawn, kept)
        if stop_early and not setup.baseline and not any(item.run.baseline for item in setup.variant_runs):
            raise MarkschemeError("`--stop-early` needs a baseline to lose to. Run two variants, or give `--baseline`.")
        async with Engine(workspace.store, workspace.root, options, setup.models, setup.suite.config.prices) as engine:
            files.callback(lambda: made.extend(engine.progress.runs))
            executed = await execute_runs(
                workspace.store,
                setup.suite,
                engine,
                setup.variant_runs,
                setup.baseline,
                resume=resume,
                early_seed=seed if stop_early else None,
            )
    result = assemble(workspace.store, executed.runs, executed.baseline, executed.stopped)
    return with_report(workspace, saving(workspace.store, result, executed.runs[-1], saved) if saved else result)


async def dry_run_async(
    project: ProjectLike = None,
    *,
    variants: Names = (),
    tags: Names = (),
    limit: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
    save_baseline: str | os.PathLike[str] | None = None,
    spares: int = 4,
    fresh: bool = False,
) -> Estimate:
    """What `run` would ask of models: calls to make, calls to reuse, tokens and money. Nothing is called."""
    workspace = open_project(project)
    with ExitStack() as files:
        drawn = _spares(save_baseline, spares)
        setup = set_up(workspace, files, variants, tags, limit, baseline, fresh, False, drawn, is_dry_run=True)
        db, drawn = workspace.store if workspace.has_store else None, setup.variant_runs[-1].run.plan.spares
        stored = setup.baseline is not None and setup.baseline is not setup.variant_runs[0].run
        result = await estimate(setup.suite, setup.variant_runs, db, fresh, drawn, stored)
    return result.model_copy(
        update={"notes": [*dict.fromkeys(note for item in setup.variant_runs for note in item.notes), *result.notes]}
    )


run = blocking(run_async)
dry_run = blocking(dry_run_async)


def _spares(save_baseline: str | os.PathLike[str] | None, spares: int) -> int | None:
    if not 0 <= spares <= limits.SAMPLES:
        raise MarkschemeError(f"`--spares` should be from 0 to {limits.SAMPLES:,}.")
    return None if save_baseline is None else spares


def checked(options: Options) -> Options:
    if not 1 <= options.concurrency <= limits.CONCURRENCY:
        raise MarkschemeError(f"`--concurrency` should be from 1 to {limits.CONCURRENCY:,}.")
    if options.budget is not None and not 0 <= options.budget < float("inf"):
        raise MarkschemeError("`--budget` is an amount of US dollars, such as 2.50.")
    return options
