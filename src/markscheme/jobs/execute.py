"""One job from start to end: store the runs, answer and grade, and draw the resamples that decide the verdict."""

from markscheme.core.errors import Stop
from markscheme.core.plan import Run
from markscheme.execution.engine import Engine
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.jobs.early_stop import work_until_clear
from markscheme.jobs.job import ComparisonJob, Lineup, Resume
from markscheme.jobs.lifecycle import end_run, old_code_error, resumable, stopping, store_suite
from markscheme.jobs.pairs import judge_pairs, judged_pairs
from markscheme.jobs.rejudge import copy_if_code_grades_otherwise, finish_regrading, regraded_baseline
from markscheme.jobs.resampling import Resampler, draw_spares, stored_variant
from markscheme.jobs.stored_results import load_comparer
from markscheme.store import runs
from markscheme.store.database import Database


async def compare_rejudged(scheduler: Scheduler, baseline: Run, candidate: VariantRun) -> Run:
    """Returns the baseline as it was compared."""
    against = regraded_baseline(scheduler, baseline, candidate.run)
    against = await copy_if_code_grades_otherwise(scheduler, against.run, candidate) or against
    await finish_regrading(scheduler, against)
    candidate.run = runs.update_run(scheduler.db, candidate.run, baseline=against.run.id)
    await judge_first_pairs(scheduler, against.run, candidate)
    return against.run


async def execute(db: Database, engine: Engine, job: ComparisonJob) -> str | None:
    """Afterwards the job holds the stored runs. Returns why it stopped before the end, if it did."""
    store_suite(db, job.suite)
    scheduler = Scheduler(db, job.suite, engine)
    command = job.to_run[0].run.id
    for lineup in job.lineups:
        if lineup.baseline and lineup.is_stored:
            lineup.baseline = regraded_baseline(scheduler, lineup.baseline.run, lineup.candidates[0].run)
        _start(scheduler, lineup, job.request.resume, command)
    with stopping(scheduler, job.to_run) as reasons:
        for lineup in job.lineups:
            await _answer(scheduler, lineup, job.request.early_seed)
            await _decide(scheduler, lineup)
    return next(iter(reasons), None)


async def judge_first_pairs(scheduler: Scheduler, baseline: Run, candidate: VariantRun) -> None:
    for name in candidate.run.plan.preferences:
        comparer = load_comparer(scheduler.db, baseline, candidate.run)
        count = len(comparer.pairing.rows) * comparer.plan.samples.n
        await judge_pairs(scheduler, candidate, name, judged_pairs(scheduler.db, comparer, name), count)


def _start(scheduler: Scheduler, lineup: Lineup, resume: Resume, command: str) -> None:
    """Store each run, or put in its place the earlier one that it resumes."""
    db = scheduler.db
    for item in lineup.to_run:
        baseline = lineup.baseline.run if lineup.baseline and item is not lineup.baseline else None
        links = {"baseline": baseline and baseline.id, "command": command}
        found = resumable(db, scheduler.suite, item.run) if resume else None
        if found and baseline and found.id in (baseline.id, baseline.rejudged_from):
            found = None  # the stored baseline is this variant's latest run, and cannot be its own candidate
        if found:
            item.notes = list(dict.fromkeys([*found.notes, *item.notes]))
            item.run = runs.update_run(db, found, None, status="running", **links)
        else:
            item.run = item.run.model_copy(update=links)
            with db.begin() as connection:
                runs.insert_run(connection, item.run, scheduler.suite.selected)
            if resume is True:
                note = f"`{item.run.variant}` had no run of these cases, settings and code to resume, so it began anew."
                scheduler.context(item).note(note)
        scheduler.engine.progress.runs.append(item.run.id)


async def _answer(scheduler: Scheduler, lineup: Lineup, early_seed: int | None) -> None:
    suite = scheduler.suite
    baseline = lineup.baseline
    if baseline and lineup.is_stored:
        baseline = await _graded_as_today(scheduler, lineup, baseline)
    scheduler.begin("Running", len(suite.selected) * suite.config.samples.n * len(lineup.to_run))
    if baseline and early_seed is not None:
        await work_until_clear(scheduler, lineup.to_run, baseline.run, early_seed)
    else:
        await scheduler.work([scheduler.jobs(item, suite.selected) for item in lineup.to_run])
    if baseline and not lineup.is_stored and (error := old_code_error(scheduler.db, baseline.run)):
        advice = baseline.origin and baseline.origin.missing_files()
        raise Stop(f"`{baseline.run.variant}` failed on every case, so it cannot be a baseline. {error} {advice or ''}")


async def _graded_as_today(scheduler: Scheduler, lineup: Lineup, baseline: VariantRun) -> VariantRun:
    """A stored baseline, or the copy that takes its place because the user's grading code now gives other results."""
    if copy := await copy_if_code_grades_otherwise(scheduler, baseline.run, lineup.candidates[0]):
        lineup.baseline = baseline = copy
        for item in lineup.candidates:
            item.run = runs.update_run(scheduler.db, item.run, baseline=copy.run.id)
    await finish_regrading(scheduler, baseline)
    return baseline


async def _decide(scheduler: Scheduler, lineup: Lineup) -> None:
    config = scheduler.suite.config
    baseline = lineup.baseline
    if baseline and lineup.is_stored and not baseline.run.plan.spares:
        baseline.variant = stored_variant(baseline.run, config.models(), config.root)  # grading it must not call it
    candidates = [item for item in lineup.candidates if item.run.status != "stopped_early"]
    resampled = [item for item in candidates if item.can_resample and item.run.plan.gate.confirm]
    resamplers = [Resampler(scheduler, baseline, item, lineup.is_stored) for item in resampled]
    for item in lineup.to_run:
        if item.run.status == "running":
            await draw_spares(scheduler, item)
            end_run(scheduler, item, "finished")
    if baseline:
        for candidate in candidates:
            await judge_first_pairs(scheduler, baseline.run, candidate)
    for resampler in resamplers:
        await resampler.run()
