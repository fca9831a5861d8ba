import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from markscheme.core.plan import MetricSpec
from markscheme.labels.agreement import ComparedLabel, agreement

WICE = Path(__file__).parents[3] / "shared" / "data" / "wice.jsonl"
STARS = MetricSpec(low=1, high=5)


def label(case, judge, human, scale=None):
    return ComparedLabel(
        run="r",
        variant="v",
        case=str(case),
        sample=1,
        grader="g",
        reason="",
        judge_label=str(judge),
        human_label=str(human),
        judge_score=judge,
        human_score=human,
        judge_passed=None if scale else bool(judge),
        human_passed=None if scale else bool(human),
        gap=abs(judge - human) / (scale.span if scale else 1),
    )


def measured(judge, human, scale=None, cases=None):
    rows = zip(range(len(judge)) if cases is None else cases, judge, human, strict=True)
    return agreement("judge", "g", [label(*row, scale) for row in rows], 0, scale)


def test_verdicts_give_the_confusion_matrix_and_its_statistics():
    result = measured([1] * 50 + [0] * 50, [1] * 40 + [0] * 10 + [1] * 20 + [0] * 30)
    assert dict(result.confusion) == {"both_pass": 40, "both_fail": 30, "judge_too_lenient": 10, "judge_too_strict": 20}
    assert {name: found.value for name, found in result.statistics.items()} == pytest.approx(
        {"accuracy": 0.7, "kappa": (0.7 - 0.5) / 0.5, "balanced_accuracy": (40 / 60 + 30 / 40) / 2, "f1": 80 / 110}
    )
    assert result.statistics["accuracy"].ci == pytest.approx(
        tuple(stats.binomtest(70, 100).proportion_ci(method="wilson"))
    )
    assert (len(result.disagreements), result.useless) == (30, False)


@pytest.mark.parametrize(("always", "accuracy"), [(0, 0.78), (1, 0.22)])
def test_accuracy_does_not_flatter_a_judge_that_always_says_the_same(always, accuracy):
    result = measured([always] * 100, [0] * 78 + [1] * 22)
    assert result.statistics["accuracy"].value == pytest.approx(accuracy)
    assert (result.statistics["kappa"].value, result.statistics["balanced_accuracy"].value) == (0, 0.5)
    assert result.useless
    assert "no better than chance" in result.summary


def test_a_judge_that_guesses_is_nearly_always_flagged():
    guesses = (np.random.default_rng(0).random((100, 2, 60)) < 0.7).astype(int).tolist()
    assert sum(measured(judge, human).useless for judge, human in guesses) >= 93


def test_kappas_interval_usually_holds_the_truth():
    # Half the answers pass and the judge is right 85% of the time, so kappa is 0.7.
    random, held = np.random.default_rng(1), 0
    for _ in range(200):
        human = random.integers(0, 2, 40)
        low, high = measured((human ^ (random.random(40) < 0.15)).tolist(), human.tolist()).statistics["kappa"].ci
        held += low <= 0.7 <= high
    assert held >= 0.92 * 200


@pytest.mark.skipif(not WICE.exists(), reason="../shared/data/wice.jsonl is absent")
def test_gpt_4s_figures_on_wice_are_reproduced():
    rows = [row for row in map(json.loads, WICE.read_bytes().splitlines()) if row.get("judge_scores")]
    result = measured(
        [int(row["judge_scores"]["gpt-4-0613"] > 0.5) for row in rows],
        [int(row["label"] == "supported") for row in rows],
    )
    found = [result.statistics[name].value for name in ("accuracy", "f1", "kappa")]
    assert found == pytest.approx([0.77, 0.6102, 0.462], abs=5e-4)
    assert (result.labels, result.useless) == (100, False)


def test_scores_agree_with_scipy():
    random = np.random.default_rng(2)
    human = random.integers(1, 6, 50)
    judge = np.clip(human + random.integers(-2, 2, 50), 1, 5)
    found = measured(judge.tolist(), human.tolist(), STARS).statistics
    for name, method in (("spearman", stats.spearmanr), ("kendall", stats.kendalltau), ("pearson", stats.pearsonr)):
        assert found[name].value == pytest.approx(method(judge, human).statistic)
    assert found["pearson"].ci == pytest.approx(tuple(stats.pearsonr(judge, human).confidence_interval()))
    assert found["mae"].value == pytest.approx(np.abs(judge - human).mean())


def test_the_widest_gap_comes_first_and_then_the_lenient_judgment():
    result = measured([3, 2, 5, 1, 4], [3, 3, 4, 5, 4], STARS)
    assert [row.case for row in result.disagreements] == ["3", "2", "1"]


def test_more_labels_of_the_same_cases_do_not_narrow_the_interval_as_new_cases_would():
    judge, human = [1, 1, 1, 0, 0, 0, 1, 0] * 10, [1, 1, 1, 0, 0, 0, 0, 1] * 10
    repeated, new = (
        measured(judge, human, cases=cases).statistics["kappa"].ci for cases in (list(range(8)) * 10, None)
    )
    assert repeated[1] - repeated[0] > 2 * (new[1] - new[0])


def test_labels_that_are_all_the_same_do_not_condemn_a_judge():
    result = measured([1] * 10, [1] * 10)
    assert not result.useless
    assert "a good judge cannot be told from a bad one" in result.summary
    assert "kappa" not in result.statistics


def test_fails_of_two_kinds_and_no_pass_give_no_kappa():
    rows = [
        label(case, score, score).model_copy(update={"judge_passed": False, "human_passed": False})
        for case, score in enumerate([0, -1])
    ]
    assert "cannot tell a good judge from a bad one" in agreement("judge", "g", rows, 0, None).summary


@pytest.mark.parametrize(("scale", "levels"), [(None, (0, 2)), (STARS, (1, 6))])
def test_any_few_labels_give_finite_statistics_inside_intervals_with_a_width(scale, levels):
    random = np.random.default_rng(3)
    for size in [0, *random.integers(1, 9, 60)]:
        judge, human = random.integers(*levels, (2, size)).tolist()
        result = measured(judge, judge if random.random() < 0.3 else human, scale, random.integers(0, 9, size))
        assert result.labels == size
        for found in result.statistics.values():
            assert -1 <= found.ci[0] <= found.value <= found.ci[1] <= 4
            assert found.ci[0] < found.ci[1]
