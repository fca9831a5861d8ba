import pytest
from made_up_runs import compared, judgment, plan_with, scored_run

from markscheme.core.plan import MetricSpec
from markscheme.core.values import Attempt, Graded, Judgment
from markscheme.gate.compare import comparison
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating


def tagged(*tags):
    return {at: {"tags": (tag,)} for at, tag in enumerate(tags)}


def test_a_collapse_is_listed_as_worse_though_the_case_failed_before_too():
    result = compared(["P" * 8 + "FF", "P" * 10], ["F" * 10, "P" * 10], plan_with(n=10, k=9))
    assert (result.worse, result.newly_failing, result.metrics["pass_rate"].delta) == (["c0"], [], 0)


def test_a_gain_in_one_metric_does_not_excuse_a_drop_in_another():
    plan = plan_with(measures={"check": MetricSpec(), "stars": MetricSpec(low=1, high=5)})
    old, new = ([[[judgment(letter), Judgment("stars", score=stars)]]] * 10 for letter, stars in (("F", 5), ("P", 4)))
    result = compared(old, new, plan)
    assert (result.verdict, result.metrics["stars"].regressed, result.metrics["check"].regressed) == (
        "regressed",
        True,
        False,
    )
    assert result.metrics["stars"].tolerance == pytest.approx(0.08)


def test_a_drop_of_exactly_the_tolerance_is_allowed():
    assert compared("P" * 50, "F" + "P" * 49).verdict == "ok"
    assert compared("P" * 49, "F" + "P" * 48).verdict == "regressed"


def test_only_a_newly_crossed_red_line_is_a_regression():
    assert compared("XP", "XP").verdict == "ok"
    result = compared("FP", "XP")
    assert (result.verdict, result.new_red_lines) == ("regressed", ["c0"])


def test_low_coverage_is_inconclusive_unless_something_is_known_to_have_regressed():
    assert compared("PPPP", "PPP?").verdict == "inconclusive"
    assert compared("PPPP", "FPP?").verdict == "regressed"


def test_only_cases_scored_on_both_sides_are_compared():
    change = compared("?PPF", "FPP?").metrics["pass_rate"]
    assert (change.baseline, change.candidate, change.scored, change.total) == (1, 1, 2, 4)


def test_cases_are_paired_by_id_and_those_added_removed_or_edited_are_left_out():
    details = {0: {"id": "c1"}, 1: {"id": "c0"}, 2: {"input": "reworded"}, 3: {"id": "extra"}}
    candidate = scored_run("FPFF", plan_with(), details)
    result = comparison(Gating(candidate, RunComparer(scored_run("PFPP", plan_with(), variant="old"), candidate)))
    assert (result.added, result.removed, result.edited) == (["extra"], ["c3"], ["c2"])
    assert (result.paired, result.newly_failing, result.verdict) == (2, [], "ok")


def test_a_group_that_breaks_is_one_piece_of_evidence():
    old, new = "P" * 16, "F" * 8 + "P" * 8
    assert compared(old, new).metrics["pass_rate"].p == 2 / 2**8
    groups = {at: {"group": str(at // 4)} for at in range(16)}
    assert compared(old, new, details=groups).metrics["pass_rate"].p == 0.5


@pytest.mark.parametrize("answer", ["a" * 50, "a" * 150])
def test_a_metric_that_is_only_shown_may_move_neither_way_once_it_has_a_tolerance(answer):
    old, new = ([[Graded(Attempt(text), [judgment("P")])]] * 8 for text in ("a" * 100, answer))
    assert compared(old, new).verdict == "ok"
    assert compared(old, new, plan_with(metrics={"avg_length": {"tolerance": 20}})).verdict == "regressed"


def test_the_worst_tag_fell_most_and_among_equals_has_more_cases():
    result = compared("P" * 9, "FPFFPPFPP", details=tagged(*"aabbbbccc"))
    assert ([tag.tag for tag in result.tags], result.worst_tag) == (["b", "a", "c"], "b")


def test_there_is_no_worst_tag_where_none_fell():
    assert compared("PF", "PP", details=tagged(*"ab")).worst_tag is None


def test_tags_p_values_are_corrected_by_holms_method():
    tags = compared("P" * 11, "F" * 10 + "P", details=tagged(*"aaaaaabbbbc")).tags
    assert [tag.p for tag in tags] == pytest.approx([1 / 32, 1 / 8, 1])
    assert [tag.p_holm for tag in tags] == pytest.approx([3 / 32, 2 / 8, 1])


def test_where_no_grader_decides_tags_are_ranked_by_the_metric_that_fell_most():
    def cases(*scores):
        return [[[Judgment("tone", score=tone), Judgment("stars", score=stars)]] for tone, stars in scores]

    plan = plan_with(measures={"stars": MetricSpec(low=1, high=5), "tone": MetricSpec()})
    result = compared(cases((1, 5), (1, 5)), cases((1, 4), (0.4, 5)), plan, tagged(*"ab"))
    assert (result.worst_tag, result.tags[0].metric) == ("b", "tone")
