"""An outage never reads as a regression, and a broken product never slips out of the figures."""

import json

import pytest
from model_server import Http, score, verdict

import markscheme

EXACT = {"exact": {"check": "equals"}}
DOWN = Http(500, {"error": {"message": "Down."}})
QUOTA = Http(429, {"error": {"message": "Spent.", "type": "insufficient_quota"}})


def answers(folder, name, count, wrong=lambda n: False):
    return folder.recorded(name, {f"c{n}": f"{name} says {'no' if wrong(n) else f'q{n}.'}" for n in range(count)})


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_judges_outage_is_inconclusive_though_checks_still_fail_some_cases(folder, server, stop_early):
    server.reply = lambda request: DOWN if "new says" in request.user else verdict("satisfied")
    variants = {
        "old": answers(folder, "old", 100, lambda n: n % 5 == 0),
        "new": answers(folder, "new", 100, lambda n: n % 5 == 1),
    }
    graders = {"fact": {"check": "contains"}, "R1": {"must": "It is kind."}}
    gate = {"metrics": {"pass_rate": {"min": 0.7}}}
    folder.eval(100, variants=variants, judge=server.model(retries=0), graders=graders, gate=gate)
    result = markscheme.run(stop_early=stop_early)
    assert (result.exit_code, result.runs[1].verdict, result.runs[1].status) == (3, "inconclusive", "finished")
    assert result.comparisons[0].metrics["pass_rate"].standing == "unclear"


def test_a_drop_that_no_pending_case_could_undo_still_regresses(folder, server):
    server.reply = lambda request: DOWN if "new says q" in request.user else verdict("satisfied")
    variants = {"old": answers(folder, "old", 10), "new": answers(folder, "new", 10, lambda n: n < 3)}
    graders = {"fact": {"check": "contains"}, "R1": {"must": "It is kind."}}
    folder.eval(10, variants=variants, judge=server.model(retries=0), graders=graders)
    assert markscheme.run().comparisons[0].metrics["pass_rate"].regressed


@pytest.mark.parametrize(("answer", "expected"), [("", "regressed"), ("It is so.", "inconclusive")])
def test_answers_that_vanish_or_stop_citing_do_not_drop_out_of_citation_support(folder, server, answer, expected):
    server.reply = lambda _: json.dumps({"reason": "Yes.", "quote": "so", "verdict": "supported"})
    cited = {f"c{n}": {"answer": "It is so [1].", "evidence": [{"id": "1", "text": "It is so."}]} for n in range(10)}
    variants = {
        "old": folder.recorded("old", cited),
        "new": folder.recorded("new", dict.fromkeys(cited, answer) | {"c0": cited["c0"]}),
    }
    folder.eval(10, variants=variants, judge=server.model(), graders={"backed": {"citations": "support", "pass_at": 1}})
    assert markscheme.run().verdict == expected


def test_a_model_that_changed_behind_a_stored_baseline_is_not_called_noise(folder, server):
    folder.eval(16, variants={"main": server.model()}, graders=EXACT)
    markscheme.baseline(markscheme.run().runs[0].id)
    server.reply = lambda request: "wrong" if request.user in ("q0", "q1", "q2") else request.user
    (comparison,) = markscheme.run(fresh=True).comparisons
    assert comparison.verdict == "regressed"
    assert comparison.retries.broke == ["c0", "c1", "c2"]


def test_the_score_of_a_cases_own_rubric_is_gated_without_a_pass_mark(folder, server):
    server.reply = lambda request: score(1 if "new says" in request.user else 5)
    cases = [{"id": f"c{n}", "input": "q", "graders": {"own": {"rubric": "Clear."}}} for n in range(3)]
    folder.eval(cases, variants={name: answers(folder, name, 3) for name in ("old", "new")}, judge=server.model())
    result = markscheme.run()
    assert (result.verdict, result.comparisons[0].metrics["case_grader_score"].delta) == ("regressed", -1)


def test_cases_decided_by_one_sample_of_five_are_inconclusive(folder, server):
    rows = [{"id": f"c{n}", "sample": s, "answer": f"sample {s}"} for n in range(3) for s in range(1, 6)]
    server.reply = lambda request: verdict("not_violated") if "sample 1" in request.user else "no idea"
    variants = {"main": {"answers": folder.jsonl("a.jsonl", rows).name}}
    folder.eval(
        3, variants=variants, judge=server.model(), graders={"X": {"must_not": "Rude."}}, samples={"n": 5, "k": 1}
    )
    (run,) = markscheme.run().runs
    assert (run.verdict, run.summary) == ("inconclusive", "Only 3 of the 15 samples of main have a verdict.")


@pytest.mark.parametrize("calls", [79, 82])
def test_compare_agrees_that_a_run_stopped_near_its_end_or_in_its_retries_is_unfinished(folder, server, calls):
    def reply(request):
        broken = (request.model, request.user) == ("new", "q0") and calls > 80
        return QUOTA if len(server.received) > calls else "wrong" if broken else request.user

    server.reply = reply
    folder.eval(
        40, variants={name: server.model(name) for name in ("old", "new")}, graders=EXACT, gate={"min_coverage": 0.1}
    )
    assert markscheme.run(concurrency=1).exit_code == 3
    ran = folder.cli("compare", "old", "new")
    assert (ran.code, "--resume" in ran.out) == (3, True)


