"""A drop that may be noise is sampled again; a plain one can stop the run early."""

import json
from collections import Counter

import pytest

import markscheme

EXACT = {"exact": {"check": "equals"}}


def scripted(server, wrong):
    """`wrong(model, case number, times asked before)` says when the server gets a case wrong."""
    asked = Counter()

    def reply(request):
        key = request.model, request.user
        asked[key] += 1
        return "wrong" if wrong(request.model, int(request.user[1:]), asked[key] - 1) else request.user

    server.reply = reply
    return {"old": server.model("old"), "new": server.model("new")}


def test_cases_that_stay_broken_are_named_and_only_they_are_resampled(folder, server):
    folder.eval(16, variants=scripted(server, lambda model, case, _: model == "new" and case < 3), graders=EXACT)
    result = markscheme.run()
    (comparison,) = result.comparisons
    assert comparison.summary == "3 cases broke and stayed broken in 5 of 5 resamples: c0, c1, c2."
    asked = Counter((request.model, request.user) for request in server.received)
    assert asked == {(model, f"q{n}"): 6 if n < 3 else 1 for model in ("old", "new") for n in range(16)}
    assert len(list(markscheme.export("new"))) == 16
    assert markscheme.compare("old", "new").comparisons == [comparison]
    server.received.clear()
    assert (markscheme.run().verdict, server.received) == ("regressed", [])


def test_a_drop_that_does_not_come_back_is_noise_and_the_headline_is_unchanged(folder, server):
    variants = scripted(server, lambda model, case, before: model == "new" and case < 3 and not before)
    folder.eval(16, variants=variants, graders=EXACT)
    result = markscheme.run()
    change = result.comparisons[0].metrics["pass_rate"]
    assert (result.verdict, change.standing, change.regressed, change.candidate) == ("ok", "noise", False, 13 / 16)
    assert "looks like noise" in result.comparisons[0].summary


def test_confirm_off_gives_the_plain_threshold(folder, server):
    variants = scripted(server, lambda model, case, before: model == "new" and case < 3 and not before)
    folder.eval(16, variants=variants, graders=EXACT, gate={"confirm": False})
    assert (markscheme.run().verdict, len(server.received)) == ("regressed", 32)


def test_a_large_drop_is_confirmed_by_one_round(folder, server):
    folder.eval(40, variants=scripted(server, lambda model, case, _: model == "new" and case < 30), graders=EXACT)
    assert (markscheme.run().verdict, len(server.received)) == ("regressed", 160)


def test_a_pinned_baseline_is_sampled_again_with_the_prompt_that_it_had(folder, server):
    server.reply = lambda request: (
        "wrong" if "edited" in request.raw.decode() and request.user == "q0" else request.user
    )
    folder.eval(16, variants={"main": server.model(system="first")}, graders=EXACT)
    markscheme.baseline(markscheme.run().runs[0].id)
    folder.eval(16, variants={"main": server.model(system="edited")}, graders=EXACT)
    server.received.clear()
    assert markscheme.run().comparisons[0].retries.broke == ["c0"]
    assert sum("first" in request.raw.decode() for request in server.received) == 5


def test_stop_early_ends_a_clear_regression_at_the_same_case_at_any_concurrency(folder, server):
    variants = scripted(server, lambda model, case, _: model == "new" and case % 4 == 0)
    folder.eval(1000, variants=variants, graders=EXACT)
    result = markscheme.run(stop_early=True, concurrency=16)
    reached = list(folder.lines("new"))
    assert (result.exit_code, [run.status for run in result.runs]) == (1, ["stopped_early"] * 2)
    assert len(server.received) == 2 * len(reached) <= 240
    assert reached != [f"c{n}" for n in range(len(reached))]
    assert markscheme.compare("old", "new").verdict == "regressed"
    markscheme.run(stop_early=True, concurrency=1)
    assert list(folder.lines("new")) == reached
    for args in (["baseline", "old"], ["run", "--variant", "new", "--baseline", "old"], ["compare", "new", "old"]):
        ran = folder.cli(*args)
        assert (ran.code, "stopped early" in ran.err) == (2, True)


def test_stop_early_runs_to_the_end_when_nothing_is_wrong(folder, server):
    folder.eval(90, variants=scripted(server, lambda *_: False), graders=EXACT)
    result = markscheme.run(stop_early=True)
    assert (result.verdict, [(run.status, run.cases["pass"]) for run in result.runs]) == ("ok", [("finished", 90)] * 2)


