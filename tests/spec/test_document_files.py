import json

import pytest
from spec_kit import cases_in, jsonl, refusal

from markscheme.core import limits
from markscheme.spec.yaml_file import parse_yaml

ROWS = [{"id": "007", "input": "两行\n文字", "expected": {"n": 1}, "tags": ["a", "b"]}, {"id": "3", "input": "x"}]
GOOD = '{"id": "a", "input": "x"}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.jsonl", jsonl(ROWS)),
        ("c.JSONL", "\ufeff\r\n" + jsonl(ROWS[:1]).replace("\n", "\r\n") + "  \n\ufeff" + jsonl(ROWS[1:]).strip()),
        ("c.json", json.dumps(ROWS, indent=2)),
        ("c.yaml", '- id: 007\n  input: "两行\\n文字"\n  expected: {n: 1}\n  tags: a, b\n- {id: 3, input: x}\n'),
    ],
)
def test_every_format_gives_the_same_cases(tmp_path, name, content):
    assert [case.to_json() for case in cases_in(tmp_path, name, content)] == [ROWS[0], ROWS[1] | {"tags": []}]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("c.jsonl", GOOD + '\n{"id": "b", "input": }\n', "c.jsonl:3: this is not valid JSON"),
        ("c.jsonl", GOOD + GOOD, "c.jsonl:2: duplicate id `a`"),
        ("c.jsonl", GOOD + "[1]\n", "c.jsonl:2: each case should be an object"),
        ("c.jsonl", '{"id": "a", "input": NaN}', "NaN is not a JSON number"),
        ("c.jsonl", '{"id": "a", "input": "x",}', "Delete the comma"),
        ("c.jsonl", '{"id": "a", "input": "x"},', "Delete the comma"),
        ("c.jsonl", "{'id': 'a'}", "straight double quotes"),
        ("c.jsonl", "// mine\n" + GOOD, "no comments"),
        ("c.jsonl", "[\n" + GOOD + "]", "a list goes in a .json file"),
        ("c.jsonl", '{"id": "a", "day": 1, "question": "x"}', "{file: c.jsonl, columns: {input: question}}"),
        ("c.jsonl", '{"id": true, "input": "x"}', "id: it should be text or a number"),
        ("c.jsonl", '{"id": "a", "input": "x", "graders": ["R1"]}', "graders: it should map names"),
        ("c.jsonl", '{"id": "a", "input": "x", "graders": {"file": "c.jsonl"}}', "graders: it should map names"),
        ("c.jsonl", '{"id": "a", "input": "x", "graders": {"same": {"must": "y"}}}', "already has a grader"),
        ("c.jsonl", GOOD + '{"id": "\0"}', "c.jsonl:2: there is a NUL"),
        ("c.json", f"[\n{GOOD},\n" + '{"id": "b"}]', "c.json:4: the case has no `input`."),
        ("c.json", f"[\n{GOOD}", "c.json:3: this is not valid JSON"),
        ("c.json", GOOD + GOOD, "name it .jsonl"),
        ("c.json", "[]" + GOOD, "more text after the end"),
        ("c.json", "", "there are no cases"),
        ("c.yaml", "id: a\n", "it should be a list of cases"),
        ("c.yaml", "- id: a\n  input: x\n  graders:\n    g: {check: equal}\n", "c.yaml:4: graders.g.check"),
    ],
)
def test_a_bad_row_is_reported_with_its_place(tmp_path, name, content, expected):
    assert expected in refusal(cases_in, tmp_path, name, content)


@pytest.mark.parametrize("columns", ["{input: question}", "{question: input}"])
def test_keys_are_mapped_either_way_round(tmp_path, columns):
    (case,) = cases_in(tmp_path, "c.jsonl", '{"id": "a", "question": "x"}', f"columns: {columns}")
    assert case.to_json() == {"id": "a", "input": "x", "tags": []}


def test_a_field_that_only_looks_like_a_key_is_kept(tmp_path):
    (case,) = cases_in(tmp_path, "c.jsonl", '{"id": "a", "input": "x", "grade": 3, "state": "CA"}')
    assert case.fields == {"grade": 3, "state": "CA"}


@pytest.mark.parametrize(
    ("written", "rules"),
    [
        ("One.\n\nTwo.", ["One.", "Two."]),
        ("1. One.\n2. Two.", ["One.", "Two."]),
        ("- One,\n  and more.\n- Two.", ["One,\nand more.", "Two."]),
        ("One of:\n- a\n- b\nTwo.", ["One of:\n- a\n- b", "Two."]),
        (["One.\nStill one."], ["One.\nStill one."]),
    ],
)
def test_must_holds_one_rule_a_line_and_keeps_a_rules_own_list(tmp_path, written, rules):
    (case,) = cases_in(tmp_path, "c.jsonl", jsonl([{"id": "a", "input": "x", "must": written}]))
    assert case.graders == {f"R{n}": {"must": rule} for n, rule in enumerate(rules, 1)}


def test_a_line_past_the_limit_is_refused(tmp_path):
    content = GOOD + jsonl([{"id": "b", "input": "x" * limits.LINE_CHARS}])
    assert "c.jsonl:2: the line is over the limit" in refusal(cases_in, tmp_path, "c.jsonl", content)


@pytest.mark.parametrize(("name", "most"), [("c.json", limits.DOCUMENT_BYTES), ("c.yaml", limits.YAML_BYTES)])
def test_a_file_that_is_read_whole_has_a_size_limit(tmp_path, name, most):
    with (tmp_path / name).open("wb") as file:
        file.truncate(most + 1)
    assert f"the limit for this kind of file is {most:,}" in refusal(cases_in, tmp_path, name)


def nested(depth):
    return '{"id": "a", "input": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def test_json_nested_to_the_limit_is_read(tmp_path):
    assert len(cases_in(tmp_path, "c.jsonl", nested(limits.NESTING))) == 1


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 100_000])
@pytest.mark.parametrize(("name", "form"), [("c.jsonl", "%s"), ("c.json", "[%s]"), ("c.yaml", "- %s")])
def test_deeper_nesting_is_refused(tmp_path, name, form, depth):
    assert "nested more than 64 levels" in refusal(cases_in, tmp_path, name, form % nested(depth))


@pytest.mark.parametrize("text", ["".join(" " * n + "a:\n" for n in range(200)), "- " * 5000 + "x", "&a [*a]"])
def test_deep_or_endless_yaml_is_refused(text):
    assert "nested more than 64 levels" in refusal(parse_yaml, text, "f.yaml")


def test_aliases_and_merges_are_read():
    document = parse_yaml("a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}\nc: *base\n", "f.yaml")
    assert document.value == {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": {"x": 1, "y": 2}}


def test_aliases_that_multiply_are_refused():
    text = f"a0: &a0 {'x' * 10_000}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert "aliases expand past the limit" in refusal(parse_yaml, text, "f.yaml")
