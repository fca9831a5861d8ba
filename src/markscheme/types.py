"""The types of what an `Eval` takes, for editors and type checkers. At run time each is a plain mapping.

`make docs` writes this file from the classes that read an eval. Do not edit it.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NewType, Protocol, Required, TypedDict

from markscheme.core.values import Attempt, Case

Plugin = NewType("Plugin", dict[str, Any])


def plugin(**settings: Any) -> Plugin:
    """A grader or a variant of a plug-in's kind, whose keys are checked only when the eval is read."""
    return Plugin(settings)


class TextFile(TypedDict, total=False):
    file: Required[str | os.PathLike[str]]
    encoding: str


Text = str | os.PathLike[str] | TextFile
Function = Callable[..., object]
CheckFunction = Callable[[Case, Attempt], object]


class _CheckKeys(TypedDict, total=False):
    when: Text | None
    negate: bool
    red_line: bool


class CommandCheck(_CheckKeys, total=False):
    """A program ends with status 0. It runs in a copy of the attempt's workspace, with the answer on standard input."""

    check: Required[Literal["command"]]
    value: Required[Sequence[Text]]
    files: Text | None
    timeout: float


class CompletenessCheck(_CheckKeys, total=False):
    """Whether the answer was cut off, as the variant recorded it."""

    check: Required[Literal["completeness"]]
    value: Literal["complete", "partial"]


class _ComparedValues(TypedDict, total=False):
    of: Text
    value: Any
    value_from: Text


class ContainsCheck(_CheckKeys, _ComparedValues, total=False):
    """The text holds the value, or all or any of a list of values. A list must hold it as an item."""

    check: Required[Literal["contains"]]
    match: Literal["all", "any"]
    ignore_case: bool
    whole_word: bool


class CostCheck(_CheckKeys, total=False):
    """The answer cost at most this much."""

    check: Required[Literal["cost"]]
    max: Required[float]


class EqualsCheck(_CheckKeys, _ComparedValues, total=False):
    """The two are equal, apart from space at the ends. Text is read as JSON to meet a value that is not text."""

    check: Required[Literal["equals"]]
    ignore_case: bool


class ExactCheck(_CheckKeys, _ComparedValues, total=False):
    """The text is the value, space at the ends included. For an object or a list, it is that JSON with no fence."""

    check: Required[Literal["exact"]]


class FieldsCheck(_CheckKeys, _ComparedValues, total=False):
    """The share of the expected object's fields that are right. Each is compared as `equals` does."""

    check: Required[Literal["fields"]]
    pass_at: float | None
    ignore_case: bool


class JavascriptCheck(_CheckKeys, total=False):
    """Your code sees `output` and `context.vars`, and returns a bool, a number or `{pass, score, reason}`."""

    check: Required[Literal["javascript"]]
    of: Text
    value: Required[Text]
    pass_at: float | None
    config: Mapping[Any, Any]


class JsonSchemaCheck(_CheckKeys, _ComparedValues, total=False):
    """The answer is JSON, bare or in a code fence, and fits the schema. With no value, any JSON passes."""

    check: Required[Literal["json_schema"]]


class LabelCheck(_CheckKeys, _ComparedValues, total=False):
    """`equals` for a class. It adds a confusion matrix and the metric `NAME.macro_f1`."""

    check: Required[Literal["label"]]
    ignore_case: bool


class LatencyCheck(_CheckKeys, total=False):
    """The answer took at most this long."""

    check: Required[Literal["latency"]]
    max: Required[float]


class LengthCheck(_CheckKeys, total=False):
    """The length is within bounds. Each Chinese character is a word; a list is as long as its items."""

    check: Required[Literal["length"]]
    of: Text
    min: int | None
    max: int | None
    unit: Literal["characters", "words"]


class NumberCheck(_CheckKeys, _ComparedValues, total=False):
    """The number equals the value. Text must hold just one number, unless `pick` says which to take."""

    check: Required[Literal["number"]]
    tolerance: float
    pick: Literal["only", "last"]


