import numpy as np
import pytest
from scipy import stats

from markscheme.labels.blind_sample import corrected_mean

HUMAN = np.array([1.0] * 12 + [0.0] * 8)


def test_the_estimate_is_the_labels_mean_moved_by_how_the_sample_differs_from_the_rest():
    judged, rest = np.array([1.0] * 14 + [0.0] * 6), np.array([1.0] * 162 + [0.0] * 18)
    # The covariance is (12 - 20 * 0.6 * 0.7) / 19, and the judge's variance 200 * 0.88 * 0.12 / 199: a weight over 1.
    assert corrected_mean(HUMAN, judged, rest, 0, 1).value == pytest.approx(0.6 + 1 * (0.9 - 0.7))
    rest = np.array([1.0] * 86 + [0.0] * 94)
    weight = (3.6 / 19) / ((1 + 20 / 180) * 50 / 199)
    assert corrected_mean(HUMAN, judged, rest, 0, 1).value == pytest.approx(0.6 + weight * (86 / 180 - 0.7))


@pytest.mark.parametrize(
    ("judged", "rest"),
    [(np.ones(20), np.ones(500)), (1 - HUMAN, np.tile(HUMAN, 9)), (HUMAN, np.zeros(0))],
    ids=["always says yes", "always wrong", "every answer is labelled"],
)
def test_a_judge_that_adds_nothing_leaves_the_labels_own_wilson_interval(judged, rest):
    result = corrected_mean(HUMAN, judged, rest, 0, 1)
    assert result.value == pytest.approx(0.6)
    assert result.ci == pytest.approx(tuple(stats.binomtest(12, 20).proportion_ci(method="wilson")))


def test_a_judge_with_no_error_in_twenty_labels_is_not_taken_to_be_perfect():
    low, high = corrected_mean(HUMAN, HUMAN, np.tile(HUMAN, 5000), 0, 1).ci
    assert 0.15 < high - low < 0.25


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (1, 5), (-4, 4)])
def test_the_interval_holds_the_estimate_stays_on_the_scale_and_mirrors(low, high):
    random = np.random.default_rng(0)
    for _ in range(200):
        human = low + random.binomial(high - low, random.choice([0, 0.5, 0.9, 1]), 60).astype(float)
        judge = np.where(random.random(60) < random.random(), human, random.integers(low, high + 1, 60))
        parts = human[:10], judge[:10], judge[10:]
        result = corrected_mean(*parts, low, high)
        assert low <= result.ci[0] <= result.value <= result.ci[1] <= high
        assert result.ci[0] < result.ci[1]
        mirrored = corrected_mean(*(low + high - part for part in parts), low, high)
        assert mirrored.ci == pytest.approx((low + high - result.ci[1], low + high - result.ci[0]))
