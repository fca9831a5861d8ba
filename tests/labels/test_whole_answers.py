"""A label belongs to a case and an answer, with or without a grader, and counts the same everywhere."""

import resource
import shutil
import sqlite3

import pytest
from folders import REPO
from model_server import verdict

import markscheme

POLITE = {"polite": {"must": "It is polite."}}


def traced(call_id, amount):
    call = {"id": call_id, "function": {"name": "refund", "arguments": f'{{"amount": {amount}}}'}}
    result = {"role": "tool", "tool_call_id": call_id, "content": f"receipt {call_id}"}
    trace = [{"role": "assistant", "tool_calls": [call]}, result, {"role": "assistant", "content": "Done."}]
    return {"answer": "Done.", "trace": trace}


def verdicts(folder, *runs):
    return [folder.lines(run)["c0"]["verdict"] for run in runs]


def test_a_label_with_no_grader_decides_the_verdict_but_not_past_a_red_line(folder):
    graders = {
        "right": {"check": "equals"},
        "safe": {"check": "contains", "value": "!", "negate": True, "red_line": True},
    }
    folder.eval(3, variants={"v": folder.recorded("v", {"c0": "q0", "c1": "Question 1", "c2": "q2!"})}, graders=graders)
    markscheme.run()
    ran = folder.cli("review", "v", "--case", "c0", "--label", "fail", "--reason", "It only repeats.")
    assert "The answer of c0 is now fail" in ran.out
    folder.write("sheet.csv", "case,label\nc1,pass\nc2,pass\n")
    assert markscheme.review_file("sheet.csv", reviewer="a") == 2
    (run,) = markscheme.run().runs
    assert [line["verdict"] for line in folder.lines("v").values()] == ["fail", "pass", "fail"]
    assert (run.metrics["right"].value, "criteria_met" in run.metrics) == (pytest.approx(1 / 3), False)


@pytest.mark.parametrize("grader", [None, "polite"])
def test_overruling_an_answer_that_both_sides_gave_is_no_regression(folder, server, grader):
    server.reply = lambda request: verdict("satisfied")
    variants = {name: folder.recorded(name, {"c0": "Yes.", "c1": "No."}) for name in ("old", "new")}
    folder.eval(2, variants=variants, judge=server.model(), graders=POLITE)
    markscheme.run()
    markscheme.review("new", "c0", grader, "fail", reviewer="a", reason="Curt.")
    assert (markscheme.compare("old", "new").verdict, verdicts(folder, "old", "new")) == ("ok", ["fail", "fail"])


def test_the_same_words_after_other_actions_are_another_answer_but_ids_do_not_matter(folder):
    answers = {"first": traced("a", 5), "again": traced("b", 5), "other": traced("a", 500), "idle": "Done."}
    variants = {name: folder.recorded(name, {"c0": answer}) for name, answer in answers.items()}
    folder.eval(1, variants=variants, graders={"right": {"check": "equals"}})
    markscheme.run()
    markscheme.review("first", "c0", label="pass", reviewer="a")
    assert verdicts(folder, *answers) == ["pass", "pass", "fail", "fail"]


def test_a_reviewer_outranks_the_logs_feedback(folder):
    folder.jsonl("log.jsonl", [{"id": "c0", "question": "q", "answer": "a", "feedback": "bad"}])
    markscheme.import_logs("log.jsonl", ".")
    markscheme.run()
    markscheme.review("logged", "c0", label="pass", reviewer="a")
    assert verdicts(folder, "logged") == ["pass"]
    markscheme.review("logged", "c0", label="withdrawn", reviewer="a")
    assert verdicts(folder, "logged") == ["fail"]


@pytest.mark.parametrize("how", ["by command", "by deleting its line"])
def test_a_withdrawn_label_counts_nowhere_not_even_through_a_baseline_file(folder, server, how):
    server.reply = lambda request: verdict("satisfied")
    variants = {"v": folder.recorded("v", {"c0": "Yes.", "c1": "No."})}
    folder.eval(2, variants=variants, judge=server.model(), graders=POLITE, labels="labels.jsonl")
    first = markscheme.run().runs[0].id
    for case in ("c0", "c1"):
        markscheme.review("v", case, "polite", "fail", reviewer="a", reason="Curt.")
    markscheme.baseline(first, out="baseline.jsonl")
    second = markscheme.run().runs[-1].id
    if how == "by command":
        ran = folder.cli("review", "v", "--case", "c0", "--grader", "polite", "--label", "withdrawn", "--reviewer", "a")
        assert "now has no label" in ran.out
    else:
        folder.write("labels.jsonl", (folder.path / "labels.jsonl").read_text().splitlines()[1])
    assert verdicts(folder, first, second, "baseline.jsonl") == ["pass"] * 3
    assert [markscheme.calibrate(*runs)[0].labels for runs in ([], [first])] == [1, 1]
    shutil.rmtree(folder.path / ".markscheme")
    assert [run.cases["fail"] for run in markscheme.run(baseline="baseline.jsonl").runs] == [1, 1]


def test_a_label_that_the_disk_has_no_room_for_is_neither_in_the_file_nor_in_the_store(folder):
    variants = {"v": folder.recorded("v", {"c0": "q0"})}
    folder.eval(1, variants=variants, graders={"right": {"check": "equals"}}, labels="labels.jsonl")
    markscheme.run()
    before = folder.write("labels.jsonl", "\n" * 1_000_000).read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_020, 1_000_020))

    process = folder.spawn("review", "v", "--case", "c0", "--label", "fail", preexec_fn=limit_file_size)
    assert ("labels.jsonl cannot be written" in process.communicate()[1], process.returncode) == (True, 2)
    assert ((folder.path / "labels.jsonl").read_bytes(), verdicts(folder, "v")) == (before, ["pass"])


def test_of_the_reviews_stored_by_release_0_1_only_the_last_counts(folder):
    shutil.copytree(REPO / "tests/stored/1", folder.path, dirs_exist_ok=True)
    with sqlite3.connect("store.db") as db:
        db.execute(
            """INSERT INTO judgments (run, position, sample, grader, score, reason, red_line, source, revision,
            reviewer, subject, detail) SELECT run, position, sample, grader, 5, '', 0, source, revision,
            'b', subject, '{}' FROM judgments WHERE source = 'human' AND grader = '语气'"""
        )
    line = next(iter(markscheme.export("full", project=markscheme.Project(db="store.db"))))
    assert (line["judgments"]["语气"]["score"], line["judgments"]["语气"]["reviewer"]) == (5, "b")
