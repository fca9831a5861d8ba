import math

import numpy as np
import pytest
from scipy import optimize, stats

from markscheme.core.plan import MetricSpec
from markscheme.gate.pairing import Paired
from markscheme.stats.intervals import difference_interval, mean_interval, t_quantile, tango, wilson

RATE, STARS, LATENCY = MetricSpec(), MetricSpec(low=1, high=5), MetricSpec(high=None, direction="lower")


def width(interval):
    return interval[1] - interval[0]


@pytest.mark.parametrize("total", [1, 2, 16, 50])
def test_wilson_agrees_with_scipy(total):
    for successes in range(total + 1):
        expected = stats.binomtest(successes, total).proportion_ci(method="wilson")
        assert wilson(successes, total) == pytest.approx(tuple(expected))


def test_thirteen_passes_of_sixteen_give_the_documented_interval():
    assert mean_interval(np.array([1.0] * 13 + [0.0] * 3), RATE) == pytest.approx((0.57, 0.93), abs=0.005)


def test_three_lost_of_sixteen_give_the_documented_interval():
    after = np.array([1.0] * 13 + [0.0] * 3)
    assert difference_interval(np.ones(16), after, RATE) == pytest.approx((-0.43, 0.04), abs=0.005)


@pytest.mark.parametrize(("gained", "lost", "total"), [(0, 3, 16), (2, 9, 50), (40, 25, 500), (7, 0, 20), (4, 4, 12)])
def test_tangos_ends_are_where_the_score_test_just_rejects(gained, lost, total):
    for delta, z in zip(tango(gained, lost, total), (1.959964, -1.959964), strict=True):
        # The likeliest rate of losses given this delta, found by search and not by Tango's closed form.
        def surprise(rate, delta=delta):
            return -stats.multinomial.logpmf(
                [gained, lost, total - gained - lost], total, [rate + delta, rate, 1 - 2 * rate - delta]
            )

        bounds = (max(0, -delta), (1 - delta) / 2)
        rate = optimize.minimize_scalar(surprise, bounds=bounds, options={"xatol": 1e-10}).x
        variance = total * (2 * rate + delta - delta**2)
        assert (gained - lost - total * delta) / math.sqrt(variance) == pytest.approx(z, abs=1e-4)


def test_with_no_change_tangos_ends_are_z_squared_over_n_plus_z_squared():
    assert tango(0, 0, 16) == pytest.approx((-3.841459 / 19.841459, 3.841459 / 19.841459))


@pytest.mark.parametrize("degrees", [1, 2.5, 15, 499])
def test_the_t_quantile_agrees_with_scipy(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees))


def test_a_metric_with_no_upper_end_gets_t_intervals_with_room_for_a_long_tail():
    before, after = np.random.default_rng(0).gamma(9, 100, (2, 20))
    further = [*before, 1.5 * before.max() - 0.5 * np.median(before)]
    low, high = (stats.ttest_1samp(values, 0).confidence_interval() for values in (before, further))
    assert mean_interval(before, LATENCY) == pytest.approx((low.low, high.high))
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert difference_interval(before, after, LATENCY) == pytest.approx(tuple(expected))


def test_scores_get_the_t_interval_of_the_sample_with_both_ends_of_the_scale_added():
    scores = [3.0, 4, 4, 5, 2, 4, 3, 4]
    expected = stats.ttest_1samp([*scores, 1, 5], 0).confidence_interval()
    assert mean_interval(np.array(scores), STARS) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("size", [1, 2, 16])
@pytest.mark.parametrize("one_group", [False, True])
@pytest.mark.parametrize(
    ("measure", "value"), [(RATE, 0), (RATE, 1), (RATE, 0.3), (STARS, 5), (STARS, 4), (LATENCY, 0), (LATENCY, 120.1)]
)
def test_a_tiny_or_constant_sample_has_a_wide_interval(size, one_group, measure, value):
    values, clusters = np.full(size, float(value)), np.zeros(size, np.int64) if one_group else None
    least = 0.1 * (measure.span or value or 1)
    assert width(mean_interval(values, measure, clusters)) > least
    assert width(difference_interval(values, values, measure, clusters)) > least


def test_copies_of_a_case_within_its_group_add_no_certainty():
    before, after = np.random.default_rng(1).uniform(1, 5, (2, 12))
    groups = np.repeat(np.arange(12), 10)
    assert mean_interval(before[groups], STARS, groups) == pytest.approx(mean_interval(before, STARS))
    assert difference_interval(before[groups], after[groups], STARS, groups) == pytest.approx(
        difference_interval(before, after, STARS)
    )
    assert width(mean_interval(before[groups], STARS)) < width(mean_interval(before, STARS)) / 2


def samples(count=300):
    random = np.random.default_rng(2)
    for _ in range(count):
        size, levels = int(random.integers(1, 40)), random.choice([1, 4, 1000])
        before, after = 1 + 4 * random.binomial(levels, random.random((2, 1)), (2, size)) / levels
        yield before, after, random.integers(0, 8, size) if random.random() < 0.4 else None


@pytest.mark.parametrize("measure", [STARS, LATENCY])
def test_an_interval_holds_its_estimate_and_stays_on_the_scale(measure):
    for before, after, clusters in samples():
        low, high = mean_interval(before, measure, clusters)
        assert measure.low <= low <= before.mean() <= high <= (measure.high or math.inf)
        assert low < high
        low, high = difference_interval(before, after, measure, clusters)
        assert -(measure.span or math.inf) <= low <= (after - before).mean() + 1e-12
        assert (after - before).mean() - 1e-12 <= high <= (measure.span or math.inf)


def test_swapping_the_sides_or_turning_the_scale_mirrors_the_interval():
    for before, after, clusters in samples():
        low, high = difference_interval(before, after, STARS, clusters)
        assert difference_interval(after, before, STARS, clusters) == pytest.approx((-high, -low))
        low, high = mean_interval(before, STARS, clusters)
        assert mean_interval(6 - before, STARS, clusters) == pytest.approx((6 - high, 6 - low))


def test_a_deltas_interval_leaves_out_zero_only_where_the_exact_test_does():
    pairs = [
        Paired("", STARS, rows, old, new, rows if groups is None else groups, rows, rows)
        for old, new, groups in samples()
        for rows in [np.arange(len(old))]
    ]
    clear = [pair for pair in pairs if not pair.ci[0] <= 0 <= pair.ci[1]]
    assert clear
    assert all(pair.p < 0.05 for pair in clear)
