"""Score tables, summaries and comparisons: worked out from stored rows once, and again when those change."""

import contextlib
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from pydantic import TypeAdapter

from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.core.results import Comparison, RunResult
from markscheme.gate.compare import comparison
from markscheme.gate.gate import RunComparer
from markscheme.gate.preferences import PreferenceTally
from markscheme.gate.score_table import ScoredRun, ScoreTable, build_table
from markscheme.gate.summary import summarise
from markscheme.jobs.judged_pairs import judged_pairs
from markscheme.jobs.suite_edits import suite_edits
from markscheme.store.changes import state_of
from markscheme.store.database import Database, StoreError
from markscheme.store.labels import BlindSample, labelled_positions, labels_state
from markscheme.store.pairs import pair_judgments_state
from markscheme.store.recent import Recent
from markscheme.store.records import read_records
from markscheme.store.runs import load_confirmation
from markscheme.store.schema import cache, runs

T = TypeVar("T")
Labels = dict[str, dict[int, float]]  # people's values, by metric, then row of the table

# Raise it with any change to what analysis computes, or stores will go on showing the old result.
_ANALYSIS = 5


_IN_MEMORY: WeakKeyDictionary[Database, Recent[ScoreTable]] = WeakKeyDictionary()


def keep_tables_in_memory(db: Database) -> None:
    """From now on keep this store's latest score tables in memory. They are then shared, and must not be changed."""
    _IN_MEMORY.setdefault(db, Recent(8))


def load_scored(db: Database, run: Run, people: bool = True) -> ScoredRun:
    def build() -> ScoreTable:
        return build_table(read_records(db, run, brief=not run.plan.has_breakdowns), run.total, run.plan)

    def stored() -> ScoreTable:
        return _cached(db, "table", [run], [], build, ScoreTable.to_bytes, ScoreTable.from_bytes)

    def reviewed(table: ScoreTable) -> ScoreTable:
        table.review(read_records(db, run, labelled_positions(db, run), brief=True), run.plan)
        return table

    if (held := _IN_MEMORY.get(db)) is None:
        return ScoredRun(run, reviewed(stored()) if people else stored())
    state = state_of(db, run)
    judged = held.get(run.id, state, stored)
    if not people:
        return ScoredRun(run, judged)
    unchanging = {id(part): part for part in (judged.ids, judged.tags, judged.revisions)}
    return ScoredRun(
        run,
        held.get((run.id, "reviewed"), (state, labels_state(db, run)), lambda: reviewed(deepcopy(judged, unchanging))),
    )


def load_summary(db: Database, run: Run) -> RunResult:
    def build() -> RunResult:
        return summarise(load_scored(db, run))

    return _cached(db, "summary", [run], [labels_state(db, run)], build, _json, RunResult.model_validate_json)


def load_comparer(db: Database, baseline: Run, candidate: Run) -> RunComparer:
    """Raises NotComparable."""
    return RunComparer(load_scored(db, baseline), load_scored(db, candidate), suite_edits(db, baseline, candidate))


def load_comparison(db: Database, baseline: Run, candidate: Run) -> Comparison:
    """Raises NotComparable."""
    confirmation, graders = load_confirmation(db, baseline, candidate), candidate.plan.preferences

    def build() -> Comparison:
        comparer = load_comparer(db, baseline, candidate)
        tallies = [PreferenceTally(comparer, name, judged_pairs(db, comparer, name)) for name in graders]
        return comparison(comparer, confirmation, tallies)

    state: list[object] = [
        labels_state(db, baseline),
        labels_state(db, candidate),
        confirmation and confirmation.model_dump(),
    ]
    state += [pair_judgments_state(db)] if graders else []
    return _cached(db, "comparison", [baseline, candidate], state, build, _json, Comparison.model_validate_json)


def load_labels(db: Database, run: Run, draw: BlindSample, build: Callable[[], Labels]) -> Labels:
    """What people gave the run's side of a blind sample."""
    form = TypeAdapter(Labels)
    return _cached(db, f"labels:{draw.id}", [run], [labels_state(db, run)], build, form.dump_json, form.validate_json)


def _json(result: RunResult | Comparison) -> bytes:
    return result.model_dump_json().encode()


def _cached(
    db: Database,
    kind: str,
    of: Sequence[Run],
    state: Sequence[object],
    build: Callable[[], T],
    encode: Callable[[T], bytes],
    decode: Callable[[bytes], T],
) -> T:
    current = [db.rows(sa.select(runs.c.status, runs.c.updates).where(runs.c.id == run.id))[0] for run in of]
    if any("running" in (run.status, now.status) for run, now in zip(of, current, strict=True)):
        return build()
    # A table comes of attempts and judgments alone, which change only while a run's status is `running`.
    described = [] if kind == "table" else [run.model_dump(include={"status", "usage", "notes"}) for run in of]
    name = ":".join([kind, *(run.id for run in of)])
    stamp = digest([_ANALYSIS, [now.updates for now in current], [run.total for run in of], described, state])
    if body := db.scalar(sa.select(cache.c.body).where(cache.c.name == name, cache.c.stamp == stamp)):
        return decode(body)
    value = build()
    with contextlib.suppress(StoreError), db.begin() as connection:  # a full or read-only store can still be read
        connection.execute(db.insert(cache, replace=True), {"name": name, "stamp": stamp, "body": encode(value)})
    return value
