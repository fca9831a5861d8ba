import asyncio
from contextlib import closing

import pytest
from spec_kit import jsonl, refusal, workbook, write

from markscheme.core.errors import Pending
from markscheme.core.settings import DataFile
from markscheme.core.values import Attempt, Case
from markscheme.spec.answers import RecordedAnswers
from markscheme.spec.row import LABELS
from markscheme.spec.rows import read_rows

EVIDENCE = '[{"id": "1", "text": "t"}]'
TABLE = [
    ["ID", "Sample", "Answer", "Latency ms", "Completeness", "Evidence", "Logged by"],
    ["007", 1, '{"a":  1}', 12.5, "Partial", EVIDENCE, "web"],
    [3, 2, "", "", "", "", ""],
]


def recorded(folder, name, content=None, **settings):
    if content is not None:
        write(folder / name, content)
    return closing(RecordedAnswers(folder, DataFile(file=name, **settings)))


def answer(answers, case, sample=1):
    return asyncio.run(answers.answer(Case(case, "x"), sample, None))


def save_table(path, rows):
    if path.suffix == ".xlsx":
        workbook(path, rows)
    elif path.suffix == ".md":
        write(path, "".join(f"|{'|'.join(map(str, row))}|\n" for row in [rows[0], ["-"] * len(rows[0]), *rows[1:]]))
    else:
        write(path, "".join((";" if path.suffix == ".csv" else "\t").join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx", "a.md"])
def test_answers_in_a_table_keep_their_text_and_facts(tmp_path, name):
    save_table(tmp_path / name, TABLE)
    with recorded(tmp_path, name) as answers:
        assert answer(answers, "007") == Attempt('{"a":  1}', 1, "partial", [{"id": "1", "text": "t"}], latency_ms=12.5)
        assert answer(answers, "3", 2) == Attempt("", 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"id": 3.0, "reply": {"a": 1}}'),
        ("a.json", '[{"id": 3, "reply": {"a": 1}}]'),
        ("a.yaml", "- {id: 3, reply: {a: 1}}"),
        ("a.csv", 'id;reply\n3.0;{"a": 1}'),
    ],
)
def test_answers_are_found_by_id_under_mapped_names(tmp_path, name, content):
    with recorded(tmp_path, name, content, columns={"answer": "reply"}) as answers:
        assert answer(answers, "3").answer == '{"a": 1}'


def test_a_decimal_comma_is_read_unless_it_could_mark_thousands(tmp_path):
    with recorded(tmp_path, "a.csv", "id;answer;latency_ms\na;x;1200,5\n") as answers:
        assert answer(answers, "a").latency_ms == 1200.5
    assert "a.csv:2: latency_ms" in refusal(recorded, tmp_path, "a.csv", "id;answer;latency_ms\na;x;1,200\n")


def test_what_the_file_and_the_suite_do_not_share_is_reported(tmp_path):
    rows = [{"id": "a", "answer": "x"}, {"id": "a", "sample": 2, "answer": "x"}, {"id": "stray", "answer": "x"}]
    with recorded(tmp_path, "a.jsonl", jsonl(rows)) as answers:
        assert answers.mismatches(["a", "b", "unselected"], [0, 1], 1) == [
            "a.jsonl has answers that match no case: stray.",
            "a.jsonl has no answer for 1 case: b.",
            "a.jsonl has 1 answer beyond sample 1. To use all, raise `samples.n`.",
        ]
        assert answers.mismatches(["a", "stray"], [0], 2) == []
        assert "No answer in a.jsonl matches a case" in refusal(answers.mismatches, ["z"], [0], 1)
        with pytest.raises(Pending) as pending:
            answer(answers, "b")
        assert pending.value.problem == "no_recorded_answer"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", '{"id": "a", "answer": "x"}\n' * 2, "a.jsonl:2: a second answer to `a`"),
        ("a.jsonl", '{"case": "a", "answer": "x"}', "columns: {id: YOUR_NAME}"),
        ("a.jsonl", '{"id": "a", "anwser": "x"}', "Did you mean `answer`?"),
        ("a.jsonl", '{"id": "a", "answer": "x", "sample": 0}', "a.jsonl:1: sample"),
        ("a.csv", "id,answer\na,first line\nsecond line\n", "a.csv:3: the row ends before its answer"),
        ("a.csv", "id,answer,trace\na,x,[oops\n", "a.csv:2: trace: the cell is not valid JSON"),
    ],
)
def test_a_bad_answer_is_reported_with_its_place(tmp_path, name, content, expected):
    assert expected in refusal(recorded, tmp_path, name, content)


@pytest.mark.parametrize("name", ["l.csv", "l.tsv", "l.xlsx", "l.md"])
def test_labels_in_a_table_are_text_and_may_be_blank(tmp_path, name):
    save_table(tmp_path / name, [["Case", "Grader", "Sample", "Label"], ["007", "语气", 2.0, 4.0], [3, "R1", "", ""]])
    assert [row.data for row in read_rows(tmp_path, DataFile(file=name), LABELS)] == [
        {"case": "007", "grader": "语气", "sample": 2, "label": "4"},
        {"case": "3", "grader": "R1", "label": ""},
    ]


def test_labels_without_their_headings_are_told_which_they_need(tmp_path):
    write(tmp_path / "l.csv", "id,grader,label\na,R1,pass\n")
    assert "the headings case, label" in refusal(list, read_rows(tmp_path, DataFile(file="l.csv"), LABELS))
