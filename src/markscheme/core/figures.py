"""How numbers are written, in sentences and in tables alike."""

import math

from markscheme.core.plan import MetricSpec


def figure(metric: str, value: float, signed: bool = False, more_digits: int = 0) -> str:
    digits = {"avg_length": 0, "avg_tokens": 0, "avg_latency_ms": 0 if abs(value) >= 10 else 1, "avg_cost_usd": 5}
    text = f"{value:{'+' if signed else ''},.{digits.get(metric, 3) + more_digits}f}"
    return text.lstrip("+-") if not text.strip("+-0.") else text


def amount(metric: str, size: float, measure: MetricSpec) -> str:
    """The size of a change: points for a rate, else the metric's own unit."""
    if (measure.low, measure.high) == (0, 1):
        return f"{abs(size) * 100:.1f}".removesuffix(".0") + " points"
    return f"{abs(size):.2f}" if measure.high is not None else figure(metric, abs(size))


def percent(share: float) -> str:
    """Rounded down, so that coverage just short of its minimum never reads as meeting it."""
    return f"{math.floor(share * 1000 + 1e-9) / 10:g}%"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or cost == 0 else f"${cost:.4f}" if cost >= 0.0001 else "<$0.0001"
