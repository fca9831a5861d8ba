"""`review`: what waits for a person, and the judgments that people add."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from markscheme.api.comparisons.baselines import named_run, named_runs
from markscheme.api.comparisons.setup import Names, as_list
from markscheme.api.judges.label_file import Label, as_label, read_labels
from markscheme.api.judges.questions import Questions, ReviewItem, ReviewQueue
from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError, NeedsReason
from markscheme.core.plan import Run
from markscheme.core.text import scrub
from markscheme.core.values import Judgment, review_subject
from markscheme.store import records
from markscheme.store.database import Database, now
from markscheme.store.derived import load_scored
from markscheme.store.reviews import list_draws

# What running again is unlikely to fix.
_FOR_PEOPLE = (
    "needs_review",
    "judge_unsure",
    "unreadable_reply",
    "quote_not_in_evidence",
    "evidence_too_long",
    "too_many_claims",
)


def review_queue(runs: Names = (), *, limit: int = 20, project: ProjectLike = None) -> ReviewQueue:
    """What waits for a person in these runs, or in the latest run of each variant."""
    workspace = open_project(project)
    return queue_of(workspace.store, named_runs(workspace, as_list(runs)), limit)


def queue_of(db: Database, runs: Sequence[Run], limit: int, skip: int = 0) -> ReviewQueue:
    waiting = []
    for run in runs:
        table = load_scored(db, run).table
        flags = [np.zeros(len(table), bool), *(table.problems[name] for name in _FOR_PEOPLE if name in table.problems)]
        waiting.append(table.positions[np.any(flags, axis=0)].tolist())
    items = (item for run, positions in zip(runs, waiting, strict=True) for item in _waiting(db, run, positions))
    return ReviewQueue(waiting=sum(map(len, waiting)), items=list(islice(items, skip, skip + limit)))


def _waiting(db: Database, run: Run, positions: list[int]) -> Iterator[ReviewItem]:
    questions = Questions(db, run)
    for record in records.read_records(db, run, positions, brief=True):
        for graded in record.attempts:
            for question in questions.of(record, graded):
                machine = question.machine
                if machine.outcome == "pending" and machine.problem in _FOR_PEOPLE and not question.person:
                    yield question.item()


def review(
    run: str,
    case: str,
    grader: str,
    label: str | float | bool,
    *,
    reviewer: str,
    reason: str = "",
    sample: int = 1,
    project: ProjectLike = None,
) -> Judgment:
    """Add a person's judgment, which outranks the judge's. Overruling a verdict needs a reason."""
    workspace = open_project(project)
    return review_in(workspace.store, named_run(workspace, run), case, sample, grader, label, reviewer, reason)


def review_in(
    db: Database, run: Run, case: str, sample: int, grader: str, label: str | float | bool, reviewer: str, reason: str
) -> Judgment:
    question = Questions(db, run).find(records.record_of(db, run, case), sample, grader)
    judgment = question.grader.labelled(grader, as_label(label))
    standing = question.person or question.machine
    overrules = standing.score is not None and (standing.score, standing.outcome) != (judgment.score, judgment.outcome)
    # Asking for a reason would tell someone who labels blind what the judge said.
    blind = not question.person and any(run.id in draw.runs and case in draw.cases for draw in list_draws(db, run.eval))
    if overrules and not blind and not reason.strip():
        raise NeedsReason("This overrules the verdict that stands, so it needs a reason.")
    return _append(db, [Label(question, judgment, reason, reviewer)])[0]


def review_file(
    labels: str | os.PathLike[str],
    runs: Names = (),
    *,
    reviewer: str,
    encoding: str = "utf-8",
    project: ProjectLike = None,
) -> int:
    """Enter a file of `{case, variant, grader, label}` rows as reviews, all or none. Returns how many were new."""
    workspace = open_project(project)
    db, reason = workspace.store, f"From {Path(labels).name}."
    new = [
        Label(label.question, label.judgment, label.reason or reason, label.reviewer or reviewer)
        for label in read_labels(db, named_runs(workspace, as_list(runs)), labels, encoding)
        if not label.question.person or label.question.person.score != label.judgment.score
    ]
    return len(_append(db, new))


def _append(db: Database, labels: Sequence[Label]) -> list[Judgment]:
    judgments, rows, at = [], [], now()
    for label in labels:
        if not label.reviewer.strip():
            raise MarkschemeError("A review needs the reviewer's name.")
        question, revision = label.question, label.question.machine.revision
        record, attempt = question.record, question.graded.attempt
        judgment = dataclasses.replace(
            label.judgment,
            reason=label.reason.strip(),
            source="human",
            revision=revision,
            reviewer=scrub(label.reviewer.strip()),
            subject=review_subject(record.case, attempt, question.name, revision),
            detail={"at": at},
        )
        judgments.append(judgment)
        rows.append(records.judgment_row(question.run.id, record.position, attempt.sample, judgment))
    with db.begin() as connection:
        records.write(db, connection, [], rows)
    return judgments
