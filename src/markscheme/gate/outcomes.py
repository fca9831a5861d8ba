"""From judgments to the verdict and the metric values of one attempt, and of one case."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import comb

from markscheme.core.plan import CASE_SCORE, MetricSpec, Plan
from markscheme.core.reasoning import split_reasoning
from markscheme.core.templates import holds
from markscheme.core.traces import may_have_calls
from markscheme.core.values import WHOLE_ANSWER, Attempt, Case, Graded, Judgment, Outcome, Record

# None: the metric applies but was not scored. A metric that does not apply has no key.
Values = dict[str, float | None]


@dataclass(frozen=True)
class CaseResult:
    verdict: Outcome
    passes: int
    fails: int
    red_lines: Mapping[str, int]  # how many samples crossed each
    problems: list[str]
    values: Values
    errors: int  # samples on which the variant failed
    empty: int  # samples with no answer and no tool call, errors included
    unchecked: bool  # a red line is pending


def attempt_verdict(attempt: Attempt, judgments: Collection[Judgment]) -> Outcome:
    if attempt.problem:
        return "pending"
    if any(judgment.grader == WHOLE_ANSWER for judgment in judgments):  # it outranks all but a red line
        judgments = [judgment for judgment in judgments if judgment.grader == WHOLE_ANSWER or judgment.red_line]
    outcomes = {judgment.outcome for judgment in judgments}
    if "fail" in outcomes or attempt.error:
        return "fail"
    return "pending" if "pending" in outcomes or not judgments else "pass"


def is_empty(attempt: Attempt) -> bool:
    return not (split_reasoning(attempt.answer)[0].strip() or attempt.diff or may_have_calls(attempt.trace))


def case_verdict(passes: int, fails: int, crossed_red_line: bool, plan: Plan) -> Outcome:
    if crossed_red_line or plan.samples.n - fails < plan.samples.needed:
        return "fail"
    return "pass" if passes >= plan.samples.needed else "pending"


def attempt_values(case: Case, graded: Graded, plan: Plan, people: bool = True) -> Values:
    return _values(case, graded, graded.counting(people), plan)


def _values(case: Case, graded: Graded, judgments: Mapping[str, Judgment], plan: Plan) -> Values:
    attempt = graded.attempt
    values = _unscored(case, plan) if not judgments else {}
    own = []
    own_scores = []
    for name, judgment in judgments.items():
        if name == WHOLE_ANSWER:
            continue
        if name not in plan.measures:
            own.append(judgment.outcome)
            if judgment.outcome is None and judgment.score is not None and plan.case_scales is not None:
                own_scores.append(_share(judgment.score, plan.case_scales.get(name, _RATE)))
        elif judgment.score is not None or judgment.outcome == "pending":
            values[name] = judgment.score
    if scores := [share for share in own_scores if share is not None]:
        values.setdefault(CASE_SCORE, sum(scores) / len(scores))
    # A share of only the criteria that happened to be decided would be a number of our own making.
    if "pending" in own:
        values["criteria_met"] = None
    elif decided := own.count("pass") + own.count("fail"):
        values["criteria_met"] = own.count("pass") / decided

    verdict = attempt_verdict(attempt, judgments.values())
    if verdict == "pending":
        values["pass_rate"] = None
    elif any(judgment.outcome in ("pass", "fail") for judgment in judgments.values()):
        values["pass_rate"] = float(verdict == "pass")

    replied = [j.problem for j in graded.history if j.source == "model" and j.problem in _REPLIED]
    if replied:
        values["judge_parse_fail_rate"] = replied.count("unreadable_reply") / len(replied)
    answered = not attempt.problem
    failed = attempt.error or attempt.completeness == "partial" or is_empty(attempt)
    values["error_rate"] = float(bool(failed)) if answered else None
    values["avg_length"] = len(attempt.answer) if answered else None
    values["avg_latency_ms"] = attempt.latency_ms
    values["avg_tokens"] = attempt.tokens
    values["avg_cost_usd"] = attempt.cost
    return values


def _share(score: float, measure: MetricSpec) -> float | None:
    """Of its scale, with 1 as the best. None for a score with no upper end or no better direction."""
    if not measure.span or measure.direction == "shown":
        return None
    share = (score - measure.low) / measure.span
    return 1 - share if measure.direction == "lower" else share


_RATE = MetricSpec()
_REPLIED = (None, "unreadable_reply", "judge_unsure", "quote_not_in_evidence")


def applies(name: str, case: Case, plan: Plan) -> bool:
    """Whether the `when` of a grader or a metric, if it has one, is true for the case."""
    return name not in plan.conditions or holds(plan.conditions[name], case.variables())


def _unscored(case: Case, plan: Plan) -> Values:
    names = ["pass_rate", "error_rate", "avg_length", "avg_latency_ms", "avg_tokens", "avg_cost_usd"]
    names += [name for name in plan.measures if applies(name, case, plan)]
    return dict.fromkeys([*names, "criteria_met"] if case.graders else names)


def case_result(record: Record, plan: Plan, people: bool = True) -> CaseResult:
    samples = plan.samples
    per_attempt = [_unscored(record.case, plan)] if len(record.attempts) < samples.n else []
    problems = ["not_run"] * len(per_attempt)
    passes = fails = 0
    red_lines: dict[str, int] = {}
    errors = 0
    empty = 0
    unchecked = False
    for graded in record.attempts:
        judgments = graded.counting(people)
        verdict = attempt_verdict(graded.attempt, judgments.values())
        passes = passes + (verdict == "pass")
        fails = fails + (verdict == "fail")
        for name, judgment in judgments.items():
            if judgment.red_line:
                red_lines[name] = red_lines.get(name, 0) + 1
            elif judgment.outcome == "pending" and name in plan.red_lines:
                unchecked = True
        if not graded.attempt.problem:
            errors = errors + bool(graded.attempt.error)
            empty = empty + is_empty(graded.attempt)
        if not judgments:
            problems.append(graded.attempt.problem or "not_run")
        problems += [j.problem or "" for j in judgments.values() if j.outcome == "pending"]
        per_attempt.append(_values(record.case, graded, judgments, plan))

    values = per_attempt[0] if len(per_attempt) == 1 else _averaged(per_attempt)
    values |= {name: values[of] for name, spec in plan.aggregates.items() if (of := spec.per_attempt or name) in values}
    verdict = case_verdict(passes, fails, bool(red_lines), plan)
    if "pass_rate" in values:
        values["pass_rate"] = None if verdict == "pending" else float(verdict == "pass")
        if samples.n > 1:
            known = passes + fails == samples.n
            values["pass^k"] = comb(passes, samples.needed) / comb(samples.n, samples.needed) if known else None
    return CaseResult(verdict, passes, fails, red_lines, sorted(set(problems)), values, errors, empty, unchecked)


def _averaged(per_attempt: list[Values]) -> Values:
    scores: dict[str, list[float]] = {}
    for values in per_attempt:
        for name, value in values.items():
            scores.setdefault(name, []).extend([] if value is None else [value])
    return {name: sum(scored) / len(scored) if scored else None for name, scored in scores.items()}


def badness(graded: Graded) -> tuple[bool, int, float]:
    """Orders a case's attempts from best to worst."""
    judgments = graded.counting().values()
    rank = ("pass", "pending", "fail").index(attempt_verdict(graded.attempt, judgments))
    return any(item.red_line for item in judgments), rank, -sum(item.score or 0 for item in judgments)


def faults(graded: Graded, plan: Plan, before: Graded | None = None) -> list[tuple[str, str]]:
    """Why an attempt did not pass, or scored worse than `before`: each grader at fault, and what it said."""
    attempt = graded.attempt
    judgments = graded.counting()
    found = [(attempt.problem or "error", attempt.error)] if attempt.error else []
    if attempt.completeness == "partial":
        found.append(("completeness", "The answer was cut off."))
    worst_first = sorted(judgments.values(), key=lambda item: (not item.red_line, item.outcome != "fail"))
    old = before.counting() if before else {}
    for item in worst_first:
        was = old[item.grader].score if item.grader in old else None
        sign = -1 if item.grader in plan.measures and plan.measures[item.grader].direction == "lower" else 1
        if item.outcome == "fail":
            found.append((item.grader, item.reason or item.verdict or "fail"))
        elif item.outcome == "pending":
            found.append((item.grader, f"pending ({item.problem}): {item.reason}"))
        elif was is not None and item.score is not None and sign * (was - item.score) > 1e-9:
            found.append((item.grader, f"{was:.3g} → {item.score:.3g}. {item.reason}"))
    return found
