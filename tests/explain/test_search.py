"""The search behind `blame` and `audit --prompt`, and the test behind `history`, on made-up systems."""

import numpy as np
import pytest

from benchmarks import explanations as sim
from markscheme.explain.cause_search import AUDIT_CASE_LEVEL
from markscheme.stats.slide import largest_slide


def test_every_change_that_breaks_a_steady_case_is_found_and_no_other():
    needs = [{0}, {3, 19}, set(), {3}, {5, 6, 7}]
    system = sim.System(np.array([1, 1, 1, 1, 1, 0.0]), 0, [*needs, set()])
    named, _ = sim.searched(np.random.default_rng(0), system, range(6), 20, AUDIT_CASE_LEVEL)
    assert named == {0: {0}, 3: {1, 3}, 19: {1}, 5: {4}, 6: {4}, 7: {4}}


def test_an_audit_of_noisy_cases_meets_its_targets():
    figures = sim.audits(np.random.default_rng(1), 5, sim.few_cases_each)
    assert figures["found"] >= 0.9
    assert figures["others"] <= 0.05
    assert figures["answers"] < 1500


def test_blame_names_the_harmful_edit_and_seldom_one_that_is_not():
    random = np.random.default_rng(2)
    assert [sim.blamed(random, edit)[0] for edit in (0, 4, 9)] == [{0}, {4}, {9}]
    assert sum(bool(sim.blamed(random, None)[0]) for _ in range(40)) <= 2


def test_five_cases_lost_one_at_a_time_are_a_slide_and_four_are_not():
    values = np.ones((60, 8))
    for case in range(5):
        values[case, 3 + case :] = 0
    found = largest_slide(values)
    assert (found.start, found.stop, found.rows) == (1, 3, [0, 1, 2, 3, 4])
    assert (found.before, found.after, found.p) == pytest.approx((1, 55 / 60, 1 / 32))
    assert largest_slide(values[:, :-1]) is None
    assert largest_slide(values, clusters=np.arange(60) // 2) is None  # they are then three pieces of evidence
    assert largest_slide(1 - values) is None


def test_choosing_the_best_stretch_of_a_steady_system_seldom_gives_a_slide():
    random = np.random.default_rng(3)
    assert sum(sim.slides(random, random.beta(4, 1, 50), 0, 1) for _ in range(200)) <= 10
