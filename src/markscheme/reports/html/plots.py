"""Where the marks of a plot go, in percentages, so that it fits any width and its text stays sharp."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markscheme.core.plan import Plan
from markscheme.core.results import Change, Comparison, Metric, TagChange
from markscheme.explain.ranking import Ranked
from markscheme.reports.tables import Table, lead_metric
from markscheme.reports.view import GateView

_MARGIN = 4


@dataclass(frozen=True)
class Whisker:
    point: float
    low: float
    high: float
    limit: float | None = None  # past this, a change is outside the tolerance
    worse_is_left: bool = True


def _place(value: float, low: float, high: float) -> float:
    share = (value - low) / (high - low) if high > low else 0.5
    return round(_MARGIN + (100 - 2 * _MARGIN) * min(1.0, max(0.0, share)), 2)


def _around_zero(value: float, ci: tuple[float, float], reach: float) -> tuple[float, float, float]:
    return _place(value, -reach, reach), _place(ci[0], -reach, reach), _place(ci[1], -reach, reach)


def whiskers(gate: GateView, table: Table, plan: Plan) -> dict[str, Whisker]:
    """For the rows of a table of metrics or tags, by their names."""
    run = gate.runs[-1]
    names = {row.cells[0] for row in table.rows}
    if table.kind not in ("metrics", "tags"):
        return {}
    if gate.comparison and table.kind == "metrics":
        return _change_whiskers(gate.comparison, plan)
    if gate.comparison:
        return _tag_whiskers([tag for tag in gate.comparison.tags if tag.tag in names and not tag.regressed_values])
    if table.kind == "metrics":
        levels = {name: _level_whisker(name, metric, plan) for name, metric in run.metrics.items()}
    else:
        lead = lead_metric(run)
        levels = {tag.tag: _level_whisker(lead, tag.metrics[lead], plan) for tag in run.tags if tag.tag in names}
    return {name: whisker for name, whisker in levels.items() if whisker}


def _shown_interval(change: Change | TagChange) -> tuple[float, float]:
    """A row that gives its evidence has no interval."""
    return (change.delta, change.delta) if change.evidence else change.ci


def _change_whiskers(comparison: Comparison, plan: Plan) -> dict[str, Whisker]:
    """Zero is in the middle. Metrics with a range share one scale, as shares of it; the rest each have their own."""

    def reach(change: Change) -> float:
        return max(*map(abs, change.ci), abs(change.delta), 1.5 * (change.tolerance or 0))

    changes = comparison.metrics
    spans = {name: plan.metrics[name].span for name in changes}
    shared = max((reach(changes[name]) / span for name, span in spans.items() if span), default=0)
    found = {}
    for name, change in changes.items():
        span = spans[name]
        edge = shared * span if span else reach(change)
        left = change.direction == "higher" or (change.direction == "shown" and change.delta < 0)
        allowed = change.tolerance
        limit = None if allowed is None else _place(-allowed if left else allowed, -edge, edge)
        found[name] = Whisker(*_around_zero(change.delta, _shown_interval(change), edge), limit, left)
    return found


def _tag_whiskers(tags: Sequence[TagChange]) -> dict[str, Whisker]:
    reach = max((abs(end) for tag in tags for end in (tag.delta, *tag.ci)), default=0)
    return {tag.tag: Whisker(*_around_zero(tag.delta, _shown_interval(tag), reach)) for tag in tags}


def _level_whisker(name: str, metric: Metric, plan: Plan) -> Whisker | None:
    """Along the metric's whole range, if it has one."""
    measure = plan.metrics[name]
    if measure.high is None:
        return None
    point, low, high = (_place(value, measure.low, measure.high) for value in (metric.value, *metric.ci))
    return Whisker(point, low, high)


@dataclass(frozen=True)
class Axis:
    """An upright axis, with round numbers at both ends."""

    ticks: list[float]

    @classmethod
    def over(cls, metrics: Sequence[Metric | Ranked]) -> "Axis":
        return cls(_round_ticks(min(item.ci[0] for item in metrics), max(item.ci[1] for item in metrics)))

    def down(self, value: float) -> float:
        """As a percentage from the top."""
        return round(100 - _place(value, self.ticks[0], self.ticks[-1]), 2)


@dataclass(frozen=True)
class CostAxis:
    """From zero, or in powers of ten where the costs lie far apart."""

    ticks: list[float]
    logarithmic: bool

    @classmethod
    def over(cls, costs: Sequence[float]) -> "CostAxis":
        if not 0 < 20 * min(costs) < max(costs):
            return cls(_round_ticks(0, max(costs)), False)
        powers = range(math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs))) + 1)
        return cls([10.0**power for power in powers], True)

    def across(self, cost: float) -> float:
        """As a percentage from the left."""
        return _place(*map(math.log10 if self.logarithmic else float, (cost, self.ticks[0], self.ticks[-1])))


def _round_ticks(low: float, high: float) -> list[float]:
    rough = ((high - low) or abs(high) or 1) / 4
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * next(size for size in (1, 2, 5, 10) if unit * size >= rough * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    return [n * step for n in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]
