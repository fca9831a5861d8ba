"""Measures of a ranked list of passages, defined as in trec_eval."""

import math
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.templates import Expression, names_in_expression
from markscheme.core.text import counted, listed, shorten
from markscheme.core.values import Attempt
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import CheckResult, MissingValue, NotApplicable, ScoredCheck, as_items, shown


class Retrieval(ScoredCheck):
    """The evidence's ids, in order, against the relevant ones: a list, or a mapping of ids to grades."""

    check: Literal["retrieval"]
    of: Expression = Field("evidence", description="The expression that gives the passages or their ids, best first.")
    measure: Literal["recall", "precision", "mrr", "ndcg"] = Field("recall", description="The score to give.")
    at: int | None = Field(None, ge=1, description="How many of the first results count. The default is all.")

    def wanted(self, value: Any) -> dict[str, float]:
        items = as_items(value)
        if len(items) == 1 and isinstance(items[0], dict) and "id" not in items[0]:
            grades = items[0]
            if not all(isinstance(grade, int | float) for grade in grades.values()):
                raise ValueError(f"{shown(grades)} should be a list of ids, or map each id to a number")
        else:
            grades = dict.fromkeys(map(_id, items), 1)
        relevant = {_id(key): float(grade) for key, grade in grades.items() if grade > 0}
        if not relevant:
            raise NotApplicable("No id is relevant, so there is nothing to measure.")
        return relevant

    def found(self, subject: Subject) -> list[str]:
        if "evidence" in names_in_expression(self.of):
            require_evidence(subject.attempt)
        value = super().found(subject)
        try:
            return list(dict.fromkeys(map(_id, as_items(value))))  # a repeated id counts once, where it is first
        except ValueError as error:
            raise MissingValue(f"The results cannot be read: {error}.") from None

    def compare(self, found: list[str], wanted: dict[str, float]) -> CheckResult:
        top = found[: self.at]
        ranks = [rank for rank, item in enumerate(top, 1) if item in wanted]
        if not ranks:
            score = 0.0
        elif self.measure == "recall":
            score = len(ranks) / len(wanted)
        elif self.measure == "precision":
            score = len(ranks) / (self.at or len(top))
        elif self.measure == "mrr":
            score = 1 / ranks[0]
        else:
            ideal = sorted(wanted.values(), reverse=True)[: self.at]
            score = _discounted(wanted.get(item, 0) for item in top) / _discounted(ideal)
        reason = f"{len(ranks)} of {counted(len(wanted), 'relevant id')} in {counted(len(top), 'result')}"
        reason += f", at rank {listed([str(rank) for rank in ranks])}." if ranks else "."
        missed = sorted(wanted.keys() - set(top))
        if missed:
            reason += f" Missing: {listed([shorten(item, 40) for item in missed])}."
        return CheckResult(score, reason)


def require_evidence(attempt: Attempt) -> None:
    """An empty list says that nothing was found. No list says nothing, unless the variant crashed."""
    if attempt.evidence is None and not attempt.error:
        raise Pending("missing_evidence", "The attempt has no `evidence`. Have the variant return it, even if empty.")


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _id(item: Any) -> str:
    value = item.get("id") if isinstance(item, dict) else item
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{shown(item)} is not an id")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
