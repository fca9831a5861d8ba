"""The pairs of answers of two runs, and what judges and people made of them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields

import sqlalchemy as sa

from markscheme.core.jsontext import digest, dumps
from markscheme.core.pairs import PairJudgment
from markscheme.core.plan import Plan
from markscheme.core.text import scrub
from markscheme.store.database import Database
from markscheme.store.schema import pair_judgments

_COLUMNS = [pair_judgments.c[field.name] for field in fields(PairJudgment)]


def judge_of(plan: Plan, grader: str) -> str:
    """The `author` of this plan's judgments."""
    return digest(plan.judges[grader])


def pair_histories(db: Database, subjects: Sequence[str]) -> dict[str, list[PairJudgment]]:
    """Oldest first."""
    found: dict[str, list[PairJudgment]] = {}
    for item in _select(db, pair_judgments.c.subject.in_(subjects)):
        found.setdefault(item.subject, []).append(item)
    return found


def peoples_pair_judgments(db: Database, eval: str | None) -> list[PairJudgment]:
    """Oldest first."""
    return [item for item in _select(db, pair_judgments.c.source == "human") if eval in (None, item.detail["eval"])]


def _select(db: Database, condition: sa.ColumnElement[bool]) -> list[PairJudgment]:
    rows = db.rows(sa.select(*_COLUMNS).where(condition).order_by(pair_judgments.c.id))
    return [PairJudgment(**row._asdict() | {"detail": json.loads(row.detail)}) for row in rows]


def save_pair_judgments(db: Database, judgments: Iterable[PairJudgment]) -> None:
    if rows := [vars(item) | {"reason": scrub(item.reason), "detail": dumps(item.detail)} for item in judgments]:
        with db.begin() as connection:
            connection.execute(pair_judgments.insert(), rows)


def pair_judgments_state(db: Database) -> int:
    """Grows with every judgment of a pair."""
    return db.scalar(sa.select(sa.func.max(pair_judgments.c.id))) or 0
