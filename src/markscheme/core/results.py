"""The one result object behind every report, and behind `--json`."""

from collections.abc import Iterable
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, computed_field

from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Direction, Status, Usage
from markscheme.core.values import Outcome

Verdict = Literal["ok", "regressed", "inconclusive"]
# How a metric's change was decided, for `--json`:
#   shown: it is not a core metric.             within: it is no worse than its tolerance.
#   reproduced: resamples show a drop.          noise: they do not.
#   confirmed: first attempts show a drop.      threshold: it is past the tolerance, and nothing was sampled again.
#   traded: real gains match the real losses.   accepted: `gate.accept` excuses it.   unclear: it is not decided.
Standing = Literal["shown", "within", "confirmed", "reproduced", "threshold", "noise", "traded", "accepted", "unclear"]
CaseKind = Literal[
    "red line",
    "newly failing",
    "worse",
    "less preferred",
    "pending",
    "newly passing",
    "failing",
    "passing",
    "scored",
    "not compared",
]
EXIT_CODES: dict[Verdict, int] = {"ok": 0, "regressed": 1, "inconclusive": 3}


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Reason(Value):
    """One thing that a verdict rests on, or that a reader should know."""

    code: str
    verdict: Verdict = Field(description="The verdict that it leads to. `ok` for one that only informs.")
    data: dict[str, Any]
    sentences: list[str] = Field([])


def regressed(code: str, *sentences: str, **data: object) -> Reason:
    return Reason(code=code, verdict="regressed", data=data, sentences=list(sentences))


def inconclusive(code: str, *sentences: str, **data: object) -> Reason:
    return Reason(code=code, verdict="inconclusive", data=data, sentences=list(sentences))


def noted(code: str, *sentences: str, **data: object) -> Reason:
    return Reason(code=code, verdict="ok", data=data, sentences=list(sentences))


def worded(reasons: list[Reason]) -> dict[str, Any]:
    """A result's `reasons`, with their first sentence as its `summary` and the rest as its `findings`."""
    summary, *findings = (sentence for reason in reasons for sentence in reason.sentences)
    return {"reasons": reasons, "summary": summary, "findings": findings}


def verdict_of(items: Iterable["Reason | Comparison | RunResult"]) -> Verdict:
    """The worst of their verdicts."""
    verdicts = {item.verdict for item in items}
    return "regressed" if "regressed" in verdicts else "inconclusive" if "inconclusive" in verdicts else "ok"


class Metric(Value):
    value: float
    scored: int
    total: int
    ci: tuple[float, float]
    direction: Direction
    core: bool


class TagResult(Value):
    tag: str
    cases: int
    metrics: dict[str, Metric]


class ClassResult(Value):
    support: int = Field(description="The answers of which this class was expected.")
    precision: float | None = Field(description="None if the class was never given.")
    recall: float
    f1: float
    given: dict[str, int] = Field(description="Its row of the confusion matrix: the classes given, with their counts.")


class FieldResult(Value):
    accuracy: float
    right: int
    total: int


class RunResult(Value):
    id: str
    variant: str
    answered_by: str = Field(description="The model, function, service or file behind the variant.")
    judged_by: list[str]
    status: Status
    partial: bool = Field(False, description="It was run with `--case`, `--failed` or `--samples`.")
    has_limits: bool = Field(False, description="Its gate has a `min` or a `max`.")
    created_at: str
    suite: str
    samples: int
    verdict: Verdict = Field(description="The verdict of this run gated alone.")
    summary: str = ""
    findings: list[str] = Field([])
    reasons: list[Reason]
    coverage: float
    cases: dict[Outcome, int]
    metrics: dict[str, Metric]
    tags: list[TagResult] = Field(description="Weakest first.")
    classes: dict[str, dict[str, ClassResult]] = Field({}, description="For each `label` check, each expected class.")
    fields: dict[str, dict[str, FieldResult]] = Field({}, description="For each `fields` check, each field.")
    red_lines: list[str] = Field(description="The cases that crossed one.")
    flaky: dict[str, str] = Field(description="Cases that both passed and failed, with their passes, as in 7/10.")
    problems: dict[str, int] = Field(description="What left cases pending, with how many it touched.")
    usage: Usage
    notes: list[str]


