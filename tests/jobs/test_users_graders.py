"""A stored baseline is graded again by the user's own code, whose data may have changed."""

import pytest

import markscheme

CHECK = "def mark(case, attempt):\n    return attempt.answer in open('allowed.txt').read().split()\n"
JUDGE = """import json


def judge(messages):
    allowed = json.loads(messages[-1]["content"])["answer"] in open("allowed.txt").read().split()
    return json.dumps({"reason": "So.", "verdict": "satisfied" if allowed else "unsatisfied"})
"""
MARK = {"check": "python", "value": "grading:mark"}


@pytest.mark.parametrize(
    "grader",
    [
        MARK,
        {"must": "Allowed.", "by": MARK},
        {"combine": [MARK]},
        {"must": "Allowed.", "judge": "python:grading:judge"},
    ],
)
def test_an_edited_data_file_gives_neither_a_false_regression_nor_a_false_ok(folder, grader):
    def run(allowed, second_answer):
        folder.write("allowed.txt", allowed)
        folder.recorded("main", {"c0": "a", "c1": second_answer})
        return markscheme.run(baseline="baseline.jsonl")

    folder.write("grading.py", f"{JUDGE}\n\n{CHECK}")
    folder.write("allowed.txt", "a b")
    folder.eval(2, variants={"main": folder.recorded("main", {"c0": "a", "c1": "b"})}, graders={"mark": grader})
    saved = markscheme.run(save_baseline="baseline.jsonl").runs[0].id
    assert run("a b", "b").comparisons[0].baseline_run == saved
    stricter = run("a", "b")
    assert (stricter.verdict, [item.cases["pass"] for item in stricter.runs]) == ("ok", [1, 1])

    markscheme.run(save_baseline="baseline.jsonl")
    assert run("a b", "c").verdict == "regressed"
