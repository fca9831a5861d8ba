import json
from collections import Counter

import pytest
from grading import expect, grade_each, refusal


def check(kind, value=None, **settings):
    return {"check": kind, **({} if value is None else {"value": value}), **settings}


def test_equals_compares_text_and_json(folder):
    expect(
        folder,
        ("pass", check("equals"), " Paris\n", {"expected": "Paris"}),
        ("fail", check("equals", "Paris"), "paris"),
        ("pass", check("equals", "Straße", ignore_case=True), "STRASSE"),
        ("pass", check("equals", {"a": ["X"]}, ignore_case=True), '{"a": ["x"]}'),
        ("pass", check("equals", "北京"), "北京\u3000"),
        ("pass", check("equals"), "0", {"expected": 0}),
        ("pass", check("equals"), "False", {"expected": False}),
        ("pass", check("equals", 1), "1.0"),
        ("fail", check("equals", 1), "true"),
        ("fail", check("equals", "007"), "7"),
        ("pass", check("equals", {"a": 1, "b": [2]}), '```json\n{"b": [2], "a": 1}\n```'),
        ("fail", check("equals", [1, 2]), "[2, 1]"),
        ("pass", check("equals", of="output.n"), '{"n": 42}', {"expected": "42"}),
        ("pass", check("equals", of="output.n", value_from="expected.n"), '{"n": null}', {"expected": {"n": None}}),
        ("fail", check("equals", "x", of="output.n"), r'{"n": "\ud800\u0000"}'),
    )


def test_contains_finds_one_all_or_any(folder):
    found = expect(
        folder,
        ("fail", check("contains", ["red", "blue"]), "red only"),
        ("pass", check("contains", ["red", "blue"]), "blue, red"),
        ("pass", check("contains", ["red", "blue"], match="any"), "red only"),
        ("fail", check("contains", ["red", "blue"], match="any"), "green"),
        ("fail", check("contains", "Red"), "red"),
        ("pass", check("contains", "Red", ignore_case=True), "red"),
        ("pass", check("contains", 14), "in 14 days"),
        ("fail", check("contains", "cat", whole_word=True), "concatenate"),
        ("pass", check("contains", "API", whole_word=True), "请调用API接口"),
        ("pass", check("contains", "退款", whole_word=True), "可以退款吗"),
        ("pass", check("contains", "C++", whole_word=True), "in C++17"),
        ("fail", check("contains", "a.c"), "abc"),
        ("pass", check("contains", "tense", of="output"), '["tense", "article"]'),
        ("fail", check("contains", "ten", of="output"), '["tense"]'),
        ("invalid_expected", check("contains"), "anything", {"expected": []}),
    )
    assert found[0]["reason"] == "It lacks “blue”."


def test_regex_searches_within_a_time_limit(folder):
    expect(
        folder,
        ("pass", check("regex", r"\d{4}-\d\d"), "On 2024-05 it began"),
        ("fail", check("regex", "^yes"), "Yes"),
        ("pass", check("regex", "^yes", ignore_case=True), "Yes"),
        ("pass", check("regex", r"^\p{Han}+。$"), "你好。"),
        ("invalid_expected", check("regex"), "a", {"expected": "("}),
        ("regex_timeout", check("regex", "^(a|aa)+$", negate=True), "a" * 80 + "!"),
    )


def test_number_reads_one_number_and_guesses_at_none(folder):
    expect(
        folder,
        ("pass", check("number", 1234.5), "It costs $1,234.50."),
        ("pass", check("number", 0.2, tolerance=0.1), "0.3"),
        ("fail", check("number", 0.2, tolerance=0.1), "0.31"),
        ("pass", check("number", -3.5), "答案是－３．５。"),
        ("pass", check("number", -5), "The balance is -$5."),
        ("fail", check("number", 5), "The balance is –5."),
        ("pass", check("number", 25), "25 m²"),
        ("fail", check("number", 102), "10²"),
        ("fail", check("number", 10), "10²"),
        ("pass", check("number", 1500), "1.5e3"),
        ("pass", check("number", 0.5), "about .5"),
        ("pass", check("number", 7), "7. Yes, 7."),
        ("fail", check("number", 7), "3 + 4 = 7"),
        ("fail", check("number", 7, negate=True), "no idea"),
        ("pass", check("number", of="output.total"), '{"total": 0, "items": 2}', {"expected": "0"}),
        ("invalid_expected", check("number"), "7", {"expected": "seven"}),
    )


def test_length_counts_characters_words_and_items(folder):
    def exactly(count, **settings):
        return check("length", min=count, max=count, **settings)

    expect(
        folder,
        ("pass", exactly(3), " 你好。\n"),
        ("pass", exactly(6, unit="words"), "我爱 New York，真的。"),
        ("pass", exactly(4, unit="words"), "It's a well-known 3.14 — !"),
        ("pass", exactly(2, unit="words"), "नमस्ते दुनिया"),
        ("pass", exactly(2, of="output"), '["long text", "b"]'),
        ("fail", check("length", max=2), "abc"),
        ("fail", check("length", min=1), ""),
    )


