"""One `run` from start to end: enter the variants, do the work, and settle any drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from markscheme.core.plan import Run
from markscheme.llm.model import Model
from markscheme.runner.early_stop import work_until_clear
from markscheme.runner.engine import Engine, RunContext
from markscheme.runner.lifecycle import end_run, resumable, stopping, store_suite
from markscheme.runner.resampling import confirm, stored_variant
from markscheme.runner.scheduler import Answerer, Scheduler, VariantRun
from markscheme.store import runs
from markscheme.store.database import Database
from markscheme.suite.suite import Suite
from markscheme.variants import Variant
from markscheme.variants.recorded import RecordedVariant


@dataclass(frozen=True)
class Contestant:
    """A variant that is ready to run."""

    draft: Run
    variant: Variant
    answer: Answerer
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ExecutedRuns:
    runs: list[Run]
    baseline: Run | None
    stopped: str | None


async def execute_runs(
    db: Database,
    suite: Suite,
    engine: Engine,
    contestants: Sequence[Contestant],
    baseline: Run | None,
    *,
    resume: bool,
    early_seed: int | None,
) -> ExecutedRuns:
    """`baseline` is a stored run, or the first contestant's draft."""
    store_suite(db, suite)
    scheduler = Scheduler(db, suite, engine)
    variant_runs = _enter(scheduler, contestants, baseline, resume)
    own = variant_runs[0] if baseline is contestants[0].draft else None

    def against() -> Run | None:
        return own.run if own else baseline

    with stopping(scheduler, variant_runs) as reasons:
        scheduler.begin("Running", len(suite.selected) * suite.config.samples.n * len(variant_runs))
        if early_seed is not None and (old := against()):
            await work_until_clear(scheduler, variant_runs, old, early_seed)
        else:
            await scheduler.work([scheduler.jobs(variant_run, suite.selected) for variant_run in variant_runs])
        for variant_run in variant_runs:
            if variant_run.run.status == "running":
                end_run(db, variant_run, "finished")
            if baseline and not own:
                await scheduler.share_reviews(variant_run.run, baseline)
        if (old := against()) and (answer := _sampler(suite, old, own)):
            for variant_run in variant_runs:
                if variant_run is not own and variant_run.repeatable and variant_run.run.status == "finished":
                    await confirm(scheduler, old, answer, variant_run, stored=own is None)
    return ExecutedRuns([variant_run.run for variant_run in variant_runs], against(), next(iter(reasons), None))


def _enter(
    scheduler: Scheduler, contestants: Sequence[Contestant], baseline: Run | None, resume: bool
) -> list[VariantRun]:
    db, positions = scheduler.db, scheduler.suite.selected
    earlier = [resumable(db, item.draft, positions) if resume else None for item in contestants]
    baseline_id = baseline and (earlier[0].id if baseline is contestants[0].draft and earlier[0] else baseline.id)
    variant_runs, command = [], contestants[0].draft.id
    for item, found in zip(contestants, earlier, strict=True):
        if found and found.id == baseline_id and baseline is not item.draft:
            found = None  # the stored baseline is this variant's latest run, and cannot be its own candidate
        run = found or item.draft
        run = run.model_copy(update={"baseline": None if run.id == baseline_id else baseline_id, "command": command})
        context = RunContext(scheduler.engine, run.id, list(dict.fromkeys([*run.notes, *item.notes])))
        if found:
            run = runs.update_run(db, run, status="running", baseline=run.baseline, command=command)
        else:
            if resume:
                context.note(f"`{run.variant}` had no run of these cases and settings to resume, so it began anew.")
            with db.begin() as connection:
                runs.insert_run(connection, run, positions)
        scheduler.engine.progress.runs.append(run.id)
        repeatable = not isinstance(item.variant, RecordedVariant)
        costly = repeatable and not isinstance(item.variant, Model)
        variant_runs.append(VariantRun(run, context, item.answer, costly, repeatable))
    return variant_runs


def _sampler(suite: Suite, baseline: Run, own: VariantRun | None) -> Answerer | None:
    """What draws fresh answers from the baseline, if anything can."""
    if own:
        return own.answer if own.repeatable else None
    variant = stored_variant(baseline, suite.config.models())
    return variant.answer if variant else None
