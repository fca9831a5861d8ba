"""The gate's one procedure, on made-up runs whose resamples are known."""

import json
from random import Random

import numpy as np
import pytest
from made_up_runs import compared, decided, gating, judgment, plan_with, resampled

from markscheme.core.plan import MetricSpec
from markscheme.core.resampling import Resampling
from markscheme.core.values import Attempt, Graded, Judgment
from markscheme.gate.compare import comparison
from markscheme.gate.procedure import Question, decide
from markscheme.gate.resamples import Resamples
from markscheme.gate.rules import apply_rules
from markscheme.gate.summary import summarise

PASSING = "P" * 16
THREE_BROKEN = "FFF" + "P" * 13
SCORES = {f"score{number}": MetricSpec() for number in range(4)}
STARS = {"stars": MetricSpec(low=1, high=5)}
SETTINGS = {
    "tolerance": 0.1,
    "detect": 0.05,
    "min_coverage": 0.5,
    "tags": {"a": {"tolerance": 0}},
    "metrics": {"pass_rate": {"min": 0.5}},
}


def six_metrics(check, scores):
    """One sample that gives `pass_rate`, `check` and four scores."""
    return [[judgment(check), *(Judgment(name, score=score) for name, score in zip(SCORES, scores, strict=True))]]


def stars(score, **attempt):
    return [Graded(Attempt(**{"answer": "an answer", **attempt}), [Judgment("stars", score=score)])]


def before_any_resample(old, new, **record):
    first = gating(old, new)
    return first.anew(Resamples(Resampling(rounds=8, **record), len(first.table)))


def test_the_cases_that_fell_are_sampled_again_first():
    step = before_any_resample("PPPFFP", "FFFPFP")
    apply_rules(step)
    assert step.wanted == ({0: 1, 1: 1, 2: 1}, {0: 1, 1: 1, 2: 1})


@pytest.mark.parametrize("cases", [1, 16, 60, 1000])
def test_one_case_that_fails_every_time_is_a_regression_in_a_suite_of_any_size(cases):
    result = decided("P" * cases, "F" + "P" * (cases - 1))
    assert (result.verdict, result.retries.cases, result.retries.broke) == ("regressed", ["c0"], ["c0"])


@pytest.mark.parametrize(
    ("metrics", "is_noisy", "outcome", "wanted"),
    [(1, True, "worse", {}), (6, False, "worse", {}), (6, True, "unclear", {0: 7})],
)
def test_a_case_needs_more_resamples_where_several_metrics_are_noisy(metrics, is_noisy, outcome, wanted):
    old = np.ones((16, 6))
    new = np.ones((16, 6))
    new[0] = 0
    old[1, 3] = new[1, 3] = 0 if is_noisy else 1
    rows = np.arange(16)
    decision = decide(Question(old, new, np.full(16, 5), 16, rows, rows, detect=0.1, tests=metrics))
    assert (decision.outcome, decision.wanted) == (outcome, wanted)


def test_a_written_tolerance_is_honoured():
    verdicts = [decided("P" * 50, ("F" * lost).ljust(50, "P"), plan_with(tolerance=0.04)).verdict for lost in (2, 3)]
    assert verdicts == ["ok", "regressed"]


def test_where_nothing_fell_nothing_is_sampled_and_ok_states_what_so_few_cases_rule_out():
    result = decided("PPPP", "PPPP")
    assert (result.verdict, result.retries) == ("ok", None)
    assert result.findings[0] == "With 4 cases, a drop in pass_rate of 27 points or more is ruled out."


def test_a_written_detect_is_drawn_for_until_it_is_ruled_out():
    noisy = ["PF"] * 8 + ["P"] * 8
    assert decided(PASSING, PASSING, plan_with(), (noisy, noisy)).verdict == "ok"
    result = decided(PASSING, PASSING, plan_with(detect=0.01), (noisy, noisy))
    assert (result.verdict, result.retries.each) == ("inconclusive", 8)


