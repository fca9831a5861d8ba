"""`review`: what waits for a person, and the judgments that people add."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from markscheme.api.comparisons.baselines import named_run, named_runs
from markscheme.api.comparisons.setup import Names, as_list
from markscheme.api.judges.kept_labels import labels_file, load_labels_into, row_of
from markscheme.api.judges.label_file import Label, read_labels
from markscheme.api.judges.pair_review import paired_attempts, review_pair
from markscheme.api.judges.questions import Question, Questions, ReviewItem, ReviewQueue
from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import MarkschemeError, NeedsReason
from markscheme.core.plan import Run
from markscheme.core.reviews import combined, current_reviews
from markscheme.core.values import Judgment
from markscheme.jobs.results import load_scored
from markscheme.spec.labels import as_label
from markscheme.spec.shared_lines import append_rows
from markscheme.store import records
from markscheme.store.database import Database, now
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
    db, chosen = workspace.store, named_runs(workspace, as_list(runs))
    load_labels_into(db, chosen, labels_file(workspace))
    return queue_of(db, chosen, limit)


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
                counting = question.person or question.machine
                if counting.outcome == "pending" and counting.problem in _FOR_PEOPLE:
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
    baseline: str | None = None,
    project: ProjectLike = None,
) -> Judgment:
    """Add a person's label, which outranks the judge's. The first label against the judge's verdict needs a reason.

    For a `prefer` grader the label is `win`, `tie` or `loss`, against `baseline` or the baseline that the run had.
    """
    workspace = open_project(project)
    db, chosen, labels = workspace.store, named_run(workspace, run), labels_file(workspace)
    if grader not in chosen.plan.preferences and baseline is None:
        return review_in(db, chosen, case, sample, grader, label, reviewer, reason, labels)
    if not (other := baseline or chosen.baseline):
        raise MarkschemeError(f"`{grader}` judges pairs, and `{run}` had no baseline. Name one with --baseline.")
    attempts = paired_attempts(db, named_run(workspace, other), chosen, case, sample)
    return review_pair(db, chosen, attempts, grader, as_label(label), reviewer, reason, labels)


def review_in(
    db: Database,
    run: Run,
    case: str,
    sample: int,
    grader: str,
    label: str | float | bool,
    reviewer: str,
    reason: str,
    labels: Path | None = None,
) -> Judgment:
    """Returns this person's own review. `labels` is the eval's labels file, to which it is added too.

    Given with a reason while the reviewers are tied, it is an overrule.
    """
    load_labels_into(db, [run], labels, case)
    question = Questions(db, run).find(records.record_of(db, run, case), sample, grader)
    judgment, machine = question.grader.labelled(grader, as_label(label)), question.machine
    against_judge = machine.score is not None and (machine.score, machine.outcome) != (judgment.score, judgment.outcome)
    if against_judge and not reason.strip() and not question.person and not _is_blind(db, run, case):
        raise NeedsReason("This overrules the judge's verdict, so it needs a reason.")
    overrule = question.disputed and bool(reason.strip())
    return _append(db, [Label(question, judgment, reason, reviewer)], labels, overrule)[0]


def _is_blind(db: Database, run: Run, case: str) -> bool:
    """Asking for a reason would tell someone who labels blind what the judge said."""
    return any(run.id in draw.runs and case in draw.cases for draw in list_draws(db, run.eval))


def people_on(run: str, case: str, grader: str, sample: int, project: ProjectLike) -> Judgment:
    """What people have decided together about an answer that has a review."""
    workspace = open_project(project)
    db, chosen = workspace.store, named_run(workspace, run)
    return combined(
        Questions(db, chosen).find(records.record_of(db, chosen, case), sample, grader).graded.reviews(grader)
    )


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
    db, chosen, kept = workspace.store, named_runs(workspace, as_list(runs)), labels_file(workspace)
    if kept and kept.resolve() == Path(labels).resolve():
        raise MarkschemeError(f"{kept.name} is the eval's own labels file. Its labels count without being entered.")
    load_labels_into(db, chosen, kept)
    new = [
        Label(label.question, label.judgment, label.reason or f"From {Path(labels).name}.", label.reviewer)
        for label in read_labels(db, chosen, labels, encoding, reviewer)
        if not _was_given(label)
    ]
    return len(_append(db, new, kept))


def _was_given(label: Label) -> bool:
    reviews = current_reviews(label.question.graded.reviews(label.question.name))
    return any((review.reviewer, review.score) == (label.reviewer, label.judgment.score) for review in reviews)


def _append(db: Database, labels: Sequence[Label], path: Path | None, overrule: bool = False) -> list[Judgment]:
    if not all(label.reviewer.strip() for label in labels):
        raise MarkschemeError("A review needs the reviewer's name.")
    at = now()
    given = [(label.question, label.review(_newest(label.question, at), overrule, bool(path))) for label in labels]
    rows = [
        records.judgment_row(question.run.id, question.record.position, question.graded.attempt.sample, review)
        for question, review in given
    ]
    with db.begin() as connection:
        records.write(db, connection, [], rows)
        if path:  # inside the transaction, so that a review that the file cannot take is not stored either
            append_rows(path, (row_of(question, review).written() for question, review in given))
    return [review for _, review in given]


def _newest(question: Question, at: str) -> str:
    """A time after that of every review of this answer, even one from a machine whose clock is ahead."""
    latest = max((review.detail.get("at") or "" for review in question.graded.reviews(question.name)), default="")
    if at > latest:
        return at
    return (datetime.fromisoformat(latest) + timedelta(microseconds=1)).isoformat(timespec="microseconds")
