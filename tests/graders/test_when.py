"""`when` on a grader."""

import json

import pytest
from model_server import Http

import markscheme

CASES = [
    {"id": "sum", "input": "q", "kind": "number", "expected": "4"},
    {"id": "half", "input": "q", "kind": "number", "expected": "2"},
    {"id": "hello", "input": "q", "kind": "chat", "tags": ["greeting"]},
    {"id": "other", "input": "q"},
]
SHORT = {"short": {"check": "length", "max": 9}}


def run(folder, when, variant=None, **others):
    answers = folder.recorded("v", {"sum": "4", "half": "3", "hello": "Hi", "other": "Yes"})
    folder.eval(
        CASES, variants={"v": variant or answers}, graders={"right": {"check": "equals", "when": when}} | others
    )
    return markscheme.run().runs[0]


@pytest.mark.parametrize("when", ["kind == 'number'", "expected", "expected is defined", "kind and kind != 'chat'"])
def test_a_grader_counts_only_its_cases(folder, when):
    result = run(folder, when, **SHORT)
    right = result.metrics["right"]
    assert (right.value, right.scored, right.total) == (0.5, 2, 2)
    assert (result.cases, result.verdict) == ({"pass": 3, "fail": 1, "pending": 0}, "ok")


def test_a_case_with_no_answer_is_counted_only_by_the_graders_that_apply(folder, server):
    server.reply = lambda request: "4" if request.user == "sum" else Http(500, {"error": {"message": "Down."}})
    metrics = run(folder, "expected", server.model(retries=0, prompt="{{ id }}"), **SHORT).metrics
    assert (metrics["right"].total, metrics["short"].total) == (2, 4)


@pytest.mark.parametrize(
    ("when", "others", "said"),
    [
        ("knid == 'number'", SHORT, "no case has `knid`. Did you mean `kind`?"),
        ("kind == 'nubmer'", SHORT, "true for no case"),
        ("answer != ''", SHORT, "sees only the case"),
        ("kind > 3", SHORT, "fails for the case `sum`"),
        ("kind ==", SHORT, "graders.right.when"),
        ("kind == 'number'", {}, "nothing grades the case `hello`"),
        ("kind", {"c": {"must": "It is 4.", "by": {"check": "equals", "when": "kind"}}}, "whole grader"),
        ("kind", {"c": {"combine": [{"check": "equals", "when": "kind"}]}}, "whole grader"),
    ],
)
def test_a_condition_that_would_check_nothing_is_refused(folder, when, others, said):
    with pytest.raises(markscheme.MarkschemeError) as error:
        run(folder, when, **others)
    assert said in str(error.value)


def test_a_preference_is_judged_and_counted_only_for_its_cases(folder, server):
    server.reply = lambda request: json.dumps({"reason": "Alike.", "verdict": "tie"})
    variants = {name: folder.recorded(name, {case["id"]: name + case["id"] for case in CASES}) for name in "ab"}
    graders = SHORT | {"nicer": {"prefer": "The nicer one.", "when": "kind == 'chat'"}}
    folder.eval(CASES, variants=variants, graders=graders, judge=server.model())
    nicer = markscheme.run().comparisons[0].preferences["nicer"]
    assert (nicer.wins, nicer.ties, nicer.losses, nicer.pending) == (0, 1, 0, 0)
    assert all("ahello" in request.user for request in server.received)
