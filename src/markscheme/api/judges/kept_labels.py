"""Moves labels between the eval's labels file and the store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from markscheme.api.judges.questions import Question, Questions
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.reviews import current_reviews
from markscheme.core.values import Graded, Judgment, Record, review_subject
from markscheme.execution.reviews import add_reviews
from markscheme.graders import Subject
from markscheme.jobs.pairs import load_pair_labels
from markscheme.spec.labels import LabelRow, by_case, labels_path, read_label_rows
from markscheme.spec.shared_lines import append_rows
from markscheme.store.database import Database
from markscheme.store.pairs import peoples_pair_judgments
from markscheme.store.records import read_records
from markscheme.store.reviews import StoredReview, stored_reviews
from markscheme.store.runs import get_run


def labels_file(workspace: Workspace) -> Path | None:
    """None where the eval file has no `labels`, or a store was opened without an eval file."""
    return labels_path(workspace.path, workspace.document()) if workspace.has_eval else None


def save_labels(project: ProjectLike = None) -> int:
    """Add to the eval's `labels` file the reviews that only the store has. Returns how many were added."""
    workspace = open_project(project)
    if (path := labels_path(workspace.path, workspace.document())) is None:
        raise MarkschemeError(f"The eval has no labels file. Add this to {workspace.path.name}: labels: labels.jsonl")
    known = {_identity(row) for pairs in (False, True) for row in read_label_rows(path, pairs=pairs)}
    stored = [*_stored_rows(workspace, also_saved=True), *_stored_pair_rows(workspace, also_saved=False)]
    new = [row for row in stored if _identity(row) not in known]
    append_rows(path, (row.written() for row in new))
    return len(new)


def known_labels(workspace: Workspace) -> list[LabelRow]:
    """The rows of the labels file, and the store's other reviews as rows too."""
    path = labels_file(workspace)
    return [*_stored_rows(workspace, also_saved=path is None), *read_label_rows(path)]


def known_pair_labels(workspace: Workspace) -> list[LabelRow]:
    """The same for pairs of answers, oldest first."""
    path = labels_file(workspace)
    rows = [*_stored_pair_rows(workspace, also_saved=path is None), *read_label_rows(path, pairs=True)]
    return sorted({_identity(row): row for row in rows}.values(), key=lambda row: row.at or "")


def _stored_pair_rows(workspace: Workspace, also_saved: bool) -> list[LabelRow]:
    stored = peoples_pair_judgments(workspace.store, workspace.name) if workspace.has_store else []
    newest = {(item.subject, item.author): item for item in stored}.values()
    return [
        LabelRow.read(item.detail["row"])
        for item in newest
        if item.winner and (also_saved or not item.detail["in_file"])
    ]


def _identity(row: LabelRow) -> tuple[object, ...]:
    return row.case, row.grader, row.answer, row.other_answer, row.reviewer, row.at


def _stored_rows(workspace: Workspace, also_saved: bool) -> list[LabelRow]:
    """The reviews that count. `also_saved` includes those that were written to a labels file when they were given."""
    if not workspace.has_store:  # opening the store would make one
        return []
    db = workspace.store
    by_subject: dict[str | None, list[Judgment]] = {}
    places: dict[int, StoredReview] = {}
    for stored in stored_reviews(db, workspace.name):
        detail = stored.judgment.detail
        if not detail.get("in_file") or (also_saved and not detail.get("carried")):
            by_subject.setdefault(stored.judgment.subject, []).append(stored.judgment)
            places[id(stored.judgment)] = stored
    wanted: dict[str, dict[int, list[StoredReview]]] = {}
    for reviews in by_subject.values():
        for stored in (places[id(review)] for review in current_reviews(reviews)):
            wanted.setdefault(stored.run, {}).setdefault(stored.position, []).append(stored)
    rows = [row for name, own in wanted.items() if (run := get_run(db, name)) for row in _rows_in(db, run, own)]
    return sorted(rows, key=lambda row: row.at or "")


def _rows_in(db: Database, run: Run, by_position: dict[int, list[StoredReview]]) -> Iterator[LabelRow]:
    questions, positions = Questions(db, run), sorted(by_position)
    own, resampled = (read_records(db, run, positions, resamples=which, brief=True) for which in (False, True))
    for pair in zip(own, resampled, strict=True):
        for stored in by_position[pair[0].position]:
            record = pair[stored.sample > run.plan.samples.n]
            yield row_of(questions.find(record, stored.sample, stored.judgment.grader), stored.judgment)


def row_of(question: Question, review: Judgment) -> LabelRow:
    return LabelRow.of(review, question.subject, question.run.variant, question.grader)


def reviews_in_rows(question: Question, rows: Sequence[LabelRow], older_wording: bool = False) -> list[Judgment]:
    """Of these rows of its case, those about this answer: given under the run's wording, or else under another."""
    subject, name, grader = question.subject, question.name, question.grader

    def address(seen: Subject) -> str:
        return review_subject(seen.case, seen.attempt, name, "")

    about = [row for row in rows if (row.grader, row.answer) == (name, subject.attempt.answer)]
    if not about or not (choices := grader.labels(name)):
        return []
    revision = question.machine.revision
    return [
        row.review(subject, name, grader, revision)
        for row in about
        if (row.revision not in (None, revision)) == older_wording
        and row.choices in (None, choices)
        and address(row.subject(subject.case)) == address(subject)
    ]


def load_labels_into(db: Database, runs: Sequence[Run], path: Path | None, case: str | None = None) -> None:
    """Bring stored runs up to date with the labels file, as after a `git pull`. `case` limits that to one case.

    Their baselines get the labels too, or a label would look like a change.
    """
    for run in runs:
        load_pair_labels(db, run, path)
    rows = by_case([row for row in read_label_rows(path) if case in (None, row.case)])
    baselines = (get_run(db, run.baseline) for run in runs if rows and run.baseline)
    for run in {run.id: run for run in (*runs, *baselines) if rows and run}.values():
        _load_into(db, run, rows)


def _load_into(db: Database, run: Run, rows: dict[str, list[LabelRow]]) -> None:
    questions = Questions(db, run)

    def offered(record: Record, graded: Graded) -> Iterator[Judgment]:
        for question in questions.of(record, graded):
            yield from reviews_in_rows(question, rows[record.case.id])

    add_reviews(db, run, list(rows), offered)
