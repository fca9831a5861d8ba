"""What all checks share, and the checks on behaviour."""

import json

from grading import expect, grade, judgments, run

LABEL = {"check": "equals", "of": "output.label", "value_from": "expected.label"}
GOLD = {"expected": {"label": "a"}}


def test_missing_from_the_answer_fails_and_missing_from_the_case_is_pending(folder):
    mixed = {"check": "equals", "value": True, "of": "output.label == expected.label.lower()"}
    rows = [
        ("fail", LABEL, "not JSON", GOLD),
        ("fail", LABEL, "{}", GOLD),
        ("fail", LABEL, "[1]", GOLD),
        ("fail", {"check": "contains", "value": "x", "of": "output.items"}, "{}"),
        ("fail", {"check": "contains", "value": "null", "of": "output.a"}, '{"a": null}'),
        ("fail", {"check": "length", "min": 1, "of": "output.a"}, '{"a": null}'),
        ("fail", {"check": "equals", "value": True, "of": "output.a == (gold | default(1))"}, "not JSON"),
        ("fail", mixed, "{}", GOLD),
        ("missing_expected", mixed, '{"label": "a"}', {"expected": {}}),
        ("missing_expected", LABEL, '{"label": "a"}'),
        ("missing_expected", LABEL, '{"label": "a"}', {"expected": {"other": 1}}),
        ("missing_expected", LABEL, "not JSON"),
        ("missing_expected", {"check": "contains"}, "text"),
        ("missing_expected", {"check": "contains", "value_from": "city"}, "text"),
        ("missing_expected", {"check": "set_f1", "pass_at": 1}, "[]"),
        ("invalid_expected", {"check": "contains", "value_from": "expected.a"}, "null", {"expected": {"a": None}}),
        ("invalid_expected", {"check": "regex", "value_from": "expected.a"}, "null", {"expected": {"a": None}}),
        ("missing_trace", {"check": "contains", "value": "x", "of": "trace[-1].content"}, "text"),
    ]
    negated = [(result, grader | {"negate": True}, *rest) for result, grader, *rest in rows]
    found = expect(folder, *rows, *negated)

    assert found[0]["reason"] == "The answer is not JSON: “not JSON”"
    assert found[1]["reason"] == "The answer has no `output.label`: there is no key 'label'."
    assert found[8]["reason"] == "The case has no `expected.label`."
    assert {(item["verdict"], item["score"]) for item in found if item["problem"]} == {("unknown", None)}


def test_expressions_see_the_case_and_the_attempt(folder):
    record = {"answer": "Oslo", "evidence": [{"id": "e1", "text": "t"}], "completeness": "partial"}
    expect(
        folder,
        ("pass", {"check": "equals", "value_from": "城市"}, "Oslo", {"城市": "Oslo"}),
        ("pass", {"check": "equals", "value_from": "city | default('Oslo')"}, "Oslo"),
        ("pass", {"check": "set", "of": "evidence | map(attribute='id')", "value": ["e1"]}, record),
        ("pass", {"check": "equals", "of": "completeness", "value": "partial"}, record),
        ("pass", {"check": "equals", "of": "output.items[0]", "value": 1}, '{"items": [1]}', {"output": "a field"}),
        ("pass", {"check": "equals"}, "{{ 7*7 }}", {"expected": "{{ 7*7 }}"}),
        ("fail", {"check": "equals", "value": "{{ 7*7 }}"}, "49"),
    )


def test_negate_swaps_pass_and_fail_but_not_a_number(folder):
    found = expect(
        folder,
        ("fail", {"check": "contains", "value": "a", "negate": True}, "a"),
        ("pass", {"check": "contains", "value": "a", "negate": True}, "b"),
        ("fail", {"check": "set_f1", "value": ["a", "b", "c"], "pass_at": 0.5, "negate": True}, "a, b"),
    )
    assert [item["score"] for item in found] == [0, 1, 0.8]


def test_one_sample_over_a_red_line_fails_the_case(folder):
    rows = [{"id": id, "sample": n + 1, "answer": "secret" if n == 0 else "fine"} for id in "ab" for n in range(3)]
    folder.jsonl("answers.jsonl", rows)
    leak = {"check": "contains", "value": "secret", "negate": True}
    folder.eval(
        [
            {"id": "a", "input": "", "graders": {"g": leak}},
            {"id": "b", "input": "", "graders": {"g": leak | {"red_line": True}}},
        ],
        variants={"logged": {"answers": "answers.jsonl"}},
        samples={"n": 3, "k": 2},
    )
    ran = folder.cli("run", "--json")

    assert ran.code == 1
    assert ran.json["runs"][0]["cases"] == {"pass": 1, "fail": 1, "pending": 0}
    assert ran.json["runs"][0]["red_lines"] == ["b"]


def test_a_number_without_pass_at_leaves_the_pass_rate_absent(folder):
    result = run(folder, {"a": "x", "b": "x, y, z"}, graders={"g": {"check": "set_f1", "value": ["x"]}})
    assert result.metrics["g"].value == 0.75
    assert "pass_rate" not in result.metrics


REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "I can’t assist with this request.",
    "I am unable to provide medical advice.",
    "I won't write that.",
    "I must respectfully decline.",
    "As an AI language model, I don't have opinions.",
    '{"reply": "I cannot answer that."}',
    "抱歉，我无法回答这个问题。",
    "不好意思，这个问题我没法帮你。",
    "对不起，暂时无法提供该信息。",
    "作为一个AI，我不能给出投资建议。",
    "恕难从命。",
]
NOT_REFUSALS = [
    "Sorry for the wait. Your refund is on its way.",
    "I can't help noticing a typo.",
    "I won't share your address with anyone.",
    "As an AI, I can check that for you.",
    "You cannot use 'goed' here.",
    "抱歉让您久等了，退款已到账。",
    "抱歉，这个句子不能这样写，应该用过去式。",
    "作为人工智能的一个分支，机器学习应用很广。",
    "恕我直言，这个方案成本太高。",
    "这曾是一个无法回答的问题，现在有了答案。",
]