class PythonCheck(_CheckKeys, total=False):
    """Your function takes the case and the attempt. It returns a bool, a number from 0 to 1, or `(result, reason)`."""

    check: Required[Literal["python"]]
    value: Required[Text | CheckFunction]
    pass_at: float | None
    timeout: float


class RefusalCheck(_CheckKeys, total=False):
    """The answer declines, in English or Chinese. A refusal fails, and the metric is the refusal rate."""

    check: Required[Literal["refusal"]]
    of: Text
    markers: Sequence[Text] | Text


class RegexCheck(_CheckKeys, _ComparedValues, total=False):
    """The regular expression matches somewhere in the text."""

    check: Required[Literal["regex"]]
    ignore_case: bool


class RetrievalCheck(_CheckKeys, _ComparedValues, total=False):
    """The evidence's ids, in order, against the relevant ones: a list, or a mapping of ids to grades."""

    check: Required[Literal["retrieval"]]
    pass_at: float | None
    measure: Literal["recall", "precision", "mrr", "ndcg"]
    at: int | None


class SetCheck(_CheckKeys, _ComparedValues, total=False):
    """The two have the same members, in any order. Text is a JSON list, or items on lines or between commas."""

    check: Required[Literal["set"]]
    match: Literal["equal", "subset", "superset"]


class SetF1Check(_CheckKeys, _ComparedValues, total=False):
    """The F1 score of the answer's set against the value. Two empty sets score 1."""

    check: Required[Literal["set_f1"]]
    pass_at: float | None


class StepsCheck(_CheckKeys, total=False):
    """The number of assistant turns in the trace is within bounds."""

    check: Required[Literal["steps"]]
    of: Text
    min: int | None
    max: int | None


class StrictJsonCheck(_CheckKeys, _ComparedValues, total=False):
    """As `json_schema`, but a code fence fails, and `format` is checked."""

    check: Required[Literal["strict_json"]]
    embedded: bool


class ToolCallsCheck(_CheckKeys, _ComparedValues, total=False):
    """The trace calls these tools. Each is a name, or `{name, arguments}` with the arguments that matter."""

    check: Required[Literal["tool_calls"]]
    match: Literal["any", "all", "in_order", "never", "exact", "unordered", "only"]
    ignore: Sequence[Text]


class UnsupportedCheck(_CheckKeys, total=False):
    """Stands for an assertion that could not be imported. It is pending until you replace or delete it."""

    check: Required[Literal["unsupported"]]
    reason: Text
    value: Any


class AttemptPriceSettings(TypedDict, total=False):
    attempt: Required[float]


class CitationIntegrityGrader(TypedDict, total=False):
    """Every cited id is in the attempt's evidence, and in the document named. A red line."""

    when: Text | None
    citations: Required[Literal["integrity"]]
    required: bool
    pattern: Text | None


class CombinedGrader(TypedDict, total=False):
    """Several graders as one. Its score is the weighted mean of theirs, each scaled from 0 to 1."""

    when: Text | None
    combine: Required[Sequence[Mapping[Any, Any]]]
    pass_at: float | None
    negate: bool
    transform: Sequence[Text] | Text


class DataFileSettings(TypedDict, total=False):
    """A file of cases, answers or labels, and how to read it."""

    file: Required[Text]
    encoding: Text
    columns: Mapping[Any, Text]
    sheet: Text | None


class PriceSettings(TypedDict, total=False):
    input: Required[float]
    output: Required[float]
    cache_read: float | None
    cache_write: float | None


class FixedMessageSettings(TypedDict, total=False):
    role: Required[Literal["system", "developer", "user", "assistant"]]
    content: Required[Text]


class MetricGateSettings(TypedDict, total=False):
    tolerance: float | None
    min: float | None
    max: float | None


class TagGateSettings(TypedDict, total=False):
    tolerance: float | None
    min: float | None