class Change(Value):
    baseline: float
    candidate: float
    delta: float
    ci: tuple[float, float]
    p: float
    regressed: bool
    standing: Standing
    direction: Direction
    tolerance: float | None
    scored: int
    total: int
    retry_p: float | None = Field(None, description="The p of the resamples.")
    evidence: str | None = Field(None, description="Where it regressed, what showed that, in a few words.")
    repeats_evidence: bool = Field(False, description="It regressed only on cases that an earlier metric names.")


class TagChange(Value):
    tag: str
    cases: int
    metric: str
    baseline: float
    candidate: float
    delta: float
    ci: tuple[float, float]
    p: float
    p_holm: float
    worse: bool
    regressed_on: list[str] = Field(description="The metrics on which this tag fails the gate.")
    evidence: str | None = Field(None, description="What showed that it regressed, or how many of its cases broke.")
    regressed_values: tuple[float, float] | None = Field(
        None, description="Where it regressed only on other metrics, each side's value of the first of them."
    )


class Resampled(Value):
    """The resamples that were drawn to decide the verdict."""

    each: int = Field(description="The most resamples of a case, on one side.")
    cases: list[str]
    broke: list[str] = Field(description="The cases that were worse again.")


class PreferenceResult(Value):
    """The pairs of one `prefer` grader, from the candidate's side. The figures are None until a pair is decided."""

    wins: int
    ties: int
    losses: int
    pending: int
    win_rate: float | None = Field(None, description="A tie counts half.")
    ci: tuple[float, float] | None = None
    p: float | None = None
    regressed: bool = False
    evidence: str | None = Field(None, description="Where it regressed, what showed that.")
    baseline_length: float | None = Field(None, description="The mean length of its answers, in characters.")
    candidate_length: float | None = None
    same_position: float | None = Field(None, description="The share of pairs where the judge kept to one position.")
    lost: list[str] = Field([], description="The cases that the candidate lost.")


class RequestDifference(Value):
    """One place at which the sides' requests first differed."""

    kind: Literal["model", "prompt", "tool", "parameter", "message", "passage", "tool_result", "call"]
    where: str
    cases: int
    example: str = Field(description="The case that `lines` are from.")
    lines: list[str] = Field(description="The baseline's begin with `- `, and the candidate's with `+ `.")
    varies: bool = Field(description="The lines are not the same in most of those cases.")


class ServedChange(Value):
    """The server reported other models for one name."""

    model: str
    baseline: list[str]
    candidate: list[str]


class RequestChanges(Value):
    seen: int = Field(description="Cases whose model calls were seen on both sides.")
    differing: int
    explained: int = Field(description="Those of the differing cases that `differences` counts.")
    differences: list[RequestDifference]
    served: list[ServedChange]


class Comparison(Value):
    baseline: str
    candidate: str
    baseline_run: str
    candidate_run: str
    verdict: Verdict
    summary: str = Field("", description="The reason for the verdict, in one plain sentence.")
    findings: list[str] = Field([], description="Whatever else a reader should know.")
    reasons: list[Reason] = Field(description="What `summary` and `findings` say, as codes with data.")
    requests: RequestChanges | None = Field(None, description="What differed in the model requests, if any were seen.")
    paired: int
    coverage: float
    metrics: dict[str, Change]
    preferences: dict[str, PreferenceResult] = Field({}, description="The result of each `prefer` grader.")
    tags: list[TagChange] = Field(description="Worst first.")
    worst_tag: str | None
    detectable_drop: dict[str, float] = Field(
        description="About the smallest drop that the gate would catch. An `ok` has ruled it out."
    )
    retries: Resampled | None
    newly_failing: list[str]
    newly_passing: list[str]
    worse: list[str] = Field(description="Cases that lost passes or score, and kept their verdict.")
    new_red_lines: list[str]
    added: list[str]
    removed: list[str]
    edited: list[str] = Field(description="Cases left out, as a field that the variant or a grader reads has changed.")
    accepted: dict[str, str] = Field(description="The entries of `gate.accept` that count, with their reasons.")

    @property
    def lost_cases(self) -> list[str]:
        """Every case that got worse, the most serious kinds first."""
        less_preferred = (case for item in self.preferences.values() if item.regressed for case in item.lost)
        return list(dict.fromkeys([*self.new_red_lines, *self.newly_failing, *self.worse, *less_preferred]))


