"""What every grader is, and what it is shown."""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import digest
from markscheme.core.pairs import Pair, PairJudgment
from markscheme.core.plan import MetricSpec
from markscheme.core.reasoning import names_the_tag, split_reasoning
from markscheme.core.settings import Invalid, Settings
from markscheme.core.templates import Expression, holds
from markscheme.core.text import without_surrogates
from markscheme.core.traces import transcript_of
from markscheme.core.values import Attempt, Case, Judgment, Outcome, Source
from markscheme.models.model import Judge, Model
from markscheme.models.services import Services


def _diff(attempt: Attempt) -> str:
    if attempt.workspace is None and not attempt.error:
        raise Pending("missing_diff", "The attempt has no `diff`. Give the variant a `workspace`.")
    return without_surrogates(attempt.diff or "")


def _final_state(attempt: Attempt) -> Any:
    if attempt.final_state is None and not attempt.error:  # a variant that crashed fails instead
        raise Pending("missing_final_state", "The attempt has no `final_state`. Have the variant return one.")
    return attempt.final_state


def _ended(attempt: Attempt) -> str | None:
    if attempt.ended is None and not attempt.error:
        raise Pending("missing_ended", "The attempt is not a conversation or a tool loop, so it has no `ended`.")
    return attempt.ended


_READERS: dict[str, Callable[[Attempt], Any]] = {
    "transcript": transcript_of,
    "final_state": _final_state,
    "ended": _ended,
    "diff": _diff,
}
ATTEMPT_NAMES = frozenset(_READERS)


def attempt_names(case: Case) -> frozenset[str]:
    """Those that mean the attempt's values for this case."""
    return ATTEMPT_NAMES - case.fields.keys()


def attempt_variables(case: Case, attempt: Attempt, wanted: Collection[str]) -> dict[str, Any]:
    """Raises Pending if one that is wanted was not recorded, or cannot be read."""
    values = {name: read(attempt) for name, read in _READERS.items() if name in wanted and name not in case.fields}
    return {name: value for name, value in values.items() if value is not None}


ANSWER_NAMES = frozenset({"answer", "output", "trace", "evidence", "completeness"})
# `reasoning` is among these because a case's own field of that name wins.
CASE_NAMES = frozenset({"id", "input", "expected", "tags", "group", "reasoning"})
ANY_FIELD = "*"  # in `names_read`, for a grader that gives the whole case to the user's code


@dataclass(frozen=True)
class Scope:
    """What a grader takes from the eval around it."""

    name: str
    root: Path
    task: str | None = None
    judge: Model | None = None
    # Graders are frozen settings; what one works out once for this scope is kept here.
    prepared: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Subject:
    """What is being graded."""

    case: Case
    attempt: Attempt
    original: Attempt | None = None  # where `attempt` has had its reasoning taken out, the attempt as it was given

    @cached_property
    def _split(self) -> tuple[str, str | None]:
        return split_reasoning((self.original or self.attempt).answer)

    @property
    def without_reasoning(self) -> "Subject":
        if self.original or self._split[1] is None:
            return self
        return Subject(self.case, dataclasses.replace(self.attempt, answer=self._split[0]), self.attempt)

    @property
    def with_reasoning(self) -> "Subject":
        return Subject(self.case, self.original) if self.original else self

    def variables(self, wanted: Collection[str]) -> dict[str, Any]:
        attempt = self.attempt
        names = self.case.variables()
        names.update(answer=attempt.answer, completeness=attempt.completeness, evidence=attempt.evidence or [])
        if "reasoning" in wanted:
            names.setdefault("reasoning", self._split[1] or getattr(attempt, "reasoning", None) or "")
        for name in ("output", "trace"):
            names.pop(name, None)
            # From the answer alone even for a red line: with its reasoning, no answer would be JSON.
            if name in wanted and (value := getattr(self.without_reasoning.attempt, name)) is not None:
                names[name] = value
        return names | attempt_variables(self.case, attempt, wanted)


