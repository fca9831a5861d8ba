"""The pairs of answers of two runs, and what judges and people made of them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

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


def judged_pairs(db: Database, comparer: RunComparer, grader: str) -> Iterator[JudgedPair]:
    """Every pair of the cases that the two runs share, with its judgments so far."""
    revision, judge = comparer.plan.graders[grader], judge_of(comparer.plan, grader)
    for page in pages(_paired_attempts(db, comparer), _PAIRS_PER_PAGE):
        subjects = [attempts.pair.subject(revision) for _, attempts in page]
        histories = pair_histories(db, subjects)
        for (row, attempts), subject in zip(page, subjects, strict=True):
            yield JudgedPair(row, attempts, subject, histories.get(subject, []), judge)


def _paired_attempts(db: Database, comparer: RunComparer) -> Iterator[tuple[int, PairedAttempts]]:
    runs = comparer.baseline.run, comparer.candidate.run
    olds, news = (
        read_records(db, run, table.positions[rows].tolist(), brief=True)
        for run, (table, rows) in zip(runs, comparer.sides, strict=True)
    )
    for row, old, new in zip(comparer.pairing.rows.tolist(), olds, news, strict=True):
        partners = {graded.attempt.sample: graded.attempt for graded in old.attempts}
        for attempt in (graded.attempt for graded in new.attempts if graded.attempt.sample in partners):
            yield row, PairedAttempts(new.case, partners[attempt.sample], attempt)


def pair_histories(db: Database, subjects: Sequence[str]) -> dict[str, list[PairJudgment]]:
    """Oldest first."""
    found: dict[str, list[PairJudgment]] = {}
    query = sa.select(*_COLUMNS).where(pair_judgments.c.subject.in_(subjects)).order_by(pair_judgments.c.id)
    for row in db.rows(query):
        found.setdefault(row.subject, []).append(PairJudgment(**row._asdict() | {"detail": json.loads(row.detail)}))
    return found


def save_pair_judgments(db: Database, judgments: Iterable[PairJudgment]) -> None:
    if rows := [vars(item) | {"reason": scrub(item.reason), "detail": dumps(item.detail)} for item in judgments]:
        with db.begin() as connection:
            connection.execute(pair_judgments.insert(), rows)


def pair_judgments_state(db: Database) -> int:
    """Grows with every judgment of a pair."""
    return db.scalar(sa.select(sa.func.max(pair_judgments.c.id))) or 0
