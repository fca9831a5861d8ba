"""Tells cheaply whether what is stored of a run has changed, for those who keep results in memory."""

import sqlalchemy as sa

from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.store.database import Database
from markscheme.store.pairs import pair_judgments_state
from markscheme.store.records import count_attempts
from markscheme.store.schema import draws, judgments, runs, settlements


def state_of(db: Database, run: Run) -> str:
    """Changes with the run's answers, and with their judgments by checks and judges."""
    ((status, updates),) = db.rows(sa.select(runs.c.status, runs.c.updates).where(runs.c.id == run.id))
    state = [run.total, updates]
    if status == "running":  # or was killed, and will stay as it is
        state += [count_attempts(db, run), db.scalar(sa.select(sa.func.count()).where(judgments.c.run == run.id))]
    return digest(state)


def state_around(db: Database, run: Run) -> str:
    """Changes with the other inputs of a result: resamples, judgments of pairs, and blind samples."""
    confirmations = db.rows(sa.select(settlements.c.body).where(settlements.c.candidate == run.id))
    drawn = db.scalar(sa.select(sa.func.count()).select_from(draws))
    return digest([sorted(body for (body,) in confirmations), drawn, pair_judgments_state(db)])
