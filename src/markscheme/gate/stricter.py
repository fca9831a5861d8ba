"""The stricter of two versions of the gate's settings."""

import math

from markscheme.core.plan import LARGEST_DEFAULT_DETECT, PLAIN_THRESHOLD, Gate, MetricGate, TagGate


def stricter(today: Gate, earlier: Gate) -> Gate:
    """Each setting as whichever of the two allows less. `accept` is today's."""
    tags: dict[str, TagGate] | bool = today.tags is not False or earlier.tags is not False
    if names := today.tag_rules | earlier.tag_rules:
        tags = {name: _tag_rule(name, today, earlier) for name in names}
    return today.model_copy(
        update={
            "tolerance": _lower(today.tolerance, earlier.tolerance, unwritten=0),
            "detect": _lower(today.detect, earlier.detect, unwritten=LARGEST_DEFAULT_DETECT),
            "metrics": {name: _metric_rule(name, today, earlier) for name in today.metrics | earlier.metrics},
            "tags": tags,
            "red_lines": "any" if "any" in (today.red_lines, earlier.red_lines) else "new",
            "min_coverage": _coverage(today, earlier),
            "confirm": today.confirm or earlier.confirm,
        }
    )


def _metric_rule(name: str, today: Gate, earlier: Gate) -> MetricGate:
    now = today.metrics.get(name, MetricGate())
    was = earlier.metrics.get(name, MetricGate())
    # Latency and the like are not gated at all on a side that does not name them.
    needs_a_rule = name.startswith(("avg_", "judge_parse"))
    is_on_both = name in today.metrics and name in earlier.metrics
    unwritten = math.inf if needs_a_rule and not is_on_both else 0
    return MetricGate(
        tolerance=_lower(now.tolerance, was.tolerance, unwritten),
        min=_higher(now.min, was.min),
        max=_lower(now.max, was.max, unwritten=math.inf),
    )


def _tag_rule(name: str, today: Gate, earlier: Gate) -> TagGate:
    now = today.tag_rules.get(name, TagGate())
    was = earlier.tag_rules.get(name, TagGate())
    # With no rule, a tag is tested only on strong evidence. So a small tolerance is stricter, and a large one looser.
    unwritten = PLAIN_THRESHOLD if was.tolerance is None and earlier.tags is not False else math.inf
    return TagGate(tolerance=_lower(now.tolerance, was.tolerance, unwritten), min=_higher(now.min, was.min))


def _coverage(today: Gate, earlier: Gate) -> float | None:
    """Left unwritten, it also keeps pending cases from hiding anything, so it wins a tie."""
    return max(today, earlier, key=lambda gate: (gate.coverage_needed, gate.min_coverage is None)).min_coverage


def _lower(today: float | None, earlier: float | None, unwritten: float) -> float | None:
    """None stands for `unwritten`."""
    return min(today, earlier, key=lambda value: (unwritten if value is None else value, value is None))


def _higher(today: float | None, earlier: float | None) -> float | None:
    return max(today, earlier, key=lambda value: -math.inf if value is None else value)
