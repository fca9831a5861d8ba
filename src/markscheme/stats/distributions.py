"""Student's t and the binomial distribution.

Every run needs these, and importing SciPy would add a sixth to a small run's time. The tests hold them to its values.
"""

import math
from functools import lru_cache
from itertools import count
from statistics import NormalDist


@lru_cache(4096)
def t_quantile(degrees: float, tail: float) -> float:
    """The value that t exceeds with this chance, which is at most a half."""
    scale = math.exp(-_log_beta(degrees / 2, 0.5)) / math.sqrt(degrees)
    t = -NormalDist().inv_cdf(tail)
    # Newton's method. It starts below the answer and the tail is convex, so every step is upwards.
    while True:
        spread = 1 + t * t / degrees
        step = (_incomplete_beta(degrees / 2, 0.5, 1 / spread) / 2 - tail) / (scale * spread ** (-(degrees + 1) / 2))
        if step <= 1e-12 * t:
            return t
        t += step


def fair_coin_cdf(heads: int, tosses: int) -> float:
    """The chance of this many heads or fewer."""
    if heads >= tosses:
        return 1.0
    if tosses <= 100:  # exact, since a small suite's p may lie on a test's level
        return sum(math.comb(tosses, number) for number in range(heads + 1)) / (1 << tosses)
    return _incomplete_beta(tosses - heads, heads + 1, 0.5)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised function, from its continued fraction (DLMF 8.17.22)."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # where the fraction converges slowly
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    upper = 1.0
    lower = 0.0
    for n in count(1):
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        upper = 1 + term / upper
        lower = 1 / (1 + term * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - _log_beta(a, b)) / (a * fraction)
