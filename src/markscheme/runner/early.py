"""`--stop-early`: work in a shuffled order, and stop a candidate once it has plainly regressed."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from markscheme.analysis.sequential import EarlyStop, shuffle_key
from markscheme.analysis.settle import Settlement
from markscheme.analysis.verdicts import Values, case_result
from markscheme.core.plan import Run
from markscheme.core.values import Record
from markscheme.runner.lifecycle import end_run
from markscheme.runner.work import Entrant, Workshop
from markscheme.store.records import read_records
from markscheme.store.revisions import positions_of
from markscheme.store.runs import save_settlement
from markscheme.suite.suite import Suite

# Cases between two looks. It is fixed, so that concurrency cannot change where a run stops.
_STRIDE = 40
Unit = list[int]  # the positions of one case, or of one group


async def work_until_clear(workshop: Workshop, entrants: Sequence[Entrant], baseline: Run, seed: int) -> None:
    """Ends the runs that it stops. The baseline, if it is being run too, goes on while any candidate does."""
    tests = {entrant.run.id: EarlyStop(entrant.run.plan) for entrant in entrants if entrant.run.id != baseline.id}
    active, reached = list(entrants), list[int]()
    for units in _strides(workshop.suite, seed):
        positions = [position for unit in units for position in unit]
        await workshop.work([workshop.jobs(entrant, positions) for entrant in active])
        before = _results(workshop, baseline, positions)
        seen, reached = len(reached), reached + positions
        for entrant in [entrant for entrant in active if entrant.run.id in tests]:
            settlement = _look(tests[entrant.run.id], units, before, _results(workshop, entrant.run, positions), seen)
            # With nothing left to save, the run is whole and the ordinary gate is the better judge.
            if settlement and len(reached) < len(workshop.suite.selected):
                save_settlement(workshop.db, baseline, entrant.run, settlement)
                end_run(workshop.db, entrant, "stopped_early", sorted(reached))
                active.remove(entrant)
        if not any(entrant.run.id in tests for entrant in active):
            for entrant in active:
                end_run(workshop.db, entrant, "stopped_early", sorted(reached))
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


def _results(workshop: Workshop, run: Run, positions: list[int]) -> dict[int, tuple[str, Values]]:
    """By position in today's suite; a stored baseline's suite may be in another order."""
    today = {workshop.suite.ids[position]: position for position in positions}
    records = read_records(workshop.db, run, positions_of(workshop.db, run.suite, today).values(), brief=True)
    return {today[record.case.id]: (record.revision, _fair_values(record, run)) for record in records}


def _fair_values(record: Record, run: Run) -> Values:
    """A failed check decides a case whose judge is down, but a passed one does not: counting those would skew."""
    result = case_result(record, run.plan)
    return result.values | {"pass_rate": None, "pass^k": None} if result.problems else result.values


def _look(
    test: EarlyStop,
    units: list[Unit],
    before: dict[int, tuple[str, Values]],
    after: dict[int, tuple[str, Values]],
    seen: int,
) -> Settlement | None:
    for unit in units:
        seen += len(unit)
        pairs = [(before[at][1], after[at][1]) for at in unit if at in before and before[at][0] == after[at][0]]
        if metric := test.add(pairs):
            return Settlement(stopped_on=metric, stopped_after=seen)
    return None
