"""Score tables, summaries and comparisons of stored runs: worked out once, and again when their inputs change."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from pydantic import TypeAdapter

from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.core.resampling import Resampling
from markscheme.core.results import Comparison, RunResult
from markscheme.gate.compare import comparison
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating
from markscheme.gate.preferences import PreferenceTally
from markscheme.gate.resamples import NEW, OLD, Resamples
from markscheme.gate.score_table import ScoredRun, ScoreTable, build_table
from markscheme.gate.summary import summarise
from markscheme.jobs.pairs import judged_pairs, resampled_pairs
from markscheme.jobs.request_changes import request_changes
from markscheme.jobs.suite_edits import suite_edits
from markscheme.store.cache import Recent, cached, state_of, status_of
from markscheme.store.database import Database
from markscheme.store.labels import BlindSample, labelled_positions, labels_state
from markscheme.store.pairs import pair_judgments_state
from markscheme.store.records import read_records, records_of
from markscheme.store.runs import load_resampling

T = TypeVar("T")
Labels = dict[str, dict[int, float]]  # people's values, by metric, then row of the table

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

    held = _IN_MEMORY.get(db)
    if held is None:
        return ScoredRun(run, reviewed(stored()) if people else stored())
    state = state_of(db, run)
    judged = held.get(run.id, state, stored)
    if not people:
        return ScoredRun(run, judged)
    unchanging = {id(part): part for part in (judged.ids, judged.tags, judged.revisions)}
    with_labels = (state, labels_state(db, run))
    return ScoredRun(run, held.get((run.id, "reviewed"), with_labels, lambda: reviewed(deepcopy(judged, unchanging))))


def load_summary(db: Database, run: Run) -> RunResult:
    record = load_resampling(db, run.baseline or run.id, run.id) if run.plan.gate.has_bounds else None

    def build() -> RunResult:
        return summarise(load_gating(db, None, run, record))

    state = [labels_state(db, run), record and record.model_dump()]
    return _cached(db, "summary", [run], state, build, _json, RunResult.model_validate_json)


def load_comparer(db: Database, baseline: Run, candidate: Run) -> RunComparer:
    """Raises NotComparable."""
    return RunComparer(load_scored(db, baseline), load_scored(db, candidate), suite_edits(db, baseline, candidate))


def load_comparison(db: Database, baseline: Run, candidate: Run) -> Comparison:
    """Raises NotComparable."""
    record = load_resampling(db, baseline.id, candidate.id)

    def build() -> Comparison:
        compared = comparison(load_gating(db, baseline, candidate, record))
        return compared.model_copy(update={"requests": request_changes(db, baseline, candidate)})

    state: list[object] = [labels_state(db, baseline), labels_state(db, candidate), record and record.model_dump()]
    state += [pair_judgments_state(db)] if candidate.plan.preferences else []
    return _cached(db, "comparison", [baseline, candidate], state, build, _json, Comparison.model_validate_json)


def load_gating(db: Database, baseline: Run | None, candidate: Run, record: Resampling | None) -> Gating:
    """All that the gate needs, with the resamples that the record names."""
    if baseline is None:
        gating = Gating(load_scored(db, candidate))
    else:
        comparer = load_comparer(db, baseline, candidate)
        tallies = [
            PreferenceTally(comparer, name, judged_pairs(db, comparer, name)) for name in comparer.plan.preferences
        ]
        gating = Gating(comparer.candidate, comparer, None, tallies)
    if record is None:
        return gating
    resamples = Resamples(record, len(gating.table))
    read_resamples(db, gating, resamples, record.drawn)
    return gating.anew(resamples)


def read_resamples(db: Database, gating: Gating, resamples: Resamples, drawn: Mapping[str, tuple[int, int]]) -> None:
    """Puts in these cases' values. `drawn` has their counts, on the baseline and on the candidate."""
    rows = gating.table.rows_of(drawn)
    row_of = dict(zip(gating.table.names(rows), rows.tolist(), strict=True))
    runs = {NEW: gating.run} | ({OLD: gating.comparer.baseline.run} if gating.comparer else {})
    for side, run in runs.items():
        for record in records_of(db, run, list(row_of), resamples=True):
            count = drawn[record.case.id][side]
            found = {graded.attempt.sample - run.plan.samples.n: graded for graded in record.attempts}
            values = [gating.values_of(record.case, found[at]) if at in found else {} for at in range(1, count + 1)]
            resamples.put(side, row_of[record.case.id], values)
    for name in gating.plan.preferences if gating.comparer else ():
        assert gating.comparer
        for row, pairs in groupby(
            resampled_pairs(db, gating.comparer, name, resamples.record, drawn), lambda pair: pair.row
        ):
            resamples.put_metric(NEW, name, row, [pair.win_rate for pair in pairs])


def load_labels(db: Database, run: Run, draw: BlindSample, build: Callable[[], Labels]) -> Labels:
    """What people gave the run's side of a blind sample."""
    form = TypeAdapter(Labels)
    return _cached(db, f"labels:{draw.id}", [run], [labels_state(db, run)], build, form.dump_json, form.validate_json)


def _json(result: RunResult | Comparison) -> bytes:
    return result.model_dump_json().encode()


@cache
def _code_digest() -> str:
    """Of the code that works results out, so that none is read back by code that would give another."""
    package = Path(__file__).parent.parent
    hasher = hashlib.sha256()
    for folder in ("core", "stats", "gate", "jobs", "labels"):
        for file in sorted((package / folder).rglob("*.py")):
            hasher.update(file.read_bytes())
    return hasher.hexdigest()


def _cached(
    db: Database,
    kind: str,
    of: Sequence[Run],
    state: Sequence[object],
    build: Callable[[], T],
    encode: Callable[[T], bytes],
    decode: Callable[[bytes], T],
) -> T:
    statuses, updates = zip(*(status_of(db, run) for run in of), strict=True)
    if "running" in statuses or any(run.status == "running" for run in of):
        return build()
    # A table comes of attempts and judgments alone, which change only while a run's status is `running`.
    described = [] if kind == "table" else [run.model_dump(include={"status", "usage", "notes"}) for run in of]
    stamp = digest([_code_digest(), updates, [run.total for run in of], described, state])
    return cached(db, ":".join([kind, *(run.id for run in of)]), stamp, build, encode, decode)
