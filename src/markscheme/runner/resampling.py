"""Draws the fresh samples that settle a drop."""

from collections.abc import Iterable, Sequence

from markscheme.analysis.compare import RunComparer
from markscheme.analysis.confirm import Confirmation
from markscheme.analysis.verdicts import attempt_values
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.text import counted
from markscheme.llm.model import Model
from markscheme.runner.scheduler import Scheduler
from markscheme.runner.variant_run import VariantRun
from markscheme.store.derived import load_scored
from markscheme.store.records import read_records
from markscheme.store.revisions import positions_of
from markscheme.store.runs import save_confirmation
from markscheme.variants.prompted import ModelVariant


def stored_variant(run: Run, trusted: Iterable[Model]) -> ModelVariant | None:
    """An earlier run's variant, if it can be called as it was then.

    Code may have changed since, so only a hosted model can. A baseline file must not be able to send a
    key to an address of its own choosing, so the eval file has to name the same server.
    """
    if "model" not in run.plan.variant:
        return None
    try:
        variant = ModelVariant.read(run.plan.variant)
        variant.check()
    except MarkschemeError:
        return None
    servers = {(model.provider, model.base_url, model.api_key_env) for model in trusted}
    known = (variant.provider, variant.base_url, variant.api_key_env) in {*servers, (variant.provider, None, None)}
    return variant if known and not variant.in_process else None


async def confirm(scheduler: Scheduler, old_side: VariantRun, candidate: VariantRun, stored: bool) -> None:
    """The candidate's run pays for both sides. `stored` says that the baseline was not run beside it."""
    db, baseline = scheduler.db, old_side.run
    comparer = RunComparer(load_scored(db, baseline), load_scored(db, candidate.run))
    sides = old_side, candidate
    confirmation = None
    while (assessment := comparer.assess(confirmation)).wanted:
        cases, retries = assessment.wanted, assessment.next_retries
        if confirmation is None:
            save_confirmation(db, baseline, candidate.run, Confirmation(begun=True))
        found = [positions_of(db, side.run.suite, cases) for side in sides]
        positions = [[place[case] for case in cases] for place in found]
        scheduler.begin(f"Retrying {counted(len(cases), 'changed case')}", 2 * len(cases) * retries)
        await scheduler.work([scheduler.jobs(side, at, retries) for side, at in zip(sides, positions, strict=True)])

        old, new = (
            _fresh_values(scheduler, side.run, at, retries, list(comparer.core))
            for side, at in zip(sides, positions, strict=True)
        )
        fresh = {case: {name: (old[case][name], new[case][name]) for name in old[case]} for case in cases}
        confirmation = Confirmation(retries=retries, fresh=fresh, stored_baseline=stored)
        save_confirmation(db, baseline, candidate.run, confirmation)


def _fresh_values(
    scheduler: Scheduler, run: Run, positions: Sequence[int], retries: int, metrics: Sequence[str]
) -> dict[str, dict[str, list[float]]]:
    found = {}
    for record in read_records(scheduler.db, run, positions, retries=True, brief=True):
        samples = [attempt_values(record.case, graded, run.plan) for graded in record.attempts[:retries]]
        found[record.case.id] = {
            name: [v for values in samples if (v := values.get(name)) is not None] for name in metrics
        }
    return found
