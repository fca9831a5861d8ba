import pytest
from made_up_runs import compared, comparer, confirmation, confirmed, judgment, plan_with
from made_up_runs import result as result_of

from markscheme.core.plan import MetricSpec
from markscheme.core.resamples import Confirmation
from markscheme.core.values import Attempt, Graded, Judgment

PASSING, THREE_BROKEN = "P" * 16, "FFF" + "P" * 13
SCORES = {f"score{number}": MetricSpec() for number in range(4)}


def six_metrics(check, scores):
    """One sample that gives `pass_rate`, `check` and four scores."""
    return [[judgment(check), *(Judgment(name, score=score) for name, score in zip(SCORES, scores, strict=True))]]


def test_only_the_changed_cases_are_sampled_again():
    assessment = comparer("PPPFFP", "FFFPFP").assess(Confirmation())
    assert assessment.wanted == {"c0": 5, "c1": 5, "c2": 5, "c3": 5}


@pytest.mark.parametrize(
    ("new", "plan", "standing"),
    [
        (PASSING, plan_with(), "within"),
        (THREE_BROKEN, plan_with(tolerance=0.1875), "within"),
        ("F" * 8 + "P" * 8, plan_with(), "confirmed"),
        (THREE_BROKEN, plan_with(confirm=False), "threshold"),
        (THREE_BROKEN, plan_with(metrics={"check": {"min": 0.9}}), "threshold"),
        ("X" + "P" * 15, plan_with(confirm=False), "threshold"),
    ],
)
def test_nothing_is_sampled_again_where_the_verdict_is_known(new, plan, standing):
    result = confirmed(PASSING, new, plan)
    assert (result.retries, result.metrics["pass_rate"].standing) == (None, standing)
    assert result.verdict == ("ok" if standing == "within" else "regressed")


def test_without_fresh_samples_the_threshold_decides_and_says_how_weak_the_evidence_is():
    result = compared(PASSING, THREE_BROKEN)
    assert result.verdict == "regressed"
    assert "weak, and could be chance (p = 0.25)" in result.findings[0]


def test_three_cases_broken_for_good_are_named_at_the_first_look():
    good = six_metrics("P", [1, 1, 1, 1])
    broken = [six_metrics("F", scores) for scores in ([0, 1, 0.5, 0], [0, 0.2, 1, 0.1], [1, 0, 0.3, 0.4])]
    result = confirmed([good] * 16, broken + [good] * 13, plan_with(measures={"check": MetricSpec(), **SCORES}))
    assert result.verdict == "regressed"
    assert result.summary == "3 cases broke and stayed broken in 5 of 5 resamples: c0, c1, c2."
    assert [change.standing for change in result.metrics.values() if change.tolerance] == ["reproduced"] * 6


def test_one_case_broken_for_good_is_a_regression():
    assert confirmed(PASSING, "F" + "P" * 15).summary == "1 case broke and stayed broken in 5 of 5 resamples: c0."


def test_one_case_broken_for_good_on_six_metrics_is_a_regression():
    good, measures = six_metrics("P", [1, 1, 1, 1]), {"check": MetricSpec(high=2), **SCORES}
    broken = six_metrics("F", [0.1, 0.2, 0.3, 0.4])
    result = confirmed([good] * 16, [broken] + [good] * 15, plan_with(measures=measures))
    assert (result.verdict, result.retries.broke) == ("regressed", ["c0"])


@pytest.mark.parametrize("fixed", [1, 2, 4, 7])
def test_cases_fixed_for_good_do_not_make_a_lasting_loss_look_like_noise(fixed):
    old = ("P" * (fixed + 1) + "F" * fixed).ljust(16, "P")
    new = ("F" * (fixed + 1)).ljust(16, "P")
    result = confirmed(old, new)
    assert (result.verdict, result.retries.each) == ("regressed", 5)
    assert result.retries.broke == [f"c{at}" for at in range(fixed + 1)]


