"""The pairs of answers of two runs, and what judges and people made of them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

import numpy as np
import sqlalchemy as sa

from markscheme.analysis.gate import RunComparer
from markscheme.analysis.preferences import JudgedPair
from markscheme.core.jsontext import digest, dumps
from markscheme.core.pairs import PairedAttempts, PairJudgment
from markscheme.core.plan import Plan
from markscheme.core.text import scrub
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.revisions import pages
from markscheme.store.schema import pair_judgments

_COLUMNS = [pair_judgments.c[field.name] for field in fields(PairJudgment)]
_PAIRS_PER_PAGE = 200


def judge_of(plan: Plan, grader: str) -> str:
    """The `author` of this plan's judgments."""
    return digest(plan.judges[grader])


def judged_pairs(db: Database, comparer: RunComparer, grader: str, shuffled: bool = False) -> Iterator[JudgedPair]:
    """Every pair of the cases that the two runs share, with its judgments so far."""
    revision, judge = comparer.plan.graders[grader], judge_of(comparer.plan, grader)
    for page in pages(_paired_attempts(db, comparer, shuffled), _PAIRS_PER_PAGE):
        subjects = [attempts.pair.subject(revision) for _, attempts in page]
        histories = pair_histories(db, subjects)
        for (row, attempts), subject in zip(page, subjects, strict=True):
            yield JudgedPair(row, attempts, subject, histories.get(subject, []), judge)


def _paired_attempts(db: Database, comparer: RunComparer, shuffled: bool) -> Iterator[tuple[int, PairedAttempts]]:
    runs = comparer.baseline.run, comparer.candidate.run
    count = len(comparer.pairing.rows)
    order = np.random.default_rng(0).permutation(count) if shuffled else np.arange(count)
    olds, news = (
        read_records(db, run, table.positions[rows[order]].tolist(), brief=True)
        for run, (table, rows) in zip(runs, comparer.sides, strict=True)
    )
    for row, old, new in zip(comparer.pairing.rows[order].tolist(), olds, news, strict=True):
        partners = {graded.attempt.sample: graded.attempt for graded in old.attempts}
        for attempt in (graded.attempt for graded in new.attempts if graded.attempt.sample in partners):
            yield row, PairedAttempts(new.case, partners[attempt.sample], attempt)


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