class Statistic(Value):
    value: float
    ci: tuple[float, float]


class Corrected(Value):
    """One variant's metric, or the difference of two, as the judge gave it and as people would have."""

    metric: str
    of: str
    labels: int
    raw: Statistic
    corrected: Statistic


class Excerpt(Value):
    """One case that a report shows."""

    run: str
    case: str
    tags: list[str]
    kind: CaseKind
    reproduced: bool = Field(False, description="It was worse in resamples too.")
    input: str
    answer: str = Field(description="A long one begins shortly before it differs from the baseline's.")
    baseline_answer: str | None
    stability: str | None = Field(description="Passes of samples, as in `8/10 → 0/10`, where there are repeats.")
    samples: str | None = Field(None, description="Those that are shown, as in `sample 2 → sample 1`.")
    reasons: list[tuple[str, str]] = Field(description="Each grader at fault, and what it said.")
    traceback: str | None = Field(None, description="Of the exception that the variant raised.")
    first_difference: str | None = Field(None, description="The first tool call that differs from the baseline's.")
    evidence: list[tuple[str, str]] | None = Field(None, description="The id and the beginning of each passage.")
    baseline_evidence: list[tuple[str, str]] | None = None
    diff: str | None = Field(None, description="What the attempt changed in its workspace.")
    baseline_diff: str | None = None
    workspace: str | None = Field(None, description="The files that each side changed.")
    calls: str | None = Field(None, description="Each side's model calls, tokens and cost.")


class Views(Protocol):
    """What a result shows with the help of its store and of `reports`."""

    def table(self, result: "Result") -> Any: ...

    def html(self, result: "Result") -> str: ...

    def text(self, result: "Result") -> str: ...


class Result(Value):
    """What `run`, `compare` and `rejudge` give."""

    _views: Views | None = PrivateAttr(None)

    eval: str
    runs: list[RunResult]
    comparisons: list[Comparison]
    excerpts: list[Excerpt]
    corrected: list[Corrected] = Field([], description="Judged metrics, corrected by a blind sample's labels.")
    stopped: str | None = Field(None, description="Why the run did not finish, if it did not.")
    report: str | None = Field(None, description="The path of the Markdown report that was written.")
    blame_command: str | None = Field(None, description="After a regression, the command that finds its cause.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.stopped else verdict_of(self.gated)

    @property
    def gated(self) -> list[Comparison | RunResult]:
        """What the verdict rests on: the comparisons, and each run that is in none."""
        compared = {run for item in self.comparisons for run in (item.baseline_run, item.candidate_run)}
        return [*self.comparisons, *(run for run in self.runs if run.id not in compared)]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each attempt of each run, and a column for each grader's score. Needs pandas."""
        if not self._views:
            raise MarkschemeError("This result was not read from a store. Get it again with `markscheme.compare`.")
        return self._views.table(self)

    def _repr_html_(self) -> str | None:
        return self._views.html(self) if self._views else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._views.text(self) if self._views else repr(self))


class ModelEstimate(Value):
    model: str
    calls: int
    reused: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Estimate(Value):
    """What a run would ask of models. Tokens and money are rough."""

    attempts: int
    models: list[ModelEstimate]
    other_calls: int = Field(description="Calls of your own functions, commands and services.")
    notes: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def calls(self) -> int:
        return sum(model.calls for model in self.models)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reused(self) -> int:
        return sum(model.reused for model in self.models)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost_usd(self) -> float | None:
        costs = [model.cost_usd for model in self.models]
        return None if None in costs else sum(filter(None, costs))
