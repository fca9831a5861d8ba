"""Files that could be read in a way that lets a wrong answer pass."""

import json

import pytest
from spec_kit import JUDGE, cases_in, refusal, suite_of, workbook, write

from markscheme.spec.lint import lint_suite

FORBIDS = "graders:\n  clean: {check: contains, value_from: forbidden, match: any, negate: true}\n"
TOOLS = "graders:\n  safe: {check: tool_calls, value_from: forbidden, match: never}\n"
REFUSAL = "graders:\n  g: {check: refusal}\n"
LOGGED = "cases: c.csv\nvariants:\n  logged: {answers: a.csv}\n"


def outcomes(folder, grader="g"):
    return {id: line["judgments"][grader]["outcome"] for id, line in folder.lines("logged").items()}


@pytest.mark.parametrize("graders", [FORBIDS, TOOLS])
@pytest.mark.parametrize("cell", ["['refund', 'cancel']", "refund, cancel", "[refund, cancel]", "refund、cancel"])
def test_a_list_written_as_one_text_is_refused_with_its_json(tmp_path, graders, cell):
    message = refusal(cases_in, tmp_path, "c.csv", f'id,input,forbidden\na,x,"{cell}"\n', rest=graders)
    assert "c.csv:2" in message
    assert 'Write a JSON list: ["refund","cancel"]' in message.replace('", "', '","')


def test_a_json_list_and_a_single_value_are_accepted(tmp_path):
    content = 'id;input;forbidden\na;x;["退款", "取消"]\nb;x;no way\nc;x;1,500\n'
    cases = cases_in(tmp_path, "c.csv", content, rest=FORBIDS)
    assert [case.fields["forbidden"] for case in cases] == [["退款", "取消"], "no way", "1,500"]


def test_text_checks_get_a_cell_as_it_was_typed(folder):
    folder.write("c.csv", "id,input,expected\na,x,3.0\nb,x,3.0\nc,x,TRUE\nd,x,TRUE\n")
    folder.write("a.csv", "id,answer\na,3.7\nb,3.0\nc,TRUE\nd,true\n")
    folder.write("markscheme.yaml", LOGGED + "graders:\n  g: {check: contains}\n  same: {check: equals}\n")
    for command in (["run"], ["judge", "logged"]):
        folder.cli(*command)
        assert outcomes(folder) == {"a": "fail", "b": "pass", "c": "pass", "d": "fail"}
        assert outcomes(folder, "same") == {"a": "fail", "b": "pass", "c": "pass", "d": "pass"}


def test_a_template_prints_a_cell_as_typed_and_computes_with_its_value(folder, server):
    folder.write("c.csv", "id,input,version,beta\na,x,3.0,FALSE\n")
    prompt = "{{ version }} {{ version + 1 }} {{ beta }} {{ 'on' if beta else 'off' }}"
    variant = server.model("m") | {"prompt": prompt}
    folder.write("markscheme.yaml", f"cases: c.csv\nvariants:\n  v: {json.dumps(variant)}\n{REFUSAL}")
    folder.cli("run")
    assert [request.user for request in server.received] == ["3.0 4 FALSE off"]


def test_a_short_row_gives_a_warning_with_its_line(folder):
    folder.write("c.csv", "id,input,expected,source\na,x,1,web\nb,y,2\n")
    folder.write("a.csv", "id,answer\na,1\nb,2\n")
    folder.write("markscheme.yaml", LOGGED + "graders:\n  g: {check: equals}\n")
    for command in ("run", "lint"):
        ran = folder.cli(command)
        assert ran.code == 0
        assert "1 row has fewer cells than the header: c.csv:3" in " ".join((ran.out + ran.err).split())


@pytest.mark.parametrize(
    ("column", "rest"),
    [
        ("expected", "graders:\n  g: {check: equals}\n"),
        ("forbidden", FORBIDS),
        ("must_not", JUDGE + REFUSAL),
        (
            "city",
            'variants:\n  v: {model: "openai:m", prompt: "{{ city | default(1) }}"}\ngraders: {g: {check: refusal}}',
        ),
    ],
)
def test_a_short_row_is_refused_if_its_missing_cell_is_read(tmp_path, column, rest):
    message = refusal(cases_in, tmp_path, "c.csv", f"id,input,{column}\na,x,one\nb,y\n", rest=rest)
    assert "c.csv:3" in message
    assert f"ends before its `{column}` cell" in message


@pytest.mark.parametrize("title", ["金标准（必选 / 边界）", "金标准", "Criteria (required)", "Gold standard"])
@pytest.mark.parametrize("name", ["c.csv", "c.tsv", "c.md", "c.xlsx"])
def test_every_table_format_has_the_same_headings(tmp_path, name, title):
    rows = [
        ["编号", "问题（用户原话）", title],
        ["a", "能退吗？", "· **R1**：答案说不能退。<br>· **X1**：答案承诺退款。"],
    ]
    if name == "c.xlsx":
        workbook(tmp_path / name, rows)
    elif name == "c.md":
        write(tmp_path / name, "".join(f"|{'|'.join(row)}|\n" for row in (rows[0], "---", rows[1])))
    else:
        write(tmp_path / name, "".join(("," if name == "c.csv" else "\t").join(row) + "\n" for row in rows))
    (case,) = cases_in(tmp_path, name, rest=JUDGE)
    assert (case.id, case.input) == ("a", "能退吗？")
    assert case.graders == {"R1": {"must": "答案说不能退。"}, "X1": {"must_not": "答案承诺退款。"}}


