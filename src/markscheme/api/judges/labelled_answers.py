"""Answers with people's labels, from stored runs or from the labels file, and a judge's judgments of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markscheme.analysis.calibration import Labelled
from markscheme.api.judges.kept_labels import reviews_in_rows
from markscheme.api.judges.label_file import Label
from markscheme.api.judges.questions import Question, Questions
from markscheme.core.plan import MetricSpec, Run
from markscheme.core.reviews import combined, current_reviews
from markscheme.core.tasks import gather
from markscheme.core.values import Judgment
from markscheme.execution.engine import RunContext
from markscheme.graders import Grader, NamedGrader, Subject
from markscheme.spec.labels import LabelRow, MatchedRow, by_case, match_rows
from markscheme.spec.suite import Suite
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.reviews import reviewed_positions
from markscheme.store.revisions import positions_of
from markscheme.store.runs import positions_in


@dataclass(frozen=True)
class LabelledAnswer:
    """One question about one answer, with each reviewer's label."""

    subject: Subject
    name: str  # of the judgment
    owner: str  # the grader's name
    shared: bool  # the grader is the eval's, and not one case's own
    grader: Grader
    definition: dict[str, Any]
    run: str  # empty for a row of the labels file
    variant: str
    reviews: list[Judgment]
    older_wording: bool = False

    @cached_property
    def people(self) -> Judgment:
        return combined(self.reviews)

    @property
    def disputed(self) -> bool:
        return self.people.outcome == "pending"

    @property
    def scale(self) -> MetricSpec | None:
        """None where the judge gives verdicts only."""
        return self.measure if self.grader.gives_scores(self.name) else None

    @property
    def measure(self) -> MetricSpec:
        return self.grader.measures(self.owner)[self.name]

    def compared_with(self, judged: Judgment | None) -> Labelled | None:
        """None where the judge or the people left it undecided."""
        human, scale = self.people, self.scale is not None
        if judged is None or judged.score is None or human.score is None:
            return None
        return Labelled(
            run=self.run,
            variant=self.variant,
            case=self.subject.case.id,
            sample=self.subject.attempt.sample,
            grader=self.name,
            judge_label=_said(judged, scale),
            human_label=_said(human, scale),
            judge_score=judged.score,
            human_score=human.score,
            judge_passed=_passed(judged),
            human_passed=_passed(human),
            reason=judged.reason,
            gap=abs(judged.score - human.score) / (self.measure.span or 1),
            older_wording=self.older_wording,
        )


def _said(judgment: Judgment, scale: bool) -> str:
    return judgment.verdict if judgment.verdict and not scale else f"{judgment.score:.3g}"


def _passed(judgment: Judgment) -> bool | None:
    """Citation support has a verdict even where it decides nothing."""
    return {"pass": True, "supported": True, "fail": False, "unsupported": False}.get(
        judgment.outcome or judgment.verdict or ""
    )


InRun = tuple[LabelledAnswer, Question]


def in_runs(db: Database, runs: Sequence[Run], rows: Sequence[LabelRow] = ()) -> Iterator[InRun]:
    """The runs' answers that have reviews, or that these rows are about."""
    rows_of = by_case(rows)
    for run in runs:
        questions = Questions(db, run)
        in_rows = set(positions_of(db, run.suite, rows_of).values()).intersection(positions_in(db, run) if rows else ())
        for record in read_records(db, run, sorted(in_rows.union(reviewed_positions(db, run)))):
            own = rows_of.get(record.case.id, [])
            for question in (item for graded in record.attempts for item in questions.of(record, graded)):
                if reviews := [*question.graded.reviews(question.name), *reviews_in_rows(question, own)]:
                    yield _in_run(question, reviews)
                elif reviews := reviews_in_rows(question, own, older_wording=True):
                    yield _in_run(question, reviews, older_wording=True)


def from_labels(labels: Iterable[Label]) -> Iterator[InRun]:
    """The labels of `--labels FILE`, with those of several reviewers of one answer together."""
    grouped: dict[tuple[str, int, int, str], tuple[Question, list[Judgment]]] = {}
    for label in labels:
        question = label.question
        place = question.run.id, question.record.position, question.graded.attempt.sample, question.name
        grouped.setdefault(place, (question, []))[1].append(label.review(at=None))
    return (_in_run(question, reviews) for question, reviews in grouped.values())


def _in_run(question: Question, reviews: list[Judgment], older_wording: bool = False) -> InRun:
    run, shared = question.run, question.owner in question.run.plan.graders
    asked = question.subject, question.name, question.owner, shared, question.grader, question.definition
    return LabelledAnswer(*asked, run.id, run.variant, current_reviews(reviews), older_wording), question


def from_rows(suite: Suite, rows: Sequence[LabelRow]) -> tuple[list[tuple[LabelledAnswer, NamedGrader]], int]:
    """Each labelled answer with today's grader, and the number of rows that no grader of today fits.

    Labels given under an older wording are used only for an answer that has none under today's.
    """
    grouped: dict[str | None, list[tuple[MatchedRow, Judgment]]] = {}
    for item in match_rows(suite, rows):
        review = item.review()
        grouped.setdefault(review.subject, []).append((item, review))
    found = []
    for matched in (unit for same_answer in grouped.values() for unit in _units(same_answer)):
        used = [pair for pair in matched if not pair[0].older_wording] or matched
        first, named = used[0][0], used[0][0].grader
        owner, reviews = named.scope.name, current_reviews([review for _, review in used])
        asked = first.subject, first.name, owner, owner not in first.subject.case.graders, named.grader
        answer = LabelledAnswer(*asked, named.definition, "", first.row.variant, reviews, first.older_wording)
        found.append((answer, named))
    return found, len(rows) - sum(map(len, grouped.values()))


def _units(matched: list[tuple[MatchedRow, Judgment]]) -> list[list[tuple[MatchedRow, Judgment]]]:
    """Variants that gave the same answer share its labels, and a reviewer's newer label replaces their older one.

    Where one reviewer labelled it for several variants at once, none is newer, so each variant's labels count apart.
    """
    rows = [item.row for item, _ in matched]
    if len({(row.reviewer, row.at) for row in rows}) == len({(row.reviewer, row.at, row.variant) for row in rows}):
        return [matched]
    return [
        [pair for pair in matched if pair[0].row.variant == name] for name in dict.fromkeys(row.variant for row in rows)
    ]


async def judge_answers(
    context: RunContext, stage: str, jobs: Sequence[tuple[LabelledAnswer, NamedGrader]]
) -> list[Judgment | None]:
    """Each grader's judgment of its answer, or None where it gives none. Raises Stop."""
    engine = context.engine
    judgments: list[Judgment | None] = [None] * len(jobs)
    queue = enumerate(jobs)
    engine.progress.stage, engine.progress.done, engine.progress.total = stage, 0, len(jobs)
    engine.report(at_once=True)

    async def worker() -> None:
        for place, (answer, grader) in queue:
            given = await grader.grade(answer.subject, context)
            judgments[place] = next((item for item in given if item.grader == answer.name), None)
            engine.progress.done += 1
            engine.report()

    await gather([worker() for _ in range(max(32, engine.options.concurrency))])
    return judgments
