"""Several graders as one: a weighted mean of their scores, of an answer that JavaScript may rewrite first."""

import dataclasses
from collections.abc import Collection
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import digest, dumps
from markscheme.core.settings import Invalid, Prose
from markscheme.core.text import shorten
from markscheme.core.values import Attempt, Judgment, Source
from markscheme.graders.base import Grader, NamedGrader, Scope, Subject, outcome_of, threshold
from markscheme.graders.javascript_engine import Thrown, Transformed, check_code, output_of, run_code
from markscheme.graders.kinds import read_grader
from markscheme.models.model import Model
from markscheme.models.services import Services


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Codes = Annotated[list[Prose], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]


class Combined(Grader):
    """Several graders as one. Its score is the weighted mean of theirs, each scaled from 0 to 1."""

    source: ClassVar[Source] = "model"

    combine: list[dict[str, Any]] = Field(min_length=1, description="Graders. Each may have a `weight`, 1 by default.")
    pass_at: float | None = Field(
        None, description="The lowest mean that passes. Without it, each grader with a weight above 0 must pass."
    )
    negate: bool = Field(False, description="Swap pass and fail.")
    transform: Codes = Field([], description="JavaScript that rewrites `output` first, or a list of such steps.")

    def _members(self, scope: Scope) -> list[tuple[NamedGrader, float]]:
        if "members" not in scope.prepared:
            scope.prepared["members"] = [self._member(scope, index) for index in range(len(self.combine))]
        members: list[tuple[NamedGrader, float]] = scope.prepared["members"]
        return members

    def hidden_folders(self, scope: Scope) -> list[str]:
        return [folder for member, _ in self._members(scope) for folder in member.grader.hidden_folders(member.scope)]

    def _member(self, scope: Scope, index: int) -> tuple[NamedGrader, float]:
        data = dict(self.combine[index])
        own = dataclasses.replace(scope, prepared={})
        weight = data.pop("weight", 1)
        try:
            if isinstance(weight, bool) or not isinstance(weight, int | float) or weight < 0:
                raise Invalid(("weight",), "it should be a number, 0 or more.")
            grader = read_grader(data)
            if grader.is_red_line:
                raise Invalid((), "a red line cannot be part of a mean. Make it a grader of its own.")
            grader.prepare(own)
            if any(spec.high is None for spec in grader.measures(scope.name).values()):
                raise Invalid((), "its score has no upper end, so it cannot be part of a mean.")
        except Invalid as invalid:
            raise invalid.under("combine", index) from None
        return NamedGrader(own, grader), weight

    def prepare(self, scope: Scope) -> None:
        self._members(scope)
        for code in self.transform:
            try:
                check_code(code)
            except ValueError as error:
                raise Invalid(("transform",), str(error)) from None

    def check_fields(self, fields: Collection[str]) -> None:
        for index, data in enumerate(self.combine):
            try:
                read_grader({key: value for key, value in data.items() if key != "weight"}).check_fields(fields)
            except Invalid as invalid:
                raise invalid.under("combine", index) from None

    def definition(self, scope: Scope) -> dict[str, Any]:
        coded = [member.definition for member, _ in self._members(scope) if "code" in member.definition]
        if not coded:
            return self.written()
        # Under the keys of a `python` check, so that an edit to the functions is noticed in the same way.
        functions = ", ".join(item["value"] for item in coded)
        return self.written() | {"value": functions, "code": digest([item["code"] for item in coded])}

    def _judged(self, scope: Scope) -> list[NamedGrader]:
        return [member for member, _ in self._members(scope) if member.judge]

    def judge_in(self, scope: Scope) -> Model | None:
        judges = [member.judge for member in self._judged(scope)]
        # The others are named in the definition. The eval's own is not, so a change of it must show here.
        return scope.judge if scope.judge in judges else next(iter(judges), None)

    def prompt_hash(self, scope: Scope) -> str | None:
        hashes = [member.grader.prompt_hash(member.scope) for member in self._judged(scope)]
        return digest(hashes) if hashes else None

    def shared_prompt_hash(self, scope: Scope) -> str | None:
        return next((member.grader.shared_prompt_hash(member.scope) for member in self._judged(scope)), None)

    def labelled(self, name: str, label: str) -> Judgment:
        raise MarkschemeError(
            f"`{name}` combines graders, and a person cannot overrule it. Make the rubric a grader of its own."
        )

    async def grade(self, scope: Scope, subject: Subject, services: Services) -> list[Judgment]:
        try:
            subject = await self._transformed(subject)
        except Thrown as error:
            return [Judgment(scope.name, "fail", "fail", 0.0, f"The transform failed: {error}")]
        graded = [(member, weight, await member.grade(subject, services)) for member, weight in self._members(scope)]
        judgments = [item for _, _, items in graded for item in items]
        failed = [item for _, weight, items in graded for item in items if weight and item.outcome == "fail"]
        for item in judgments:
            if item.outcome == "pending" and (self.pass_at is not None or not failed):
                raise Pending(item.problem or "check_failed", item.reason)

        scores = [(score, weight) for member, weight, items in graded if (score := _score(member, items)) is not None]
        if not any(weight for _, weight, _ in graded) and self.pass_at is None:
            scores = [(score, 1) for score, _ in scores]  # nothing decides, and the scores are only reported
        total = sum(weight for _, weight in scores)
        mean = sum(score * weight for score, weight in scores) / total if total else 0.0
        passed = not failed if self.pass_at is None else threshold(mean, self.pass_at) == "pass"
        outcome = outcome_of(passed != self.negate)
        score = min(1.0, max(0.0, 1 - mean if self.negate else mean))
        reason = " ".join(item.reason for item in failed or judgments)
        if self.pass_at is not None:
            reason = f"The weighted score is {mean:.3g}, and {self.pass_at:g} passes. {reason}"
        if self.transform:
            reason += f" The transform gave: {shorten(subject.attempt.answer, 80)}"
        return [Judgment(scope.name, outcome, outcome, score, shorten(reason, 1000))]

    async def _transformed(self, subject: Subject) -> Subject:
        if not self.transform:
            return subject
        value = output_of(subject.attempt)
        for code in self.transform:
            value = await run_code(code, value, subject.case)
            if value is None:
                raise Thrown("it returned nothing")
        kept = {field.name: getattr(subject.attempt, field.name) for field in dataclasses.fields(Attempt)}
        kept["answer"] = value if isinstance(value, str) else dumps(value)
        return Subject(subject.case, Transformed(**kept, value=value))


def _score(member: NamedGrader, judgments: list[Judgment]) -> float | None:
    """From 0 for the worst to 1 for the best, or None where it gave no score."""
    scaled = []
    for item in judgments:
        spec = member.measures[item.grader]
        if item.score is not None and spec.high is not None:
            share = (item.detail.get("returned_score", item.score) - spec.low) / (spec.high - spec.low)
            scaled.append(1 - share if spec.direction == "lower" else share)
    return sum(scaled) / len(scaled) if scaled else None