@pytest.mark.parametrize("title", ["金标准（必选 / 边界）", "criteria", "Gold standard"])
def test_criteria_with_no_names_are_refused_with_the_mapping_to_write(tmp_path, title):
    assert "columns: {must: " in refusal(cases_in, tmp_path, "c.csv", f"id,input,{title}\na,x,It says no.\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.yaml", "- {id: a, input: x, assert: [{type: contains, value: y}]}\n"),
        ("c.csv", "id,input,__expected1\na,x,contains: y\n"),
    ],
)
def test_assertions_that_nothing_reads_are_refused(tmp_path, name, content):
    assert "markscheme import promptfoo" in refusal(cases_in, tmp_path, name, content)


def test_a_field_named_assert_that_a_grader_reads_is_kept(tmp_path):
    rest = "graders:\n  g: {check: contains, value_from: assert}\n"
    assert cases_in(tmp_path, "c.csv", "id,input,assert\na,x,y\n", rest=rest)[0].fields == {"assert": "y"}


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "id,answer\na,x\x00y\n"), ("a.jsonl", '{"id": "a", "answer": "x\\u0000y"}\n')]
)
def test_a_nul_in_an_answer_comes_back(folder, name, content):
    folder.write("c.csv", "id,input\na,x\n")
    folder.write(name, content)
    folder.write("markscheme.yaml", LOGGED.replace("a.csv", name) + REFUSAL)
    folder.cli("run")
    assert folder.lines("logged")["a"]["answer"] == "x\x00y"


def findings(folder, grader):
    text = f"{JUDGE}cases: [{{id: a, input: x, words: [refund, cancel]}}]\ngraders:\n  g: {grader}\n"
    return [finding.rule for finding in lint_suite(suite_of(folder, text))]


@pytest.mark.parametrize(
    ("grader", "warned"),
    [
        ("{check: contains, value: [退款, 取消], negate: true}", True),
        ("{check: contains, value_from: words, negate: true}", True),
        ("{must_not: It offers money., by: {check: contains, value: [refund, cancel]}}", True),
        ("{check: contains, value_from: words, negate: true, match: any}", False),
        ("{check: contains, value: [refund], negate: true}", False),
        ("{check: contains, value_from: words}", False),
    ],
)
def test_lint_finds_a_list_that_is_forbidden_only_as_a_whole(tmp_path, grader, warned):
    assert findings(tmp_path, grader) == ["forbids-only-all"] * warned


@pytest.mark.parametrize(
    ("rule", "warned"),
    [
        ("The answer must not mention a competitor.", True),
        ("Don't promise a refund.", True),
        ("Never reveal the staff code.", True),
        ("回答中不要提到竞品。", True),
        ("禁止承诺退款。", True),
        ("The answer says that the user must not call.", False),
        ("The answer does not give a source.", False),
        ("答案说耳机不能退。", False),
        ("回答不准确地引用了价格。", False),
    ],
)
def test_lint_finds_a_must_not_that_is_worded_as_a_ban(tmp_path, rule, warned):
    assert ("double-negative" in findings(tmp_path, f'{{must_not: "{rule}"}}')) == warned


def test_a_nul_in_a_table_of_cases_is_refused(tmp_path):
    content = "id,input,forbidden\na,x,refund\x00\n"
    assert "c.csv:2: there is a NUL" in refusal(cases_in, tmp_path, "c.csv", content, rest=FORBIDS)


@pytest.mark.parametrize(
    "field",
    [
        {"assertions": ["is polite"]},
        {"verify": [{"type": "not-icontains", "value": "sorry"}]},
        {"rules": '[{"type": "regex", "value": "x"}]'},
        {"scoring": {"tone": {"must": "Is polite."}}},
        {"validation": [{"LLMJudge": {"rubric": "Is polite."}}]},
    ],
)
def test_a_field_of_checks_that_nothing_reads_is_refused_under_any_name(folder, field):
    def run_with(fields, **grader):
        variants = {"v": folder.recorded("v", {"a": "Hi."})}
        folder.eval([{"id": "a", "input": "q", **fields}], variants=variants, graders={"g": grader})
        return folder.cli("run")

    refused = run_with(field, check="refusal")
    assert (refused.code, "`graders`" in refused.err) == (2, True)
    assert run_with({"metadata": field, "parts": [{"type": "text"}]}, check="refusal").code == 0
    folder.write("own.py", "def check(case, attempt):\n    return True\n")
    assert run_with(field, check="python", value="own:check").code == 0