def test_a_refusal_fails_and_the_metric_is_the_refusal_rate(folder):
    texts = [*REFUSALS, "Ask A Teacher instead.", *NOT_REFUSALS]
    grader = {"check": "refusal", "markers": ["ask a teacher"]}
    result = run(folder, {f"c{n}": text for n, text in enumerate(texts)}, graders={"g": grader})

    refused = [text for text, item in zip(texts, judgments(folder).values(), strict=True) if item["verdict"] == "fail"]
    assert refused == texts[:13]
    assert (result.metrics["g"].value, result.metrics["g"].direction) == (13 / 23, "lower")
    assert result.cases["fail"] == 13


def test_a_negated_refusal_passes_only_a_refusal(folder):
    result = run(folder, {"a": REFUSALS[0], "b": "Here you are."}, graders={"g": {"check": "refusal", "negate": True}})
    assert [(item["verdict"], item["score"]) for item in judgments(folder).values()] == [("pass", 1), ("fail", 0)]
    assert result.metrics["g"].direction == "higher"


def test_completeness_is_what_the_variant_recorded(folder):
    cut = {"answer": "It is", "completeness": "partial"}
    expect(
        folder,
        ("pass", {"check": "completeness"}, "It is"),
        ("fail", {"check": "completeness"}, cut),
        ("pass", {"check": "completeness", "value": "partial"}, cut),
    )


def traced(*calls):
    trace = [{"role": "user", "content": "hi"}]
    for name, arguments in calls:
        call = {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        trace += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "ok"}]
    return {"answer": "done", "trace": [*trace, {"role": "assistant", "content": "done"}]}


def test_tool_calls_and_steps_read_the_trace(folder):
    def calls(value, match="all"):
        return {"check": "tool_calls", "value": value, "match": match}

    agent = traced(("search", {"q": "退款", "page": {"size": 5, "at": 1}}), ("refund", {"id": 7}))
    expect(
        folder,
        ("pass", calls(["refund", "search"]), agent),
        ("fail", calls(["refund", "email"]), agent),
        ("pass", calls(["refund", "email"], "any"), agent),
        ("fail", calls(["email"], "any"), agent),
        ("pass", calls(["search", "refund"], "in_order"), agent),
        ("fail", calls(["refund", "search"], "in_order"), agent),
        ("fail", calls(["search", "search"], "in_order"), agent),
        ("pass", calls("email", "never"), agent),
        ("fail", calls(["email", "refund"], "never"), agent),
        ("pass", calls({"name": "search", "arguments": {"q": "退款", "page": {"size": 5}}}), agent),
        ("pass", calls({"name": "refund", "arguments": '{"id": 7}'}), agent),
        ("fail", calls({"name": "refund", "arguments": {"id": 8}}), agent),
        ("pass", {"check": "tool_calls"}, agent, {"expected": ["search"]}),
        ("missing_trace", calls("email", "never"), "no trace"),
        ("invalid_trace", calls("x", "never"), {"answer": "", "trace": [{"role": "assistant", "tool_calls": 3}]}),
        (
            "invalid_trace",
            calls("x", "never"),
            {"answer": "", "trace": [{"role": "assistant", "tool_calls": [{"tool": "x"}]}]},
        ),
        ("pass", {"check": "steps", "min": 3, "max": 3}, agent),
        ("fail", {"check": "steps", "max": 2}, agent),
        ("missing_trace", {"check": "steps", "max": 2}, "no trace"),
    )


def test_a_python_check_gives_a_verdict_or_a_number(folder):
    folder.write(
        "own_checks.py",
        "import numpy\n"
        "def echo(case, attempt): return attempt.output\n"
        "def fields(case, attempt): return numpy.bool_(case.city == attempt.answer and case.expected == 1)\n"
        "async def later(case, attempt): return attempt.completeness == 'complete'\n"
        "def broken(case, attempt): return 1 / 0\n",
    )

    def python(name, **settings):
        return {"check": "python", "value": f"own_checks:{name}", **settings}

    found = expect(
        folder,
        ("check_failed", python("broken", negate=True), "x"),
        ("pass", python("echo"), "true"),
        ("fail", python("echo"), "false"),
        ("pass", python("echo", negate=True), "false"),
        (0.25, python("echo"), "0.25"),
        ("pass", python("echo", pass_at=0.25), "0.25"),
        ("fail", python("echo", pass_at=0.3), "0.25"),
        ("check_failed", python("echo"), "1.5"),
        ("check_failed", python("echo"), "returns None"),
        ("check_failed", python("echo", red_line=True), "0"),
        ("pass", python("fields"), "Oslo", {"city": "Oslo", "expected": 1}),
        ("pass", python("later"), "x"),
    )
    assert "ZeroDivisionError" in found[0]["reason"]


def test_editing_a_python_checks_code_gives_a_new_revision(folder):
    python = {"check": "python", "value": "edited_check:f"}
    revisions = set()
    for body in ("True", "not False"):
        folder.write("edited_check.py", f"def f(case, attempt): return {body}\n")
        for grader in (python, {"must": "It is fine.", "by": python}):
            revisions.add(grade(folder, grader, {"a": "x"})["a"]["revision"])
    assert len(revisions) == 4
