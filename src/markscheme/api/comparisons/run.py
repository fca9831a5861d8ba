"""`run`: answer, grade, compare with the baseline, and write a report."""

import os
from contextlib import ExitStack
from pathlib import Path

from markscheme.api.blocking import blocking
from markscheme.api.comparisons.baselines import saving
from markscheme.api.comparisons.latest_command import latest_command
from markscheme.api.comparisons.results import assemble, with_report
from markscheme.api.project import ProjectLike, open_project, output_path
from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import RunOptions
from markscheme.core.results import Estimate, Result
from markscheme.execution.engine import Engine, Options
from markscheme.execution.estimate import estimate
from markscheme.execution.progress import OnProgress
from markscheme.jobs.execute import execute
from markscheme.jobs.job import JobRequest
from markscheme.jobs.named_runs import file_in_folder
from markscheme.jobs.setup import Names, as_list, set_up


async def run_async(
    project: ProjectLike = None,
    *,
    variants: Names = (),
    tags: Names = (),
    cases: Names = (),
    failed: bool = False,
    samples: int | None = None,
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
        cases=as_list(cases),
        failed=failed,
        samples=samples,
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
        request = JobRequest(
            variants=given.variants,
            tags=given.tags,
            cases=given.cases,
            failed=failed,
            samples=samples,
            limit=limit,
            baseline=given.baseline,
            fresh=fresh,
            resume=resume,
            early_seed=seed if stop_early else None,
            spares=_spares(save_baseline, spares),
            saves_to_folder=_is_folder(save_baseline),
            options=None if saved else given,
        )
        job = set_up(workspace, files, request)
        async with Engine(workspace.store, workspace.root, options, job.models, job.suite.config.prices) as engine:
            files.callback(lambda: made.extend(engine.progress.runs))
            stopped = await execute(workspace.store, engine, job)
    result = assemble(workspace.store, job.gated, stopped)
    if saved and request.saves_to_folder:
        for item in job.to_run:
            if item.run.variant in job.suite.config.variants:
                result = saving(workspace.store, result, item.run, file_in_folder(saved, workspace, item.run.variant))
    elif saved:
        result = saving(workspace.store, result, job.to_run[-1].run, saved)
    return with_report(workspace, result)


async def dry_run_async(
    project: ProjectLike = None,
    *,
    variants: Names = (),
    tags: Names = (),
    cases: Names = (),
    failed: bool = False,
    samples: int | None = None,
    limit: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
    save_baseline: str | os.PathLike[str] | None = None,
    spares: int = 4,
    fresh: bool = False,
) -> Estimate:
    """What `run` would ask of models: calls to make, calls to reuse, tokens and money. Nothing is called."""
    workspace = open_project(project)
    request = JobRequest(
        variants=as_list(variants),
        tags=as_list(tags),
        cases=as_list(cases),
        failed=failed,
        samples=samples,
        limit=limit,
        baseline=None if baseline is None else os.fspath(baseline),
        fresh=fresh,
        spares=_spares(save_baseline, spares),
        saves_to_folder=_is_folder(save_baseline),
        is_dry_run=True,
    )
    with ExitStack() as files:
        job = set_up(workspace, files, request)
        db = workspace.store if workspace.has_store else None
        result = await estimate(
            job.suite, job.to_run, db, fresh, job.to_run[-1].run.plan.spares, job.lineups[0].is_stored
        )
    notes = dict.fromkeys(note for item in job.to_run for note in item.notes)
    return result.model_copy(update={"notes": [*notes, *result.notes]})


run = blocking(run_async)
dry_run = blocking(dry_run_async)


def _is_folder(save_baseline: str | os.PathLike[str] | None) -> bool:
    return save_baseline is not None and Path(save_baseline).is_dir()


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
