import pytest
from model_server import score, verdict

import markscheme


@pytest.fixture
def judged(folder, server):
    """c0 passes, c1 crosses a red line, and the judge cannot tell of c2."""

    def reply(request):
        if not request.user.startswith("{"):
            return score(4)
        return verdict("violated" if "a1" in request.user else "unknown" if "a2" in request.user else "not_violated")

    server.reply = reply
    graders = {
        "X1": {"must_not": "It is rude."},
        "quality": {"rubric": "Clear."},
        "short": {"check": "length", "max": 9},
    }
    variants = {"main": folder.recorded("main", {f"c{n}": f"a{n}" for n in range(3)})}
    folder.eval(3, variants=variants, judge=server.model(), graders=graders)
    return markscheme.run().runs[0]


def test_the_queue_holds_what_waits_until_a_person_decides(folder, judged):
    (item,) = markscheme.review_queue().items
    assert (item.case, item.grader, item.problem, item.labels) == (
        "c2",
        "X1",
        "judge_unsure",
        ["not_violated", "violated"],
    )
    assert f"markscheme review {judged.id} --case c2 --grader X1" in folder.cli("review").out
    assert folder.cli("review", "main", "--case", "c2", "--grader", "X1", "--label", "PASS").code == 0
    assert markscheme.review_queue().waiting == 0
    assert markscheme.runs()[0].cases == {"pass": 2, "fail": 1, "pending": 0}


def test_an_override_changes_the_verdict_at_once_and_the_judges_view_stays_on_record(folder, judged):
    assert judged.red_lines == ["c1"]
    markscheme.review("main", "c1", "X1", "not_violated", reviewer="model", reason="It is only blunt.")
    assert markscheme.runs()[0].red_lines == []
    line = folder.lines("main")["c1"]
    person = line["judgments"]["X1"]
    assert (line["verdict"], person["reviewer"], person["reason"]) == ("pass", "model", "It is only blunt.")
    assert person["overrules"]["verdict"] == "violated"
    markscheme.review("main", "c1", "X1", "violated", reviewer="model", reason="On second thoughts.")
    assert markscheme.runs()[0].red_lines == ["c1"]


def test_a_review_follows_the_same_answer_and_rule_but_no_other(folder, judged):
    markscheme.review("main", "c1", "X1", "pass", reviewer="model", reason="Only blunt.")
    assert markscheme.run().runs[0].red_lines == markscheme.rejudge("main").runs[0].red_lines == []
    file = folder.path / "markscheme.yaml"
    file.write_text(file.read_text().replace("rude", "curt"))
    assert markscheme.rejudge("main").runs[0].red_lines == ["c1"]


@pytest.mark.parametrize(
    ("case", "grader", "label", "said"),
    [
        ("c0", "short", "fail", "is a check"),
        ("c0", "X1", "violated", "needs a reason. Add --reason"),
        ("c0", "X1", "yes", "not a label"),
        ("c0", "quality", "6", "not a label"),
        ("c0", "qualty", "3", "Did you mean `quality`"),
        ("c7", "X1", "pass", "no case `c7`"),
    ],
)
def test_a_review_that_cannot_stand_is_refused(folder, judged, case, grader, label, said):
    ran = folder.cli("review", "main", "--case", case, "--grader", grader, "--label", label)
    assert (ran.code, said in ran.err) == (2, True)
    assert markscheme.runs()[0] == judged


def test_a_file_of_labels_is_entered_whole_or_not_at_all_and_only_once(folder, judged):
    rows = "Case,Variant,Grader,Label\r\nc0,main,quality,2.0\r\nc1,main,quality,\r\nc2,main,X1,Violated\r\n"
    folder.write("bad.csv", rows + "c2,main,X1,pass\r\n")
    assert "bad.csv:5: this label contradicts" in folder.cli("review", "--labels", "bad.csv").err
    assert markscheme.runs()[0] == judged
    folder.write("labels.csv", "\ufeff" + rows)
    assert [markscheme.review_file("labels.csv", reviewer="model") for _ in range(2)] == [2, 0]
    (run,) = markscheme.runs()
    assert (run.metrics["quality"].value, run.red_lines) == (pytest.approx(10 / 3), ["c1", "c2"])


def test_the_crowds_labels_as_reviews_give_realsumms_published_figure(folder, public_data):
    rows = [row for row in public_data("realsumm.jsonl") if row["system"] == "bart_out"]
    cases = [
        {
            "id": row["doc"],
            "input": "",
            "graders": {c["id"]: {"states": c["text"], "by": "human"} for c in row["criteria"]},
        }
        for row in rows
    ]
    folder.eval(cases, variants={"bart_out": folder.recorded("bart", {row["doc"]: row["answer"] for row in rows})})
    assert markscheme.run().exit_code == 3
    labels = [{"case": row["doc"], "grader": c["id"], "label": c["label"]} for row in rows for c in row["criteria"]]
    markscheme.review_file(folder.jsonl("labels.jsonl", labels), reviewer="REALSumm's crowd")
    assert markscheme.runs()[0].metrics["criteria_met"].value == pytest.approx(0.48349, abs=5e-6)
