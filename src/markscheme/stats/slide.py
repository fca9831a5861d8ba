"""Whether the last of a series of measurements is lower than the best stretch before it."""

from dataclasses import dataclass

import numpy as np

from markscheme.stats import Floats, Ints

LEVEL = 0.032  # below 5%, since the test is not exact for a stretch of several. Five steady losses reach it.
_LEAST_ERRORS = 2.2  # standard errors, by how much each row varies over time
_FLIPS = 4000
_MOST_UNITS = 500  # further rows are added to these, which keeps the test valid and quick


@dataclass(frozen=True)
class Drop:
    start: int  # the stretch's columns, as in a slice
    stop: int
    before: float  # this and the next are means over the rows that have both
    after: float
    p: float
    rows: list[int]  # those that fell, the largest fall first


def largest_slide(values: Floats, clusters: Ints | None = None) -> Drop | None:
    """`values` has a row for each unit and a column for each time. Higher is better, and NaN was not measured.

    The best of many stretches is high by luck alone. So its paired statistic is held against the largest that any
    stretch reaches when each unit's differences get a random sign. A unit keeps one sign for all stretches, so it does
    no harm that one time often repeats the measurement before it.
    """
    stretches = _stretches(values.shape[1] - 1)
    last = values[:, -1]
    varying = np.flatnonzero((np.abs(values - last[:, None]) > 1e-12).any(axis=1))
    if not stretches or not len(varying):
        return None
    means = np.column_stack([_means(values[varying, start:stop]) for start, stop in stretches])
    differences = np.nan_to_num(means - last[varying, None])

    _, units = np.unique(varying if clusters is None else clusters[varying], return_inverse=True)
    sums = np.zeros((min(_MOST_UNITS, units.max() + 1), len(stretches)))
    np.add.at(sums, units % _MOST_UNITS, differences)
    scaled = sums / np.maximum(np.sqrt((sums**2).sum(axis=0)), 1e-12)
    statistics = scaled.sum(axis=0)
    p = float(np.mean((_signs(len(sums)) @ scaled).max(axis=1) >= statistics.max() - 1e-9))
    if p > LEVEL:
        return None

    # Of equally clear stretches, the longest and then the latest.
    best = int(np.flatnonzero(statistics >= statistics.max() - 1e-9)[-1])
    start, stop = stretches[best]
    # Where passes are rare, a last time with none gives many small differences of one sign. Their size shows that.
    variance = np.nanvar(values[varying], axis=1).sum() * (1 + 1 / (stop - start))
    if differences[:, best].sum() < _LEAST_ERRORS * np.sqrt(variance):
        return None
    before = _means(values[:, start:stop])
    both = ~np.isnan(before - last)
    order = np.argsort(-differences[:, best], kind="stable")
    fell = varying[order[differences[order, best] > 1e-12]]
    return Drop(start, stop, float(before[both].mean()), float(last[both].mean()), max(p, 1 / _FLIPS), fell.tolist())


def _stretches(count: int) -> list[tuple[int, int]]:
    """Of 1, 2, 4, … columns, overlapping by half."""
    stretches = []
    length = 1
    while length <= count:
        starts = sorted({*range(0, count - length, max(1, length // 2)), count - length})
        stretches += [(start, start + length) for start in starts]
        length *= 2
    return stretches


def _means(values: Floats) -> Floats:
    counts = (~np.isnan(values)).sum(axis=1)
    return np.where(counts > 0, np.nansum(values, axis=1) / np.maximum(counts, 1), np.nan)


def _signs(units: int) -> Floats:
    """Every choice of signs where they are few, and else a fixed random sample."""
    if 2**units <= _FLIPS:
        bits = np.arange(2**units)[:, None] >> np.arange(units) & 1
    else:
        bits = np.random.default_rng(0).integers(2, size=(_FLIPS, units))
    return 2.0 * bits - 1
