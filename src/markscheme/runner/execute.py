"""One `run` from start to end: store the runs, answer and grade, and confirm any drop."""

from collections.abc import Sequence
from dataclasses import dataclass

from markscheme.core.plan import Run
from markscheme.runner.early_stop import work_until_clear
from markscheme.runner.engine import Engine
from markscheme.runner.lifecycle import end_run, resumable, stopping, store_suite
from markscheme.runner.pairs import judge_pairs
from markscheme.runner.rejudge import finish_regrading, regraded_baseline
from markscheme.runner.resampling import confirm, draw_spares, stored_variant
from markscheme.runner.scheduler import Scheduler
from markscheme.runner.variant_run import VariantRun
from markscheme.store import runs
from markscheme.store.database import Database
from markscheme.suite.suite import Suite


@dataclass(frozen=True)
class ExecutedRuns:
    runs: list[Run]
    baseline: Run | None
    stopped: str | None


async def execute_runs(
    db: Database,
    suite: Suite,
    engine: Engine,
    variant_runs: Sequence[VariantRun],
    baseline: Run | None,
    *,
    resume: bool,
    early_seed: int | None,
) -> ExecutedRuns:
    """`baseline` is a stored run, or the run of the first of `variant_runs`."""
    store_suite(db, suite)
    scheduler = Scheduler(db, suite, engine)
    own = variant_runs[0] if baseline is variant_runs[0].run else None
    candidates = [item for item in variant_runs if item is not own]
    against = own
    if baseline and not own:
        against = regraded_baseline(scheduler, baseline, variant_runs[0].run) or VariantRun(baseline)
    _start(scheduler, variant_runs, against.run if against else None, resume)

    with stopping(scheduler, variant_runs) as reasons:
        if against and not own:
            await finish_regrading(scheduler, against)
        scheduler.begin("Running", len(suite.selected) * suite.config.samples.n * len(variant_runs))
        if early_seed is not None and against:
            await work_until_clear(scheduler, variant_runs, against.run, early_seed)
        else:
            await scheduler.work([scheduler.jobs(variant_run, suite.selected) for variant_run in variant_runs])
        for variant_run in variant_runs:
            if variant_run.run.status == "running":
                await draw_spares(scheduler, variant_run)
                end_run(scheduler, variant_run, "finished")
            if against and not own:
                scheduler.reviews.share(variant_run.run, against.run)
        if against and not own:  # only now, since grading it again must not call it
            against.variant = stored_variant(against.run, suite.config.models())
        for candidate in candidates:
            if against and candidate.run.status == "finished":
                await judge_pairs(scheduler, against.run, candidate)
                if candidate.can_resample:
                    await confirm(scheduler, against, candidate, stored=own is None)
    return ExecutedRuns(
        [item.run for item in variant_runs], against.run if against else None, next(iter(reasons), None)
    )


def _start(scheduler: Scheduler, variant_runs: Sequence[VariantRun], baseline: Run | None, resume: bool) -> None:
    """Store each run, or put in its place the earlier one that it resumes."""
    db, positions, first = scheduler.db, scheduler.suite.selected, variant_runs[0].run
    earlier = [resumable(db, item.run, positions) if resume else None for item in variant_runs]
    baseline_id = baseline and (earlier[0].id if baseline is first and earlier[0] else baseline.id)
    for item, found in zip(variant_runs, earlier, strict=True):
        if found and found.id == baseline_id and baseline is not item.run:
            found = None  # the stored baseline is this variant's latest run, and cannot be its own candidate
        run = found or item.run
        links = {"baseline": None if run.id == baseline_id else baseline_id, "command": first.id}
        item.notes = list(dict.fromkeys([*run.notes, *item.notes]))
        if found:
            item.run = runs.update_run(db, run, None, status="running", **links)
        else:
            item.run = run.model_copy(update=links)
            with db.begin() as connection:
                runs.insert_run(connection, item.run, positions)
            if resume:
                note = f"`{run.variant}` had no run of these cases, settings and code to resume, so it began anew."
                scheduler.context(item).note(note)
        scheduler.engine.progress.runs.append(run.id)