def test_sets_ignore_order_and_two_empty_sets_score_one(folder):
    found = expect(
        folder,
        ("fail", check("set", ["a", "b"]), "a, c"),
        ("pass", check("set", ["a", "b"]), '["b", "a", "a"]'),
        ("pass", check("set", ["时态", "冠词"]), "冠词、时态。"),
        ("pass", check("set", ["red", "blue"]), "- blue\n- red"),
        ("pass", check("set", ["red", "-1"]), "1. red\n2. -1"),
        ("pass", check("set", [1, 2]), "[2.0, 1]"),
        ("pass", check("set"), "[3]", {"expected": 3}),
        ("pass", check("set", ["a", "b"], match="subset"), "a"),
        ("fail", check("set", ["a", "b"], match="superset"), "a"),
        ("pass", check("set", ["a"], match="superset"), "a, b"),
        ("pass", check("set", ["a"], of="output.keys()"), '{"a": 1}'),
        ("fail", check("set", ["a"], match="subset"), ""),
        (1, check("set_f1"), "[]", {"expected": []}),
        (0, check("set_f1"), '["a"]', {"expected": []}),
        (0, check("set_f1", ["a"]), "[]"),
        (0.4, check("set_f1", ["a", "b", "c"]), "a, d"),
        (0, check("set_f1", of="output.types"), "Sorry, no.", {"expected": []}),
        ("pass", check("set_f1", ["a", "b", "c"], pass_at=0.8), "a, b"),
        ("fail", check("set_f1", ["a", "b", "c"], pass_at=0.81), "a, b"),
    )
    assert found[0]["reason"] == "Missing: b. Extra: c."


def test_json_schema_reads_bare_or_fenced_json(folder):
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"$ref": "#/$defs/n"}}}
    schema["$defs"] = {"n": {"type": "integer"}}
    found = expect(
        folder,
        ("fail", check("json_schema", schema), '{"n": "1"}'),
        ("pass", check("json_schema", schema), '```JSON\r\n{"n": 1}\r\n```\n'),
        ("pass", check("json_schema", json.dumps(schema)), '{"n": 1}'),
        ("fail", check("json_schema", schema), 'Here it is: {"n": 1}'),
        ("pass", check("json_schema"), "null", {"expected": "not a schema"}),
        ("fail", check("json_schema"), '{"n": NaN}'),
        ("fail", check("json_schema"), "[" * 5000),
        ("pass", check("json_schema", {"type": "string"}, of="output.n"), '{"n": "1"}'),
        ("pass", check("json_schema", {"pattern": r"^\p{Han}+$"}), '"汉字"'),
        ("fail", check("json_schema", {"pattern": r"^\p{Han}+$"}), '"abc"'),
        ("fail", check("json_schema", value_from="expected"), "{}", {"expected": schema}),
        ("missing_expected", check("json_schema", value_from="expected"), "{}"),
        ("invalid_expected", check("json_schema", value_from="expected"), "{}", {"expected": {"$schema": []}}),
    )
    assert found[0]["reason"] == "At $.n: '1' is not of type 'integer'"


def test_json_schema_never_fetches_a_ref(folder, server):
    server.reply = lambda request: "{}"
    expect(
        folder,
        ("invalid_expected", check("json_schema", {"$ref": f"{server.url}/schema.json"}), "{}"),
        ("invalid_expected", check("json_schema", {"$id": f"{server.url}/a.json", "$ref": "b.json"}), "{}"),
        ("invalid_expected", check("json_schema", {"$ref": folder.write("s.json", "{}").as_uri()}), "{}"),
        ("pass", check("json_schema", {"$schema": f"{server.url}/dialect"}), "{}"),
    )
    assert server.received == []


@pytest.mark.parametrize(
    ("grader", "message"),
    [
        (check("equal"), "Did you mean `equals`?"),
        (check("equals", ignorecase=True), "Did you mean `ignore_case`?"),
        (check("equals", "a", value_from="input"), "not both"),
        (check("equals", of="{{ output.a }}"), "without {{ }}"),
        (check("equals", of="outptu.a"), "graders.g.of: `outptu` is not a known name. Did you mean `output`?"),
        (check("equals", value_from="expectd"), "Did you mean `expected`?"),
        (check("equals", value_from="answer"), "compared with itself"),
        (check("contains", ""), "it is empty"),
        (check("regex", "("), "not a regular expression"),
        (check("regex", "((a{200}){200}){2000}"), "counted repeats"),
        (check("number", "many"), "not one number"),
        (check("length"), "give `min`, `max` or both"),
        (check("steps", min=3, max=2), "`min` is above `max`"),
        (check("set_f1", red_line=True), "need `pass_at`"),
        (check("json_schema", {"type": "text"}), "not a JSON Schema"),
        (check("json_schema", {"pattern": "("}), "not a JSON Schema"),
        (check("tool_calls", [{"tool": "x"}]), "should be a tool's name"),
        (check("python", "nowhere:f"), "graders.g.value"),
        ({"chek": "equals"}, "Did you mean `check`?"),
        ({"check": "equals", "must": "x"}, "by: {check: ...}"),
        ("equals", "a grader is a mapping"),
    ],
)
def test_a_check_that_could_not_work_is_refused_with_its_place(folder, grader, message):
    said = refusal(folder, grader)
    assert message in said
    assert said.startswith("markscheme.yaml:")


def test_the_checks_reproduce_ifevals_strict_verdicts(folder, public_data):
    graders = {
        "punctuation:no_comma": lambda args: check("contains", ",", negate=True),
        "keywords:existence": lambda args: check("contains", args["keywords"], ignore_case=True),
        "keywords:forbidden_words": lambda args: check(
            "contains", args["forbidden_words"], match="any", whole_word=True, ignore_case=True, negate=True
        ),
        "detectable_format:json_format": lambda args: check("json_schema"),
    }
    items = [(row, item) for row in public_data("ifeval.jsonl") for item in row["checks"] if item["type"] in graders]
    found = grade_each(folder, [(graders[item["type"]](item["args"]), row["response"]) for row, item in items])

    assert [got["verdict"] for got in found] == ["pass" if item["strict"] else "fail" for _, item in items]
    tally = Counter((item["type"], got["verdict"]) for (_, item), got in zip(items, found, strict=True))
    assert [(tally[kind, "pass"], tally[kind, "fail"]) for kind in graders] == [(44, 22), (38, 1), (42, 7), (17, 0)]