def test_cases_with_the_same_requests_and_answers_are_never_sampled_again():
    def attempt(letter, requests):
        return [Graded(Attempt(letter, requests=requests), [judgment(letter)])]

    same = [attempt("P", f"r{number}") for number in range(15)]
    assert decided(same, same, plan_with(detect=0.01)).summary.startswith("Nothing changed")
    result = decided([attempt("P", "old"), *same], [attempt("F", "new"), *same], again=("P", ["PPF"]))
    assert result.retries.cases == ["c0"]


def test_without_resamples_the_threshold_decides_and_says_how_weak_the_evidence_is():
    result = compared(PASSING, THREE_BROKEN)
    assert result.verdict == "regressed"
    assert "weak, and could be chance (p = 0.25)" in result.findings[0]


def test_the_same_broken_cases_are_told_once_with_the_evidence_that_decided():
    good = six_metrics("P", [1, 1, 1, 1])
    broken = [six_metrics("F", scores) for scores in ([0, 1, 0.5, 0], [0, 0.2, 1, 0.1], [1, 0, 0.3, 0.4])]
    result = decided([good] * 16, broken + [good] * 13, plan_with(measures={"check": MetricSpec(), **SCORES}))
    assert [result.summary, *result.findings] == [
        "3 cases broke and stayed broken in 5 of 5 resamples: c0, c1, c2.",
        "On those, the baseline passed 15 of 15 resamples, and the candidate 0 of 15 (p < 0.001).",
    ]
    evidence = [change.evidence for change in result.metrics.values() if change.regressed]
    assert evidence == ["3 cases broke, p < 0.001", "the same cases", *["2 of those cases"] * 3, "the same cases"]


@pytest.mark.parametrize("fixed", [1, 2, 4, 7])
def test_a_loss_is_tolerated_only_if_as_many_gains_match_it(fixed):
    old = ("P" * (fixed + 1) + "F" * fixed).ljust(16, "P")
    assert decided(old, ("F" * (fixed + 1)).ljust(16, "P")).verdict == "regressed"
    traded = decided(old, ("F" * fixed).ljust(16, "P"))
    assert (traded.verdict, traded.metrics["pass_rate"].standing) == ("ok", "traded")


@pytest.mark.parametrize(("lost", "gained", "verdict"), [(1, 0, "regressed"), (6, 2, "ok"), (12, 4, "regressed")])
def test_a_judges_losses_must_outnumber_its_gains_by_more_than_chance(lost, gained, verdict):
    old = ("p" * lost + "f" * gained).ljust(60, "p")
    assert decided(old, ("f" * lost).ljust(60, "p")).verdict == verdict


@pytest.mark.parametrize("fell", [3, 7, 16])
def test_a_drop_that_does_not_come_back_is_noise_and_resamples_enter_no_metric(fell):
    result = decided(PASSING, ("F" * fell).ljust(16, "P"), again=(PASSING, PASSING))
    change = result.metrics["pass_rate"]
    assert (result.verdict, change.standing, change.candidate) == ("ok", "noise", 1 - fell / 16)


def test_a_drop_that_is_spread_over_many_cases_is_shown_by_rounds():
    one_in_four = [("FPPP" * 2)[number % 4 :][:4] for number in range(100)]
    result = decided("P" * 100, [samples[-1] for samples in one_in_four], again=("P" * 100, one_in_four))
    assert (result.verdict, result.retries.broke) == ("regressed", [])
    assert result.summary == (
        "25 cases newly fail, and pass_rate fell by 25 points. It was 25 points worse in 1 round of resamples too "
        "(p < 0.001)."
    )


def test_a_small_drop_in_every_score_is_a_regression():
    assert decided([stars(4)] * 30, [stars(3.9)] * 30, plan_with(measures=STARS)).verdict == "regressed"


