import pytest
from made_up_runs import judgment, plan_with, record, scored_run

from markscheme.core.plan import MetricSpec
from markscheme.core.values import Attempt, Graded, Judgment
from markscheme.gate.gating import Gating
from markscheme.gate.outcomes import attempt_verdict, case_result
from markscheme.gate.score_table import ScoreTable
from markscheme.gate.summary import summarise


def summary_of(run):
    return summarise(Gating(run))


@pytest.mark.parametrize(
    ("letters", "verdict"), [("PP", "pass"), ("PF", "fail"), ("?F", "fail"), ("P?", "pending"), ("", "pending")]
)
def test_an_attempt_fails_on_any_fail_and_else_waits_on_any_unknown(letters, verdict):
    assert attempt_verdict(Attempt("a"), [judgment(letter) for letter in letters]) == verdict


def test_a_product_failure_fails_an_attempt_and_an_outage_leaves_it_pending():
    assert attempt_verdict(Attempt("", error="KeyError"), [judgment("P")]) == "fail"
    assert attempt_verdict(Attempt("", error="503", problem="server_unavailable"), []) == "pending"


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [("PPF", "pass"), ("PP?", "pass"), ("PPX", "fail"), ("PF?", "pending"), ("P", "pending"), ("FF?", "fail")],
)
def test_a_case_needs_k_passes_and_no_red_line(samples, verdict):
    assert case_result(record(samples), plan_with(n=3, k=2)).verdict == verdict


@pytest.mark.parametrize(("samples", "chance"), [("PPPF", 3 / 4 * 2 / 3), ("PPPP", 1), ("PFFF", 0), ("PPP?", None)])
def test_pass_k_is_the_chance_that_k_samples_all_pass(samples, chance):
    assert case_result(record(samples), plan_with(n=4, k=2)).values["pass^k"] == chance


def test_there_is_no_pass_k_without_repeats():
    assert "pass^k" not in case_result(record("P"), plan_with()).values


def test_a_persons_judgment_outranks_a_newer_one_from_a_model():
    history = [judgment("F", source="human"), judgment("P", source="model")]
    assert case_result(record([history]), plan_with()).verdict == "fail"
    assert case_result(record([history]), plan_with(), people=False).verdict == "pass"


def test_criteria_met_is_the_share_of_the_cases_own_graders_that_pass():
    own = [judgment("P", "R1"), judgment("F", "R2"), judgment("P", "R3"), judgment("F")]
    assert case_result(record([own]), plan_with()).values["criteria_met"] == pytest.approx(2 / 3)
    assert case_result(record([[*own, judgment("?", "R4")]]), plan_with()).values["criteria_met"] is None


def test_samples_are_averaged_within_a_case_first():
    metric = summary_of(scored_run(["PPPP", "F???"], plan_with(n=4))).metrics["check"]
    assert (metric.value, metric.scored) == (0.5, 2)


def test_errors_do_not_hide_in_the_mean():
    result = summary_of(scored_run("PPPP????", plan_with()))
    assert (result.verdict, result.metrics["pass_rate"].scored, result.metrics["pass_rate"].total) == (
        "inconclusive",
        4,
        8,
    )


def test_where_no_grader_decides_there_is_no_pass_rate():
    result = summary_of(
        scored_run([[[Judgment("stars", score=4)]]], plan_with(measures={"stars": MetricSpec(low=1, high=5)}))
    )
    assert (result.metrics["stars"].value, "pass_rate" in result.metrics) == (4, False)


@pytest.mark.parametrize(
    ("cases", "rule", "verdict"),
    [("PF", {}, "ok"), ("PX", {}, "regressed"), ("PF", {"min": 0.5}, "ok"), ("PF", {"min": 0.6}, "regressed")],
)
def test_a_run_alone_fails_only_on_a_red_line_or_a_missed_minimum(cases, rule, verdict):
    assert summary_of(scored_run(cases, plan_with(metrics={"pass_rate": rule}))).verdict == verdict


def test_cases_that_share_a_group_widen_the_runs_interval():
    cases, groups = "P" * 30 + "F" * 10, {at: {"group": str(at // 10)} for at in range(40)}
    alone, grouped = (
        summary_of(scored_run(cases, plan_with(), each)).metrics["pass_rate"].ci for each in (None, groups)
    )
    assert grouped[1] - grouped[0] > 2 * (alone[1] - alone[0])


def test_a_stored_sheet_gives_the_same_result():
    outage = [Graded(Attempt("", error="503", problem="server_unavailable"), [])]
    run = scored_run([*"PFX?", outage], plan_with(), {0: {"tags": ("a", "语气")}, 2: {"tags": ("a",), "group": "g"}})
    stored = type(run)(run.run, ScoreTable.from_bytes(run.table.to_bytes()))
    assert summary_of(stored) == summary_of(run)