def test_a_drop_that_does_not_come_back_is_noise():
    result = confirmed(PASSING, THREE_BROKEN, again=(PASSING, PASSING))
    assert (result.verdict, result.metrics["pass_rate"].standing, result.retries.each) == ("ok", "noise", 5)
    assert "did not come back in 5 resamples of 3 changed cases" in result.summary
    assert "the smallest drop in pass_rate" in result.findings[0]


def test_fresh_samples_never_enter_the_metrics():
    change = confirmed(PASSING, THREE_BROKEN, again=(PASSING, PASSING)).metrics["pass_rate"]
    assert (change.baseline, change.candidate, change.p) == (1, 0.8125, 0.25)


def test_only_the_cases_that_broke_both_times_are_named():
    result = confirmed("PPPF" + "P" * 12, THREE_BROKEN, again=("PPPP", "FFPF"))
    assert result.retries.broke == ["c0", "c1"]


def test_a_drop_that_is_still_unclear_after_the_last_look_is_inconclusive():
    # Five fails in twenty against none: Fisher's test gives 0.024.
    result = confirmed(PASSING, "F" + "P" * 15, again=("P", ["FFFPP" + "FPPPP" + "FPPPP" + "PPPPP"]))
    assert (result.verdict, result.retries.each) == ("inconclusive", 20)


def test_resamples_that_could_not_be_scored_do_not_clear_a_drop():
    assert confirmed(PASSING, THREE_BROKEN, again=("PPP", "???")).verdict == "inconclusive"


def test_metrics_that_part_ways_in_the_resamples_share_the_chance_of_error():
    # All fall alike at first. Then one stays down, which at p = 0.004 would do if it were the only test.
    plan = plan_with(measures={"check": MetricSpec(), **SCORES})
    good, bad = six_metrics("P", [1, 1, 1, 1]), six_metrics("F", [0, 0, 0, 0])
    match = comparer([good] * 16, [bad] + [good] * 15, plan)
    fresh = six_metrics("P", [0, 1, 1, 1]) * 3 + six_metrics("P", [0, 0, 1, 1]) + six_metrics("P", [0, 0, 0, 1])
    assessment = match.assess(confirmation(match, [good], [fresh], {"c0": 5}))
    assert assessment.of("score0").p == pytest.approx(1 / 252)
    assert (assessment.of("score0").standing, assessment.wanted) == ("unclear", {"c0": 10})


def test_metrics_that_never_move_do_not_weaken_the_paired_test():
    good, bad = six_metrics("P", [1, 1, 1, 1]), six_metrics("F", [1, 1, 1, 1])
    match = comparer([good] * 16, [bad] * 8 + [good] * 8, plan_with(measures={"check": MetricSpec(), **SCORES}))
    assert match.assess(None).of("pass_rate").standing == "confirmed"


def test_a_rise_in_a_metric_where_lower_is_better_is_confirmed_too():
    fast, slow = ([Graded(Attempt("a", latency_ms=ms), [judgment("P")])] for ms in (100, 900))
    plan = plan_with(metrics={"avg_latency_ms": {"tolerance": 50}})
    assert confirmed([fast] * 8, [slow] * 2 + [fast] * 6, plan).metrics["avg_latency_ms"].standing == "reproduced"
    assert confirmed([slow] * 2 + [fast] * 6, [fast] * 8, plan).verdict == "ok"


def test_a_case_that_changed_after_the_resamples_is_not_cleared_by_them():
    match = comparer(PASSING, THREE_BROKEN)
    assert result_of(match, confirmation(match, PASSING, PASSING, {"c0": 5, "c1": 5})).verdict == "regressed"


def test_an_early_stop_confirms_its_metric():
    result = result_of(comparer(PASSING, THREE_BROKEN), Confirmation(stopped_on="pass_rate", stopped_after=16))
    assert (result.verdict, result.metrics["pass_rate"].standing) == ("regressed", "confirmed")
