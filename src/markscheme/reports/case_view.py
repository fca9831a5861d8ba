"""The one view of a case: which two samples are shown, and what is said of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import Field, SkipValidation
from pydantic.json_schema import SkipJsonSchema

from markscheme.core.figures import dollars
from markscheme.core.media import input_text
from markscheme.core.plan import Plan
from markscheme.core.results import CaseKind, Excerpt, Value
from markscheme.core.text import clipped, counted, from_difference, listed, shorten
from markscheme.core.traces import CallDifference, trace_difference
from markscheme.core.values import Attempt, CallRecord, Graded, Outcome, Record
from markscheme.gate.outcomes import attempt_values, attempt_verdict, badness, case_result, faults
from markscheme.reports.tables import from_to

KINDS: tuple[CaseKind, ...] = get_args(CaseKind)
KINDS_ALONE: tuple[CaseKind, ...] = (
    "red line",
    "failing",
    "pending",
    "passing",
    "scored",
)  # the order with no baseline
LOST: tuple[CaseKind, ...] = ("red line", "newly failing", "worse", "less preferred")
ShownVerdict = Outcome | Literal["scored"]  # `scored` where no grader decides, so that there is nothing to pass

MOST_CHARS = 2000  # of one text, wherever several cases are shown
MOST_PASSAGES = 20
_PASSAGE_CHARS = 300
_DIFF_CHARS = 4000
_LINE_CHARS = 100
_ONE_UNMEASURED_CALL = "1 model call"  # which tells a reader nothing
_CHANGED_FILE = re.compile(r'^diff --git .* "?b/(.*?)"?$', re.MULTILINE)


@dataclass(frozen=True)
class SamplePair:
    old: Graded | None
    new: Graded | None
    reasons: list[tuple[str, str]]


class CaseSide(Value):
    """One run's side of a case, with the sample that is shown."""

    verdict: ShownVerdict = Field(description="Of the case.")
    passes: int
    samples: int
    sample: int | None = Field(description="None where the case has not been answered.")
    sample_verdict: ShownVerdict
    text: str = Field(description="A long answer begins shortly before it differs from the other side's.")
    clipped: bool
    attempt: SkipJsonSchema[SkipValidation[Attempt | None]] = Field(None, exclude=True)

    @property
    def sample_name(self) -> str:
        """Empty where there is only one."""
        is_only_one = self.sample == self.samples == 1
        return "" if is_only_one or not self.sample else sample_name(self.sample, self.samples)


class CaseView(Value):
    case: str
    kind: CaseKind
    reproduced: bool = Field(description="It was worse in resamples too.")
    tags: list[str]
    input: str
    baseline: CaseSide | None
    candidate: CaseSide
    reasons: list[tuple[str, str]] = Field(description="Each grader at fault, and what it said.")
    first_difference: str | None = Field(description="The first tool call in which the two samples differ.")
    differing_call: SkipJsonSchema[SkipValidation[CallDifference | None]] = Field(None, exclude=True)
    whole_input: SkipJsonSchema[Any] = Field(None, exclude=True)

    @property
    def sides(self) -> list[CaseSide]:
        return [self.baseline, self.candidate] if self.baseline else [self.candidate]


def sample_name(sample: int, samples: int) -> str:
    """Resamples are stored after the plan's samples, and are counted from 1 again."""
    return f"resample {sample - samples}" if sample > samples else f"sample {sample}"


def choose_samples(old: Sequence[Graded], new: Sequence[Graded], plan: Plan, kind: CaseKind) -> SamplePair:
    """The pair that shows the change: the worse side's worst sample, beside the other side's best."""
    if kind == "newly passing":
        before = max(old, key=badness, default=None)
        after = _counterpart(before, new)
    else:
        after = max(new, key=badness, default=None)
        before = _counterpart(after, old)
    return SamplePair(before, after, faults(after, plan, before) if after else [])


def _counterpart(worst: Graded | None, others: Sequence[Graded]) -> Graded | None:
    """For a sample that failed, the passing one whose tool calls agree with it for longest. Otherwise the best."""
    best_first = sorted(others, key=badness)
    passing = [graded for graded in best_first if _outcome(graded) == "pass"]
    if not worst or _outcome(worst) != "fail" or len(passing) < 2:
        return next(iter(best_first), None)
    trace = worst.attempt.trace

    def agrees_until(graded: Graded) -> float:
        difference = trace_difference(graded.attempt.trace, trace)
        return difference.step if difference else float("inf")

    return max(passing, key=agrees_until)


def _outcome(graded: Graded) -> Outcome:
    return attempt_verdict(graded.attempt, graded.counting().values())


def case_view(
    kind: CaseKind, before: Record | None, record: Record, pair: SamplePair, plan: Plan, reproduced: bool
) -> CaseView:
    answers = [graded.attempt.answer if graded else "" for graded in (pair.old, pair.new)]
    old_text, new_text = from_difference(answers[0], answers[1], MOST_CHARS)
    difference = None
    # Where both failed, neither's calls show what would have been right.
    if pair.old and pair.new and {_outcome(pair.old), _outcome(pair.new)} != {"fail"}:
        difference = trace_difference(pair.old.attempt.trace, pair.new.attempt.trace)
    return CaseView(
        case=record.case.id,
        kind=kind,
        reproduced=reproduced,
        tags=list(record.case.tags),
        input=clipped(input_text(record.case.input)),
        baseline=_side(before, pair.old, old_text, plan) if before else None,
        candidate=_side(record, pair.new, new_text, plan),
        reasons=[(grader, clipped(reason)) for grader, reason in pair.reasons],
        first_difference=str(difference) if difference else None,
        differing_call=difference,
        whole_input=record.case.input,
    )


