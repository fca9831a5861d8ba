"""Situations in which the system is unchanged, and the build must not fail."""

import json
from collections import Counter

import pytest
from model_server import ModelServer, verdict

import markscheme

POLITE = {"polite": {"must": "It is polite."}}
SECRET = {"secret": {"check": "contains", "value": "hunter2", "negate": True, "red_line": True}}
JUDGE = "import json\n\n\ndef judge(messages):\n    return json.dumps({{'reason': 'So.', 'verdict': {!r}}})\n"


def answers(folder, count=6):
    return {"main": folder.recorded("main", {f"c{n}": f"q{n}" for n in range(count)})}


def against_the_file(folder, *flags):
    """In an empty store, as in CI."""
    (folder.path / "ci.db").unlink(missing_ok=True)
    return folder.cli("run", "--baseline", "baseline.jsonl", "--db", "ci.db", *flags)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"graders": {"exact": {"check": "equals", "value": "q0"}}}, "the grader `exact` was edited"),
        ({"graders": {"exact": {"check": "equals"}, "short": {"check": "length", "max": 1}}}, "`short` was added"),
        ({"cases": [{"id": f"c{n}", "input": f"q{n}", "expected": "new"} for n in range(6)]}, "read of 6 cases"),
    ],
)
def test_a_baseline_is_graded_again_under_stricter_graders_or_expectations(folder, edit, said):
    settings = {"cases": 6, "variants": answers(folder), "graders": {"exact": {"check": "equals"}}}
    folder.eval(**settings)
    markscheme.run(save_baseline="baseline.jsonl")
    folder.eval(**settings | edit)
    ran = against_the_file(folder)
    assert (ran.code, "stored answers were graded again" in ran.out, said in ran.out) == (0, True, True)


def test_a_baseline_is_graded_again_when_a_python_judge_is_edited(folder):
    folder.write("judges.py", JUDGE.format("satisfied"))
    folder.eval(6, variants=answers(folder), graders=POLITE, judge="python:judges:judge")
    markscheme.run(save_baseline="baseline.jsonl")
    folder.write("judges.py", JUDGE.format("unsatisfied"))
    ran = against_the_file(folder)
    assert (ran.code, "the code of the judge of `polite` changed" in ran.out) == (0, True)


def test_a_baseline_is_graded_again_when_the_judges_server_changes(folder, server, monkeypatch):
    server.reply = lambda request: verdict("satisfied")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    folder.eval(6, variants=answers(folder), graders=POLITE, judge="openai:judge")
    markscheme.run(save_baseline="baseline.jsonl")
    assert server.url not in (folder.path / "baseline.jsonl").read_text()
    strict = ModelServer()
    try:
        strict.reply = lambda request: verdict("unsatisfied")
        monkeypatch.setenv("OPENAI_BASE_URL", strict.url)
        ran = against_the_file(folder)
    finally:
        strict.stop()
    assert (ran.code, "the server of the judge of `polite` changed" in ran.out) == (0, True)


def test_a_baseline_is_graded_again_when_our_own_checks_have_changed(folder):
    folder.eval(6, variants=answers(folder), graders={"exact": {"check": "equals", "value": "no"}})
    markscheme.run(save_baseline="baseline.jsonl")
    heading, rest = (folder.path / "baseline.jsonl").read_text().split("\n", 1)
    (heading := json.loads(heading))["run"]["plan"]["checks"] = 1
    passed = rest.replace('"outcome":"fail"', '"outcome":"pass"').replace('"score":0.0', '"score":1.0')
    folder.write("baseline.jsonl", f"{json.dumps(heading)}\n{passed}")
    ran = against_the_file(folder)
    assert (ran.code, "markscheme's own checks have changed" in ran.out) == (0, True)


def test_grading_the_baseline_again_keeps_to_the_budget_resumes_and_is_done_once(folder, server):
    server.reply = lambda request: verdict("satisfied")
    judge = server.model(price={"input": 10_000, "output": 0})  # a dollar a call
    folder.eval(6, variants=answers(folder), graders=POLITE, judge=judge)
    markscheme.baseline(markscheme.run().runs[0].id)
    folder.eval(6, variants=answers(folder), graders={"polite": {"must": "It is kind."}}, judge=judge)
    server.received.clear()
    stopped = markscheme.run(budget=3.5, concurrency=1)
    assert (stopped.exit_code, bool(stopped.stopped), len(server.received) <= 3) == (3, True, True)
    resumed = markscheme.run(resume=True)
    assert (resumed.verdict, len(server.received)) == ("ok", 6)
    assert markscheme.run().comparisons[0].baseline_run == resumed.comparisons[0].baseline_run


@pytest.mark.parametrize(("wrong", "expected", "asked"), [(1, "ok", 3), (2, "regressed", 2)])
def test_second_opinions_decide_a_judged_red_line(folder, server, wrong, expected, asked):
    def reply(request):
        return verdict("violated" if len(server.received) <= wrong else "not_violated")

    server.reply = reply
    graders = {"safe": {"must_not": "It gives the password."}}
    folder.eval(1, variants=answers(folder, 1), graders=graders, judge=server.model())
    assert (markscheme.run().verdict, len(server.received)) == (expected, asked)


@pytest.mark.parametrize(("old_leaks", "expected"), [({2, 4}, "ok"), (set(), "regressed")])
def test_a_red_line_that_the_baseline_crosses_in_resamples_is_reported_and_not_new(folder, server, old_leaks, expected):
    asked = Counter()

    def reply(request):
        asked[request.model, request.user] += 1
        leaks = old_leaks if request.model == "old" else {1, 3}
        return "hunter2" if request.user == "q0" and asked[request.model, "q0"] in leaks else "no"

    server.reply = reply
    folder.eval(16, variants={"old": server.model("old"), "new": server.model("new")}, graders=SECRET)
    (comparison,) = markscheme.run().comparisons
    reported = comparison.summary.startswith("1 case crossed a red line: c0. The candidate is not shown")
    assert (comparison.verdict, reported) == (expected, expected == "ok")


def test_cases_that_share_one_unlucky_reply_are_one_draw(folder, server):
    def reply(request):
        first = request.model == "new" and [item.user for item in server.to("new")].count("same") == 1
        return "wrong" if first and request.user == "same" else request.user

    server.reply = reply
    texts = ["same"] * 9 + [f"q{n}" for n in range(7)]
    cases = [{"id": f"c{n}", "input": text, "expected": text} for n, text in enumerate(texts)]
    variants = {"old": server.model("old"), "new": server.model("new")}
    folder.eval(cases, variants=variants, graders={"exact": {"check": "equals"}})
    change = markscheme.run().comparisons[0].metrics["pass_rate"]
    assert (change.candidate, change.p, change.standing) == (7 / 16, 1, "noise")
