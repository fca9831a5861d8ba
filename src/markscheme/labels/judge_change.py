"""Whether a reworded judge agrees better with people, on labels that the rewording did not see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from markscheme.core.figures import p_value
from markscheme.core.jsontext import digest
from markscheme.core.plan import MetricSpec
from markscheme.core.results import Statistic, Value
from markscheme.core.text import counted
from markscheme.core.values import Case
from markscheme.labels.agreement import ComparedLabel, agreement
from markscheme.stats.intervals import difference_interval
from markscheme.stats.significance import paired_p

FEWEST_CASES = 50
# With less, 300 labels would show a gain in accuracy from 0.8 to 0.9 less than four times in five.
_HELD_OUT_SHARE = 0.8
_FALSE_RECOMMENDATIONS = 0.05  # over all tries together

# One held-out answer: its unit, and the old and the new judge against its label. None is an answer left unscored.
JudgedTwice = tuple[str, ComparedLabel | None, ComparedLabel | None]


class JudgeChange(Value):
    metric: str = Field(description="`accuracy` for verdicts, and `mae` (mean absolute error) for scores.")
    labels: int = Field(description="The held-out labels that the old judge scored.")
    unscored: int = Field(description="Of those, how many the new judge did not score. They count as wrong.")
    before: float
    after: float
    delta: float
    ci: tuple[float, float]
    p: float = Field(description="One-sided: the chance of so large a gain if the new judge is no better.")
    p_needed: float
    old: dict[str, Statistic]
    new: dict[str, Statistic]
    recommended: bool
    summary: str


class Alignment(Value):
    grader: str
    summary: str
    recommended: bool = False
    applied: bool = False
    before: dict[str, Any] = Field(description="The grader's settings in the eval file.")
    after: dict[str, Any] | None = Field(None, description="The proposed settings. None where there is no proposal.")
    reason: str = Field("", description="The model's reason for its proposal.")
    change: JudgeChange | None = Field(None, description="Both judges, on the held-out labels.")
    learned_from: int = Field(description="The labels that a proposal may see.")
    held_out: int
    tries: int = Field(0, description="This proposal's number among those measured on the held-out labels.")
    notes: list[str] = Field([])


def unit_of(case: Case) -> str:
    """Cases of one group are not independent, so they stay together."""
    return f"case {case.id}" if case.group is None else f"group {case.group}"


def is_held_out(unit: str) -> bool:
    """Depends on the name alone, so that new labels, a new try or another clone never move a case across."""
    return int(digest(["held out", unit])[:8], 16) < _HELD_OUT_SHARE * 16**8


def p_needed(tries: int) -> float:
    """The level for this try, counted from 1. However many tries there are, the levels add up to less than 5%."""
    return _FALSE_RECOMMENDATIONS / (tries * (tries + 1))


def error_of(row: ComparedLabel, scale: MetricSpec | None) -> float:
    return abs(row.judge_score - row.human_score) if scale else float(row.judge_passed != row.human_passed)


def judge_change(judged: Sequence[JudgedTwice], scale: MetricSpec | None, tries: int) -> JudgeChange:
    """`scale` is given where the judge gives scores. The old judge must have scored at least one answer.

    What only the new judge scored is left out, or a failed call to the old one would look like a gain.
    """
    pairs = [(unit, old, new) for unit, old, new in judged if old]
    worst = (scale.span or 1) if scale else 1
    before = np.array([error_of(old, scale) for _, old, _ in pairs])
    after = np.array([error_of(new, scale) if new else worst for _, _, new in pairs], dtype=float)
    units, codes = np.unique([unit for unit, _, _ in pairs], return_inverse=True)
    clusters = codes if len(units) < len(pairs) else None
    gained = (before - after).sum() > 1e-9
    p = paired_p(before - after, clusters) / 2
    p = p if gained else 1 - p
    if not scale:
        before = 1 - before
        after = 1 - after
    old = agreement("", "", [row for _, row, _ in pairs], 0, scale).statistics
    new = agreement("", "", [row for _, _, row in pairs if row], 0, scale).statistics
    objection = _objection(gained, p, tries, old, new)
    figures = f"{p_value(p)} on {counted(len(pairs), 'held-out label')}"
    return JudgeChange(
        metric="mae" if scale else "accuracy",
        labels=len(pairs),
        unscored=sum(row is None for _, _, row in pairs),
        before=float(before.mean()),
        after=float(after.mean()),
        delta=float((after - before).mean()),
        ci=difference_interval(before, after, MetricSpec(high=worst), clusters),
        p=p,
        p_needed=p_needed(tries),
        old=old,
        new=new,
        recommended=objection is None,
        summary=f"Not recommended: {objection}"
        if objection
        else f"Recommended: the new judge agrees better with people ({figures}).",
    )


def _objection(gained: bool, p: float, tries: int, old: dict[str, Statistic], new: dict[str, Statistic]) -> str | None:
    if not gained:
        return "the new judge agrees no better with people."
    if p > p_needed(tries):
        needed = f"try {tries} needs p below {p_needed(tries):.2g}"
        return f"the gain could be chance ({p_value(p)}, and {needed}). More labels can show a smaller gain."
    # Where most answers pass, a judge that passes everything has a high accuracy.
    for name in ("kappa", "spearman"):
        if name in old and (name not in new or new[name].value <= 0 or new[name].value < old[name].value):
            return f"the new judge is right more often, but it tells good answers from bad ones no better ({name})."
    return None
