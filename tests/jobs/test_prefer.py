"""`prefer`: a blind judge compares the two sides' answers, in both orders."""

import json

import pytest
from model_server import Http, verdict
from scipy.stats import binomtest

import markscheme

RULE = {"clearer": {"prefer": "It is easier to follow."}}


def prefers_good(request):
    packet = json.loads(request.user)
    a, b = ("good" in packet[key] for key in ("answer_a", "answer_b"))
    return verdict("tie" if a == b else "a" if a else "b")


def two_sides(folder, server, wins=0, ties=0, losses=0, graders=RULE, judge=None, **settings):
    kinds = [("poor", "good")] * wins + [("one", "other")] * ties + [("good", "poor")] * losses
    variants = {
        name: folder.recorded(name, {f"c{n}": f"{kind[side]} {n}" for n, kind in enumerate(kinds)})
        for side, name in enumerate(("old", "new"))
    }
    server.reply = prefers_good
    folder.eval(len(kinds), variants=variants, graders=graders, judge=judge or server.model(), **settings)


def counts(result):
    item = result.comparisons[0].preferences["clearer"]
    return item.wins, item.ties, item.losses, item.pending


def test_gpt_4s_recorded_choices_give_the_published_counts(folder, server, public_data):
    rows = public_data("llmbar.jsonl")
    choices = {}
    for row in rows:
        one, two = row["output_1"], row["output_2"]
        choices[row["input"], one, two] = "a" if row["gpt4_in_order"] == 1 else "b"
        choices[row["input"], two, one] = "b" if row["gpt4_swapped"] == 1 else "a"
    server.reply = lambda request: verdict(choices[tuple(json.loads(request.user).values())[:3]])
    better = {row["id"]: row[f"output_{row['label']}"] for row in rows}
    worse = {row["id"]: row[f"output_{3 - row['label']}"] for row in rows}
    variants = {"worse": folder.recorded("worse", worse), "better": folder.recorded("better", better)}
    cases = [{"id": row["id"], "input": row["input"]} for row in rows]
    folder.eval(cases, variants=variants, graders=RULE, judge=server.model())
    result = markscheme.run()
    assert (counts(result), result.verdict) == ((93, 5, 2, 0), "ok")
    assert result.comparisons[0].preferences["clearer"].win_rate == pytest.approx(0.955)
    assert markscheme.compare("better", "worse").verdict == "regressed"


def test_the_judge_is_blind_sees_both_orders_and_is_paid_once(folder, server):
    two_sides(folder, server, wins=1)
    markscheme.run()
    asked = sorted((json.loads(item.user) for item in server.received), key=lambda packet: packet["answer_a"])
    common = {"question": "q0", "criterion": "It is easier to follow."}
    assert asked == [
        {"answer_a": "good 0", "answer_b": "poor 0", **common},
        {"answer_a": "poor 0", "answer_b": "good 0", **common},
    ]
    assert (counts(markscheme.run()), counts(markscheme.compare("new", "old"))) == ((1, 0, 0, 0), (0, 0, 1, 0))
    assert len(server.received) == 2


@pytest.mark.parametrize(("wins", "losses", "code"), [(2, 12, 1), (4, 10, 0), (12, 2, 0)])
def test_only_a_loss_beyond_chance_is_a_regression(folder, server, wins, losses, code):
    two_sides(folder, server, wins, 6, losses)
    ran = folder.cli("run", "--json")
    found = ran.json["comparisons"][0]["preferences"]["clearer"]
    assert (ran.code, found["win_rate"]) == (code, pytest.approx((wins + 3) / 20))
    assert found["p"] == pytest.approx(binomtest(wins, 14).pvalue)
    assert (found["ci"][1] < 0.5, found["ci"][0] < found["win_rate"] < found["ci"][1]) == (code == 1, True)


