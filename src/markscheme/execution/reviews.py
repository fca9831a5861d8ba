"""Carries people's judgments into runs, so that nobody is asked twice about one answer under one rule."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from markscheme.core.plan import Run
from markscheme.core.reviews import current_reviews, unseen_reviews
from markscheme.core.values import Graded, Judgment, Record, review_subject
from markscheme.graders import Subject
from markscheme.spec.labels import labels_path, match_rows, read_label_rows
from markscheme.spec.suite import Suite
from markscheme.store import records
from markscheme.store.database import Database
from markscheme.store.reviews import reviewed_positions, stored_reviews


class EarlierReviews:
    """The reviews in the store, and those in the eval's labels file that were given under today's wording."""

    def __init__(self, db: Database, suite: Suite) -> None:
        self._db = db
        path = labels_path(suite.config.path, suite.config.document)
        matched = [item for item in match_rows(suite, read_label_rows(path)) if not item.older_wording]
        self._labelled_cases = [item.row.case for item in matched]
        # The file decides about its own labels, so that one deleted from it stops counting.
        stored = [item.judgment for item in stored_reviews(db) if not (path and item.judgment.detail.get("in_file"))]
        self._reviews: dict[str | None, list[Judgment]] = {}
        for review in (*stored, *(item.review() for item in matched)):
            self._reviews.setdefault(review.subject, []).append(review)

    def of(self, subject: Subject, judgments: list[Judgment]) -> list[Judgment]:
        """The reviews to store beside these judgments of this answer."""
        if not self._reviews:
            return []
        subjects = (review_subject(subject.case, subject.attempt, item.grader, item.revision) for item in judgments)
        return [_carried(review) for key in subjects for review in current_reviews(self._reviews.get(key, []))]

    def share(self, run: Run, baseline: Run) -> None:
        """Add to a stored baseline the reviews of its answers, or they would look like a change."""
        reviewed = records.read_records(self._db, run, reviewed_positions(self._db, run), brief=True)
        cases = dict.fromkeys([*(record.case.id for record in reviewed), *self._labelled_cases])

        def offered(record: Record, graded: Graded) -> list[Judgment]:
            return self.of(Subject(record.case, graded.attempt), list(graded.counting(people=False).values()))

        add_reviews(self._db, baseline, list(cases), offered)


def add_reviews(
    db: Database, run: Run, cases: Sequence[str], offered: Callable[[Record, Graded], Iterable[Judgment]]
) -> None:
    """Store with these cases of the run the offered reviews that it lacks."""
    rows = []
    for record in records.records_of(db, run, cases):
        for graded in record.attempts:
            reviews = list(offered(record, graded))
            for name in dict.fromkeys(review.grader for review in reviews):
                new = unseen_reviews(graded.reviews(name), [review for review in reviews if review.grader == name])
                rows += [records.judgment_row(run.id, record.position, graded.attempt.sample, _carried(r)) for r in new]
    with db.begin() as connection:
        records.write(db, connection, [], rows)


def _carried(review: Judgment) -> Judgment:
    return dataclasses.replace(review, detail={**review.detail, "carried": True})
