"""Exact tests of "nothing changed". They assume only that the two sides could have been swapped."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

import numpy as np

from markscheme.stats import Floats, Ints
from markscheme.stats.distributions import fair_coin_cdf
from markscheme.stats.intervals import by_cluster

Stratum = tuple[Sequence[float], Sequence[float]]  # one case's resamples: baseline, candidate

# Values are put on a grid of at most this many steps, so that every outcome can be counted.
_GRID = 120
# Past this many distinct outcomes the normal curve is as good, and much quicker.
_MOST_OUTCOMES = 20_000


def paired_p(differences: Floats, clusters: Ints | None = None) -> float:
    """Two-sided sign-flip test over clusters. On passes and fails it is the exact McNemar test."""
    sums, _ = by_cluster(differences, clusters)
    steps = _on_grid(sums[np.abs(sums) > 1e-12])
    sizes = np.abs(steps)
    if not len(steps):
        return 1.0
    smaller = int(min(sizes[steps > 0].sum(), sizes[steps < 0].sum()))
    if sizes.max() == 1:
        tail = fair_coin_cdf(smaller, len(steps))
    elif sizes.sum() > _MOST_OUTCOMES:
        tail = _normal_tail(smaller, sizes.sum() / 2, (sizes**2).sum() / 4)
    else:
        chances = np.zeros(smaller + 1)
        chances[0] = 1.0
        for size in sizes.tolist():
            chances[size:] = chances[size:] + chances[: max(0, len(chances) - size)]
            chances /= 2
        tail = float(chances.sum())
    return min(1.0, 2 * tail)


def one_sided_p(differences: Floats, clusters: Ints | None = None) -> float:
    """The same test, that the differences are above zero. Where they add up to zero or less, it gives 1."""
    return paired_p(differences, clusters) / 2 if differences.sum() > 1e-12 else 1.0


def stratified_p(strata: Sequence[Stratum]) -> float:
    """One-sided permutation test, case by case, that the candidate's values are lower.

    On passes and fails it is the exact Cochran-Mantel-Haenszel test; on one case, Fisher's.
    """
    strata = [(old, new) for old, new in strata if old and new and _varies([*old, *new])]
    if not strata:
        return 1.0
    pools = [[value - low for value in (*old, *new)] for old, new in strata for low in [min(*old, *new)]]
    distinct = sorted({value for pool in pools for value in pool})
    steps = dict(zip(distinct, _on_grid(np.array(distinct)).tolist(), strict=True))
    draws = [([steps[value] for value in pool], len(new)) for pool, (_, new) in zip(pools, strata, strict=True)]
    observed = sum(sum(pool[-count:]) for pool, count in draws)
    if sum(max(pool) * count for pool, count in draws) > _MOST_OUTCOMES:
        mean = sum(count * fmean(pool) for pool, count in draws)
        variance = sum(
            count * (len(pool) - count) / (len(pool) - 1) * _squares(pool) / len(pool) for pool, count in draws
        )
        return _normal_tail(observed, mean, variance)
    chances = np.ones(1)
    for pool, count in draws:
        chances = np.convolve(chances, _subset_sums(tuple(sorted(pool)), count))[: observed + 1]
    return min(1.0, float(chances.sum()))


def _squares(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values)


def _varies(values: Sequence[float]) -> bool:
    return max(values) - min(values) > 1e-12


@lru_cache(maxsize=256)
def _subset_sums(pool: tuple[int, ...], count: int) -> Floats:
    """The distribution of the sum of `count` values drawn from the pool without replacement."""
    ways = np.zeros((count + 1, max(pool) * count + 1))
    ways[0, 0] = 1
    for value in pool:
        ways[1:, value:] = ways[1:, value:] + ways[:-1, : ways.shape[1] - value]
    chances: Floats = ways[count] / math.comb(len(pool), count)
    return chances


def _on_grid(values: Floats) -> Ints:
    """The coarsest grid that holds the values exactly, if there is one. Rounding ignores sides, so it is fair."""
    if not len(values):
        return np.zeros(0, np.int64)
    shares = np.abs(values) / np.abs(values).max()
    if ((shares == 0) | (shares == 1)).all():
        return np.sign(values).astype(np.int64)
    multiples = np.outer(np.arange(1, _GRID + 1), np.unique(shares.round(12))[-_GRID - 1 :])
    fits = np.flatnonzero(np.abs(multiples - np.rint(multiples)).max(axis=1) < 1e-9)
    steps = np.rint(shares * (fits[0] + 1 if len(fits) else _GRID))
    # At least one step, or a single outlier would round every other change away.
    signed: Ints = (np.sign(values) * np.maximum(steps, np.abs(values) > 1e-12)).astype(np.int64)
    return signed


def _normal_tail(observed: float, mean: float, variance: float) -> float:
    return math.erfc((mean - observed - 0.5) / math.sqrt(2 * variance)) / 2


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them stays at the level that each is held to."""
    adjusted = [1.0] * len(p_values)
    running = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running = max(running, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = running
    return adjusted


def discoveries(p_values: Sequence[float], rate: float) -> list[int]:
    """Benjamini-Hochberg: the indexes to report, of which about `rate` at most are false."""
    ranked = sorted(p_values)
    cut = max((p for rank, p in enumerate(ranked, 1) if p <= rate * rank / len(ranked)), default=-1.0)
    return [index for index, p in enumerate(p_values) if p <= cut]
