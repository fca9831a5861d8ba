"""One `run` from start to end: store the runs, answer and grade, and confirm any drop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from markscheme.core.errors import Stop
from markscheme.core.plan import Run
from markscheme.execution.engine import Engine
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.jobs.early_stop import work_until_clear
from markscheme.jobs.lifecycle import (
    end_run,
    old_code_error,
    resumable,
    stopping,
    store_suite,
)
from markscheme.jobs.pairs import judge_pairs
from markscheme.jobs.rejudge import finish_regrading, regraded_baseline
from markscheme.jobs.resampling import confirm, draw_spares, stored_variant
from markscheme.spec.suite import Suite
from markscheme.store import runs
from markscheme.store.database import Database

Resume = bool | Literal["quietly"]  # `quietly` does not say so where there is no run to resume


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
    resume: Resume,
    early_seed: int | None = None,
) -> ExecutedRuns:
    """`baseline` is a stored run, or the run of the first of `variant_runs`.

    With none, a run may name the one before it as its own baseline.
    """
    store_suite(db, suite)
    scheduler, command = Scheduler(db, suite, engine), variant_runs[0].run.id
    groups = list(_groups(scheduler, variant_runs, baseline))
    for group, against in groups:
        _start(scheduler, group, against.run if against else None, resume, command)
    with stopping(scheduler, variant_runs) as reasons:
        for group, against in groups:
            await _execute(scheduler, group, against, early_seed)
    common = groups[0][1] if baseline else None
    return ExecutedRuns([item.run for item in variant_runs], common.run if common else None, next(iter(reasons), None))


def _groups(
    scheduler: Scheduler, variant_runs: Sequence[VariantRun], baseline: Run | None
) -> Iterator[tuple[Sequence[VariantRun], VariantRun | None]]:
    """The variants that are run side by side, with their baseline."""
    first, by_id = variant_runs[0], {item.run.id: item for item in variant_runs}
    if baseline is first.run:
        yield variant_runs, first
    elif baseline:
        yield variant_runs, regraded_baseline(scheduler, baseline, first.run) or VariantRun(baseline)
    else:
        pairs = [(by_id[item.run.baseline], item) for item in variant_runs if item.run.baseline]
        yield from ((pair, pair[0]) for pair in pairs)
        if alone := [item for item in variant_runs if not any(item is side for pair in pairs for side in pair)]:
            yield alone, None


async def _execute(
    scheduler: Scheduler, variant_runs: Sequence[VariantRun], against: VariantRun | None, early_seed: int | None
) -> None:
    suite, stored = scheduler.suite, against is not variant_runs[0]
    if against and stored:
        await finish_regrading(scheduler, against)
    scheduler.begin("Running", len(suite.selected) * suite.config.samples.n * len(variant_runs))
    if early_seed is not None and against:
        await work_until_clear(scheduler, variant_runs, against.run, early_seed)
    else:
        await scheduler.work([scheduler.jobs(variant_run, suite.selected) for variant_run in variant_runs])
    if against and not stored and (error := old_code_error(scheduler.db, against.run)):
        advice = against.origin and against.origin.missing_files()
        raise Stop(f"`{against.run.variant}` failed on every case, so it cannot be a baseline. {error} {advice or ''}")
    for variant_run in variant_runs:
        if variant_run.run.status == "running":
            await draw_spares(scheduler, variant_run)
            end_run(scheduler, variant_run, "finished")
    if against and stored:  # only now, since grading it again must not call it
        against.variant = stored_variant(against.run, suite.config.models(), suite.config.root)
    for candidate in variant_runs:
        if against and candidate is not against and candidate.run.status == "finished":
            await judge_pairs(scheduler, against.run, candidate)
            if candidate.can_resample:
                await confirm(scheduler, against, candidate, stored)


def _start(
    scheduler: Scheduler, variant_runs: Sequence[VariantRun], baseline: Run | None, resume: Resume, command: str
) -> None:
    """Store each run, or put in its place the earlier one that it resumes."""
    db, positions, first = scheduler.db, scheduler.suite.selected, variant_runs[0].run
    earlier = [resumable(db, scheduler.suite, item.run) if resume else None for item in variant_runs]
    baseline_id = baseline and (earlier[0].id if baseline is first and earlier[0] else baseline.id)
    for item, found in zip(variant_runs, earlier, strict=True):
        if found and found.id == baseline_id and baseline is not item.run:
            found = None  # the stored baseline is this variant's latest run, and cannot be its own candidate
        run = found or item.run
        links = {"baseline": None if run.id == baseline_id else baseline_id, "command": command}
        item.notes = list(dict.fromkeys([*run.notes, *item.notes]))
        if found:
            item.run = runs.update_run(db, run, None, status="running", **links)
        else:
            item.run = run.model_copy(update=links)
            with db.begin() as connection:
                runs.insert_run(connection, item.run, positions)
            if resume is True:
                note = f"`{run.variant}` had no run of these cases, settings and code to resume, so it began anew."
                scheduler.context(item).note(note)
        scheduler.engine.progress.runs.append(run.id)
