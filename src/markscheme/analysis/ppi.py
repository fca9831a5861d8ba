"""A judge's mean, corrected by a random sample of people's labels: prediction-powered inference (PPI++)."""

import math

import numpy as np

from markscheme.core.plan import MetricSpec
from markscheme.core.results import Statistic
from markscheme.stats import Floats
from markscheme.stats.intervals import mean_interval

FEWEST_LABELS = 10


def corrected_mean(human: Floats, judged: Floats, rest: Floats, low: float, high: float) -> Statistic:
    """`human` and `judged` are on the same randomly drawn answers; `rest` is the judge on all the others.

    The usual normal interval fails where few labels are fails. So this is the labels' own interval, moved to the
    corrected value and scaled by the ratio of the two standard errors.
    """
    count, alone = len(human), float(human.mean())
    bottom, top = mean_interval(human, MetricSpec(low=low, high=high))
    if count < 2 or len(rest) < 2 or not (spread := float(np.concatenate([judged, rest]).var(ddof=1))):
        return Statistic(value=alone, ci=(bottom, top))
    # How far to lean on the judge: not at all where it is unrelated to the labels.
    weight = min(1.0, max(0.0, float(np.cov(human, judged)[0, 1]) / ((1 + count / len(rest)) * spread)))
    value = min(high, max(low, alone + weight * float(rest.mean() - judged.mean())))
    # One imagined label that is wrong by the whole scale, since a sample may have met no error yet.
    # A difference runs from minus that scale to plus it.
    unseen = ((high if low == -high else high - low) / count) ** 2
    variance = float((human - weight * judged).var()) / count + weight**2 * spread / len(rest)
    ratio = math.sqrt((variance + unseen) / (float(human.var()) / count + unseen))
    return Statistic(
        value=value, ci=(max(low, value - ratio * (alone - bottom)), min(high, value + ratio * (top - alone)))
    )
