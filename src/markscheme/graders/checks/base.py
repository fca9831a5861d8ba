"""What all checks share: finding the two values, and what a missing one means."""

import contextlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from markscheme.core.errors import Pending, nearest
from markscheme.core.jsontext import as_text, load_fenced
from markscheme.core.plan import MetricSpec
from markscheme.core.reasoning import names_the_tag
from markscheme.core.settings import Invalid, KeyPath
from markscheme.core.templates import Expression, TemplateError, evaluate, names_in_expression, paths_needed
from markscheme.core.text import counted, normalized, shorten
from markscheme.core.values import Judgment
from markscheme.graders.base import (
    ANSWER_NAMES,
    ATTEMPT_NAMES,
    CASE_NAMES,
    Grader,
    Scope,
    Subject,
    attempt_names,
    outcome_of,
    threshold,
)
from markscheme.models.services import Services

NOT_APPLICABLE = "not_applicable"


@dataclass(frozen=True)
class CheckResult:
    """A bool decides; a number is a score. The reason states what was seen, so it holds under `negate`."""

    result: bool | float
    reason: str
    detail: Mapping[str, Any] = field(default_factory=dict)


class MissingValue(Exception):
    """The answer lacks what the check looks at. That fails, negated or not."""


class NotApplicable(Exception):
    """There is nothing to measure for this case, whatever the answer. The case is left out of the check's metric."""


class Check(Grader):
    gives_number: ClassVar[bool] = False
    finds_a_fault: ClassVar[bool] = False  # it fails when it finds what it is named for

    check: str
    negate: bool = Field(False, description="Swap pass and fail.")
    red_line: bool = Field(False, description="A failure is a red line.")

    @property
    def is_red_line(self) -> bool:
        return self.red_line

    def check_fields(self, fields: Collection[str]) -> None:
        # A field that a case lacks is only pending. A typo would be so for every case, after all were paid for.
        known = {*ANSWER_NAMES, *CASE_NAMES, *ATTEMPT_NAMES, *fields}
        for key in ("of", "value_from"):
            for name, *_ in paths_needed(getattr(self, key, None) or "answer"):
                if name not in known and (meant := nearest(str(name), sorted(known), cutoff=0.8)):
                    raise Invalid((key,), f"`{name}` is not a known name. Did you mean `{meant}`?")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        """May raise MissingValue or Pending."""
        raise NotImplementedError

    def score(self, held: bool) -> float:
        return float(held != self.negate)

    async def grade(self, scope: Scope, subject: Subject, services: Services) -> list[Judgment]:
        raw = subject.with_reasoning
        bare = subject.without_reasoning
        if raw is not bare and self._asks_about_the_tag(raw):
            return [await self._judge(scope, raw, services)]
        judgment = await self._judge(scope, subject, services)
        if subject is not bare and judgment.outcome == "pass":
            # A red line is shown the reasoning so that it can fail there. It cannot pass on the reasoning alone.
            judgment = await self._judge(scope, bare, services)
        return [judgment]

    def _asks_about_the_tag(self, subject: Subject) -> bool:
        return names_the_tag(as_text(self.written()))

    async def _judge(self, scope: Scope, subject: Subject, services: Services) -> Judgment:
        pass_at = getattr(self, "pass_at", None)
        detail: Mapping[str, Any] = {}
        try:
            finding = await self.find(subject, services)
        except NotApplicable as reason_why:
            return Judgment(scope.name, NOT_APPLICABLE, reason=str(reason_why))
        except MissingValue as missing:
            decides = not self.gives_number or pass_at is not None
            outcome = outcome_of(False) if decides else None
            score = self.worst()
            reason = str(missing)
        else:
            reason = finding.reason
            detail = finding.detail
            if isinstance(finding.result, bool):
                outcome = outcome_of(finding.result != self.negate)
                score = self.score(finding.result)
            else:
                outcome = threshold(finding.result, pass_at)
                score = finding.result
                if outcome and self.negate:
                    outcome = outcome_of(outcome == "fail")
        red_line = self.red_line and outcome == "fail"
        return Judgment(scope.name, outcome, outcome, score, reason, red_line=red_line, detail=detail)

    def worst(self) -> float:
        return float(self.measures("")[""].direction == "lower")

    def measures(self, name: str) -> dict[str, MetricSpec]:
        return {name: MetricSpec(direction="lower" if self.gives_number and self.negate else "higher")}


class ValueCheck(Check):
    """A check of one value taken from the attempt."""

    of: Expression = Field("answer", description="The expression to look at, such as `output.label`.")

    def found(self, subject: Subject) -> Any:
        return _resolve(self.of, subject)


