"""The pairs of answers of two runs, and what judges and people made of them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields

import sqlalchemy as sa

from markscheme.core.jsontext import digest, dumps
from markscheme.core.label import Label, current_labels
from markscheme.core.pairs import PairedAttempts, PairJudgment
from markscheme.core.plan import Plan, Run
from markscheme.core.text import scrub
from markscheme.store.database import Database
from markscheme.store.labels import labels_of_cases
from markscheme.store.revisions import pages
from markscheme.store.schema import pair_judgments

_COLUMNS = [pair_judgments.c[field.name] for field in fields(PairJudgment)]


def judge_of(plan: Plan, grader: str) -> str:
    """The `author` of this plan's judgments."""
    return digest(plan.judges[grader])


def judges_histories(db: Database, subjects: Sequence[str]) -> dict[str, list[PairJudgment]]:
    """Oldest first."""
    found: dict[str, list[PairJudgment]] = {}
    for page in pages(dict.fromkeys(subjects)):
        query = sa.select(*_COLUMNS).where(pair_judgments.c.subject.in_(page)).order_by(pair_judgments.c.id)
        for row in db.rows(query):
            found.setdefault(row.subject, []).append(PairJudgment(**row._asdict() | {"detail": json.loads(row.detail)}))
    return found


def pair_histories(db: Database, run: Run, grader: str, pairs: Sequence[PairedAttempts]) -> list[list[PairJudgment]]:
    """For each pair, the judges' judgments and then the labels that count. `run` is the candidate."""
    revision = run.plan.graders[grader]
    subjects = [attempts.pair.subject(revision) for attempts in pairs]
    judged = judges_histories(db, subjects)
    labelled: dict[str, list[Label]] = {}
    for label in labels_of_cases(db, run, {attempts.case.id for attempts in pairs}):
        if label.other_answer is not None and label.name_among(run.plan.graders) == grader:
            labelled.setdefault(label.pair.subject(label.revision or revision), []).append(label)
    return [
        [*judged.get(subject, []), *(label.pair_judgment() for label in current_labels(labelled.get(subject, [])))]
        for subject in subjects
    ]


def save_pair_judgments(db: Database, judgments: Iterable[PairJudgment]) -> None:
    if rows := [vars(item) | {"reason": scrub(item.reason), "detail": dumps(item.detail)} for item in judgments]:
        with db.begin() as connection:
            connection.execute(pair_judgments.insert(), rows)


def pair_judgments_state(db: Database) -> int:
    """Grows with every judgment of a pair."""
    return db.scalar(sa.select(sa.func.max(pair_judgments.c.id))) or 0
