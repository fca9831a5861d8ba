"""A label: a person's verdict on an answer to a case, or on a pair of answers. It belongs to no run."""

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest
from markscheme.core.pairs import Pair, PairJudgment
from markscheme.core.settings import Settings
from markscheme.core.traces import InvalidTrace, read_trace
from markscheme.core.values import WHOLE_ANSWER, Attempt, Case, Judgment, Outcome

WITHDRAWN = "withdrawn"  # as a label, it takes back the reviewer's earlier one
LOG_REVIEWER = "log"  # stands for the user whose feedback a log holds

_WITH_A_KEY_OF_THEIR_OWN = {"answer", "sample", "evidence", "trace"}
_SEEN_BY_NO_JUDGE = {"latency_ms", "tokens", "cost", "call", "calls", "requests", "traceback", "workspace"}
_NOT_UNDER_ATTEMPT = _WITH_A_KEY_OF_THEIR_OWN | _SEEN_BY_NO_JUDGE
_OUTCOMES: dict[str, Outcome] = {"pass": "pass", "true": "pass", "fail": "fail", "false": "fail"}


def _in_utc(stamp: str) -> str:
    """Times are compared as text, so all are written alike."""
    try:
        moment = datetime.fromisoformat(stamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        raise ValueError("it should be a time, such as 2026-03-01T09:30:00Z") from None


class Label(Settings):
    """One line of a labels file, and one row of the store. It holds all that the reviewer saw."""

    model_config = ConfigDict(extra="ignore")  # a colleague's newer version may write more

    case: str
    grader: str | None = None  # None for a label of the whole answer
    label: str
    reviewer: str = ""
    reason: str = ""
    overrule: bool = False  # it was given to decide a dispute
    at: Annotated[str, AfterValidator(_in_utc)] | None = None
    run: str = ""  # in which it was given, as are `variant` and `sample`; none of them limits where it applies
    variant: str = ""
    sample: int = Field(1, ge=1)
    revision: str | None = None  # of the grader; None stands for any wording
    choices: list[str] | None = None  # the labels that the reviewer chose from
    answer: str
    evidence: list[dict[str, str]] | None = None
    other_answer: str | None = None  # for a `prefer` grader: `label` says how `answer` did against this one
    trace: Any = None  # empty where the attempt had none; None stands for any
    attempt: dict[str, Any] = Field({})  # whatever else a judge may see of the attempt
    input: Any = None  # None stands for any, with any `expected` and fields
    expected: Any = None
    fields: dict[str, Any] = Field({})
    where: str = Field("", exclude=True)  # `file:line`, while a file is being read
    in_file: bool = Field(False, exclude=True)

    @classmethod
    def of(cls, case: Case, attempt: Attempt, **verdict: Any) -> "Label":
        rest = {
            field.name: getattr(attempt, field.name)
            for field in dataclasses.fields(attempt)
            if field.name not in _NOT_UNDER_ATTEMPT and getattr(attempt, field.name) != field.default
        }
        return cls(
            case=case.id,
            sample=attempt.sample,
            answer=attempt.answer,
            evidence=attempt.evidence,
            trace=attempt.trace or [],
            attempt=rest,
            input=case.input,
            expected=case.expected,
            fields=dict(case.fields),
            **verdict,
        )

    @cached_property
    def id(self) -> str:
        return digest(self.written())

    @property
    def identity(self) -> tuple[str | None, ...]:
        """The same for one reviewer's labels of one answer for one grader."""
        return self.case, self.grader, self.answer, self.other_answer, self.reviewer

    def is_about_case(self, case: Case) -> bool:
        """A field that the case has gained since changes nothing, nor does a first `expected` for a whole answer."""
        if self.input is None:
            return self.case == case.id
        if (self.case, self.input) != (case.id, case.input):
            return False
        if self.expected != case.expected and (self.grader or self.expected is not None):
            return False
        return all(case.fields.get(name) == value for name, value in self.fields.items())

    def is_about(self, case: Case, attempt: Attempt) -> bool:
        """Whether this is the labelled answer: the same text, actions, final state and, for a grader, evidence."""
        if self.other_answer is not None or self.answer != attempt.answer or not self.is_about_case(case):
            return False
        is_complete = self.trace is not None  # a line written by hand may hold only a part
        if self.grader and (is_complete or self.evidence) and (self.evidence or []) != (attempt.evidence or []):
            return False
        final_state = self.attempt.get("final_state")
        if (is_complete or final_state is not None) and final_state != attempt.final_state:
            return False
        if not is_complete or self.trace == attempt.trace:
            return True
        return _actions(self.trace) == _actions(attempt.trace)

    def seen(self, today: Case) -> tuple[Case, Attempt]:
        """What the reviewer looked at. `today` is the case of this id, which may have been edited since."""
        try:
            rest = _attempts().validate_python(self.attempt | {"answer": ""}) if self.attempt else Attempt("")
        except ValidationError:
            raise MarkschemeError("`attempt` cannot be read. Remove that key.") from None
        attempt = dataclasses.replace(
            rest, answer=self.answer, sample=self.sample, evidence=self.evidence, trace=self.trace or None
        )
        if self.is_about_case(today):
            return today, attempt
        return dataclasses.replace(today, input=self.input, expected=self.expected, fields=self.fields), attempt

    @property
    def pair(self) -> Pair:
        return Pair(self.input, *sorted((self.answer, self.other_answer or "")))

    def pair_judgment(self) -> PairJudgment:
        winner = self.pair.winner(self.label, self.answer)
        return PairJudgment("", winner, self.reason, source="human", author=self.reviewer)

    def name_among(self, revisions: Mapping[str, str]) -> str:
        """Its grader's name, given each name's revision. A grader may be renamed, and a case's own are numbered."""
        name = self.grader or WHOLE_ANSWER
        if self.revision in (None, revisions.get(name)):
            return name
        same_wording = [other for other, revision in revisions.items() if revision == self.revision]
        return same_wording[0] if len(same_wording) == 1 else name

    def as_judgment(self, meaning: Judgment, revision: str = "", scale: bool = False) -> Judgment:
        """`meaning` is what its grader makes of the label's word, and `scale` says that it is a point on one."""
        detail: dict[str, Any] = {"at": self.at, "role": "overrule" if self.overrule else "label"}
        if scale:
            detail["scale"] = True
        if self.in_file:
            detail["in_file"] = True
        return dataclasses.replace(
            meaning, reason=self.reason, source="human", revision=revision, reviewer=self.reviewer, detail=detail
        )


def whole_answer_meaning(word: str) -> Judgment:
    if word not in _OUTCOMES:
        raise MarkschemeError(f"`{word}` is not a label for a whole answer. Use pass or fail, or name a grader.")
    outcome = _OUTCOMES[word]
    return Judgment(WHOLE_ANSWER, outcome, outcome, float(outcome == "pass"))


def current_labels(labels: Iterable[Label]) -> list[Label]:
    """Of the labels of one question about one answer, those that count, oldest first.

    That is each reviewer's newest, unless it withdraws. A log's feedback counts until a reviewer gives a label.
    Nothing depends on the order of `labels`, since a merge may put a file's lines in any order.
    """
    ordered = sorted(labels, key=_age)
    newest = {label.reviewer: label for label in ordered}
    current = [label for label in ordered if newest[label.reviewer] is label and label.label != WITHDRAWN]
    return [label for label in current if label.reviewer != LOG_REVIEWER] or current


def by_case(labels: Iterable[Label]) -> dict[str, list[Label]]:
    grouped: dict[str, list[Label]] = {}
    for label in labels:
        grouped.setdefault(label.case, []).append(label)
    return grouped


def _age(label: Label) -> tuple[object, ...]:
    return label.at or "", label.reviewer, label.variant, label.sample, label.label, label.overrule, label.reason


def _actions(trace: Any) -> object:
    """The tool calls, and what was said before the final answer. Ids, times and tools' results vary between runs."""
    try:
        turns = [message for message in read_trace(trace or []) if message.role == "assistant"]
    except InvalidTrace:
        return trace
    if turns and not turns[-1].tool_calls:
        turns.pop()
    return [(turn.text, sorted(digest([call.name, call.arguments]) for call in turn.tool_calls)) for turn in turns]


@cache
def _attempts() -> TypeAdapter[Attempt]:
    return TypeAdapter(Attempt)
