"""`--stop-early`: work in a shuffled order, and stop a candidate once it has clearly regressed."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from markscheme.core.plan import Run
from markscheme.core.resampling import Resampling
from markscheme.core.values import Record
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.gating import accepted_names, counted_accepts
from markscheme.gate.outcomes import Values, case_result
from markscheme.gate.procedure import ROUNDS
from markscheme.gate.sequential import EarlyStop, shuffle_key
from markscheme.jobs.lifecycle import end_run
from markscheme.spec.suite import Suite
from markscheme.store.records import read_records
from markscheme.store.revisions import positions_of
from markscheme.store.runs import save_resampling

# Cases between two looks. It is fixed, so that concurrency cannot change where a run stops.
_STRIDE = 40
Unit = list[int]  # the positions of one case, or of one group


async def work_until_clear(scheduler: Scheduler, variant_runs: Sequence[VariantRun], baseline: Run, seed: int) -> None:
    """Ends the runs that it stops. The baseline, if it is being run too, goes on while any candidate does."""
    tests = {
        variant_run.run.id: EarlyStop(variant_run.run.plan)
        for variant_run in variant_runs
        if variant_run.run.id != baseline.id
    }
    active = list(variant_runs)
    reached = list[int]()
    for units in _strides(scheduler.suite, seed):
        positions = [position for unit in units for position in unit]
        await scheduler.work([scheduler.jobs(variant_run, positions) for variant_run in active])
        before = _results(scheduler, baseline, baseline, positions)
        seen = len(reached)
        reached = reached + positions
        for variant_run in [variant_run for variant_run in active if variant_run.run.id in tests]:
            stopped = _look(
                tests[variant_run.run.id],
                units,
                before,
                _results(scheduler, variant_run.run, baseline, positions),
                seen,
            )
            # With nothing left to save, the run is whole and the ordinary gate is more exact.
            if stopped and len(reached) < len(scheduler.suite.selected):
                save_resampling(scheduler.db, baseline, variant_run.run, stopped)
                end_run(scheduler, variant_run, "stopped_early", sorted(reached))
                active.remove(variant_run)
        if not any(variant_run.run.id in tests for variant_run in active):
            for variant_run in active:
                end_run(scheduler, variant_run, "stopped_early", sorted(reached))
            return


def _strides(suite: Suite, seed: int) -> Iterator[list[Unit]]:
    def key(position: int) -> str:
        group = suite.groups.get(position)
        return shuffle_key(f"case {suite.ids[position]}" if group is None else f"group {group}", seed)

    stride: list[Unit] = []
    for _, unit in groupby(sorted(suite.selected, key=key), key):
        stride.append(list(unit))
        if sum(map(len, stride)) >= _STRIDE:
            yield stride
            stride = []
    if stride:
        yield stride


def _results(scheduler: Scheduler, run: Run, baseline: Run, positions: list[int]) -> dict[int, tuple[str, Values]]:
    """By position in today's suite; a stored baseline's suite may be in another order."""
    today = {scheduler.suite.ids[position]: position for position in positions}
    records = read_records(scheduler.db, run, positions_of(scheduler.db, run.suite, today).values(), brief=True)
    return {today[record.case.id]: (record.revision, _fair_values(record, run, baseline)) for record in records}


def _fair_values(record: Record, run: Run, baseline: Run) -> Values:
    """Without what is accepted, or kept from a revision: the gate at the end knows whether that counts."""
    accepted = counted_accepts(run, baseline) if run.id != baseline.id else {}
    since = run.plan.since
    is_kept = since is not None and record.case.id in since.kept_cases
    if is_kept or record.case.id in accepted or accepted_names(accepted, "tag").intersection(record.case.tags):
        return {}
    result = case_result(record, run.plan)
    left_out = {*accepted_names(accepted, "metric"), *(since.kept_metrics if since else ())}
    # A failed check decides a case whose judge is down, but a passed one does not: counting those would skew.
    if result.problems or accepted_names(accepted, "metric"):
        left_out |= {"pass_rate", "pass^k"}
    return {name: value for name, value in result.values.items() if name not in left_out}


def _look(
    test: EarlyStop,
    units: list[Unit],
    before: dict[int, tuple[str, Values]],
    after: dict[int, tuple[str, Values]],
    seen: int,
) -> Resampling | None:
    for unit in units:
        seen += len(unit)
        pairs = [(before[at][1], after[at][1]) for at in unit if at in before and before[at][0] == after[at][0]]
        if metric := test.add(pairs):
            return Resampling(rounds=ROUNDS, stopped_on=metric, stopped_after=seen)
    return None
