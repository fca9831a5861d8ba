"""What a run freezes: how it samples, what it measures, and what it is gated on."""

import math
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from markscheme.core import limits
from markscheme.core.settings import Prose, Settings

Direction = Literal["higher", "lower", "shown"]
Status = Literal["running", "stopped", "stopped_early", "finished"]

PLAIN_THRESHOLD = 0.02
LARGEST_DEFAULT_DETECT = 0.10
CASE_SCORE = "case_grader_score"  # the mean of those scores by a case's own graders that decide nothing


class Samples(Settings):
    n: int = Field(1, ge=1, le=limits.SAMPLES, description="Answers drawn for each case.")
    k: int | None = Field(None, ge=1, description="Passes that a case needs. The default is `n`.")

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.needed > self.n:
            raise ValueError(f"k is {self.k} but n is {self.n}, so no case could pass")
        return self

    @property
    def needed(self) -> int:
        return self.k or self.n

    def with_count(self, n: int) -> "Samples":
        """A case needs the same share of passes."""
        return Samples(n=n, k=self.k and math.ceil(self.k * n / self.n))


class MetricGate(Settings):
    tolerance: float | None = Field(None, ge=0, description="The drop allowed, in the metric's own unit.")
    min: float | None = Field(None, description="The run fails below this value.")
    max: float | None = Field(None, description="The run fails above this value.")


class TagGate(Settings):
    tolerance: float | None = Field(None, ge=0, description="The drop in the tag's `pass_rate` that is allowed.")
    min: float | None = Field(None, description="The run fails if the tag's `pass_rate` is below this.")


class Gate(Settings):
    tolerance: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The drop allowed, as a share of a metric's range. If it is not set, no loss that resamples show "
        "is allowed, unless gains match it; where nothing can be sampled again, 0.02 is.",
    )
    detect: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The drop that `ok` rules out, as a share of a metric's range. The default is 1/√cases, "
        "within 0.02 to 0.10.",
    )
    metrics: dict[str, MetricGate] = Field({}, description="Rules for single metrics, which become core.")
    tags: dict[str, TagGate] | bool = Field(
        True, description="Rules for single tags. `false` stops tags from affecting the verdict."
    )
    accept: dict[str, Prose] = Field(
        {},
        description="Losses that you have chosen, as `{KEY: REASON}`. A key is a case's id, `tag:NAME` or "
        "`metric:NAME`. An entry that the baseline also had does not count.",
    )
    red_lines: Literal["new", "any"] = Field(
        "new", description="With `any`, one crossing by the candidate fails the gate, whatever the baseline does."
    )
    min_coverage: float | None = Field(
        None,
        ge=0,
        le=1,
        description="With less scored, the verdict is inconclusive. If it is not set, 0.95 is needed, "
        "and pending cases must not be able to hide a regression.",
    )
    confirm: bool = Field(True, description="`false` draws no resamples, so the tolerance alone decides.")

    @property
    def coverage_needed(self) -> float:
        return 0.95 if self.min_coverage is None else self.min_coverage

    @property
    def tag_rules(self) -> dict[str, TagGate]:
        return self.tags if isinstance(self.tags, dict) else {}

    @property
    def has_bounds(self) -> bool:
        of_metrics = (bound for rule in self.metrics.values() for bound in (rule.min, rule.max))
        return any(bound is not None for bound in (*of_metrics, *(rule.min for rule in self.tag_rules.values())))

    def own_tolerance(self, metric: str) -> float | None:
        return self.metrics[metric].tolerance if metric in self.metrics else None

    def threshold(self, metric: str, span: float) -> float:
        """The drop allowed in a metric of this range, in its own unit, where there are no resamples to go by."""
        own = self.own_tolerance(metric)
        if own is not None:
            return own
        return span * (PLAIN_THRESHOLD if self.tolerance is None else self.tolerance)


class MetricSpec(Settings):
    """What a metric's numbers mean. `high` is None where there is no upper bound."""

    low: float = 0
    high: float | None = 1
    direction: Direction = "higher"
    aggregation: Literal["mean", "macro_f1"] = "mean"  # how the cases' results become one number
    # What each judgment's `detail` holds: `expected` and `given` classes, or `fields` with true for each right one.
    breakdown: Literal["classes", "fields"] | None = None
    per_attempt: str | None = None  # for a metric of whole cases: the one that stands for it in a single attempt

    @property
    def span(self) -> float | None:
        return None if self.high is None else self.high - self.low


BUILT_IN = {
    "pass_rate": MetricSpec(),
    "criteria_met": MetricSpec(),
    "pass^k": MetricSpec(per_attempt="pass_rate"),
    "error_rate": MetricSpec(direction="lower"),
    "judge_parse_fail_rate": MetricSpec(direction="lower"),
    "avg_length": MetricSpec(high=None, direction="shown"),
    "avg_latency_ms": MetricSpec(high=None, direction="lower"),
    "avg_tokens": MetricSpec(high=None, direction="lower"),
    "avg_cost_usd": MetricSpec(high=None, direction="lower"),
}