def test_reports_show_the_counts_the_lengths_and_a_lost_case(folder, server):
    two_sides(folder, server, losses=8)
    ran = folder.cli("run")
    assert "0 pairs won, 0 tied and 8 lost" in ran.out
    assert all(part in ran.out for part in ("6 → 6", "c0  less preferred", "saw it as answer a: Because."))
    assert "| clearer" in markscheme.report().replace("**", "")


def test_accepted_cases_do_not_count_as_lost(folder, server):
    two_sides(folder, server, losses=8, gate={"accept": {f"c{n}": "Shorter on purpose." for n in range(4)}})
    result = markscheme.run()
    assert (counts(result), result.verdict) == ((0, 0, 8, 0), "ok")


def test_identical_answers_tie_and_an_error_loses_with_no_call(folder, server):
    folder.write("app.py", "def old(text):\n    return text\n\n\ndef new(text):\n    return {'q1': text + ' '}[text]\n")
    variants = {name: {"python": f"app:{name}"} for name in ("old", "new")}
    folder.eval(2, variants=variants, graders=RULE, judge=server.model())
    assert (counts(markscheme.run()), server.received) == ((0, 1, 1, 0), [])


@pytest.mark.parametrize(("biased", "expected"), [(9, "inconclusive"), (8, "ok")])
def test_a_judge_that_keeps_to_one_position_gives_no_verdict(folder, server, biased, expected):
    two_sides(folder, server, wins=10)
    server.reply = lambda r: verdict("a") if int(json.loads(r.user)["question"][1:]) < biased else prefers_good(r)
    result = markscheme.run()
    assert (counts(result), result.verdict) == ((10 - biased, biased, 0, 0), expected)


def test_pairs_that_could_not_be_judged_are_pending_and_are_asked_again(folder, server):
    two_sides(folder, server, ties=10, judge=server.model(retries=0))
    server.reply = lambda request: "Hmm." if "q3" in request.user else prefers_good(request)
    result = markscheme.run()
    assert (counts(result), result.verdict) == ((0, 9, 0, 1), "inconclusive")
    server.reply = prefers_good
    assert markscheme.run().verdict == "ok"


def test_a_few_pending_pairs_cannot_hide_a_loss(folder, server):
    two_sides(folder, server, ties=41, losses=5, judge=server.model(retries=0))
    server.reply = lambda request: Http(500) if "q45" in request.user else prefers_good(request)
    assert markscheme.run().verdict == "inconclusive"


def test_runs_made_apart_are_judged_by_the_command_that_compare_prints(folder, server):
    two_sides(folder, server, losses=8)
    markscheme.run(variants="old")
    markscheme.run(variants="new")
    (comparison,) = markscheme.compare("old", "new").comparisons
    command = comparison.summary.split("`")[-2].split()
    assert (comparison.verdict, command[:2], server.received) == ("inconclusive", ["markscheme", "rejudge"], [])
    assert folder.cli(*command[1:]).code == 1
    assert markscheme.compare("old", "new").verdict == "regressed"


def test_it_works_against_a_baseline_file_also_after_the_rule_is_edited(folder, server):
    two_sides(folder, server, losses=8)
    markscheme.run(variants="old", save_baseline="baseline.jsonl")
    two_sides(folder, server, losses=8, graders={"clearer": {"prefer": "It is plain."}})
    result = markscheme.run(markscheme.Project(db="ci.db"), variants="new", baseline="baseline.jsonl")
    assert (counts(result), result.verdict) == ((0, 0, 8, 0), "regressed")


def test_it_keeps_to_the_budget_resumes_and_is_counted_by_a_dry_run(folder, server):
    two_sides(folder, server, losses=8, judge=server.model(price={"input": 10_000, "output": 0}))  # a dollar a call
    assert markscheme.dry_run().calls == 16
    stopped = markscheme.run(budget=9, concurrency=1)
    assert (stopped.exit_code, len(server.received) <= 9) == (3, True)
    assert markscheme.compare("old", "new").verdict == "inconclusive"
    assert (markscheme.run(resume=True).verdict, len(server.received)) == ("regressed", 16)


