"""The proposals that `align` has asked for, so that each try counts against the held-out labels."""

import sqlalchemy as sa

from markscheme.core.settings import Settings
from markscheme.store.database import Database, now
from markscheme.store.schema import align_tries


class AlignTry(Settings):
    draw: int  # how often `again` had been asked for
    measured: str | None  # a digest of both judges and the held-out labels; None where nothing was proposed


def list_tries(db: Database, eval: str, grader: str) -> list[AlignTry]:
    """Oldest first."""
    query = sa.select(align_tries.c.body).where(align_tries.c.eval == eval, align_tries.c.grader == grader)
    return [AlignTry.model_validate_json(body) for (body,) in db.rows(query.order_by(align_tries.c.created_at))]


def save_try(db: Database, eval: str, grader: str, tried: AlignTry) -> None:
    row = {"eval": eval, "grader": grader, "created_at": now(), "body": tried.model_dump_json()}
    with db.begin() as connection:
        connection.execute(align_tries.insert(), row)