class System(Settings):
    """What a run's variant declared about itself, kept so that the run can be read without the variant's code."""

    answered_by: str  # the model, function, service or file
    reads: list[str] | None  # the fields of a case that it is shown; None if it may read any
    can_resample: bool
    code: str | None = None  # a digest of the user's code behind it


class VersionRecord(Settings):
    """Where a run's code and files came from."""

    id: str  # the commit, or a digest of the files of the working tree or the folder
    commit: str | None = None  # for the working tree, HEAD
    branch: str | None = None
    dirty: bool = False  # the working tree differed from HEAD


class EvalChanges(Settings):
    """How the eval differs from what it was at a git revision. Both sides are run under today's, and what it lost."""

    ref: str
    given: str = ""  # the revision as it was asked for, as in `main...`
    cases: int  # how many it had then
    added: list[str] = Field([])  # this and the next two hold ids of cases
    deleted: list[str] = Field([])
    edited: list[str] = Field([])
    graders: dict[str, Literal["added", "removed", "edited"]] = Field({})
    settings: dict[str, tuple[Any, Any]] = Field({})  # then and now, by path, as in `gate.tolerance`; None is unset
    accepted: dict[str, str] = Field({})  # `gate.accept` as it was
    # What was deleted or edited, and is run all the same. Each has the id or name of today's version, if there is one.
    kept_cases: dict[str, str | None] = Field({})
    kept_metrics: dict[str, str | None] = Field({})
    unusable: dict[str, str] = Field({})  # what should apply too and cannot, with why: `cases`, `gate` or `metric:NAME`
    is_loosened: bool = False  # the plan's gate is stricter than today's
    unpaired: list[str] = Field([])  # variants that are gone, where it is not clear which took their place


class RunOptions(Settings):
    """Arguments of `run`, kept so that a stopped run can be resumed with them."""

    variants: list[str]
    tags: list[str]
    cases: list[str] = Field([])
    failed: bool = False
    samples: int | None = None
    limit: int | None
    baseline: str | None
    budget: float | None
    concurrency: int
    stop_early: bool
    seed: int


class Plan(Settings):
    variant: dict[str, Any]  # its settings, with every `{file: ...}` read and no secret
    system: System
    version: VersionRecord | None = None  # None in runs of 0.1.0 and 0.2.0
    graders: dict[str, str]  # the revision of each eval-level grader
    judges: dict[str, dict[str, Any]]  # the model, settings and prompt behind each judged grader
    measures: dict[str, MetricSpec]  # the eval-level graders' metrics
    aggregates: dict[str, MetricSpec] = Field({})  # further metrics, each worked out from one of `measures`
    conditions: dict[str, str] = Field({})  # the `when` of each eval-level grader and metric that has one
    case_scales: dict[str, MetricSpec] | None = None  # of the cases' own graders, where not 0 to 1; None if not known
    samples: Samples
    gate: Gate
    fresh: bool = False
    partial: bool = False  # of chosen cases or with other samples, so it is no baseline and no point in a trend
    code: dict[str, str] = Field({})  # a digest of each function behind the cases' own `python` checks
    options: RunOptions | None = None  # None where `run` did not make it, or saved a baseline file
    checks: int = 1  # the version of the built-in checks
    red_lines: list[str] = Field([])  # the judgments that can cross one
    preferences: list[str] = Field([])  # the graders that judge pairs of answers
    regraded: bool = False  # `run` made it from a stored baseline that was graded differently
    spares: int = 0  # further samples of each case, drawn so that the run can serve as a baseline
    conversation: dict[str, Any] | None = None  # all that decides what the user says in one
    since: EvalChanges | None = None  # for a run that is compared with a git revision

    @property
    def metrics(self) -> dict[str, MetricSpec]:
        """Every metric that this run could have, in the order of the reports."""
        of_cases = dict.fromkeys(("pass_rate", "criteria_met", CASE_SCORE), MetricSpec())
        return {**of_cases, **self.measures, **self.aggregates, **BUILT_IN}

    @property
    def has_breakdowns(self) -> bool:
        return any(measure.breakdown for measure in self.measures.values())

    @property
    def core(self) -> list[str]:
        named = {"pass_rate", "criteria_met", CASE_SCORE, *self.measures, *self.aggregates, *self.gate.metrics}
        return [name for name in self.metrics if name in named]


class Usage(Settings):
    """What a run asked of models. `cost_usd` is None if any call's price is unknown."""

    calls: int = 0
    reused: int = 0
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0
    simulator_calls: int = 0  # this and the next are the simulated user's part of the totals
    simulator_cost_usd: float | None = 0


class Run(Settings):
    id: str
    eval: str
    variant: str
    suite: str  # the suite revision
    created_at: str
    status: Status
    total: int  # cases in the run
    plan: Plan
    usage: Usage = Usage()
    notes: list[str] = Field([])
    baseline: str | None = None  # the run that it was compared with
    rejudged_from: str | None = None
    command: str | None = None  # shared by the runs that one `run` made or resumed
