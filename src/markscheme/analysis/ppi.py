"""A judge's mean, corrected by a random sample of people's labels: prediction-powered inference (PPI++)."""

import math

import numpy as np

from markscheme.analysis.intervals import t_quantile
from markscheme.analysis.results import Statistic
from markscheme.analysis.sheet import Floats

FEWEST_LABELS = 10


def corrected_mean(human: Floats, judged: Floats, rest: Floats, low: float, high: float) -> Statistic:
    """`human` and `judged` are on the same randomly drawn answers; `rest` is the judge on all the others."""
    count = len(human)
    spread = float(np.concatenate([judged, rest]).var(ddof=1))
    # How far to lean on the judge: not at all where it is unrelated to the labels.
    weight = 0.0
    if len(rest) > 1 and spread > 0:
        weight = min(1.0, max(0.0, float(np.cov(human, judged)[0, 1]) / ((1 + count / len(rest)) * spread)))
    residuals = human - weight * judged
    value = float(residuals.mean()) + (weight * float(rest.mean()) if weight else 0.0)
    # Half an imagined label that is wrong by the whole scale, since a sample may have met no error yet.
    span = high if low == -high else high - low
    variance = (float(((residuals - residuals.mean()) ** 2).sum()) + span**2 / 2) / count**2
    variance += weight**2 * spread / len(rest) if weight else 0.0
    half = t_quantile(count - 1) * math.sqrt(variance)
    value = min(high, max(low, value))
    return Statistic(value=value, ci=(max(low, value - half), min(high, value + half)))