def test_a_cases_own_prefer_grader_is_refused(folder, server):
    cases = [{"id": "c0", "input": "q", "graders": RULE}]
    folder.eval(cases, variants={"a": folder.recorded("a", {"c0": "x"})}, judge=server.model())
    with pytest.raises(markscheme.MarkschemeError, match="Move it to the eval's `graders`"):
        markscheme.run()


def label(case, word, reviewer="A"):
    markscheme.review("new", case, "clearer", word, reviewer=reviewer)


def test_peoples_labels_of_pairs_outrank_the_judge_from_either_side(folder, server):
    two_sides(folder, server, wins=3)
    markscheme.run()
    ran = folder.cli("review", "new", "--case", "c0", "--grader", "clearer", "--label", "loss", "--reviewer", "A")
    assert ran.out == "clearer of c0 is a loss for new, by A.\n"
    markscheme.review("old", "c1", "clearer", "win", reviewer="A", baseline="new")
    label("c1", "win", "B")
    assert (counts(markscheme.compare("old", "new")), counts(markscheme.run())) == ((1, 1, 1, 0), (1, 1, 1, 0))
    for run, word, said in (("new", "pass", "win, tie or loss"), ("old", "win", "had no baseline")):
        with pytest.raises(markscheme.MarkschemeError, match=said):
            markscheme.review(run, "c0", "clearer", word, reviewer="A")


def test_calibrate_measures_the_judge_of_pairs_from_the_labels_file_in_an_empty_store(folder, server):
    two_sides(folder, server, wins=4, ties=2, losses=4, labels="labels.jsonl")
    markscheme.run()
    words = ["win", "win", "win", "tie", "tie", "win", "loss", "loss", "loss", "win"]
    for number, word in enumerate(words):
        label(f"c{number}", word)
    label("c0", "win", "B")
    server.received.clear()
    (measured,) = markscheme.calibrate()
    # By the answer that comes first in the alphabet, people said first 6, tie 2, second 2; the judge 8, 2 and 0.
    kappa = (0.7 - (0.6 * 0.8 + 0.2 * 0.2)) / (1 - (0.6 * 0.8 + 0.2 * 0.2))
    figures = [measured.statistics[name].value for name in ("accuracy", "kappa")]
    assert (measured.labels, figures, server.received) == (10, pytest.approx([0.7, kappa]), [])
    worst = measured.disagreements[0]
    assert (worst.case, worst.judge_label, worst.human_label) == ("c9", "loss", "win")

    empty = markscheme.Project(db=str(folder.path / "empty.db"))
    assert markscheme.calibrate(project=empty, min_kappa=0.5)[0].gate.verdict == "regressed"
    assert counts(markscheme.run(empty)) == (5, 2, 3, 0)
    folder.write("labels.jsonl", "")
    assert counts(markscheme.compare("old", "new", project=empty)) == (4, 2, 4, 0)


def test_labels_of_pairs_move_into_the_file_and_measure_a_reworded_rule_without_overruling_it(folder, server):
    two_sides(folder, server, wins=2)
    markscheme.run()
    label("c0", "loss")
    two_sides(folder, server, wins=2, graders={"clearer": {"prefer": "It is plainer."}}, labels="labels.jsonl")
    assert [markscheme.save_labels(), markscheme.save_labels()] == [1, 0]
    assert counts(markscheme.run()) == (2, 0, 0, 0)
    assert [(item.labels, item.older_wording) for item in markscheme.calibrate()] == [(1, 1)]
    two_sides(folder, server, wins=2, graders={"renamed": RULE["clearer"]}, labels="labels.jsonl")
    assert [(item.grader, item.labels, item.older_wording) for item in markscheme.calibrate()] == [("renamed", 1, 0)]
    two_sides(folder, server, wins=2, graders={"other": {"prefer": "It is kinder."}}, labels="labels.jsonl")
    assert "Left out: 1 label whose grader or case is gone" in folder.cli("calibrate").err
