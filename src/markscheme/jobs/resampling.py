"""Draws the resamples that confirm a drop, and the spare samples that a baseline file keeps for that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.core.resamples import BaselineSource, Confirmation, Sides
from markscheme.core.secrets import MARK
from markscheme.core.text import counted
from markscheme.core.values import Graded, Record
from markscheme.execution.scheduler import Job, Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.confirm import USUAL_RESAMPLES
from markscheme.gate.gate import RunComparer
from markscheme.gate.outcomes import attempt_values
from markscheme.jobs.results import load_comparer
from markscheme.models.model import Model
from markscheme.store.records import records_of
from markscheme.store.runs import save_confirmation
from markscheme.variants import Variant, read_variant


def stored_variant(run: Run, trusted: Iterable[Model], root: Path) -> Variant | None:
    """An earlier run's variant, if it can be called as it was then. Only a hosted model can: code may change."""
    try:
        variant = read_variant(run.plan.variant)
        if not variant.callable_later or MARK in dumps(run.plan.variant):  # it was stored without a key that it sends
            return None
        variant.prepare(root)
        for model in variant.models():
            model.check()
    except MarkschemeError:
        return None
    return variant if uses_known_servers(variant, trusted) else None


def uses_known_servers(variant: Variant, trusted: Iterable[Model]) -> bool:
    """A baseline file must not be able to send a key to an address of its own choosing."""
    servers = {(model.provider, model.base_url, model.api_key_env) for model in trusted}
    return {(m.provider, m.base_url, m.api_key_env) for m in variant.models() if m.base_url or m.api_key_env} <= servers


async def draw_spares(scheduler: Scheduler, variant_run: VariantRun) -> None:
    if not (run := variant_run.run).plan.spares:
        return
    scheduler.begin("Drawing spare samples", run.total * run.plan.spares)
    await scheduler.work([scheduler.jobs(variant_run, None, run.plan.spares)])


async def confirm(scheduler: Scheduler, baseline: VariantRun, candidate: VariantRun, stored: bool) -> None:
    """Sample until the gate asks for no more. `stored` says that the baseline was not run beside the candidate."""
    db, old, new = scheduler.db, baseline.run, candidate.run
    source: BaselineSource = "spares" if old.plan.spares else "none"
    if baseline.can_resample:
        source = "stored" if stored else "live"
    if stored:
        scheduler.charge(baseline, to=candidate)
    comparer, confirmation, drawn = load_comparer(db, old, new), Confirmation(source=source), dict[str, int]()
    # Samples that an earlier command drew cost nothing. Going past them is how running again draws further ones.
    limit = None
    while wanted := {case: n for case, n in comparer.assess(confirmation).wanted.items() if n <= (limit or n)}:
        save_confirmation(db, old, new, confirmation.model_copy(update={"unfinished": True}))
        sides, paid = [side for side in (baseline, candidate) if side.can_resample], scheduler.new_answers
        scheduler.begin(f"Resampling {counted(len(wanted), 'changed case')}", len(sides) * sum(wanted.values()))
        await scheduler.work([_jobs(scheduler, side, wanted) for side in sides])
        if limit is None and scheduler.new_answers > paid:
            limit = max(USUAL_RESAMPLES, *wanted.values())
        drawn |= {case: max(count, drawn.get(case, 0)) for case, count in wanted.items()}
        confirmation = _read(scheduler, comparer, source, drawn)
    save_confirmation(db, old, new, confirmation)


def _jobs(scheduler: Scheduler, side: VariantRun, wanted: Mapping[str, int]) -> Iterator[Job]:
    n = side.run.plan.samples.n
    for record in records_of(scheduler.db, side.run, list(wanted), resamples=True):
        yield from (Job(side, record, n + number + 1) for number in range(wanted[record.case.id]))


def _read(
    scheduler: Scheduler, comparer: RunComparer, source: BaselineSource, drawn: Mapping[str, int]
) -> Confirmation:
    runs, table = (comparer.baseline.run, comparer.candidate.run), comparer.candidate.table
    metrics = list(dict.fromkeys(pair.resampled_as for pair in comparer.core.values()))
    crossed = set(table.names(table.crossed().nonzero()[0]))
    most_of_baseline = {"none": 0, "spares": runs[0].plan.spares}.get(source)
    fresh: dict[str, dict[str, Sides]] = {}
    crossings: dict[str, dict[str, Sides]] = {}
    for records in zip(*(records_of(scheduler.db, run, list(drawn), resamples=True) for run in runs), strict=True):
        case = records[0].case.id
        attempts = records[0].attempts[: drawn[case]][:most_of_baseline], records[1].attempts[: drawn[case]]
        old, new = (_values(*side, metrics) for side in zip(records, attempts, runs, strict=True))
        fresh[case] = {name: (old[name], new[name]) for name in metrics}
        if case in crossed:
            crossings[case] = {
                name: (_crossed(attempts[0], name), _crossed(attempts[1], name)) for name in table.red_lines
            }
    return Confirmation(
        source=source, resamples=max(drawn.values()), drawn=dict(drawn), fresh=fresh, crossings=crossings
    )


def _values(
    record: Record, attempts: Sequence[Graded], run: Run, metrics: Sequence[str]
) -> dict[str, list[float | None]]:
    samples = [attempt_values(record.case, graded, run.plan) for graded in attempts]
    return {name: [values.get(name) for values in samples] for name in metrics}


def _crossed(attempts: Sequence[Graded], grader: str) -> list[float | None]:
    judgments = (graded.counting().get(grader) for graded in attempts)
    return [None if item is None or item.outcome == "pending" else float(item.red_line) for item in judgments]
