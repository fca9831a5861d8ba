"""95% intervals that stay honest on small, lopsided or constant samples.

SciPy has Wilson's interval, but importing `scipy.stats` would add a second to every run, so the closed
forms are written here and the tests hold them to SciPy's values.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from markscheme.core.plan import MetricSpec
from markscheme.stats import Floats, Ints, distributions

Interval = tuple[float, float]
TAIL = 0.025  # the chance left outside each end
Z = 1.959963984540054


def t_quantile(degrees: float, tail: float = TAIL) -> float:
    return distributions.t_quantile(float(degrees), tail)


def by_cluster(values: Floats, clusters: Ints | None) -> tuple[Floats, Floats]:
    """Each cluster's sum and size."""
    if clusters is None:
        return values, np.ones(len(values))
    _, codes = np.unique(clusters, return_inverse=True)
    return np.bincount(codes, values).astype(float), np.bincount(codes).astype(float)


def wilson(successes: float, total: float) -> Interval:
    centre = (successes + Z * Z / 2) / (total + Z * Z)
    half = Z * math.sqrt(successes * (total - successes) / total + Z * Z / 4) / (total + Z * Z)
    return (0.0 if successes == 0 else centre - half), (1.0 if successes == total else centre + half)


def mean_interval(values: Floats, measure: MetricSpec, clusters: Ints | None = None) -> Interval:
    low = measure.low
    high = measure.high
    if high is None:
        return _long_tailed_interval(values, clusters, low)
    if clusters is None and is_binary(values, measure):
        bottom, top = wilson(int((values == high).sum()), len(values))
        return low + bottom * (high - low), low + top * (high - low)
    return _t_interval(values, clusters, (low, high), 1.0, (low, high))


def _long_tailed_interval(values: Floats, clusters: Ints | None, low: float) -> Interval:
    """The upper end allows for one value beyond the largest, which a sample from a long tail has often not met."""
    ends = 0.0, 2 * float(values.mean()) or 1.0
    bottom, top = _t_interval(values, clusters, ends, None, (low, math.inf))
    further = values.max() + (values.max() - np.median(values)) / 2
    with_its_own = None if clusters is None else np.append(clusters, clusters.max() + 1)
    _, higher = _t_interval(np.append(values, further), with_its_own, ends, None, (low, math.inf))
    return bottom, max(top, higher)


def difference_interval(
    before: Floats, after: Floats, measure: MetricSpec, clusters: Ints | None = None, tail: float = TAIL
) -> Interval:
    differences = after - before
    span = measure.span
    if span is None:
        reach = float(max(before.max(), after.max())) or 1.0
        return _t_interval(differences, clusters, (-reach, reach), None, (-math.inf, math.inf), tail)
    if clusters is None and is_binary(before, measure) and is_binary(after, measure):
        bottom, top = tango(int((differences > 0).sum()), int((differences < 0).sum()), len(differences), tail)
        return bottom * span, top * span
    return _t_interval(differences, clusters, (-span, span), 0.75, (-span, span), tail)


def is_binary(values: Floats, measure: MetricSpec) -> bool:
    return bool(((values == measure.low) | (values == measure.high)).all())


@lru_cache(1024)
def tango(gained: int, lost: int, total: int, tail: float = TAIL) -> Interval:
    """Tango's score interval for the difference of two paired rates."""
    z = NormalDist().inv_cdf(1 - tail)

    def rejected(delta: float) -> bool:
        b = -gained - lost + (2 * total - gained + lost) * delta
        lost_rate = (math.sqrt(max(0.0, b * b + 8 * total * lost * delta * (1 - delta))) - b) / (4 * total)
        return (gained - lost - total * delta) ** 2 > z * z * total * (2 * lost_rate + delta * (1 - delta))

    def edge(outside: float) -> float:
        inside = (gained - lost) / total
        for _ in range(45):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if rejected(middle) else (middle, outside)
        return inside

    return edge(-1.0), edge(1.0)


def _t_interval(
    values: Floats,
    clusters: Ints | None,
    ends: Sequence[float],
    weight: float | None,
    bounds: Interval,
    tail: float = TAIL,
) -> Interval:
    """A t interval over clusters, with an imagined cluster of this weight at each end of the scale.

    Those stand for the rare extreme result that a small sample has not met yet. With no weight, as for a
    metric with no upper end, they are added only where the sample has no spread of its own.
    """
    sums, sizes = by_cluster(values, clusters)
    mean = float(values.mean())
    if weight is None:
        weight = 0.0 if np.ptp(sums / sizes) > 1e-12 * abs(mean) else 1.0
    size = float(sizes.mean())
    count = len(sums) + 2 * weight
    centre = (float(sums.sum()) + weight * size * sum(ends)) / (size * count)
    squares = float(((sums - sizes * centre) ** 2).sum()) + weight * sum((size * (end - centre)) ** 2 for end in ends)
    half = t_quantile(count - 1, tail) * math.sqrt(squares * count / (count - 1)) / (size * count)
    return max(bounds[0], min(centre - half, mean)), min(bounds[1], max(centre + half, mean))
