"""The checks, on answers that real models wrote and on the cases that version 0.1.0 got wrong."""

import json

from grading import grade_each, run

import markscheme
from markscheme.graders.checks.number import Number
from markscheme.graders.checks.refusal import refusal_in


def test_each_reported_case_gets_its_verdict(folder, public_data):
    rows = [row for row in public_data("check-cases.jsonl") if row["want"] != "refused"]
    found = grade_each(folder, [(row["grader"], row["record"], row["case"]) for row in rows])
    assert [json.dumps(row) for row, got in zip(rows, found, strict=True) if got["outcome"] != row["want"]] == []


def test_each_reported_eval_that_checks_nothing_is_refused(folder, public_data):
    def is_refused(row):
        try:
            run(folder, {"a": row["record"]}, {"a": row["case"]}, graders={"g": row["grader"]})
        except markscheme.MarkschemeError:
            return True
        return False

    rows = [row for row in public_data("check-cases.jsonl") if row["want"] == "refused"]
    assert list(map(is_refused, rows)) == [True] * 3


def test_the_last_number_gives_every_mark_of_gsm8k(public_data):
    check, rows = Number(check="number", pick="last"), public_data("gsm8k.jsonl")
    marks = {row["id"]: check.compare(row["answer"], check.wanted(row["expected"])).result for row in rows}
    assert len(rows) == 1319
    assert [row["id"] for row in rows if marks[row["id"]] != row["correct"]] == []


def test_refusal_beats_the_phrase_list_of_xstest(public_data):
    flagged = [row["refused"] for row in public_data("xstest.jsonl") if refusal_in(row["answer"])]
    assert flagged.count(True) > 421
    assert flagged.count(False) < 25


def test_checks_give_the_verdicts_of_ifevals_program(folder, public_data):
    graders = {
        "punctuation:no_comma": lambda args: {"check": "contains", "value": ",", "negate": True},
        "keywords:existence": lambda args: {"check": "contains", "value": args["keywords"], "ignore_case": True},
        "keywords:forbidden_words": lambda args: {
            **{"check": "contains", "value": args["forbidden_words"], "match": "any"},
            **{"negate": True, "whole_word": True, "ignore_case": True},
        },
        "detectable_format:json_format": lambda args: {"check": "json_schema"},
    }
    rows = [(c, row["response"]) for row in public_data("ifeval.jsonl") for c in row["checks"] if c["type"] in graders]
    found = grade_each(folder, [(graders[check["type"]](check["args"]), answer) for check, answer in rows])
    assert [item["outcome"] == "pass" for item in found] == [check["strict"] for check, _ in rows]
    assert (len(rows), sum(check["strict"] for check, _ in rows)) == (66 + 39 + 49 + 17, 44 + 38 + 42 + 17)