def test_a_case_that_crashes_is_a_regression_where_the_graders_give_only_scores():
    result = decided(
        [stars(1)] * 60, [stars(1, answer="", error="KeyError")] + [stars(1)] * 59, plan_with(measures=STARS)
    )
    assert (result.verdict, result.metrics["error_rate"].regressed, result.newly_failing) == ("regressed", True, ["c0"])


def test_resamples_that_could_not_be_scored_do_not_clear_a_drop():
    assert decided(PASSING, THREE_BROKEN, again=(PASSING, "?" * 16)).verdict == "inconclusive"


@pytest.mark.parametrize(("again", "verdict"), [("?", "inconclusive"), ("P", "ok")])
def test_a_case_that_is_newly_pending_is_sampled_again(again, verdict):
    assert decided("P" * 100, "?" + "P" * 99, again=("P" * 100, again + "P" * 99)).verdict == verdict


def test_a_job_that_was_stopped_in_its_rounds_is_inconclusive_with_what_is_known():
    result = comparison(before_any_resample(PASSING, THREE_BROKEN))
    assert (result.verdict, result.summary) == (
        "inconclusive",
        "pass_rate fell by 18.8 points, and the resamples that would show it were not all drawn.",
    )


def test_what_the_job_before_failed_on_is_sampled_though_the_first_attempts_pass():
    again = PASSING, "F" + "P" * 15
    assert decided(PASSING, PASSING, again=again).verdict == "ok"
    assert decided(PASSING, PASSING, again=again, suspects=["c0"]).verdict == "regressed"
    assert decided(PASSING, PASSING, again=(PASSING, ["PF"] * 16), suspected=True).verdict == "regressed"
    assert decided(PASSING, PASSING, suspects=["c0"], suspected=True).verdict == "ok"


def test_a_rise_in_a_metric_where_lower_is_better_is_a_drop():
    fast, slow = ([Graded(Attempt("a", latency_ms=ms), [judgment("P")])] for ms in (100, 900))
    plan = plan_with(metrics={"avg_latency_ms": {"tolerance": 50}})
    assert decided([fast] * 8, [slow] * 2 + [fast] * 6, plan).metrics["avg_latency_ms"].standing == "reproduced"
    assert decided([slow] * 2 + [fast] * 6, [fast] * 8, plan).verdict == "ok"


@pytest.mark.parametrize(
    ("before", "after", "said"), [(100, 150, ["Latency rose by 50%, from 100 to 150 ms."]), (0.02, 1.4, [])]
)
def test_the_headline_gives_a_change_of_latency_unless_both_sides_answer_at_once(before, after, said):
    old, new = ([Graded(Attempt("a", latency_ms=ms), [judgment("P")])] for ms in (before, after))
    findings = decided([old] * 8, [new] * 8, plan_with()).findings
    assert [finding for finding in findings if "Latency" in finding] == said


@pytest.mark.parametrize(
    ("first", "again", "verdict"), [(15, 17, "ok"), (16, 16, "ok"), (15, 15, "regressed"), (17, 12, "regressed")]
)
def test_a_minimum_is_not_decided_by_one_draw(first, again, verdict):
    plan = plan_with(metrics={"pass_rate": {"min": 0.8}})
    later = None, ("P" * again).ljust(20, "F")
    assert summarise(resampled(gating(None, ("P" * first).ljust(20, "F"), plan), later)).verdict == verdict


def test_a_minimum_on_k_of_n_is_decided_by_whole_sets_of_resamples():
    plan = plan_with(n=3, k=2, metrics={"pass_rate": {"min": 0.9}})
    first = gating(None, ["PFF"] * 3 + ["PPF"] * 7, plan)
    assert summarise(resampled(first, (None, ["PPF"] * 10))).verdict == "ok"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [("P", "X", "regressed"), ("P", "XPP", "regressed"), ("PPX", "XPP", "ok"), ("P", "P", "ok")],
)
def test_a_crossing_of_a_red_line_is_a_regression_if_it_repeats_and_else_is_shown_first(old, new, verdict):
    result = decided(PASSING, "X" + "P" * 15, plan_with(tolerance=1), ([old, *"P" * 15], [new, *"P" * 15]))
    assert (result.verdict, "crossed a red line" in result.summary) == (verdict, True)