class ComparisonCheck(ValueCheck):
    """A check that compares that value with one from the eval file or the case."""

    reads_text: ClassVar[bool] = False  # so a table cell such as `3.0` is given to it as it was typed

    value: Any = Field(None, description="What to compare it with.")
    value_from: Expression = Field("expected", description="An expression that gives the value, if none is set.")

    @model_validator(mode="after")
    def _usable_value(self) -> Self:
        if {self.of, self.value_from} <= {"answer", "output"}:
            raise Invalid(
                ("value_from",),
                f"`{self.value_from}` is what the variant gave, so it would be compared with itself. If your cases "
                f"have a field of that name, write: cases: {{file: ..., columns: {{expected: {self.value_from}}}}}",
            )
        if self.value is not None:
            if "value_from" in self.model_fields_set:
                raise ValueError("give `value` or `value_from`, not both")
            try:
                self.wanted(self.value)
            except NotApplicable as reason:
                raise Invalid(("value",), str(reason)) from None
            except ValueError as error:
                raise Invalid(("value",), f"{error}.") from None
        return self

    @property
    def expects_a_list(self) -> bool:
        """Whether a list that was written as one text, such as `a, b`, would be misread, and must be refused."""
        return False

    def value_for(self, subject: Subject) -> Any:
        """What the answer is compared with, as it was written. May raise MissingValue or Pending."""
        if self.value is not None:
            return self.value
        return _resolve(self.value_from, subject, of_the_case=True, as_typed=self.reads_text)

    def _asks_about_the_tag(self, subject: Subject) -> bool:
        with contextlib.suppress(MissingValue, Pending):
            if not names_in_expression(self.value_from) & ANSWER_NAMES and names_the_tag(
                as_text(self.value_for(subject))
            ):
                return True
        return super()._asks_about_the_tag(subject)

    def wanted(self, value: Any) -> Any:
        """The value in the form that `compare` takes. Raises ValueError if it cannot be."""
        return value

    def compare(self, found: Any, wanted: Any) -> CheckResult:
        raise NotImplementedError

    def wanted_for(self, subject: Subject) -> Any:
        value = self.value_for(subject)
        try:
            return self.wanted(value)
        except ValueError as error:
            raise Pending("invalid_expected", f"The case's `{self.value_from}` cannot be used: {error}.") from None

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        wanted = self.wanted_for(subject)  # the case first: where both are missing, nothing is known about the answer
        return self.compare(self.found(subject), wanted)


def _resolve(expression: str, subject: Subject, of_the_case: bool = False, as_typed: bool = False) -> Any:
    names = names_in_expression(expression)
    # An expected value must not become the empty reasoning of the answer where one case lacks its own `reasoning`.
    values = subject.variables(names - {"reasoning"} if of_the_case else names)
    try:
        return evaluate(expression, values, as_typed)
    except TemplateError as error:
        failure = str(error).rstrip(".")
    of_the_attempt = ANSWER_NAMES | attempt_names(subject.case)
    for path in paths_needed(expression):
        if path[0] not in of_the_attempt and not _has(values, path):
            raise Pending("missing_expected", f"The case has no `{'.'.join(map(str, path))}`.")
    if not names & of_the_attempt:
        raise Pending("missing_expected", f"The case has no `{expression}`: {failure}.")
    # With no trace nothing is known: not even that a tool was never called. A crash, though, is the product's.
    if "trace" in names and "trace" not in values and not subject.attempt.error:
        raise Pending("missing_trace", "The attempt has no trace. Have the variant return one.")
    if "output" in names and "output" not in values:
        raise MissingValue(f"The answer is not JSON: {shown(subject.attempt.answer)}")
    raise MissingValue(f"The answer has no `{expression}`: {failure}.")


def _has(value: Any, path: KeyPath) -> bool:
    try:
        reduce(getitem, path, value)
    except (LookupError, TypeError):
        return False
    return True


def text_of(found: Any) -> str:
    """What a check on text reads. A null is no text, and must not be read as the word."""
    if found is None:
        raise MissingValue("It is null.")
    return normalized(as_text(found))


def shown(value: Any) -> str:
    return f"“{shorten(value, 80)}”" if isinstance(value, str) else shorten(as_text(value), 80)


def same(first: Any, second: Any) -> bool:
    """Equality as JSON has it: 1 equals 1.0, but not true."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(value, second[key]) for key, value in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, str) and isinstance(second, str):
        return normalized(first) == normalized(second)
    return isinstance(first, bool) == isinstance(second, bool) and first == second


def within(count: int, low: int | None, high: int | None, unit: str) -> CheckResult:
    bounds = [f"at least {low:,}"] if low is not None else []
    bounds += [f"at most {high:,}"] if high is not None else []
    held = (low is None or count >= low) and (high is None or count <= high)
    return CheckResult(held, f"{counted(count, unit)}; the bound is {' and '.join(bounds)}.")


def require_bounds(low: int | None, high: int | None) -> None:
    if low is None and high is None:
        raise ValueError("give `min`, `max` or both")
    if low is not None and high is not None and low > high:
        raise ValueError("`min` is above `max`")


class ScoredCheck(ComparisonCheck):
    gives_number: ClassVar[bool] = True

    pass_at: float | None = Field(None, ge=0, le=1, description="The lowest score that passes.")

    @model_validator(mode="after")
    def _has_a_threshold(self) -> Self:
        if self.pass_at is None and (self.negate or self.red_line):
            raise ValueError("`red_line` and `negate` need `pass_at`, or nothing ever passes or fails")
        return self


_SEPARATOR = re.compile(r"[,，、;；\n]")


def as_items(value: Any) -> list[Any]:
    """A list, from JSON text, `['a', 'b']`, `a, b` or a single item. Raises ValueError for blank text."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    text = value.strip()
    if not text:
        raise ValueError("it is blank. Write [] for an empty list")
    with contextlib.suppress(ValueError):
        parsed = load_fenced(text)
        if isinstance(parsed, list | dict):
            return as_items(parsed)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [name for item in _SEPARATOR.split(text) if (name := item.strip().strip("'\"‘’“”"))]
