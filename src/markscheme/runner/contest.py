"""One `run` from start to end: enter the variants, do the work, and settle any drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from markscheme.core.plan import Run
from markscheme.llm.model import Model
from markscheme.runner.early import work_until_clear
from markscheme.runner.engine import Account, Engine
from markscheme.runner.lifecycle import end_run, resumable, stopping, store_suite
from markscheme.runner.retries import settle, stored_variant
from markscheme.runner.work import Answerer, Entrant, Workshop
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
class Held:
    runs: list[Run]
    baseline: Run | None
    stopped: str | None


async def hold_contest(
    db: Database,
    suite: Suite,
    engine: Engine,
    contestants: Sequence[Contestant],
    baseline: Run | None,
    *,
    resume: bool,
    early_seed: int | None,
) -> Held:
    """`baseline` is a stored run, or the first contestant's draft."""
    store_suite(db, suite)
    workshop = Workshop(db, suite, engine)
    entrants = _enter(workshop, contestants, baseline, resume)
    own = entrants[0] if baseline is contestants[0].draft else None

    def against() -> Run | None:
        return own.run if own else baseline

    with stopping(workshop, entrants) as reasons:
        workshop.begin("Running", len(suite.selected) * suite.config.samples.n * len(entrants))
        if early_seed is not None and (old := against()):
            await work_until_clear(workshop, entrants, old, early_seed)
        else:
            await workshop.work([workshop.jobs(entrant, suite.selected) for entrant in entrants])
        for entrant in entrants:
            if entrant.run.status == "running":
                end_run(db, entrant, "finished")
            if baseline and not own:
                await workshop.share_reviews(entrant.run, baseline)
        if (old := against()) and (answer := _sampler(suite, old, own)):
            for entrant in entrants:
                if entrant is not own and entrant.repeatable and entrant.run.status == "finished":
                    await settle(workshop, old, answer, entrant, stored=own is None)
    return Held([entrant.run for entrant in entrants], against(), next(iter(reasons), None))


def _enter(workshop: Workshop, contestants: Sequence[Contestant], baseline: Run | None, resume: bool) -> list[Entrant]:
    db, positions = workshop.db, workshop.suite.selected
    earlier = [resumable(db, item.draft, positions) if resume else None for item in contestants]
    baseline_id = baseline and (earlier[0].id if baseline is contestants[0].draft and earlier[0] else baseline.id)
    entrants, command = [], contestants[0].draft.id
    for item, found in zip(contestants, earlier, strict=True):
        if found and found.id == baseline_id and baseline is not item.draft:
            found = None  # the stored baseline is this variant's latest run, and cannot be its own candidate
        run = found or item.draft
        run = run.model_copy(update={"baseline": None if run.id == baseline_id else baseline_id, "command": command})
        account = Account(workshop.engine, run.id, list(dict.fromkeys([*run.notes, *item.notes])))
        if found:
            run = runs.update_run(db, run, status="running", baseline=run.baseline, command=command)
        else:
            if resume:
                account.note(f"`{run.variant}` had no run of these cases and settings to resume, so it began anew.")
            with db.begin() as connection:
                runs.insert_run(connection, run, positions)
        workshop.engine.progress.runs.append(run.id)
        repeatable = not isinstance(item.variant, RecordedVariant)
        costly = repeatable and not isinstance(item.variant, Model)
        entrants.append(Entrant(run, account, item.answer, costly, repeatable))
    return entrants


def _sampler(suite: Suite, baseline: Run, own: Entrant | None) -> Answerer | None:
    """What draws fresh answers from the baseline, if anything can."""
    if own:
        return own.answer if own.repeatable else None
    variant = stored_variant(baseline, suite.config.models())
    return variant.answer if variant else None
