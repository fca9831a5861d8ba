"""Chooses the old runs that `prune` removes, and those that must stay."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pydantic import Field

from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.store import runs
from markscheme.store.database import Database
from markscheme.store.labels import all_labels, list_draws
from markscheme.store.pruning import delete_runs, unused_calls
from markscheme.store.runs import probe_eval


class Pruned(Value):
    """What `prune` removed, or with `dry_run` would remove."""

    dry_run: bool
    runs: list[str] = Field([], description="Their ids.")
    calls: int = 0
    kept: int = Field(0, description="The number of runs that stay.")


def prune_runs(db: Database, name: str | None, days: float, keep: int, dry_run: bool) -> Pruned:
    every = runs.list_runs(db, None)
    ours = [run for run in every if name is None or run.eval in (name, probe_eval(name))]
    old = {run.id for run in _old(ours, days, keep)}.difference(_protected(db, every))
    needed = _with_baselines_and_sources(every, {run.id for run in every} - old)
    removed = [run.id for run in ours if run.id not in needed]
    if dry_run:
        with db.begin() as connection:
            calls = len(unused_calls(connection, removed))
    else:
        calls = delete_runs(db, removed)
        db.compact()
    return Pruned(dry_run=dry_run, runs=removed, calls=calls, kept=len(ours) - len(removed))


def _old(newest_first: Sequence[Run], days: float, keep: int) -> Iterator[Run]:
    """The old side of a git comparison and the probes of `blame` are no variants of the eval, so `keep` skips them."""
    now = datetime.now(UTC)
    seen = Counter[tuple[str, str]]()
    probes = {probe_eval(run.eval) for run in newest_first}
    old_sides = {run.baseline for run in newest_first if run.plan.since}
    for run in newest_first:
        age = (now - datetime.fromisoformat(run.created_at)).total_seconds() / 86_400
        seen[run.eval, run.variant] += 1
        is_recent = seen[run.eval, run.variant] <= keep and run.eval not in probes and run.id not in old_sides
        may_be_running = run.status == "running" and age < 1
        if age >= days and not is_recent and not may_be_running:
            yield run


def _protected(db: Database, every: Sequence[Run]) -> Iterator[str]:
    for name in {run.eval for run in every}:
        yield from [pinned.id] if (pinned := runs.pinned(db, name)) else []
        yield from (id for draw in list_draws(db, name) for id in draw.runs)
    yield from (label.run for label in all_labels(db, None))


def _with_baselines_and_sources(every: Sequence[Run], kept: set[str]) -> set[str]:
    """A baseline's own baseline is left out, or a team that pins each accepted run could never remove one."""
    by_id = {run.id: run for run in every}
    needed = kept | {baseline for id in kept if (baseline := by_id[id].baseline)}
    return needed | {source for id in needed if id in by_id and (source := by_id[id].rejudged_from)}
