"""`rejudge`: grade stored answers under today's graders, as a new run."""

from markscheme.api.blocking import blocking
from markscheme.api.comparisons.latest_command import latest_command
from markscheme.api.comparisons.results import assemble, with_report
from markscheme.api.comparisons.run import checked
from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.results import Result
from markscheme.execution.engine import Engine, Options
from markscheme.execution.progress import OnProgress
from markscheme.execution.scheduler import Scheduler
from markscheme.gate.comparable import require_same_asking
from markscheme.jobs.execute import compare_rejudged
from markscheme.jobs.lifecycle import stopping, store_suite
from markscheme.jobs.named_runs import named_run, require_finished
from markscheme.jobs.rejudge import copy_for_rejudging, grade_copy, move_pin
from markscheme.spec.suite import load_suite
from markscheme.store import runs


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
