"""Metrics that are not a mean over cases. Each is a function of the classes expected and given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from markscheme.stats import Floats, Ints

# Takes the expected classes, the given classes, and how many times each pair counts.
Aggregation = Callable[[Ints, Ints, Floats], float]

_PERMUTATIONS = 1999
_BOOTSTRAPS = 1000


def class_counts(expected: Ints, given: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For each class: how often it was rightly given, expected, and given."""
    size = int(max(expected.max(), given.max())) + 1
    right = np.bincount(expected, weights * (expected == given), size)
    return right, np.bincount(expected, weights, size), np.bincount(given, weights, size)  # type: ignore[return-value]


def macro_f1(expected: Ints, given: Ints, weights: Floats) -> float:
    """The mean F1 of the expected classes. An answer that is none of them is a miss, and no class of its own."""
    right, wanted, said = class_counts(expected, given, weights)
    seen = wanted > 0
    return float((2 * right[seen] / (wanted + said)[seen]).mean())


AGGREGATIONS: dict[str, Aggregation] = {"macro_f1": macro_f1}


@dataclass(frozen=True)
class Labelled:
    """A row for each case and a column for each sample. -1 is a sample that was not scored."""

    expected: Ints
    given: Ints

    def value(self, aggregation: Aggregation, weights: Ints | None = None) -> float:
        """`weights` has one for each case."""
        rows, samples = np.nonzero(self.given >= 0)
        counts = np.ones(len(rows)) if weights is None else weights[rows].astype(float)
        return aggregation(self.expected[rows], self.given[rows, samples], counts)


def bootstrap_interval(
    aggregation: Aggregation, clusters: Ints, after: Labelled, before: Labelled | None = None
) -> tuple[float, float]:
    """Of the metric, or of its change from `before`. Cases of one cluster are drawn together."""

    def draws() -> Iterator[float]:
        random = np.random.default_rng(0)
        (units, codes) = np.unique(clusters, return_inverse=True)
        for _ in range(_BOOTSTRAPS):
            weights = np.bincount(random.integers(len(units), size=len(units)), minlength=len(units))[codes]
            yield after.value(aggregation, weights) - (before.value(aggregation, weights) if before else 0)

    low, high = np.quantile(list(draws()), [0.025, 0.975])
    return float(low), float(high)


def permutation_p(aggregation: Aggregation, clusters: Ints, before: Labelled, after: Labelled) -> float:
    """Two-sided. If nothing changed, each cluster's two results could as well have been the other way round."""
    seen = abs(after.value(aggregation) - before.value(aggregation))
    if seen < 1e-12:
        return 1.0
    random = np.random.default_rng(0)
    (units, codes) = np.unique(clusters, return_inverse=True)
    as_large = 0
    for _ in range(_PERMUTATIONS):
        swapped = (random.random(len(units)) < 0.5)[codes, None]
        old = Labelled(before.expected, np.where(swapped, after.given, before.given))
        new = Labelled(after.expected, np.where(swapped, before.given, after.given))
        as_large += abs(new.value(aggregation) - old.value(aggregation)) >= seen - 1e-12
    return (1 + as_large) / (1 + _PERMUTATIONS)


def at_least_as_wide(
    interval: tuple[float, float], value: float, other: tuple[float, float], other_value: float, low: float
) -> tuple[float, float]:
    """A bootstrap of cases that are all right has no width, so each arm is at least that of the accuracy's interval."""
    ends = min(interval[0], value - (other_value - other[0])), max(interval[1], value + other[1] - other_value)
    return max(low, ends[0]), min(1.0, ends[1])
