"""People's judgments, and the random samples drawn for them to label."""

import json
from dataclasses import fields

import sqlalchemy as sa

from markscheme.core.plan import Run
from markscheme.core.settings import Settings
from markscheme.core.values import Judgment
from markscheme.store.database import Database
from markscheme.store.records import BY_PEOPLE
from markscheme.store.schema import draws, judgments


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


def reviews_by_subject(db: Database) -> dict[str, Judgment]:
    """The newest review of each question about each answer, from any run."""
    columns = [judgments.c[field.name] for field in fields(Judgment)]
    # Sorted here: asked to order by id, the database would walk every judgment, not just the reviews.
    rows = sorted(db.rows(sa.select(judgments.c.id, *columns).where(BY_PEOPLE)), key=lambda row: row.id)
    reviews = {}
    for row in rows:
        values = row._asdict()
        del values["id"]
        reviews[row.subject] = Judgment(**values | {"detail": json.loads(row.detail or "{}")})
    return reviews


def save_draw(db: Database, draw: Draw) -> None:
    row = {"id": draw.id, "eval": draw.eval, "created_at": draw.created_at, "body": draw.model_dump_json()}
    with db.begin() as connection:
        connection.execute(draws.insert(), row)


def list_draws(db: Database, eval: str) -> list[Draw]:
    """Newest first."""
    query = sa.select(draws.c.body).where(draws.c.eval == eval).order_by(draws.c.created_at.desc())
    return [Draw.model_validate_json(body) for (body,) in db.rows(query)]
