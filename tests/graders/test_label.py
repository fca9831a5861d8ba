"""The `label` check: its confusion matrix, and macro-F1 as a gated metric."""

import numpy as np
import pytest

import markscheme

INTENT = {"intent": {"check": "label"}}


def classify(folder, expected, graders=INTENT, gate=None, **given):
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": label} for n, label in enumerate(expected)]
    variants = {
        name: folder.recorded(name, {f"c{n}": label for n, label in enumerate(labels)})
        for name, labels in given.items()
    }
    folder.eval(cases, variants=variants, graders=graders, gate=gate or {})
    return markscheme.run()


def test_the_matrix_and_each_classs_figures(folder):
    (run,) = classify(folder, "aaabbc", main=["a", " a\n", "b", "b", "", "a"]).runs
    classes = run.classes["intent"]
    assert {name: item.given for name, item in classes.items()} == {
        "a": {"a": 2, "b": 1},
        "b": {"b": 1, "": 1},
        "c": {"a": 1},
    }
    assert [(item.precision, item.recall) for item in classes.values()] == [(2 / 3, 2 / 3), (0.5, 0.5), (None, 0)]
    assert run.metrics["intent.macro_f1"].value == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    assert "intent: expected ↓, given →" in folder.cli("run").out


def test_an_answer_that_is_no_label_is_a_miss_and_no_class(folder):
    (run,) = classify(folder, "aaabbb", main=["a", "a", "It may be junk", "b", "b", "Hard to say"]).runs
    assert run.metrics["intent.macro_f1"].value == pytest.approx(0.8)


@pytest.mark.frameworks
@pytest.mark.parametrize("seed", range(8))
def test_the_figures_equal_scikit_learns(folder, seed):
    from sklearn import metrics

    random = np.random.default_rng(seed)
    size = int(random.integers(1, 60))
    expected = random.choice(["a", "b", "c", "退款"], size, p=[0.6, 0.25, 0.1, 0.05]).tolist()
    old, new = (
        [label if random.random() < 0.6 else str(random.choice(["a", "b", "x", ""])) for label in expected]
        for _ in range(2)
    )
    result = classify(folder, expected, old=old, new=new)
    change = result.comparisons[0].metrics["intent.macro_f1"]
    for run, given, compared in zip(result.runs, (old, new), (change.baseline, change.candidate), strict=True):
        macro = metrics.f1_score(expected, given, labels=sorted(set(expected)), average="macro")
        assert (run.metrics["intent.macro_f1"].value, compared) == pytest.approx((macro, macro))
        classes = run.classes["intent"]
        theirs = metrics.precision_recall_fscore_support(expected, given, labels=list(classes), zero_division=0)
        ours = [(item.precision or 0, item.recall, item.f1, item.support) for item in classes.values()]
        assert np.allclose(np.transpose(ours), theirs)


def test_losing_a_rare_class_fails_the_gate_where_accuracy_hardly_moves(folder):
    expected = ["common"] * 197 + ["rare"] * 3
    (comparison,) = classify(folder, expected, old=expected, new=["common"] * 200).comparisons
    assert (comparison.verdict, comparison.metrics["intent"].regressed) == ("regressed", False)
    change = comparison.metrics["intent.macro_f1"]
    assert (change.regressed, change.candidate) == (True, pytest.approx(197 / 397))
    assert change.p == pytest.approx(2 / 2**3, abs=0.03)


def test_a_perfect_score_on_a_few_cases_still_has_an_interval(folder):
    (run,) = classify(folder, "aabb", main="aabb").runs
    assert run.metrics["intent.macro_f1"].ci == pytest.approx(run.metrics["intent"].ci)


def test_macro_f1_takes_a_minimum_and_an_accepted_loss(folder):
    expected, new = ["common"] * 9 + ["rare"], ["common"] * 10
    assert classify(folder, expected, gate={"metrics": {"intent.macro_f1": {"min": 0.8}}}, new=new).exit_code == 1
    assert classify(folder, expected, gate={"accept": {"c9": "Retired."}}, old=expected, new=new).exit_code == 0


@pytest.mark.parametrize(("lasting", "verdict"), [(True, "regressed"), (False, "ok")])
def test_a_drop_in_macro_f1_is_confirmed_by_resampling(folder, server, lasting, verdict):
    def reply(request):
        first = [item.user for item in server.to("new")].count("rare") == 1
        wrong = request.model == "new" and request.user == "rare" and (first or lasting)
        return "rare" if request.user == "rare" and not wrong else "common"

    server.reply = reply
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": "common"} for n in range(59)]
    variants = {"old": server.model("old"), "new": server.model("new")}
    folder.eval([*cases, {"id": "rare", "input": "rare", "expected": "rare"}], variants=variants, graders=INTENT)
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.retries.cases) == (verdict, ["rare"])
