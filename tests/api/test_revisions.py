"""Editing graders: comparability, `rejudge`, history and diff."""

import json

import pytest
from model_server import Http, score, verdict

import markscheme


def cases(rule="It is polite."):
    return [
        {"id": f"c{n}", "input": f"q{n}", "must": [rule if n == 1 else "It is polite.", "It is short."]}
        for n in range(3)
    ]


@pytest.fixture
def edit(folder, server):
    def reply(request):
        if request.model == "product":
            return f"{request.user} #{len(server.received)}"
        if "criterion" not in request.user[:400] or not request.user.startswith("{"):
            return score(4)
        return verdict("unsatisfied" if "French" in request.user else "satisfied")

    def write(rows=None, **changes):
        settings = {
            "variants": {"main": server.model("product")},
            "judge": server.model("judge"),
            "graders": {"quality": {"rubric": "Clear."}, "short": {"check": "length", "max": 50}},
            "samples": {"n": 3},
        }
        folder.eval(rows or cases(), **settings | changes)
        server.received.clear()

    server.reply = reply
    write()
    return write


def test_rejudge_asks_only_for_the_edited_criterion_and_the_old_run_reads_as_it_did(folder, server, edit):
    old = markscheme.run().runs[0]
    before = list(markscheme.export(old.id))
    edit(cases("It is in French."))
    (new,) = markscheme.rejudge(old.id).runs
    assert [json.loads(request.user)["criterion"]["rule_text"] for request in server.received] == [
        "It is in French."
    ] * 3
    assert (new.id != old.id, new.cases) == (True, {"pass": 2, "fail": 1, "pending": 0})
    assert [line["answer"] for line in markscheme.export(new.id)] == [line["answer"] for line in before]
    assert list(markscheme.export(old.id)) == before


def test_rejudging_a_baseline_file_in_an_empty_store_asks_only_for_what_changed(folder, server, edit):
    markscheme.baseline(markscheme.run().runs[0].id, out="baseline.jsonl")
    edit(cases("It is in French."))
    assert folder.cli("rejudge", "baseline.jsonl", "--db", "empty.db").code == 0
    assert len(server.received) == 3


def test_rejudge_under_another_judge_asks_for_everything_but_the_answers(server, edit):
    markscheme.run()
    edit(judge=server.model("other"))
    markscheme.rejudge("main")
    assert [request.model for request in server.received] == ["other"] * 27


def test_a_rejudging_that_was_stopped_is_finished_by_the_same_command(folder, server, edit):
    old = markscheme.baseline(markscheme.run().runs[0].id).id
    edit(judge=server.model("other"))
    working, server.reply = server.reply, lambda _: Http(401, {"error": {"message": "Bad key."}})
    assert folder.cli("rejudge", "main").code == 3
    server.reply = working
    (run,) = markscheme.rejudge("main").runs
    assert (run.status, markscheme.baseline().id) == ("finished", run.id)
    assert run.id != old


def test_rejudge_leaves_out_a_case_whose_input_changed(folder, edit):
    markscheme.run()
    edit([cases()[2], cases()[0] | {"input": "another question"}])
    (run,) = markscheme.rejudge("main").runs
    assert list(folder.lines(run.id)) == ["c2"]
    assert run.notes == [
        "Left out: 1 case whose input has changed (c0).",
        "Left out: 1 case no longer in the suite (c1).",
    ]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (lambda _: {"graders": {"quality": {"rubric": "Vivid."}}}, "`quality` was edited"),
        (lambda _: {"graders": {"quality": {"rubric": "Clear."}}}, "`short` was removed"),
        (lambda server: {"judge": server.model("other")}, "was openai:judge, then openai:other"),
        (lambda server: {"judge": server.model("judge", params={"seed": 1})}, "`params`"),
        (lambda _: {"task": "Reply to a customer."}, "judge prompt of `quality` changed"),
    ],
)
def test_runs_graded_differently_are_refused_until_the_old_one_is_rejudged(folder, server, edit, changes, named):
    old = markscheme.run().runs[0].id
    edit(**changes(server))
    new = markscheme.run().runs[0].id
    ran = folder.cli("compare", old, new)
    assert ran.code == 2
    assert named in ran.err
    assert f"markscheme rejudge {old}" in ran.err
    assert markscheme.compare(markscheme.rejudge(old).runs[0].id, new).verdict == "ok"


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("own", [False, True])
def test_an_edit_to_a_python_checks_code_is_noticed(folder, own, routed):
    check = {"check": "python", "value": "marking:mark"}
    graders = {"graders": {"mark": {"must": "It is right.", "by": check} if routed else check}}
    variants = {"main": folder.recorded("main", {"c": "a"})}
    folder.eval([{"id": "c", "input": "q", **(graders if own else {})}], variants=variants, **({} if own else graders))
    ids = []
    for result in (True, False):
        folder.write("marking.py", f"def mark(case, attempt):\n    return {result}\n")
        ids.append(markscheme.run().runs[0].id)
    with pytest.raises(markscheme.NotComparable, match="was edited"):
        markscheme.compare(*ids)
    with pytest.raises(markscheme.MarkschemeError, match="is a check"):
        markscheme.review("main", "c", "mark", "pass", reviewer="model", reason="It looks right.")


def test_a_pin_under_another_judge_is_graded_again_and_follows_its_rejudging(folder, server, edit):
    old = markscheme.baseline(markscheme.run().runs[0].id).id
    edit(judge=server.model("other"))
    assert (markscheme.run().verdict, markscheme.baseline().id) == ("ok", old)
    new = markscheme.rejudge(old).runs[0].id
    assert markscheme.run().comparisons[0].baseline_run == new


def test_history_and_diff_show_each_edit(folder, edit):
    first = markscheme.run().runs[0]
    edit(cases("It is in French."))
    second = markscheme.run().runs[0]
    edit([*cases("It is in Welsh.")[1:], {"id": "c9", "input": "q9"}], graders={"quality": {"rubric": "Vivid."}})
    found = [(item.definition["must"], item.first_run) for item in markscheme.history("R1", case="c1")]
    assert found == [("It is polite.", first.id), ("It is in French.", second.id), ("It is in Welsh.", None)]
    assert len(markscheme.history("R2", case="c1")) == 1

    (only,) = markscheme.diff(first.suite[:8], second.id).edits
    assert (only.case, only.key, only.before, only.after) == (
        "c1",
        "graders.R1.must",
        "It is polite.",
        "It is in French.",
    )
    today = markscheme.diff(second.id)
    assert (today.added, today.removed) == (["c9"], ["c0"])
    assert [item.key for item in today.edits] == ["graders.quality.rubric", "graders.short", "graders.R1.must"]
    assert "- Clear.\n  + Vivid." in folder.cli("diff", second.id).out
    assert "not run yet" in folder.cli("history", "quality").out
    assert "add --case" in folder.cli("history", "R1").err