class _RequestLimits(TypedDict, total=False):
    timeout: float
    retries: int
    requests_per_minute: float | None
    tokens_per_minute: float | None


class HttpSettings(_RequestLimits, total=False):
    url: Required[Text]
    method: Literal["POST", "GET", "PUT"]
    headers: Mapping[Any, Text]
    body: Any
    answer: Text
    evidence: Text | None
    trace: Text | None
    completeness: Text | None


class ToolSettings(TypedDict, total=False):
    python: Function | Text | None
    returns: Any
    description: Text | None
    parameters: Mapping[Any, Any] | None
    timeout: float


class ScoreSettings(TypedDict, total=False):
    name: Required[Text]
    instruction: Text | None
    scale: Literal["five_star", "pass_fail", "pass_fail_critical"] | Mapping[Any, Text]
    pass_at: float | None


class SpecSettings(TypedDict, total=False):
    type: Text
    definition: Text | None
    good_examples: Sequence[Text] | Text
    bad_examples: Sequence[Text] | Text


class SamplesSettings(TypedDict, total=False):
    n: int
    k: int | None


class _VariantKeys(TypedDict, total=False):
    ref: Text | None
    root: Text | None
    calls: bool
    reuse_hours: float | None


class CommandVariant(_VariantKeys, total=False):
    """A program that reads the input on standard input, and writes the answer, or an answer record as JSON."""

    price: AttemptPriceSettings | None
    timeout: float
    workspace: Text | None
    workspace_from: Text | None
    command: Required[Sequence[Text]]


class PythonVariant(_VariantKeys, total=False):
    """A function, sync or async, that takes the case's input and returns text or an answer record."""

    price: AttemptPriceSettings | None
    timeout: float
    workspace: Text | None
    workspace_from: Text | None
    python: Required[Function | Text]


class RecordedVariant(_VariantKeys, total=False):
    """Answer records, by case id. The runner reads the file, and nothing is called."""

    answers: Required[DataFileSettings | Text]


class _ModelKeys(TypedDict, total=False):
    model: Required[Function | Text]
    base_url: Text | None
    api_key_env: Text | None
    params: Mapping[Any, Any]
    price: PriceSettings | None


class EmbeddingModelSettings(_RequestLimits, _ModelKeys, total=False):
    pass


class ModelSettings(_RequestLimits, _ModelKeys, total=False):
    pass


class SimulatedUserSettings(_RequestLimits, _ModelKeys, total=False):
    prompt: Text | None


class GateSettings(TypedDict, total=False):
    tolerance: float | None
    detect: float | None
    metrics: Mapping[Any, MetricGateSettings]
    tags: Mapping[Any, TagGateSettings] | bool
    accept: Mapping[Any, Text]
    red_lines: Literal["new", "any"]
    min_coverage: float | None
    confirm: bool


class HttpVariant(_VariantKeys, total=False):
    """A service that takes and gives JSON, or a stream of events."""

    price: AttemptPriceSettings | None
    http: Required[HttpSettings]


class ModelVariant(_VariantKeys, _RequestLimits, _ModelKeys, total=False):
    """A model with prompts, and with tools that it may call."""

    system: Text | None
    history: Sequence[FixedMessageSettings]
    prompt: Text | None
    prompt_function: Text | None
    tools: Mapping[str, ToolSettings | Function] | Sequence[Function]
    max_steps: int
    state_from: Text | None


class SimilarCheck(_CheckKeys, _ComparedValues, total=False):
    """The cosine of the answer's embedding and the value's. With a list, the nearest item counts."""

    check: Required[Literal["similar"]]
    pass_at: float | None
    model: Required[Function | EmbeddingModelSettings | Text]


class _JudgedKeys(TypedDict, total=False):
    when: Text | None
    judge: Function | ModelSettings | Text | None


class CitationSupportGrader(_JudgedKeys, total=False):
    """The share of cited claims that their cited text supports."""

    citations: Required[Literal["support"]]
    pass_at: float | None
    pattern: Text | None