def test_running_again_replays_the_evidence_and_then_adds_to_it(folder, server):
    def wrong(model, case, before):
        return model == "new" and case == before % 16 and (before in (0, 1, 2, 4, 5, 6, 8) or before > 8)

    folder.eval(16, variants=scripted(server, wrong), graders=EXACT, gate={"detect": 0.05})
    first = markscheme.run().comparisons[0]
    assert (first.verdict, first.metrics["pass_rate"].standing, first.retries.each) == ("inconclusive", "unclear", 8)
    server.received.clear()
    second = markscheme.run().comparisons[0]
    assert (second.verdict, len(server.received)) == ("regressed", 32 * (second.retries.each - 8))
    server.received.clear()
    assert (markscheme.run().verdict, server.received) == ("regressed", [])


def test_a_budget_that_ends_the_rounds_gives_what_is_known_and_resuming_decides(folder, server):
    scripted(server, lambda model, case, _: model == "new" and case < 3)
    price = {"input": 10_000, "output": 0}  # a dollar a call
    folder.eval(16, variants={name: server.model(name, price=price) for name in ("old", "new")}, graders=EXACT)
    ran = folder.cli("run", "--budget", 42, "--concurrency", 1)
    assert (ran.code, "pass_rate fell by 18.8 points, and the resamples" in ran.out) == (3, True)
    assert (markscheme.run(resume=True).verdict, len(server.received)) == ("regressed", 32 + 30)


def test_a_minimum_is_tested_on_resamples_with_no_baseline(folder, server):
    variants = scripted(server, lambda model, case, before: case < 5 and not before)
    folder.eval(20, variants={"new": variants["new"]}, graders=EXACT, gate={"metrics": {"pass_rate": {"min": 0.8}}})
    (run,) = markscheme.run().runs
    assert (run.metrics["pass_rate"].value, run.verdict, markscheme.runs()[0].verdict) == (0.75, "ok", "ok")


def test_chance_gains_do_not_hide_lost_cases(folder, server):
    def wrong(model, case, before):
        return case < 3 if model == "new" else 3 <= case < 6 and not before

    folder.eval(16, variants=scripted(server, wrong), graders=EXACT)
    (comparison,) = markscheme.run().comparisons
    assert comparison.metrics["pass_rate"].delta == 0
    assert (comparison.verdict, comparison.retries.broke) == ("regressed", ["c0", "c1", "c2"])


def test_cases_that_were_really_traded_are_ok_and_named(folder, server):
    variants = scripted(server, lambda model, case, _: case < 3 if model == "new" else 3 <= case < 6)
    folder.eval(16, variants=variants, graders=EXACT)
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.metrics["pass_rate"].standing) == ("ok", "traded")
    assert comparison.findings[0] == "Worse in resamples too: c0, c1, c2. Better: c3, c4, c5."


@pytest.mark.parametrize(("comes_back", "verdict"), [(True, "regressed"), (False, "ok")])
def test_four_wins_and_twelve_losses_are_a_regression_if_they_come_back(folder, server, comes_back, verdict):
    asked = Counter()

    def reply(request):
        if request.model == "judge":
            return json.dumps(
                {"reason": "So.", "verdict": "a" if "good" in json.loads(request.user)["answer_a"] else "b"}
            )
        asked[request.model, request.user] += 1
        wins = 4 if comes_back or asked[request.model, request.user] == 1 else 8
        return "good" if (int(request.user[1:]) < wins) == (request.model == "new") else "poor"

    server.reply = reply
    variants = {name: server.model(name) for name in ("old", "new")}
    folder.eval(16, variants=variants, judge=server.model("judge"), graders={"better": {"prefer": "It is better."}})
    (comparison,) = markscheme.run().comparisons
    assert (comparison.verdict, comparison.preferences["better"].losses) == (verdict, 12)
    assert markscheme.compare("old", "new").comparisons == [comparison]


def test_a_fall_in_macro_f1_is_a_regression_though_accuracy_is_the_same(folder, server):
    wrong = {"old": "q0", "new": "q19"}
    server.reply = lambda request: "ab"[(int(request.user[1:]) >= 18) != (request.user == wrong[request.model])]
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": "ab"[n >= 18]} for n in range(20)]
    folder.eval(cases, variants={name: server.model(name) for name in wrong}, graders={"kind": {"check": "label"}})
    (comparison,) = markscheme.run().comparisons
    assert [name for name, change in comparison.metrics.items() if change.regressed] == ["kind.macro_f1"]
