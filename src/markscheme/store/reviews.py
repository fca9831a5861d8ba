"""People's judgments, and the random samples drawn for them to label."""

import json
from dataclasses import dataclass, fields

import sqlalchemy as sa

from markscheme.core.plan import Run
from markscheme.core.settings import Settings
from markscheme.core.values import Judgment
from markscheme.store.database import Database
from markscheme.store.records import BY_PEOPLE
from markscheme.store.schema import draws, judgments, runs


class Draw(Settings):
    """The same randomly chosen cases in each run, in the order in which they are to be labelled."""

    id: str
    eval: str
    created_at: str
    runs: list[str]
    grader: str | None  # None for every grader that a person may decide
    cases: list[str]


def reviewed_positions(db: Database, run: Run) -> list[int]:
    query = sa.select(judgments.c.position).distinct().where(judgments.c.run == run.id, BY_PEOPLE)
    return sorted(position for (position,) in db.rows(query))


def count_reviews(db: Database, run: Run) -> int:
    return int(db.scalar(sa.select(sa.func.count()).where(judgments.c.run == run.id, BY_PEOPLE)))


@dataclass(frozen=True)
class StoredReview:
    run: str
    position: int
    sample: int
    judgment: Judgment


def stored_reviews(db: Database, eval: str | None = None) -> list[StoredReview]:
    """Every review of any run, or of this eval's runs, in the order in which they were stored."""
    names = [field.name for field in fields(Judgment)]
    query = sa.select(*(judgments.c[name] for name in ("id", "run", "position", "sample", *names))).where(BY_PEOPLE)
    if eval is not None:
        query = query.where(judgments.c.run.in_(sa.select(runs.c.id).where(runs.c.eval == eval)))
    reviews = []
    # Sorted here: asked to order by id, the database would read every judgment, not just the reviews.
    for _, run, position, sample, *values in sorted(db.rows(query), key=lambda row: row.id):
        stored = dict(zip(names, values, strict=True))
        judgment = Judgment(**stored | {"detail": json.loads(stored["detail"] or "{}")})
        reviews.append(StoredReview(run, position, sample, judgment))
    return reviews


def save_draw(db: Database, draw: Draw) -> None:
    row = {"id": draw.id, "eval": draw.eval, "created_at": draw.created_at, "body": draw.model_dump_json()}
    with db.begin() as connection:
        connection.execute(draws.insert(), row)


def list_draws(db: Database, eval: str) -> list[Draw]:
    """Newest first."""
    query = sa.select(draws.c.body).where(draws.c.eval == eval).order_by(draws.c.created_at.desc())
    return [Draw.model_validate_json(body) for (body,) in db.rows(query)]
