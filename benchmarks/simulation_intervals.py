"""How often the product's 95% intervals hold the truth."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from benchmarks.simulation import Random
from markscheme.core.plan import MetricSpec
from markscheme.gate.pairing import Paired
from markscheme.labels.blind_sample import corrected_mean
from markscheme.stats import Floats, Ints
from markscheme.stats.intervals import Interval, difference_interval, mean_interval

RATE, STARS = MetricSpec(), MetricSpec(low=1, high=5)
Draw = Callable[[Random, Floats], Floats]  # from each case's chance to its value, whose mean is that chance


def passes(random: Random, chances: Floats) -> Floats:
    return (random.random(len(chances)) < chances).astype(float)


def mean_of_three(random: Random, chances: Floats) -> Floats:
    return random.binomial(3, chances) / 3


def stars(random: Random, chances: Floats) -> Floats:
    """Five levels, as a share of the scale. One time in five the judge gives all or nothing."""
    return np.where(random.random(len(chances)) < 0.2, passes(random, chances), random.binomial(4, chances) / 4)


def _holds(interval: Interval, truth: float) -> bool:
    return interval[0] - 1e-12 <= truth <= interval[1] + 1e-12


def _chances(random: Random, count: int, rate: float) -> Floats:
    """Beta(4, 1) at a rate of 0.8, and as spread out at the other rates."""
    return random.beta(5 * rate, 5 * (1 - rate), count)


def rate_coverage(cases: int, rate: float) -> float:
    """Exact: every count of passes, weighted by its chance."""
    counts = np.arange(cases + 1)
    held = [_holds(mean_interval((counts[:cases] < count).astype(float), RATE), rate) for count in counts]
    return float(stats.binom.pmf(counts, cases, rate) @ held)


def coverage(
    random: Random, trials: int, cases: int, rate: float, draw: Draw, measure: MetricSpec = RATE, grouped: bool = False
) -> tuple[float, float, float]:
    """Of a mean, of a delta where nothing changed, and of a delta where a tenth of the passes are lost."""
    low, span, rows = measure.low, measure.span, np.arange(cases)
    held = np.zeros(3)
    for _ in range(trials):
        units: Ints = np.repeat(rows, random.integers(1, 8, cases))[:cases] if grouped else rows
        clusters, chances = units if grouped else None, _chances(random, cases, rate)[units]
        # The loss falls on whole cases or groups, which is the harder kind for an interval.
        spared = (random.random(cases) >= 0.1)[units]
        before, same, worse = (low + span * draw(random, each) for each in (chances, chances, chances * spared))
        groups = rows if clusters is None else clusters
        held += [
            _holds(mean_interval(before, measure, clusters), low + span * rate),
            _holds(Paired("", measure, rows, before, same, groups, rows, rows).ci, 0),
            _holds(Paired("", measure, rows, before, worse, groups, rows, rows).ci, -0.1 * rate * span),
        ]
    mean, no_change, drop = (held / trials).tolist()
    return mean, no_change, drop


def long_tail(random: Random, trials: int, cases: int) -> float:
    """The coverage of a log-normal mean, where one answer in twenty takes five times the median."""
    samples = random.lognormal(0, 1, (trials, cases))
    return float(np.mean([_holds(mean_interval(sample, MetricSpec(high=None)), np.exp(0.5)) for sample in samples]))


def corrected(
    random: Random, trials: int, difference: bool, rate: float = 0.8, labels: int = 100, right: float = 0.85
) -> tuple[float, float, float]:
    """Over 2,000 answers: the corrected coverage, the judge's own, and the width saved on the labels alone."""
    truth, totals = -0.1 if difference else rate, np.zeros(4)
    for _ in range(trials):
        chances = _chances(random, 2000, rate)
        people = [passes(random, chances), passes(random, chances * (1 - 0.1 / rate))]
        judge = [np.where(random.random(2000) < right, side, 1 - side) for side in people]
        if difference:
            human, judged, low = people[1] - people[0], judge[1] - judge[0], -1
            raw = difference_interval(judge[0], judge[1], RATE)
            alone = difference_interval(people[0][:labels], people[1][:labels], RATE)
        else:
            human, judged, low = people[0], judge[0], 0
            raw, alone = mean_interval(judged, RATE), mean_interval(human[:labels], RATE)
        ci = corrected_mean(human[:labels], judged[:labels], judged[labels:], low, 1).ci
        totals += [_holds(ci, truth), _holds(raw, truth), ci[1] - ci[0], alone[1] - alone[0]]
    return float(totals[0] / trials), float(totals[1] / trials), float(1 - totals[2] / totals[3])
