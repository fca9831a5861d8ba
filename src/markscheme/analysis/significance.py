"""Exact tests of "nothing changed". They assume only that the two sides could have been swapped."""

import math
from collections.abc import Sequence

import numpy as np

from markscheme.analysis.intervals import Z, by_cluster
from markscheme.analysis.sheet import Floats, Ints

Stratum = tuple[Sequence[float], Sequence[float]]  # one case's fresh values: baseline, candidate

# Values are rounded to this many steps so that every outcome can be counted. Common scales divide it.
_GRID = 120
# Past this many distinct outcomes the normal curve is as good, and much quicker.
_MOST_OUTCOMES = 20_000
_Z_POWER = 0.8416212335729143  # found four times in five


def paired_p(differences: Floats, clusters: Ints | None = None) -> float:
    """Two-sided sign-flip test over clusters. On passes and fails it is the exact McNemar test."""
    from scipy.special import bdtr

    sums, _ = by_cluster(differences, clusters)
    steps = _on_grid(sums[np.abs(sums) > 1e-12])
    steps = steps[steps != 0]
    sizes = np.abs(steps)
    if not len(steps):
        return 1.0
    smaller = int(min(sizes[steps > 0].sum(), sizes[steps < 0].sum()))
    if sizes.max() == 1:
        tail = float(bdtr(smaller, len(steps), 0.5))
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


def stratified_p(strata: Sequence[Stratum]) -> float:
    """One-sided permutation test, case by case, that the candidate's values are lower.

    On passes and fails it is the exact Cochran-Mantel-Haenszel test; on one case, Fisher's.
    """
    strata = [(old, new) for old, new in strata if old and new and len({*old, *new}) > 1]
    if not strata:
        return 1.0
    pools = [np.array([*old, *new]) - min([*old, *new]) for old, new in strata]
    pools_on_grid = np.split(_on_grid(np.concatenate(pools)), np.cumsum([len(pool) for pool in pools])[:-1])
    draws = [(pool, len(new)) for pool, (_, new) in zip(pools_on_grid, strata, strict=True)]
    observed = sum(int(pool[-count:].sum()) for pool, count in draws)
    if sum(int(pool.max()) * count for pool, count in draws) > _MOST_OUTCOMES:
        mean = sum(count * pool.mean() for pool, count in draws)
        variance = sum(count * (len(pool) - count) / (len(pool) - 1) * pool.var() for pool, count in draws)
        return _normal_tail(observed, mean, variance)
    chances = np.ones(1)
    for pool, count in draws:
        chances = np.convolve(chances, _subset_sums(pool, count))[: observed + 1]
    return min(1.0, float(chances.sum()))


def _subset_sums(pool: Ints, count: int) -> Floats:
    """The distribution of the sum of `count` values drawn from the pool without replacement."""
    ways = np.zeros((count + 1, int(pool.max()) * count + 1))
    ways[0, 0] = 1
    for value in pool.tolist():
        ways[1:, value:] = ways[1:, value:] + ways[:-1, : ways.shape[1] - value]
    chances: Floats = ways[count] / math.comb(len(pool), count)
    return chances


def _on_grid(values: Floats) -> Ints:
    if not len(values):
        return np.zeros(0, np.int64)
    steps = np.rint(values / np.abs(values).max() * _GRID).astype(np.int64)
    reduced: Ints = steps // np.gcd.reduce(steps)
    return reduced


def _normal_tail(observed: float, mean: float, variance: float) -> float:
    return math.erfc((mean - observed - 0.5) / math.sqrt(2 * variance)) / 2


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them stays at the level that each is held to."""
    adjusted, running = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running = max(running, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = running
    return adjusted


def discoveries(p_values: Sequence[float], rate: float) -> list[int]:
    """Benjamini-Hochberg: the indexes to report, of which about `rate` at most are false."""
    ranked = sorted(p_values)
    cut = max((p for rank, p in enumerate(ranked, 1) if p <= rate * rank / len(ranked)), default=-1.0)
    return [index for index, p in enumerate(p_values) if p <= cut]


def detectable_drop(differences: Floats, span: float, clusters: Ints | None = None) -> float:
    """The smallest true drop that the paired test would confirm four times in five, given the noise seen.

    The drop is taken to come as whole cases falling, which adds noise of its own.
    """
    sums, sizes = by_cluster(differences / span, clusters)
    noise = float(((sums - sizes * differences.mean() / span) ** 2).sum() / (sizes**2).sum())
    k = (Z + _Z_POWER) ** 2 * float((sizes**2).sum()) / len(differences) ** 2
    # Solves d² = k (noise + d - d²).
    return span * min(1.0, (k + math.sqrt(k * k + 4 * (1 + k) * k * noise)) / (2 * (1 + k)))
