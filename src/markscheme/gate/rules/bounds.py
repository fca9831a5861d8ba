"""A metric, of the suite or of a tag, must keep to its `min` and `max`."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb

import numpy as np

from markscheme.core.figures import figure, p_value
from markscheme.core.results import Reason, regressed
from markscheme.core.text import counted
from markscheme.gate.comparer import shares
from markscheme.gate.gating import Gating, Measured, Tested, accepted_names
from markscheme.gate.resamples import NEW
from markscheme.stats import Floats, Ints

ORDER = 15


@dataclass(frozen=True)
class _Bound:
    metric: str
    tag: str | None
    value: float
    is_min: bool
    rows: Ints


def check(gating: Gating) -> Iterator[Reason]:
    for bound in _bounds(gating):
        column = gating.table.column(bound.metric, bound.rows)
        value = None
        if column.scored.any():
            value = gating.table.value(bound.metric, gating.plan.metrics[bound.metric], bound.rows[column.scored])
        tested = _test(gating, bound, bound.rows[column.applies], value)
        side = f"under its minimum of {bound.value:g}" if bound.is_min else f"over its maximum of {bound.value:g}"
        if tested.is_worse and value is not None:
            about = {"metric": bound.metric, "tag": bound.tag, "value": value, "bound": bound.value}
            yield regressed("bound", _missed(bound, tested, value, side), **about)
        else:
            yield from gating.doubts(tested, f"{tested.measured.name} may be {side}")


def _bounds(gating: Gating) -> Iterator[_Bound]:
    table = gating.table
    rows = np.setdiff1d(gating.own_rows, gating.accepted_rows)
    for name, rule in gating.settings.metrics.items():
        for value, is_min in ((rule.min, True), (rule.max, False)):
            if value is not None and name not in gating.accepted_metrics:
                yield _Bound(name, None, value, is_min, rows)
    lead = next((name for name in gating.plan.core if table.column(name, rows).scored.any()), None)
    for tag, tag_rule in gating.settings.tag_rules.items():
        if (
            lead
            and tag_rule.min is not None
            and tag in table.tags
            and tag not in accepted_names(gating.accepted, "tag")
        ):
            yield _Bound(lead, tag, tag_rule.min, True, np.intersect1d(rows, table.tags[tag]))


def _test(gating: Gating, bound: _Bound, rows: Ints, value: float | None) -> Tested:
    measure = gating.plan.metrics[bound.metric]
    first = gating.table.column(bound.metric, rows).with_gaps()
    values = gating.with_resamples(NEW, measure.per_attempt or bound.metric, rows, first)
    attempts_each = gating.plan.samples.n if bound.metric in ("pass_rate", "pass^k") else 1
    if attempts_each > 1:
        values = np.column_stack([first, _of_whole_cases(gating, bound.metric, values[:, 1:])])
    if measure.aggregation != "mean" and value is not None:
        values = values + value - np.nanmean(first)  # the cases' accuracy stands for its noise
    span = measure.span or abs(bound.value) or 1.0
    turned = measure.model_copy(update={"direction": "higher" if bound.is_min else "lower"})
    old = shares(np.full(values.shape, bound.value), turned, span)
    worst = 0.0 if measure.aggregation == "mean" and (bound.is_min or measure.span) else None
    measured = Measured(bound.metric, rows, old, shares(values, turned, span), span, bound.tag, worst)
    return gating.test(measured, attempts_each, is_bound=True, follow_at=None)


def _of_whole_cases(gating: Gating, metric: str, passed: Floats) -> Floats:
    """A case that needs k passes of n takes n resamples to be decided once more."""
    n = gating.plan.samples.n
    k = gating.plan.samples.needed
    times = passed.shape[1] // n
    passes = passed[:, : times * n].reshape(len(passed), times, n).sum(axis=2)
    by_passes = [float(count >= k) if metric == "pass_rate" else comb(count, k) / comb(n, k) for count in range(n + 1)]
    return np.where(np.isnan(passes), np.nan, np.array(by_passes)[np.nan_to_num(passes).astype(int)])


def _missed(bound: _Bound, tested: Tested, value: float, side: str) -> str:
    name = tested.measured.name
    decision = tested.decision
    if decision.basis == "threshold" or decision.p is None:
        return f"{name} is {figure(bound.metric, value)}, {side}."
    overall = bound.value + (-1 if bound.is_min else 1) * decision.drop * tested.measured.span
    rounds = counted(tested.question.rounds_drawn, "round")
    return f"{name} is {figure(bound.metric, overall)} with {rounds} of resamples, {side} ({p_value(decision.p)})."