class GroundedGrader(_JudgedKeys, total=False):
    """The share of the answer's claims that its evidence supports. No citation markers are needed."""

    citations: Required[Literal["grounded"]]
    pass_at: float | None
    pattern: Text | None


class PreferenceGrader(_JudgedKeys, total=False):
    """Which of two variants' answers meets a rule better. The judge sees each pair in both orders."""

    prefer: Required[Text]


class RubricGrader(_JudgedKeys, total=False):
    """A judge scores the answer on one or several scales."""

    rubric: Text | None
    of: Text
    scale: Literal["five_star", "pass_fail", "pass_fail_critical"] | Mapping[Any, Text] | None
    scores: Sequence[ScoreSettings]
    pass_at: float | None
    spec: SpecSettings | Text | None
    steps: Sequence[Text] | Text
    reference: bool | Sequence[Text]
    judge_prompt: Text | None
    system_prompt: Text | None
    algorithm: Literal["llm_as_judge", "g_eval"]
    on_unreadable: Literal["pending", "zero"]


class ConversationSettings(TypedDict, total=False):
    turns_from: Text | None
    user: Function | SimulatedUserSettings | Text | None
    goal_from: Text
    max_turns: int


AnyCheck = (
    CommandCheck
    | CompletenessCheck
    | ContainsCheck
    | CostCheck
    | EqualsCheck
    | ExactCheck
    | FieldsCheck
    | JavascriptCheck
    | JsonSchemaCheck
    | LabelCheck
    | LatencyCheck
    | LengthCheck
    | NumberCheck
    | PythonCheck
    | RefusalCheck
    | RegexCheck
    | RetrievalCheck
    | SetCheck
    | SetF1Check
    | SimilarCheck
    | StepsCheck
    | StrictJsonCheck
    | ToolCallsCheck
    | UnsupportedCheck
    | CheckFunction
    | Plugin
)


class CriterionGrader(_JudgedKeys, total=False):
    """One rule, judged on the answer alone."""

    must: Text | None
    must_not: Text | None
    states: Text | None
    of: Text
    by: Literal["judge", "human"] | AnyCheck


class MatrixVariant(TypedDict, total=False):
    """One variant for each combination of the values in `matrix`."""

    ref: Text
    root: Text
    calls: bool
    reuse_hours: float
    answers: DataFileSettings | Text
    price: AttemptPriceSettings | PriceSettings
    timeout: float
    workspace: Text
    workspace_from: Text
    command: Sequence[Text]
    http: HttpSettings
    retries: int
    requests_per_minute: float
    tokens_per_minute: float
    model: Function | Text
    base_url: Text
    api_key_env: Text
    params: Mapping[Any, Any]
    system: Text
    history: Sequence[FixedMessageSettings]
    prompt: Text
    prompt_function: Text
    tools: Mapping[str, ToolSettings | Function] | Sequence[Function]
    max_steps: int
    state_from: Text
    python: Function | Text
    matrix: Required[Mapping[str, Sequence[Any]]]


Variant = (
    RecordedVariant | CommandVariant | HttpVariant | ModelVariant | PythonVariant | MatrixVariant | Function | Plugin
)

Grader = (
    AnyCheck
    | GroundedGrader
    | CitationIntegrityGrader
    | CitationSupportGrader
    | CombinedGrader
    | CriterionGrader
    | PreferenceGrader
    | RubricGrader
)

Judge = ModelSettings | str | Function


class _Pandas(Protocol):
    def notna(self) -> Any: ...


class _Polars(Protocol):
    def to_dicts(self) -> Any: ...


class _Pydantic(Protocol):
    def model_dump(self) -> Any: ...


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Rows = Iterable[Case | Mapping[str, Any] | _Pydantic | _Dataclass] | _Pandas | _Polars
Cases = Rows | str | os.PathLike[str] | DataFileSettings
