"""The graders of a stored run, as they were then, and the questions that they put to a person."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import Field

from markscheme.core.errors import MarkschemeError, not_found
from markscheme.core.jsontext import as_text, dumps
from markscheme.core.media import input_text
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.core.reviews import combined
from markscheme.core.values import Graded, Judgment, Record
from markscheme.graders import Grader, Subject, read_grader
from markscheme.store.database import Database
from markscheme.store.revisions import bodies


class ReviewItem(Value):
    """One question about one answer. In a blind sample, `variant` and the judge's view are None."""

    run: str
    variant: str | None
    case: str
    sample: int
    grader: str
    question: str
    labels: list[str]
    input: str
    expected: str | None
    answer: str
    evidence: list[dict[str, str]]
    problem: str | None
    judge_reason: str | None
    dispute: str | None = Field(None, description="Where the reviewers are tied, each one's label and reason.")


class ReviewQueue(Value):
    waiting: int = Field(description="Cases that wait for a person; in a blind sample, labels still to give.")
    done: int = Field(0, description="In a blind sample, the labels given so far.")
    items: list[ReviewItem]


@dataclass(frozen=True)
class Question:
    """One judgment of one stored attempt."""

    run: Run
    record: Record
    graded: Graded
    name: str  # of the judgment, which for a rubric with several scores is `grader.score`
    owner: str
    definition: dict[str, Any]
    grader: Grader

    @property
    def machine(self) -> Judgment:
        return self.graded.counting(people=False)[self.name]

    @property
    def person(self) -> Judgment | None:
        """What people decided together. It is pending while they are tied."""
        reviews = self.graded.reviews(self.name)
        return combined(reviews) if reviews else None

    @property
    def disputed(self) -> bool:
        return (person := self.person) is not None and person.outcome == "pending"

    @property
    def decided(self) -> bool:
        """People labelled it, and are not tied."""
        return (person := self.person) is not None and person.outcome != "pending"

    @property
    def subject(self) -> Subject:
        return Subject(self.record.case, self.graded.attempt)

    def item(self, blind: bool = False) -> ReviewItem:
        case, attempt = self.record.case, self.graded.attempt
        tie = self.person if self.disputed and not blind else None
        return ReviewItem(
            run=self.run.id,
            variant=None if blind else self.run.variant,
            case=case.id,
            sample=attempt.sample,
            grader=self.name,
            question=self.grader.question(self.name),
            labels=self.grader.labels(self.name),
            input=input_text(case.input),
            expected=None if case.expected is None else as_text(case.expected),
            answer=attempt.answer,
            evidence=attempt.evidence or [],
            problem=None if blind else "disputed" if tie else self.machine.problem,
            judge_reason=None if blind or self.machine.source != "model" else self.machine.reason,
            dispute=tie.reason if tie else None,
        )


class Questions:
    def __init__(self, db: Database, run: Run) -> None:
        self.run = run
        stored = bodies(db, run.plan.graders.values())
        self._shared = {name: stored[revision] for name, revision in run.plan.graders.items()}

    def of(self, record: Record, graded: Graded) -> list[Question]:
        return [self._question(record, graded, name) for name in graded.counting(people=False)]

    def find(self, record: Record, sample: int, name: str) -> Question:
        graded = next((item for item in record.attempts if item.attempt.sample == sample), None)
        if graded is None or not graded.history:
            raise MarkschemeError(f"The run {self.run.id} has no graded sample {sample} of `{record.case.id}`.")
        if name not in (judged := graded.counting(people=False)):
            raise not_found(f"grader of `{record.case.id}` called", name, judged)
        return self._question(record, graded, name)

    def _question(self, record: Record, graded: Graded, name: str) -> Question:
        definitions = {**self._shared, **record.case.graders}
        owner = max((key for key in definitions if name == key or name.startswith(f"{key}.")), key=len)
        return Question(self.run, record, graded, name, owner, definitions[owner], _grader(dumps(definitions[owner])))


@lru_cache(4096)
def _grader(definition: str) -> Grader:
    """A check is not rebuilt: nobody can overrule one, and its code may be gone."""
    data = json.loads(definition)
    return Grader() if "check" in data or isinstance(data.get("by"), dict) else read_grader(data)