def _side(record: Record, shown: Graded | None, text: str, plan: Plan) -> CaseSide:
    result = case_result(record, plan)
    return CaseSide(
        verdict=_shown_verdict(result.verdict, result.values),
        passes=result.passes,
        samples=plan.samples.n,
        sample=shown.attempt.sample if shown else None,
        sample_verdict=sample_verdict(record, shown, plan) if shown else "pending",
        text=clipped(text, MOST_CHARS),
        clipped=shown is not None and len(shown.attempt.answer) > MOST_CHARS,
        attempt=shown.attempt if shown else None,
    )


def sample_verdict(record: Record, graded: Graded, plan: Plan) -> ShownVerdict:
    return _shown_verdict(_outcome(graded), attempt_values(record.case, graded, plan))


def _shown_verdict(verdict: Outcome, values: Mapping[str, Any]) -> ShownVerdict:
    return "scored" if verdict == "pass" and "pass_rate" not in values else verdict


def excerpt_of(run: str, view: CaseView) -> Excerpt:
    """What a result keeps of the view, for the formats that are written without the store."""
    old = view.baseline.attempt if view.baseline else None
    new = view.candidate.attempt or Attempt("")
    passes = [f"{side.passes}/{side.samples}" for side in view.sides if side.samples > 1]
    calls = _of_both(calls_line(old.calls) if old else None, calls_line(new.calls))
    kind = view.kind
    if kind == "not compared" and view.candidate.verdict in ("fail", "pending"):
        kind = "failing" if view.candidate.verdict == "fail" else "pending"
    return Excerpt(
        run=run,
        case=view.case,
        tags=view.tags,
        kind=kind,
        reproduced=view.reproduced,
        input=view.input,
        answer=view.candidate.text,
        baseline_answer=view.baseline.text if view.baseline and old else None,
        stability=" → ".join(passes) or None,
        samples=" → ".join(side.sample_name for side in view.sides if side.sample_name) or None,
        reasons=view.reasons,
        traceback=new.traceback,
        first_difference=view.first_difference,
        evidence=_passages(new),
        baseline_evidence=_passages(old) if old else None,
        diff=None if new.diff is None else clipped(new.diff, _DIFF_CHARS),
        baseline_diff=None if not old or old.diff is None else clipped(old.diff, _DIFF_CHARS),
        workspace=_of_both(changed_files(old.diff) if old else None, changed_files(new.diff)),
        calls=None if calls == _ONE_UNMEASURED_CALL else calls,
    )


def _passages(attempt: Attempt) -> list[tuple[str, str]] | None:
    if attempt.evidence is None:
        return None
    return [(item["id"], clipped(item["text"], _PASSAGE_CHARS)) for item in attempt.evidence[:MOST_PASSAGES]]


def _of_both(old: str | None, new: str | None) -> str | None:
    return from_to(old, new or "none") if old or new else None


def changed_files(diff: str | None) -> str | None:
    if diff is None:
        return None
    files = _CHANGED_FILE.findall(diff)
    return f"changed {listed(files)}" if files else "changed no file"


def calls_line(calls: Sequence[CallRecord] | None) -> str | None:
    """The cost is that of the replies when they were paid for, so that two sides can be compared."""
    if not calls:
        return None
    reused = sum(call["reused"] for call in calls)
    parts = [counted(len(calls), "model call") + (f" ({reused:,} reused)" if reused else "")]
    tokens = [count for call in calls for count in (call["input_tokens"], call["output_tokens"])]
    if None not in tokens:
        parts.append(counted(sum(filter(None, tokens)), "token"))
    costs = [call["cost"] for call in calls]
    if None not in costs:
        parts.append(dollars(sum(filter(None, costs))))
    return ", ".join(parts)


def about(excerpt: Excerpt) -> list[str]:
    """What stands beside the case's id."""
    kind = f"{excerpt.kind}, in resamples too" if excerpt.reproduced else excerpt.kind
    return [part for part in (kind, excerpt.stability, excerpt.samples) if part]


def text_lines(excerpt: Excerpt) -> list[tuple[str, str]]:
    """The input and the answers, each in one labelled line."""
    old, new = from_difference(excerpt.baseline_answer or "", excerpt.answer, _LINE_CHARS)
    lines = {"input": excerpt.input}
    if excerpt.baseline_answer is not None:
        lines["baseline"] = "(the same answer)" if old == new else old
    lines["answer"] = new
    return [(label, shorten(text, _LINE_CHARS) or "(none)") for label, text in lines.items()]


def detail_lines(excerpt: Excerpt) -> list[tuple[str, str]]:
    """What led to the answers, each in one labelled line."""
    ids = [
        None if passages is None else listed([id for id, _ in passages], 8) or "none"
        for passages in (excerpt.baseline_evidence, excerpt.evidence)
    ]
    lines = {
        "tools": excerpt.first_difference,
        "evidence": _of_both(*ids),
        "workspace": excerpt.workspace,
        "calls": excerpt.calls,
    }
    return [(label, text) for label, text in lines.items() if text]