def test_a_bare_resume_keeps_the_baseline_that_the_run_had(folder, server):
    folder.eval(16, variants={"main": server.model()}, graders=EXACT)
    markscheme.run()
    old = markscheme.baseline("main", out="baseline.jsonl").id
    markscheme.unpin()
    folder.eval(16, variants={"main": server.model("edited")}, graders=EXACT)
    server.reply = lambda _: QUOTA
    assert markscheme.run(baseline="baseline.jsonl").stopped
    server.reply = lambda _: "wrong"
    result = markscheme.run(resume=True)
    assert (result.verdict, result.comparisons[0].baseline_run) == ("regressed", old)


def test_a_review_reaches_the_stored_baseline_that_gave_the_same_answer(folder, server):
    server.reply = lambda _: verdict("satisfied")
    folder.eval(
        4, variants={"main": answers(folder, "main", 4)}, judge=server.model(), graders={"R1": {"must": "Kind."}}
    )
    markscheme.baseline(markscheme.run().runs[0].id)
    markscheme.run()
    markscheme.review("main", "c0", "R1", "fail", reviewer="model", reason="It is curt.")
    result = markscheme.run()
    assert (result.verdict, [run.cases["fail"] for run in result.runs]) == ("ok", [1, 1])


def test_a_rejudging_during_an_outage_does_not_take_the_pin(folder, server):
    def judged_by(name):
        judge = server.model(name, retries=0)
        folder.eval(2, variants={"main": answers(folder, "main", 2)}, judge=judge, graders={"R1": {"must": "Kind."}})

    server.reply = lambda request: DOWN if request.model == "down" else verdict("satisfied")
    judged_by("first")
    old = markscheme.baseline(markscheme.run().runs[0].id).id
    judged_by("down")
    markscheme.rejudge("main")
    assert markscheme.baseline().id == old
    judged_by("second")
    assert markscheme.rejudge("main").runs[0].id == markscheme.baseline().id


@pytest.mark.parametrize(("edit", "cause"), [({"input": "new"}, "were edited"), ({"id": "renamed"}, "are new")])
def test_a_comparison_of_the_few_cases_that_were_not_edited_is_inconclusive(folder, server, edit, cause):
    cases = [{"id": f"c{n}", "input": "q", "expected": "q"} for n in range(5)]
    folder.eval(cases, variants={"main": server.model()}, graders=EXACT)
    markscheme.baseline(markscheme.run().runs[0].id)
    edited = [case | {key: value + case["id"] for key, value in edit.items()} for case in cases[1:]]
    folder.eval([cases[0], *edited], variants={"main": server.model()}, graders=EXACT)
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.summary.startswith(f"Most cases {cause}")) == ("inconclusive", True)


def test_two_names_for_one_run_are_refused(folder):
    folder.eval(1, variants={"main": answers(folder, "main", 1)}, graders=EXACT)
    markscheme.run()
    ran = folder.cli("compare", markscheme.rejudge("main").runs[0].id, "main")
    assert (ran.code, "are both the run" in ran.err) == (2, True)


CHECK = (
    "from rules import WORD\n\nLEAST = 1\n\n\ndef mark(case, attempt):\n    return "
    "attempt.answer.count(WORD) >= LEAST\n"
)
PRODUCT = "\n\ndef answer(text):\n    return 'yes'\n"


@pytest.mark.parametrize(
    ("file", "text", "regraded"),
    [
        ("app.py", CHECK.replace("LEAST = 1", "LEAST = 22") + PRODUCT, True),
        ("rules.py", "WORD = 'no'\n", True),
        ("app.py", CHECK + PRODUCT.replace("'yes'", "'yes, yes'"), False),
    ],
)
def test_a_checks_code_is_what_it_uses_and_not_the_product_beside_it(folder, file, text, regraded):
    folder.write("rules.py", "WORD = 'yes'\n")
    folder.write("app.py", CHECK + PRODUCT)
    folder.eval(
        1, variants={"main": {"python": "app:answer"}}, graders={"mark": {"check": "python", "value": "app:mark"}}
    )
    markscheme.baseline(markscheme.run().runs[0].id)
    folder.write(file, text)
    ran = folder.cli("run")
    assert (ran.code, "the check `app:mark` was edited" in ran.out or "`mark` was edited" in ran.out) == (0, regraded)


def test_a_python_model_is_asked_again_once_a_module_that_it_imports_is_edited(folder):
    folder.write("model.py", "import words\n\n\ndef reply(messages):\n    return words.REPLY\n")
    folder.eval(1, variants={"main": {"model": "python:model:reply"}}, graders=EXACT)
    for reply in ("q0", "something else"):
        folder.write("words.py", f"REPLY = {reply!r}\n")
        markscheme.run()
        assert folder.lines("main")["c0"]["answer"] == reply
