"""Several reviewers of one answer."""

import random

import pytest
from model_server import score, verdict

import markscheme
from markscheme.core.label import Label, current_labels
from markscheme.labels.agreement import people_alpha


@pytest.fixture(params=[None, "labels.jsonl"], ids=["store", "file"])
def judged(request, folder, server):
    server.reply = lambda request: verdict("satisfied") if "rule_text" in request.user else score(3)
    graders = {"polite": {"must": "It is polite."}, "clear": {"rubric": "It is clear."}}
    variants = {"main": folder.recorded("main", {"c0": "Yes.", "c1": "No."})}
    folder.eval(2, variants=variants, judge=server.model(), graders=graders, labels=request.param)
    markscheme.run()

    def give(reviewer, word, *more, grader="polite"):
        ran = folder.cli(
            "review", "main", "--case", "c0", "--grader", grader, "--label", word, "--reviewer", reviewer, *more
        )
        assert ran.code == 0, ran
        return ran.out

    return give


def counting(folder, grader="polite"):
    return folder.lines("main")["c0"]["judgments"][grader]


def test_the_majority_decides_and_a_reviewers_newer_label_replaces_their_own(folder, judged):
    judged("a", "fail", "--reason", "Curt.")
    judged("b", "fail")
    assert "is now unsatisfied, by a, b, c" in judged("c", "pass")
    judged("a", "pass")
    assert counting(folder)["verdict"] == "satisfied"
    markscheme.run()
    assert (counting(folder)["verdict"], counting(folder)["reviewer"]) == ("satisfied", "b, c, a")


def test_a_tie_waits_in_the_queue_until_an_overrule_with_a_reason(folder, judged):
    judged("a", "pass")
    assert "disputed: a, b disagree" in judged("b", "fail", "--reason", "Curt.")
    (item,) = markscheme.review_queue().items
    assert (item.problem, "b: unsatisfied. Curt." in item.dispute) == ("disputed", True)
    assert (markscheme.run().verdict, markscheme.calibrate()[0].disputed) == ("inconclusive", 1)
    assert "disputed" in judged("b", "fail")
    judged("b", "fail", "--reason", "We agreed that one word is curt.")
    markscheme.run()
    assert (markscheme.review_queue().waiting, counting(folder)["verdict"]) == (0, "unsatisfied")


def test_scores_count_by_their_mean(folder, judged):
    for reviewer, stars in (("a", 3), ("b", 4), ("c", 1), ("c", 5)):
        judged(reviewer, stars, grader="clear")
    assert counting(folder, "clear")["score"] == 4


def test_which_labels_count_does_not_depend_on_the_order_of_their_rows():
    draw = random.Random(0)
    for _ in range(200):
        labels = [
            Label(
                case="c0",
                answer="Yes.",
                label=draw.choice(["pass", "fail", "withdrawn"]),
                reviewer=draw.choice(["a", "b", "log"]),
                at=f"2026-01-0{draw.randint(1, 4)}",
                overrule=draw.random() < 0.5,
            )
            for _ in range(draw.randint(1, 7))
        ]
        current = current_labels(labels)
        assert current_labels(draw.sample(labels, len(labels))) == current
        assert len({label.reviewer for label in current if label.label != "withdrawn"}) == len(current)


def test_alpha_on_a_small_table_worked_by_hand():
    answers = [("c0", [1, 1]), ("c1", [2, 3]), ("c2", [3, 3]), ("c3", [5])]
    # Six values can be paired. Of their 30 ordered pairs 22 differ, with squared distances that add up to 58.
    assert people_alpha(answers, scale=False).value == pytest.approx(1 - 5 * 2 / 22)
    assert people_alpha(answers, scale=True).value == pytest.approx(1 - 5 * 2 / 58)


@pytest.mark.parametrize(("day", "labels"), [("01", 2), ("02", 1)], ids=["at once", "later"])
def test_labels_of_two_variants_equal_answers_count_apart_unless_one_is_newer(folder, server, day, labels):
    server.reply = lambda request: verdict("satisfied")
    folder.eval(1, judge=server.model(), graders={"polite": {"must": "It is polite."}}, labels="labels.jsonl")
    row = {"case": "c0", "grader": "polite", "answer": "Yes.", "reviewer": "a"}
    old = row | {"variant": "old", "label": "pass", "at": "2026-01-01T00:00:00Z"}
    folder.jsonl("labels.jsonl", [old, row | {"variant": "new", "label": "fail", "at": f"2026-01-{day}T00:00:00Z"}])
    (found,) = markscheme.calibrate()
    assert (found.labels, [item.human_label for item in found.disagreements]) == (labels, ["unsatisfied"])


@pytest.mark.slow
def test_realsumms_crowd_workers_have_an_alpha_of_0_7845(folder, public_data):
    data = public_data("realsumm.jsonl")
    facts = {row["doc"]: {f["id"]: {"states": f["text"], "by": "human"} for f in row["criteria"]} for row in data}
    folder.eval([{"id": doc, "input": "", "graders": own} for doc, own in facts.items()], labels="labels.jsonl")
    votes = [
        {"case": row["doc"], "variant": row["system"], "grader": fact["id"], "answer": row["answer"]}
        | {"label": vote, "reviewer": f"worker {number}"}
        for row in data
        for fact in row["criteria"]
        for number, vote in enumerate(fact["votes"])
    ]
    folder.jsonl("labels.jsonl", votes)
    (found,) = markscheme.calibrate()
    assert found.statistics["people_alpha"].value == pytest.approx(0.7845, abs=5e-5)
