"""`run` and `rejudge`: answer, grade, compare with the baseline, and write a report."""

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
from markscheme.execution.scheduler import Scheduler
from markscheme.gate.comparable import require_same_asking
from markscheme.jobs.execute import compare_rejudged, execute
from markscheme.jobs.job import JobRequest
from markscheme.jobs.lifecycle import stopping, store_suite
from markscheme.jobs.named_runs import file_in_folder, named_run, require_finished
from markscheme.jobs.rejudge import copy_for_rejudging, grade_copy, move_pin
from markscheme.jobs.setup import Names, as_list, set_up
from markscheme.spec.suite import load_suite
from markscheme.store import runs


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


async def rejudge_async(
    run: str,
    *,
    project: ProjectLike = None,
    baseline: str | None = None,
    concurrency: int = 8,
    fresh: bool = False,
    budget: float | None = None,
    ray: str | None = None,
    progress: OnProgress | None = None,
) -> Result:
    """Grade a run's answers under today's graders, as a new run. Only what changed is asked of a judge.

    If the old run was the pinned baseline, the new one takes its place. With `baseline`, that run is graded in the
    same way and the two are compared, which is how stored answers get their `prefer` judgments.
    """
    workspace = open_project(project)
    options = checked(Options(concurrency, fresh, budget, ray, progress))
    suite = load_suite(workspace.config())
    db = workspace.store
    old = named_run(workspace, run)
    # A variant's latest run may be a rejudging that was cut short. Going on means rejudging what that one did.
    while old.status != "finished" and (source := runs.get_run(db, old.rejudged_from or "")):
        old = source
    if old.status == "stopped_early":
        raise MarkschemeError(f"The run {old.id} stopped early, so its cases are not the suite. Use `markscheme run`.")
    stored = require_finished(named_run(workspace, baseline)) if baseline else None
    if stored:
        require_same_asking(stored, old.plan)
    async with Engine(db, workspace.root, options, suite.judge_models, suite.config.prices) as engine:
        store_suite(db, suite)
        scheduler = Scheduler(db, suite, engine)
        variant_run = copy_for_rejudging(scheduler, old)
        with latest_command(workspace) as made, stopping(scheduler, [variant_run]) as reasons:
            made.append(variant_run.run.id)
            await grade_copy(scheduler, variant_run, "Grading", finished=old.status == "finished")
            move_pin(db, variant_run)
            if stored:
                stored = await compare_rejudged(scheduler, stored, variant_run)
    return with_report(
        workspace, assemble(db, [(None if reasons else stored, variant_run.run)], next(iter(reasons), None))
    )


rejudge = blocking(rejudge_async)
