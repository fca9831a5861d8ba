import pytest
from spec_kit import JUDGE, cases_in, jsonl, refusal, write

from markscheme.core.settings import DataFile
from markscheme.spec.row import CASES
from markscheme.spec.rows import read_rows

CLEAN = [
    {
        "id": "007",
        "input": 'Say "hi", twice;\n然后停。',
        "expected": {"n": [1]},
        "tags": ["a", "b"],
        "must_not": "Mocks.",
    },
    {"id": "3", "input": "x", "expected": 3, "source_doc": "faq"},
]
CSV = (
    "id,input,expected,tags,must_not,source_doc\n"
    '007,"Say ""hi"", twice;\n然后停。","{""n"": [1]}","a, b",Mocks.,\n'
    "3,x,3,,,faq\n"
)


def separated(by):
    return CSV.replace(", ", "\1").replace(",", by).replace("\1", ", ")


SAVED = {
    "clean": CSV,
    "mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "spaces after commas": separated(", "),
    "sep line": "sep=;\n" + separated(";"),
    "blank rows": "\n,,,\n" + CSV.replace("\n3,", "\n,,,,,\n  \n3,") + "\n\n",
    "title": 'Cases; input, March\n"Owner: QA",,\n\n' + CSV,
    "headings": CSV.replace(
        "id,input,expected,tags,must_not,source_doc", "ID , Input,EXPECTED,Tags,Must not,Source Doc"
    ),
    "whole numbers": CSV.replace("3,x,3", "3.0,x,3.0"),
    "joined files": CSV.replace("\n3,", "\n\ufeff" + CSV.split("\n")[0] + "\n3,"),
    "empty last column": CSV.replace("doc\n", "doc,\n").replace("faq", "faq,"),
    "row numbers": "," + CSV.replace("007", "0,007").replace("\n3,", "\n1,3,"),
    "tags as JSON": CSV.replace('"a, b"', '"[""a"", ""b""]"'),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("name", ["c.csv", "c.tsv"])
def test_a_table_as_people_save_it_gives_the_clean_revisions(tmp_path, name, form):
    clean = cases_in(tmp_path, "c.jsonl", jsonl(CLEAN))
    assert [case.revision for case in cases_in(tmp_path, name, SAVED[form])] == [case.revision for case in clean]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(text, text) for text in ("007", "1.10", "1e5", "no", "True", "null", "NaN", "2024-01-05", "[draft]", "-0")],
        ("-2", -2),
        ("0.25", 0.25),
        ("TRUE", True),
        ("[]", []),
        (" Paris ", "Paris"),
    ],
)
def test_a_cell_is_a_number_only_where_nothing_is_lost(tmp_path, cell, value):
    (case,) = cases_in(tmp_path, "c.csv", f"id,input,expected\na,x,{cell}\n")
    assert (case.expected, type(case.expected)) == (value, type(value))


@pytest.mark.parametrize("cell", ["42", "3.0", "[1, 2]", "  indented ", "{{ 7*7 }}", "{broken", "x" * 200_000], ids=len)
def test_an_input_is_kept_letter_for_letter(tmp_path, cell):
    assert cases_in(tmp_path, "c.tsv", f"id\tinput\na\t{cell}\n")[0].input == cell


def test_an_input_may_be_chat_messages(tmp_path):
    (case,) = cases_in(tmp_path, "c.tsv", 'id\tinput\na\t[{"role": "user", "content": "hi"}]\n')
    assert case.input == [{"role": "user", "content": "hi"}]


def test_criteria_columns_become_the_cases_own_graders(tmp_path):
    (case,) = cases_in(
        tmp_path, "c.csv", 'id,input,must,must_not,states\na,x,"One, two.\nThree.",Four.,5\n', rest=JUDGE
    )
    assert case.graders == {
        "R1": {"must": "One, two."},
        "R2": {"must": "Three."},
        "X1": {"must_not": "Four."},
        "F1": {"states": "5"},
    }


@pytest.mark.parametrize(("heading", "key"), [("必须", "must"), ("红线", "must_not"), ("criteria", "must")])
def test_criteria_under_another_heading_are_refused_until_it_is_mapped(tmp_path, heading, key):
    content, columns = f"id,input,{heading}\na,x,One.\n", f"columns: {{{key}: {heading}}}"
    assert f"cases: {{file: c.csv, {columns}}}" in refusal(cases_in, tmp_path, "c.csv", content)
    (case,) = cases_in(tmp_path, "c.csv", content, columns, rest=JUDGE)
    assert list(case.graders.values()) == [{key: "One."}]


def test_mapped_columns_are_found_in_any_case_and_read_as_our_keys(tmp_path):
    columns = "columns: {id: 编号, input: user question, Context: Context}"
    (case,) = cases_in(tmp_path, "c.csv", "编号,User Question,input,Context,userName\n1.0,42,no,c,u\n", columns)
    assert case.to_json() == {"id": "1", "input": "42", "tags": [], "Context": "c", "userName": "u"}


def test_one_column_may_be_both_id_and_input(tmp_path):
    (case,) = cases_in(tmp_path, "c.csv", "question\nWhy?\n", "columns: {id: question, input: question}")
    assert (case.id, case.input) == ("Why?", "Why?")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Title\nid;ask\na;x\n", "c.csv:2: there is no column `input`; the header seems to be: id, ask."),
        ("id,inputs\na,x\n", "{file: c.csv, columns: {input: inputs}}"),
        ("id,input,Input\na,x,y\n", "c.csv:1: columns 2 and 3 are both called `Input`"),
        ('id,input\na,"x\ny"\nb,one, two\n', "c.csv:4: column 3 holds “two” but has no heading"),
        ('id,input\na,"open\nb,y\n', "c.csv:2: a cell that begins with a double quote"),
        ('id,input\na,"Hi" she said\n', "c.csv:2: a cell that begins with a double quote"),
        ("id,input\n,x\n", "c.csv:2: the `id` cell is empty"),
        ("id,input\n3,x\n3.0,y\n", "c.csv:3: duplicate id `3`"),
        ("id,input\n1.23457E+15,x\n", "a spreadsheet has rounded this id"),
        ("id,input,expected\na,x,['b']\n", "c.csv:2: expected: the cell is not valid JSON"),
        ("id,input,graders\na,x,R1\n", "c.csv:2: graders: the cell is not valid JSON"),
        ("id,input\n", "there are no cases"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, content, expected):
    assert expected in refusal(cases_in, tmp_path, "c.csv", content)


def test_a_mapped_column_that_is_absent_is_an_error(tmp_path):
    message = refusal(cases_in, tmp_path, "c.csv", "id,input,gold\na,x,y\n", "columns: {expected: gould}")
    assert "there is no column `gould`" in message


@pytest.mark.parametrize(
    ("encoding", "text"), [("gb18030", "退货"), ("utf-16", "退货"), ("utf-16-le", "a"), ("cp1252", "é")]
)
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, text):
    content = f"id,input\na,{text}\n".encode(encoding)
    assert "{file: c.csv, encoding: " in refusal(cases_in, tmp_path, "c.csv", content)
    assert cases_in(tmp_path, "c.csv", content, f"encoding: {encoding}")[0].input == text


def test_rows_come_before_the_file_has_been_read_to_its_end(tmp_path):
    write(tmp_path / "c.csv", b"id,input\n" + b"a,x\n" * 50_000 + b"\xff")
    rows = read_rows(tmp_path, DataFile(file="c.csv"), CASES)
    assert next(rows).data == {"id": "a", "input": "x"}
    assert "is not in the encoding" in refusal(list, rows)
