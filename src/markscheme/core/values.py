"""Cases, attempts and judgments: the values that every package uses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic cannot read that of Python 3.11

from markscheme.core.jsontext import digest, load_fenced

Outcome = Literal["pass", "fail", "pending"]
Source = Literal["check", "model", "human"]
WHOLE_ANSWER = "whole answer"  # in place of a grader's name, for a person's label that is for no grader


@dataclass(frozen=True)
class Case:
    """One input. Its extra fields can be read as attributes too."""

    id: str
    input: Any
    expected: Any = None
    tags: tuple[str, ...] = ()
    group: str | None = None
    graders: Mapping[str, Any] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["fields"][name]
        except KeyError:
            raise AttributeError(f"the case has no field {name!r}") from None

    def variables(self) -> dict[str, Any]:
        """What templates see of the case. What it lacks is undefined, not None."""
        names = {**self.fields, "id": self.id, "input": self.input, "tags": list(self.tags)}
        if self.expected is not None:
            names["expected"] = self.expected
        if self.group is not None:
            names["group"] = self.group
        return names

    def to_json(self) -> dict[str, Any]:
        return {**self.variables(), "graders": self.graders} if self.graders else self.variables()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Case":
        rest = dict(data)
        return cls(
            id=rest.pop("id"),
            input=rest.pop("input"),
            expected=rest.pop("expected", None),
            tags=tuple(rest.pop("tags", ())),
            group=rest.pop("group", None),
            graders=rest.pop("graders", {}),
            fields=rest,
        )

    @cached_property
    def revision(self) -> str:
        return digest(self.to_json())


class CallRecord(TypedDict):
    """One model call, as an attempt used it."""

    key: str
    request: NotRequired[str]  # a digest of the request, where the key depends on more than that and the sample
    model: str
    served: str | None  # the model that the server says it used
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None  # when it was paid for
    at: str  # when the reply first came
    reused: bool


class WorkspaceRecord(TypedDict):
    """The folder that an attempt began with."""

    id: str
    source: str  # from the eval's folder
    hidden: list[str]  # the folders of the checks' files, which were left out
    tree: str  # git's id of its files


@dataclass(frozen=True)
class Attempt:
    """One answer to one case. It holds no variant name or run id, so no judge can be shown one."""

    answer: str
    sample: int = 1
    completeness: Literal["complete", "partial"] = "complete"
    evidence: list[dict[str, str]] | None = None
    trace: Any = None  # as the variant returned it
    refused: bool = False  # the provider itself marked the reply as refused or filtered
    latency_ms: float | None = None
    tokens: int | None = None
    cost: float | None = None
    error: str | None = None  # the product failed: this fails the attempt
    problem: str | None = None  # there is no answer, and `error` says why: this leaves it pending
    call: str | None = None  # the key of the model call that gave the answer
    traceback: str | None = None  # of the user's exception, where that is the `error`
    final_state: Any = None  # what an agent left behind, as JSON
    reasoning: str | None = None  # where it was given apart from the answer
    # Why a conversation or a tool loop did.
    ended: Literal["script", "done", "max_turns", "max_steps", "cut_off"] | None = None
    calls: list[CallRecord] | None = None  # the model calls that gave the answer, in the order of their replies
    # A digest of those requests and their replies. None where nothing was seen, or something unseen went into it too.
    requests: str | None = None
    trace_is_derived: Literal[True] | None = None  # the variant gave no trace, so it was made from the calls
    workspace: WorkspaceRecord | None = None
    diff: str | None = None  # what it changed in its workspace, as git writes it

    @cached_property
    def output(self) -> Any:
        """The answer parsed as JSON, or None where it is not JSON."""
        try:
            return load_fenced(self.answer)
        except ValueError:
            return None


@dataclass(frozen=True)
class Judgment:
    """One grader's result for one attempt."""

    grader: str
    verdict: str | None = None  # in the grader's own words: satisfied, violated, pass, unknown, ...
    outcome: Outcome | None = None  # what that does to the attempt; None for a score that decides nothing
    score: float | None = None
    reason: str = ""
    problem: str | None = None
    red_line: bool = False  # a red line was crossed
    source: Source = "check"
    revision: str = ""
    method: str | None = None  # how a G-Eval score was weighted
    reviewer: str | None = None
    detail: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Graded:
    """An attempt with every judgment of it, oldest first, and then the labels that count for it."""

    attempt: Attempt
    history: list[Judgment]

    def counting(self, people: bool = True) -> dict[str, Judgment]:
        """Each grader's judgment that counts: people's, combined, outranks a model's; else the newest."""
        current = {item.grader: item for item in self.history if item.source != "human"}
        if people and len(current) < len(self.history):
            reviewed = dict.fromkeys(item.grader for item in self.history if item.source == "human")
            current.update((name, combined(self.reviews(name))) for name in reviewed)
        return current

    def reviews(self, grader: str) -> list[Judgment]:
        """Each reviewer's label for this grader, oldest first."""
        return [item for item in self.history if item.source == "human" and item.grader == grader]


@dataclass(frozen=True)
class Record:
    """All that one run holds for one case. `position` is the case's place in its suite."""

    position: int
    revision: str
    case: Case
    attempts: list[Graded]


def combined(votes: Sequence[Judgment]) -> Judgment:
    """What reviewers decide together: the majority's verdict and the mean score. `votes` are oldest first.

    With no majority it is a dispute, which is pending. The newest overrule decides, unless a majority is against it.
    """
    if len(votes) == 1:
        return votes[0]
    leading, count = Counter((vote.verdict, vote.outcome) for vote in votes).most_common(1)[0]
    majority = [vote for vote in votes if (vote.verdict, vote.outcome) == leading] if 2 * count > len(votes) else []
    overrules = [vote for vote in votes if vote.detail.get("role") == "overrule"]
    if overrules and (not majority or overrules[-1] in majority):
        return overrules[-1]
    scale = any(vote.detail.get("scale") for vote in votes)
    together = replace(
        (majority or votes)[-1],
        reviewer=", ".join(vote.reviewer or "" for vote in votes),
        reason=" ".join(f"{vote.reviewer}: {word_for(vote, scale)}. {vote.reason}".strip() for vote in votes),
        detail={"at": votes[-1].detail.get("at")},
    )
    if not majority:
        return replace(
            together,
            verdict="unknown",
            outcome="pending",
            score=None,
            red_line=False,
            problem="needs_review",
            reason=f"The reviewers disagree. {together.reason}",
        )
    return replace(together, score=fmean(vote.score or 0 for vote in votes)) if scale else together


def word_for(judgment: Judgment, scale: bool) -> str:
    """The word or number that a reviewer would type for this judgment."""
    return judgment.verdict if judgment.verdict and not scale else f"{judgment.score:.12g}"
