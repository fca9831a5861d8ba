import numpy as np
import pytest
from scipy import stats

from markscheme.stats.distributions import fair_coin_cdf, t_quantile


def test_the_t_quantile_is_scipys():
    random = np.random.default_rng(0)
    for degrees in [1, 2, 3, 1.5, 10**6, *np.exp(random.uniform(0, 13, 300)).tolist()]:
        for tail in (0.25, 0.025, 1e-3, 1e-6):
            assert t_quantile(degrees, tail) == pytest.approx(stats.t.isf(tail, degrees), rel=1e-7)


def test_the_chance_of_heads_is_scipys():
    random = np.random.default_rng(0)
    for tosses in [0, 1, 100, 101, *np.exp(random.uniform(0, 13, 200)).astype(int).tolist()]:
        for heads in (0, tosses // 2, max(0, int(tosses / 2 - tosses**0.5)), tosses):
            assert fair_coin_cdf(heads, tosses) == pytest.approx(stats.binom.cdf(heads, tosses, 0.5), rel=1e-7)
