"""Carries people's judgments into runs, so that nobody is asked twice about one answer under one rule."""

import dataclasses

from markscheme.core.plan import Run
from markscheme.core.values import Judgment, review_subject
from markscheme.graders import Subject
from markscheme.store import records
from markscheme.store.database import Database
from markscheme.store.reviews import reviewed_positions, reviews_by_subject
from markscheme.suite.suite import Suite


class EarlierReviews:
    def __init__(self, db: Database, suite: Suite) -> None:
        self._db = db
        self._reviews = reviews_by_subject(db)

    def of(self, subject: Subject, judgments: list[Judgment]) -> list[Judgment]:
        """The reviews to store beside these judgments of this answer."""
        if not self._reviews:
            return []
        subjects = (review_subject(subject.case, subject.attempt, item.grader, item.revision) for item in judgments)
        return [
            dataclasses.replace(review, detail={"at": review.detail.get("at"), "carried": True})
            for key in subjects
            if (review := self._reviews.get(key))
        ]

    def share(self, run: Run, baseline: Run) -> None:
        """Add to a stored baseline the reviews of answers that it gave too, or they would look like a change."""
        db, rows = self._db, []
        reviewed = [record.case.id for record in records.read_records(db, run, reviewed_positions(db, run))]
        for record in records.records_of(db, baseline, reviewed):
            for graded in record.attempts:
                judged, counting = list(graded.counting(people=False).values()), graded.counting()
                for review in self.of(Subject(record.case, graded.attempt), judged):
                    if counting[review.grader].source != "human" or counting[review.grader].score != review.score:
                        rows.append(records.judgment_row(baseline.id, record.position, graded.attempt.sample, review))
        with db.begin() as connection:
            records.write(db, connection, [], rows)
