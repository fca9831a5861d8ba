from itertools import product

import pytest
from made_up_runs import plan_with

from markscheme.core.plan import MetricSpec
from markscheme.gate.sequential import EarlyStop, shuffle_key

LOST, SAME, GAINED = (({"check": old}, {"check": new}) for old, new in ((1, 0), (1, 1), (0, 1)))


def stop(pairs, plan=None):
    """The metric that stopped the run, and after how many cases."""
    test = EarlyStop(plan or plan_with())
    return next(((metric, seen) for seen, pair in enumerate(pairs, 1) if (metric := test.add([pair]))), None)


def test_a_collapse_is_stopped_within_ten_cases():
    metric, seen = stop([LOST] * 40)
    assert metric == "check"
    assert 5 <= seen <= 10  # four straight losses have a chance of 1 in 16, so no valid test stops sooner


def test_under_one_in_twenty_of_all_equally_likely_runs_is_stopped():
    plan = plan_with(tolerance=0)
    stopped = [stop(pairs, plan) is not None for pairs in product((LOST, GAINED), repeat=11)]
    assert 0 < sum(stopped) / len(stopped) < 0.05


@pytest.mark.parametrize("pair", [SAME, GAINED, ({"check": 1}, {"check": None}), ({}, {})])
def test_a_run_that_is_no_worse_is_never_stopped(pair):
    assert stop([pair] * 3000) is None


def test_a_real_drop_within_the_tolerance_is_never_stopped():
    pairs = ([LOST] + [SAME] * 99) * 40
    assert stop(pairs) is None
    assert stop(pairs, plan_with(tolerance=0)) is not None


def test_a_rise_is_the_loss_where_lower_is_better():
    plan = plan_with(measures={"check": MetricSpec(direction="lower")})
    assert stop([LOST] * 40, plan) is None
    assert stop([GAINED] * 40, plan)[0] == "check"


def test_the_metric_that_fell_is_the_one_named():
    plan = plan_with(measures={"check": MetricSpec(), "stars": MetricSpec(low=1, high=5)})
    assert stop([({"check": 0, "stars": 5}, {"check": 1, "stars": 3})] * 40, plan)[0] == "stars"


def test_a_group_is_one_bet():
    assert EarlyStop(plan_with()).add([LOST] * 100) is None


def test_small_groups_that_lose_do_not_stop_a_run_whose_cases_gain_on_the_whole():
    test = EarlyStop(plan_with())
    assert [test.add(group) for group in [[GAINED] * 100] + [[LOST]] * 50] == [None] * 51


def test_the_order_is_shuffled_by_the_seed():
    cases = [f"case {number:02}" for number in range(30)]
    first, again, other = (sorted(cases, key=lambda case: shuffle_key(case, seed)) for seed in (0, 0, 1))
    assert cases != first == again != other
