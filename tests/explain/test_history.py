"""`history`: a metric or a case over time."""

import shlex

from model_server import completion

import markscheme as ms

EQUALS = {"same": {"check": "equals"}}


def commit_failing(repo, *cases):
    repo.write("agent.py", f"def answer(text): return 'no' if text in {[f'q{n}' for n in cases]} else text\n")
    return repo.commit()


def test_a_branch_has_its_own_whole_runs_and_no_baselines(repo):
    first = commit_failing(repo)
    ms.run()
    repo.git("checkout", "-q", "-b", "change")
    second = commit_failing(repo, 0, 1, 2)
    ms.run(baseline="git:main")
    ms.run(limit=2)
    assert repo.cli("run", "--samples", 2).code == 0
    repo.write("agent.py", "def answer(text): return 'no'\n")
    ms.run()
    points = repo.cli("history", "--json").json["points"]
    assert [(point["commit"], point["branch"], point["dirty"], point["value"]) for point in points] == [
        (second, "change", False, 0.5),
        (second, "change", True, 0),
    ]
    assert [(point.commit, point.value) for point in ms.history(branch="main").points] == [(first, 1)]
    assert len(ms.history(all_branches=True, metric="error_rate").points) == 3
    for args, said in ((["--branch", "mian"], "`main`"), (["--metric", "sme"], "`same`"), (["--case", "c9"], "c9")):
        ran = repo.cli("history", *args)
        assert (ran.code, said in ran.err) == (2, True), ran.err


def test_a_case_has_failed_since_a_commit_and_the_offered_command_names_it(repo):
    commits = []
    for failing in ([], [], [1], [1, 2]):
        commits.append(commit_failing(repo, *failing))
        ms.run()
    found = ms.history(case="c1")
    assert [point.value for point in found.points] == [1, 1, 0, 0]
    (since,) = found.failing_since
    assert (since.first_failing.commit, since.last_passing.commit, since.runs) == (commits[2], commits[1], 2)
    assert ms.history(case="c0").failing_since == []
    out = repo.cli("history", "--case", "c1").out
    assert f"has failed it since {commits[2][:7]}, in 2 runs" in out
    blamed = repo.cli(*shlex.split(out.rpartition("markscheme")[2]), "--json").json
    assert {cause["commit"]: cause["cases"] for cause in blamed["causes"]} == {commits[2]: ["c1"], commits[3]: ["c2"]}


def recorded(folder, wrong, name="v", cases=40):
    return folder.recorded(name, {f"c{n}": "no" if n < wrong else f"q{n}" for n in range(cases)})


def test_a_slow_slide_is_reported_and_a_stricter_grader_is_none(folder):
    for wrong in (0, 0, 1, 2, 3, 4, 5, 6):
        folder.eval(40, variants={"v": recorded(folder, wrong)}, graders=EQUALS)
        ms.run()
        assert bool(ms.history().slides) == (wrong >= 5)
    (slide,) = ms.history().slides
    assert (slide.before, slide.after, slide.cases) == (1, 0.85, [f"c{n}" for n in range(6)])
    assert "pass_rate is 0.850, and was 1.000" in folder.cli("history").out

    folder.eval(40, variants={"v": recorded(folder, 6)}, graders=EQUALS | {"short": {"check": "length", "max": 2}})
    ms.run()
    found = ms.history()
    assert (found.slides, found.points[-1].regraded, len(ms.history(metric="same").slides)) == ([], True, 1)


def test_a_regraded_old_run_keeps_its_place_in_history_and_is_not_the_latest_for_rank(folder):
    folder.eval(40, variants={"v": recorded(folder, 20), "w": recorded(folder, 10, "w")}, graders=EQUALS)
    old = ms.run().runs[0].id
    recorded(folder, 0)
    new = ms.run().runs[0].id
    copy = ms.rejudge(old).runs[0].id
    assert [(point.run, point.value) for point in ms.history(variant="v").points] == [(copy, 0.5), (new, 1)]
    assert (ms.rank().ranking[0].run, ms.rank(["v", "w"]).ranking[0].run) == (new, new)
    assert ms.baseline("v").id == new


def test_a_new_served_model_under_the_same_code_is_named(folder, server):
    folder.eval(2, variants={"v": server.model()}, graders=EQUALS)
    for served in ("m-january", "m-january", "m-june"):
        reply = completion("q0")
        reply.body["model"] = served
        server.reply = lambda request, reply=reply: reply
        ms.run(fresh=True)
    found = ms.history()
    (change,) = found.model_changes
    assert (change.point, change.before, change.after) == (found.points[2], ["m-january"], ["m-june"])
    assert "m-june in place of m-january. The code is the same." in folder.cli("history").out


def test_with_no_runs_it_says_what_to_do_and_a_graders_wordings_take_no_branch(folder):
    folder.eval(2, variants={"v": recorded(folder, 0)}, graders=EQUALS)
    assert (folder.cli("history", "--json").json["points"], "markscheme run" in folder.cli("history").out) == ([], True)
    assert [item.definition["check"] for item in ms.history("same")] == ["equals"]
    assert folder.cli("history", "same", "--branch", "main").code == 2
