"""Questions about an eval's runs as a whole: their variants and their regraded copies."""

import sqlalchemy as sa

from markscheme.core.plan import Run
from markscheme.store.database import Database
from markscheme.store.runs import get_run
from markscheme.store.schema import runs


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
