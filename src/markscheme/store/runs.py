"""Runs, the pinned baseline, and what was learned by comparing two runs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from markscheme.core.errors import MarkschemeError, NotFound, suggest
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.core.resampling import Resampling
from markscheme.store.database import Database
from markscheme.store.labels import PROBES
from markscheme.store.revisions import count_members
from markscheme.store.schema import pins, resamplings, runs

_JSON = ("plan", "usage", "notes")
# A regraded baseline has the date of its source, and comes before it.
_NEWEST_FIRST = runs.c.created_at.desc(), runs.c.rejudged_from.is_(None), runs.c.id
_SELECT = sa.select(*(runs.c[name] for name in Run.model_fields)).order_by(*_NEWEST_FIRST)


_MOST_RUNS = 1000


def _row(run: Run) -> dict[str, Any]:
    return {key: dumps(value) if key in _JSON else value for key, value in run.model_dump(mode="json").items()}


def _select(db: Database, query: sa.Select[Any]) -> list[Run]:
    rows = (row._asdict() for row in db.rows(query))
    return [Run.model_validate({k: json.loads(v) if k in _JSON else v for k, v in row.items()}) for row in rows]


def _selection(positions: Sequence[int]) -> str | None:
    return None if not positions or positions[-1] == len(positions) - 1 else dumps(list(positions))


def insert_run(connection: sa.Connection, run: Run, positions: Sequence[int]) -> None:
    """`positions` are in ascending order."""
    connection.execute(runs.insert(), _row(run) | {"updates": 0, "selection": _selection(positions)})


def update_run(db: Database, run: Run, positions: Sequence[int] | None = None, **changes: Any) -> Run:
    """`positions` narrows a run that stopped early to the cases that it reached."""
    if positions is not None:
        changes["total"] = len(positions)
    run = run.model_copy(update=changes)
    values = {key: value for key, value in _row(run).items() if key in changes}
    if "status" in changes:
        values["updates"] = runs.c.updates + 1
    if positions is not None:
        values["selection"] = _selection(positions)
    with db.begin() as connection:
        connection.execute(runs.update().where(runs.c.id == run.id).values(values))
    return run


def positions_in(db: Database, run: Run) -> Sequence[int]:
    selection = db.scalar(sa.select(runs.c.selection).where(runs.c.id == run.id))
    return range(run.total) if selection is None else list(json.loads(selection))


def list_runs(
    db: Database, eval: str | None, variant: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Run]:
    """Newest first."""
    query = _SELECT.limit(limit).offset(offset)
    if eval is not None:
        query = query.where(runs.c.eval == eval)
    return _select(db, query if variant is None else query.where(runs.c.variant == variant))


def made_with(db: Database, run: Run) -> list[Run]:
    """The runs of the command that made this one, in the order of their variants."""
    together = _SELECT.where(runs.c.eval == run.eval, runs.c.command == run.command)
    return _select(db, together)[::-1] if run.command else [run]


def copies_of(db: Database, run: Run) -> list[Run]:
    """The runs that were rejudged from this one."""
    return _select(db, _SELECT.where(runs.c.rejudged_from == run.id))


def get_run(db: Database, id: str) -> Run | None:
    return next(iter(_select(db, _SELECT.where(runs.c.id == id))), None)


def source_of(run: Run, others: Mapping[str, Run]) -> Run:
    """The run that gave its answers: itself, unless it is one of the others graded again."""
    while run.rejudged_from and run.rejudged_from in others:
        run = others[run.rejudged_from]
    return run


def latest_run(db: Database, eval: str | None, variant: str) -> Run | None:
    """The one with the variant's latest answers. Grading an old run again does not make it the latest."""
    newest = next(iter(list_runs(db, eval, variant, limit=1)), None)
    if newest is None or not newest.rejudged_from:
        return newest
    by_id = {run.id: run for run in list_runs(db, eval, variant)}
    return max(by_id.values(), key=lambda run: source_of(run, by_id).created_at)


def find_run(db: Database, eval: str | None, name: str) -> Run:
    """By id, by variant (its latest run), or by the beginning of an id."""
    if name.isprintable():
        if run := get_run(db, name) or latest_run(db, eval, name):
            return run
        matches = _select(db, _SELECT.where(runs.c.id.startswith(name, autoescape=True)).limit(5)) if name else []
        if len(matches) > 1:
            raise MarkschemeError(f"`{name}` begins several run ids: {', '.join(run.id for run in matches)}.")
        if matches:
            return matches[0]
    recent = list_runs(db, eval, limit=50)
    if not recent:
        raise NotFound(f"There is no run `{name}`: nothing has been run yet. Start with `markscheme run`.")
    hint = suggest(name, dict.fromkeys(run.variant for run in recent))
    raise NotFound(f"There is no run `{name}`. {hint} `markscheme runs` lists the ids.")


