import numpy as np
import pytest
from scipy import stats

from markscheme.stats.significance import discoveries, holm, paired_p, stratified_p


def changes(gained, lost, same=0):
    return np.array([1.0] * gained + [-1.0] * lost + [0.0] * same)


def sign_flip_p(differences):
    return stats.permutation_test((differences,), np.sum, permutation_type="samples", n_resamples=np.inf).pvalue


def test_three_lost_of_sixteen_is_weak_evidence():
    assert paired_p(changes(0, 3, 13)) == 0.25


def test_no_change_has_a_p_of_one():
    assert paired_p(np.zeros(5)) == 1
    assert paired_p(np.array([0.1 + 0.2 - 0.3] * 30)) == 1
    assert stratified_p([([1, 1], [1, 1]), ([], [0]), ([0.1 + 0.2] * 5, [0.3] * 5)]) == 1


@pytest.mark.parametrize(("gained", "lost"), [(0, 1), (1, 7), (5, 5), (23, 43), (10_400, 10_000)])
def test_on_passes_and_fails_the_paired_test_is_the_exact_mcnemar_test(gained, lost):
    assert paired_p(changes(gained, lost, 9)) == pytest.approx(stats.binomtest(gained, gained + lost).pvalue)


@pytest.mark.parametrize("levels", [4, 7, 10, 13])
def test_on_scores_the_paired_test_is_scipys_permutation_test(levels):
    random = np.random.default_rng(levels)
    for _ in range(10):
        steps = random.integers(-levels, levels // 2, 9)
        assert paired_p(steps / levels) == pytest.approx(sign_flip_p(steps))


def test_on_continuous_values_it_is_close_to_the_permutation_test():
    random = np.random.default_rng(0)
    few, many = random.normal(-0.6, 1, 12), random.normal(-0.04, 1, 2000)
    assert paired_p(few) == pytest.approx(sign_flip_p(few), rel=0.1)
    assert paired_p(many) == pytest.approx(stats.ttest_1samp(many, 0).pvalue, rel=0.1)


def test_one_outlier_does_not_hide_the_other_changes():
    slower = np.array([100.0] * 11 + [60_000.0])
    assert paired_p(slower) == pytest.approx(2 / 2**12)


def test_a_group_is_one_piece_of_evidence():
    assert paired_p(changes(0, 12)) < 0.001
    assert paired_p(changes(0, 12), np.repeat([0, 1, 2], 4)) == 0.25


@pytest.mark.parametrize(("old", "new"), [(5, 0), (4, 1), (3, 3), (1, 4), (5, 4)])
def test_on_one_case_the_retry_test_is_fishers(old, new):
    expected = stats.fisher_exact([[new, 5 - new], [old, 6 - old]], alternative="less").pvalue
    assert stratified_p([([1] * old + [0] * (6 - old), [1] * new + [0] * (5 - new))]) == pytest.approx(expected)


def test_on_several_cases_it_is_the_exact_permutation_test_within_each():
    strata = [([5, 4, 4], [2, 4, 3]), ([1, 2, 2], [1, 1]), ([5, 3], [4, 3, 1])]
    sums = np.zeros(1)
    for old, new in strata:
        each = stats.permutation_test((old, new), lambda _, drawn: drawn.sum(), n_resamples=np.inf).null_distribution
        sums = np.add.outer(sums, each).ravel()
    assert stratified_p(strata) == pytest.approx(np.mean(sums <= sum(sum(new) for _, new in strata)))


def test_on_many_continuous_cases_it_is_close_to_random_permutations():
    random = np.random.default_rng(1)
    pools = random.normal(0, 1, (60, 10)) - 0.12 * (np.arange(10) >= 5)
    shuffled = random.permuted(np.tile(pools, (5000, 1, 1)), axis=2)
    expected = np.mean(shuffled[:, :, 5:].sum(axis=(1, 2)) <= pools[:, 5:].sum())
    assert stratified_p([(pool[:5], pool[5:]) for pool in pools.tolist()]) == pytest.approx(expected, abs=0.015)


def test_a_p_value_is_a_chance_that_ignores_units_and_order():
    random = np.random.default_rng(2)
    for _ in range(100):
        differences = random.normal(random.normal(), 1, random.integers(1, 30)).round(random.integers(0, 3))
        p = paired_p(differences)
        assert 0 < p <= 1
        assert paired_p(-8 * differences[::-1]) == pytest.approx(p)
        strata = random.integers(0, 5, (random.integers(1, 5), 2, 4)).tolist()
        lower, higher = stratified_p(strata), stratified_p([(new, old) for old, new in strata])
        assert 0 < lower <= 1 <= lower + higher + 1e-9


def test_holm_multiplies_by_the_tests_left_and_keeps_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([]) == []


def test_discoveries_agree_with_scipys_false_discovery_control():
    random = np.random.default_rng(3)
    for _ in range(50):
        p_values = random.random(random.integers(1, 12)) ** 3
        expected = np.flatnonzero(stats.false_discovery_control(p_values) <= 0.1)
        assert discoveries(p_values.tolist(), 0.1) == expected.tolist()
