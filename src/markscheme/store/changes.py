"""Tells cheaply whether what is stored of a run has changed, for those who keep results in memory."""

import sqlalchemy as sa

from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.store.database import Database
from markscheme.store.pairs import pair_judgments_state
from markscheme.store.records import count_attempts
from markscheme.store.schema import draws, judgments, resamplings, runs


def status_of(db: Database, run: Run) -> tuple[str, int]:
    """As it is stored now, with how often it has changed."""
    ((status, updates),) = db.rows(sa.select(runs.c.status, runs.c.updates).where(runs.c.id == run.id))
    return status, updates


def state_of(db: Database, run: Run) -> str:
    """Changes with the run's answers, and with their judgments by checks and judges."""
    status, updates = status_of(db, run)
    state = [run.total, updates]
    if status == "running":  # or was killed, and will stay as it is
        state += [count_attempts(db, run), db.scalar(sa.select(sa.func.count()).where(judgments.c.run == run.id))]
    return digest(state)


def state_around(db: Database, run: Run) -> str:
    """Changes with the other inputs of a result: resamples, judgments of pairs, and blind samples."""
    records = db.rows(sa.select(resamplings.c.body).where(resamplings.c.candidate == run.id))
    drawn = db.scalar(sa.select(sa.func.count()).select_from(draws))
    return digest([sorted(body for (body,) in records), drawn, pair_judgments_state(db)])