def require_whole(run: Run) -> Run:
    if run.plan.partial:
        raise MarkschemeError(
            f"The run {run.id} is partial, since it was made with `--case`, `--failed` or `--samples`, so it cannot "
            f"be a baseline. Run it whole: markscheme run --variant {run.variant}"
        )
    return run


def pin(db: Database, eval: str, run: Run | None) -> None:
    with db.begin() as connection:
        if run:
            connection.execute(db.insert(pins, replace=True), {"eval": eval, "run": require_whole(run).id})
        else:
            connection.execute(pins.delete().where(pins.c.eval == eval))


def pinned(db: Database, eval: str) -> Run | None:
    id = db.scalar(sa.select(pins.c.run).where(pins.c.eval == eval))
    return get_run(db, id) if id else None


def save_resampling(db: Database, baseline: Run, candidate: Run, resampling: Resampling) -> None:
    """A run with no baseline stands as its own."""
    row = {"baseline": baseline.id, "candidate": candidate.id, "body": resampling.model_dump_json()}
    with db.begin() as connection:
        connection.execute(db.insert(resamplings, replace=True), row)


def load_resampling(db: Database, baseline: str, candidate: str) -> Resampling | None:
    pair = resamplings.c.baseline == baseline, resamplings.c.candidate == candidate
    body = db.scalar(sa.select(resamplings.c.body).where(*pair))
    return Resampling.model_validate_json(body) if body else None


def latest_resampling(db: Database, run: Run) -> tuple[Run, Resampling] | None:
    """Of the latest job with this variant as its candidate, on this suite."""
    query = (
        sa.select(runs.c.id, resamplings.c.body)
        .select_from(resamplings)
        .join(runs, runs.c.id == resamplings.c.candidate)
    )
    query = query.where(runs.c.eval == run.eval, runs.c.variant == run.variant, runs.c.suite == run.suite)
    for id, body in db.rows(query.order_by(runs.c.created_at.desc()).limit(1)):
        if candidate := get_run(db, id):
            return candidate, Resampling.model_validate_json(body)
    return None


def probe_eval(eval: str) -> str:
    """The runs of `blame` and `audit --prompt` are kept under a name of their own, apart from the eval's."""
    return eval + PROBES


@dataclass(frozen=True)
class DatedRun:
    run: Run
    source: Run  # the run that gave its answers: itself, unless it was graded again
    has_all_cases: bool


def own_runs(db: Database, eval: str | None) -> list[DatedRun]:
    """Newest answers first, without the runs of a git baseline and those made to look at a few cases.

    A run that was graded again keeps its place, and is given as its newest finished copy.
    """
    listed = [run for run in list_runs(db, eval, limit=_MOST_RUNS) if not run.eval.endswith(PROBES)]
    by_id = {run.id: run for run in listed}
    sizes: dict[str, int] = {}
    found: dict[str, DatedRun] = {}
    for run in sorted(listed, key=lambda run: run.rejudged_from is None):
        source = source_of(run, by_id)
        is_baseline = "ref" in source.plan.variant and "@" in source.variant
        is_unfinished_copy = run is not source and run.status != "finished"
        if is_baseline or source.plan.partial or is_unfinished_copy or source.id in found:
            continue
        if source.suite not in sizes:
            sizes[source.suite] = count_members(db, source.suite)
        found[source.id] = DatedRun(run, source, source.total == sizes[source.suite])
    return sorted(found.values(), key=lambda item: item.source.created_at, reverse=True)


def variant_names(db: Database, eval: str | None) -> list[str]:
    query = sa.select(runs.c.variant).distinct().order_by(runs.c.variant)
    return [name for (name,) in db.rows(query if eval is None else query.where(runs.c.eval == eval))]


def regraded_copies(db: Database, run: Run) -> list[Run]:
    """The finished runs that graded this run's answers again, directly or from another copy. Newest first."""
    copies: list[Run] = []
    sources = [run.id]
    while sources := [id for (id,) in db.rows(sa.select(runs.c.id).where(runs.c.rejudged_from.in_(sources)))]:
        copies += [copy for id in sources if (copy := get_run(db, id)) and copy.status == "finished"]
    return sorted(copies, key=lambda copy: copy.created_at, reverse=True)


def answered_at(db: Database, run: Run) -> str:
    """When the answers were given. For a regraded copy, that is when its first source began."""
    while run.rejudged_from and (source := get_run(db, run.rejudged_from)):
        run = source
    return run.created_at