def test_a_red_line_is_not_traded_for_another_case_or_another_line():
    assert decided("XPP", "PXP").verdict == "regressed"
    plan = plan_with(measures={"a": MetricSpec(), "b": MetricSpec()}, tolerance=1)
    old, new = ([[[judgment(a, "a"), judgment(b, "b")]]] for a, b in ("XP", "PX"))
    assert decided(old, new, plan).new_red_lines == ["c0"]


def test_a_judged_red_line_that_moved_both_ways_is_shown_first_and_fails_only_beyond_chance():
    result = decided("xx" + "p" * 30, "ppxxx" + "p" * 27)
    assert (result.verdict, result.summary.startswith("3 cases crossed a red line: c2, c3, c4.")) == ("ok", True)
    assert decided("p" * 32, "x" + "p" * 31).new_red_lines == ["c0"]
    assert len(decided("xx" + "p" * 30, "pp" + "x" * 12 + "p" * 18).new_red_lines) == 12


@pytest.mark.parametrize(("spares", "verdict"), [(0, "regressed"), (1, "inconclusive"), (4, "regressed")])
def test_a_broken_case_is_never_ok_however_few_spares_the_baseline_has(spares, verdict):
    assert decided("P" * 200, "F" + "P" * 199, baseline_most=spares).verdict == verdict


def test_with_red_lines_any_one_crossing_fails_whatever_the_baseline_does():
    assert decided("XP", "XP").verdict == "ok"
    assert decided("XP", "XP", plan_with(red_lines="any")).new_red_lines == ["c0"]


@pytest.mark.parametrize(
    ("key", "verdict"), [("c0", "ok"), ("tag:old", "ok"), ("metric:check", "ok"), ("tag:other", "regressed")]
)
def test_a_loss_is_accepted_by_its_case_its_tag_or_its_metric(key, verdict):
    plan = plan_with(accept={key: "We dropped it."})
    assert decided(PASSING, "F" + "P" * 15, plan, details={0: {"tags": ("old",)}}).verdict == verdict


def test_an_early_stop_confirms_its_metric():
    result = comparison(before_any_resample(PASSING, THREE_BROKEN, stopped_on="pass_rate", stopped_after=16))
    assert (result.verdict, result.metrics["pass_rate"].standing) == ("regressed", "confirmed")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_any_runs_are_decided_and_a_steady_unchanged_system_never_regresses(seed):
    random = Random(seed)
    for _ in range(25):
        n = random.choice([1, 1, 3])
        cases = random.choice([1, 2, 5, 30])
        letters = random.choice(["PF", "PPPPPPF?", "PPPPPFX?", "ppppfx", "?"])
        gate = {key: value for key, value in SETTINGS.items() if random.random() < 0.3}
        details = {at: {"tags": ("ab"[at % 2],), "group": str(at // 2)} for at in range(cases)}
        old, new, *again = (["".join(random.choices(letters, k=k)) for _ in range(cases)] for k in (n, n, 7, 7))
        spares = random.choice([None, None, 0, 1, 4])
        result = decided(old, new, plan_with(n=n, **gate), again, details, baseline_most=spares)
        assert "not all drawn" not in result.summary
        assert result.verdict != "ok" or not any(change.regressed for change in result.metrics.values())
        assert "NaN" not in json.dumps(result.model_dump())

        steady = [samples[0] * n for samples in old]
        gate.pop("metrics", None)
        assert (
            decided(steady, steady, plan_with(n=n, **gate), None, details, baseline_most=spares).verdict != "regressed"
        )