class Grader(Settings):
    source: ClassVar[Source] = "check"
    fixed_prompt: ClassVar[str] = ""  # the system prompt of a judge whose words cannot be edited
    calls_depend_on_answer: ClassVar[bool] = False  # so a dry run cannot count them before the answer is known
    compares_pairs: ClassVar[bool] = False  # it judges two variants' answers together, in `grade_pair`

    when: Expression | None = Field(None, description="It applies only to the cases for which this is true.")

    def applies_to(self, case: Case) -> bool:
        return self.when is None or holds(self.when, case.variables())

    @property
    def is_red_line(self) -> bool:
        """Whether one failure of it can fail a build."""
        return False

    @property
    def names_read(self) -> set[str]:
        """What it reads of a case or an attempt, apart from the names in its expressions and templates."""
        return set()

    def hidden_folders(self, scope: Scope) -> list[str]:
        """Folders that it, or a grader inside it, keeps out of the attempt's workspace."""
        return []

    def prepare(self, scope: Scope) -> None:
        """Raise Invalid if this grader cannot work in this eval."""

    def check_fields(self, fields: Collection[str]) -> None:
        """Raise Invalid if it needs a field that none of its cases has."""

    def measures(self, name: str) -> dict[str, MetricSpec]:
        """The judgments that it gives for one attempt, by name."""
        return {name: MetricSpec()}

    def aggregates(self, name: str) -> dict[str, MetricSpec]:
        """Metrics of the whole suite that it adds. Each names in `per_attempt` the judgment that it is made from."""
        return {}

    def definition(self, scope: Scope) -> dict[str, Any]:
        """The question that it asks, whoever answers it. Its digest is the grader's revision."""
        return self.written()

    def judge_in(self, scope: Scope) -> Model | None:
        return None

    def prompt_hash(self, scope: Scope) -> str | None:
        return None

    def shared_prompt_hash(self, scope: Scope) -> str | None:
        """Of the part of the prompt that every grader of this kind has in common."""
        return self.prompt_hash(scope)

    async def grade(self, scope: Scope, subject: Subject, services: Services) -> list[Judgment]:
        """May raise Pending."""
        raise NotImplementedError

    async def grade_pair(self, scope: Scope, pair: Pair, subject: str, services: Services) -> PairJudgment:
        """For a grader that `compares_pairs`. The judgment is stored under `subject`."""
        raise NotImplementedError

    def question(self, name: str) -> str:
        """What a person is asked for the judgment `name`."""
        return ""

    def gives_scores(self, name: str) -> bool:
        """Whether the judgment `name` is a point on a scale, and not just a verdict."""
        return False

    def labels(self, name: str) -> list[str]:
        """What a person may answer for the judgment `name`. Empty where a person may not decide."""
        return []

    def labelled(self, name: str, label: str) -> Judgment:
        """The judgment that a label means."""
        raise MarkschemeError(
            f"`{name}` is a check, and a person cannot overrule one. Fix the check or the case, then `rejudge`."
        )


class Judged(Grader):
    """A grader that a model or a person answers."""

    source: ClassVar[Source] = "model"
    judge: Judge | None = Field(None, description="This grader's judge, in place of the eval's.")

    def prepare(self, scope: Scope) -> None:
        judge = self.judge_in(scope)
        if judge is None:
            raise Invalid((), 'it needs a judge. Add one to the eval file: judge: {model: "openai:gpt-6.2-sol"}')
        if judge.entailment_only and not self.is_entailment:
            raise Invalid(
                (),
                f"`{judge.model}` judges only `states` criteria and citation support. "
                "Give this grader a `judge` of its own, or use `by: human` for a criterion.",
            )

    @property
    def is_entailment(self) -> bool:
        return False

    def definition(self, scope: Scope) -> dict[str, Any]:
        return {key: value for key, value in self.written().items() if key != "judge"}

    def judge_in(self, scope: Scope) -> Model | None:
        return self.judge or scope.judge

    def model_in(self, scope: Scope) -> Model:
        judge = self.judge_in(scope)
        assert judge, "prepare refuses a grader with no judge"
        return judge


@dataclass(frozen=True)
class NamedGrader:
    scope: Scope
    grader: Grader

    @cached_property
    def definition(self) -> dict[str, Any]:
        return self.grader.definition(self.scope)

    @cached_property
    def revision(self) -> str:
        return digest(self.definition)

    @cached_property
    def measures(self) -> dict[str, MetricSpec]:
        return self.grader.measures(self.scope.name)

    @cached_property
    def aggregates(self) -> dict[str, MetricSpec]:
        return self.grader.aggregates(self.scope.name)

    @cached_property
    def judge(self) -> Model | None:
        return self.grader.judge_in(self.scope)

    @cached_property
    def _sees_reasoning(self) -> bool:
        # A secret that is leaked in the reasoning is leaked.
        return self.grader.is_red_line or any(names_the_tag(self.grader.question(name)) for name in self.measures)

    def shown(self, subject: Subject) -> Subject:
        """What this grader is given: the answer without its reasoning, unless it is a red line or asks about that."""
        return subject.with_reasoning if self._sees_reasoning else subject.without_reasoning

    async def grade(self, subject: Subject, services: Services) -> list[Judgment]:
        try:
            judgments = await self.grader.grade(self.scope, self.shown(subject), services)
        except Pending as pending:
            judgments = [
                Judgment(name, "unknown", "pending", None, str(pending), pending.problem, detail=pending.detail)
                for name in self.measures
            ]
        source = self.grader.source if self.judge else "check"
        return [dataclasses.replace(item, revision=self.revision, source=source) for item in judgments]


def outcome_of(passed: bool) -> Outcome:
    return "pass" if passed else "fail"


def threshold(score: float, pass_at: float | None) -> Outcome | None:
    """A number decides only if it is told where passing begins."""
    return None if pass_at is None else outcome_of(score >= pass_at - 1e-9)
