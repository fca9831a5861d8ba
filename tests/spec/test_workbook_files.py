import datetime
import zipfile

import pytest
from spec_kit import cases_in, jsonl, refusal, workbook, write

from markscheme.core import limits

HEADER = ["id", "input", "expected"]


def test_a_sheet_as_people_keep_it_gives_the_clean_revisions(tmp_path):
    rows = [
        [],
        [None, "March cases", "=TODAY()"],
        [None, "ID ", "Input", "Expected", "Tags"],
        [None, "007", "两行\r\n文字", '{"n": 1}', "a，b"],
        [],
        [None, 3.0, 42, 0.1 + 0.2, 2024],
        [None, "d", "x", datetime.datetime(2024, 1, 5)],
        [None, "t", "x", True],
    ]
    clean = [
        {"id": "007", "input": "两行\n文字", "expected": {"n": 1}, "tags": ["a", "b"]},
        {"id": "3", "input": "42", "expected": 0.3, "tags": ["2024"]},
        {"id": "d", "input": "x", "expected": "2024-01-05"},
        {"id": "t", "input": "x", "expected": True},
    ]
    workbook(tmp_path / "c.xlsx", rows)
    revisions = [case.revision for case in cases_in(tmp_path, "c.jsonl", jsonl(clean))]
    assert [case.revision for case in cases_in(tmp_path, "c.xlsx")] == revisions


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    rows = [[None, "id", "input", "tags"], [None, "a", "x", "t"], [None, "b", "y"], [None, "c", "z"]]
    book = workbook(tmp_path / "c.xlsx", rows)
    book["S1"].merge_cells("D2:D3")
    book.save(tmp_path / "c.xlsx")
    assert [case.tags for case in cases_in(tmp_path, "c.xlsx")] == [("t",), ("t",), ()]


def test_the_only_visible_sheet_with_our_columns_is_read(tmp_path):
    book = workbook(tmp_path / "c.xlsx", [["Notes"], ["#N/A"]], [], [HEADER, ["old", "x"]], [HEADER, ["new", "x"]])
    book["S3"].sheet_state = "hidden"
    book.save(tmp_path / "c.xlsx")
    assert [case.id for case in cases_in(tmp_path, "c.xlsx")] == ["new"]


def test_one_of_several_fitting_sheets_must_be_named(tmp_path):
    workbook(tmp_path / "c.xlsx", [HEADER, ["a", "x"]], [HEADER, ["b", "x"]])
    assert "S1, S2. Name one: {file: c.xlsx, sheet: S1}" in refusal(cases_in, tmp_path, "c.xlsx")
    assert cases_in(tmp_path, "c.xlsx", settings="sheet: S2")[0].id == "b"
    assert "has no sheet `S22`. Did you mean `S2`?" in refusal(cases_in, tmp_path, "c.xlsx", settings="sheet: S22")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[], [], HEADER, ["a", None, "y"]], "c.xlsx:4: the `input` cell is empty"),
        ([HEADER, ["a", "x", "#N/A"]], "c.xlsx:2: the cell C2 holds an error"),
        ([HEADER, ["a", "x", "=1+1"]], "c.xlsx:2: the cell C2 holds a formula with no saved result"),
        ([HEADER, [12345678901234567, "x"]], "a spreadsheet has rounded this id"),
        ([["id", "ask"], ["a", "x"]], "c.xlsx:1: there is no column `input`"),
        ([], "there are no cases"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(tmp_path, rows, expected):
    workbook(tmp_path / "c.xlsx", rows)
    assert expected in refusal(cases_in, tmp_path, "c.xlsx")


@pytest.mark.parametrize("content", [b"", b"id,input\na,x\n", b"PK\x05\x06" + bytes(18)])
def test_what_is_not_a_workbook_is_refused(tmp_path, content):
    write(tmp_path / "c.xlsx", content)
    assert "is not an .xlsx workbook" in refusal(cases_in, tmp_path, "c.xlsx")


def test_a_workbook_that_unzips_to_something_huge_is_refused(tmp_path):
    workbook(tmp_path / "c.xlsx", [HEADER, ["a", "x"]])
    with (
        zipfile.ZipFile(tmp_path / "c.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/filler.xml", "w") as part,
    ):
        for _ in range(100):
            part.write(bytes(limits.DOCUMENT_BYTES // 100))
    assert "unzips to" in refusal(cases_in, tmp_path, "c.xlsx")


def test_a_value_in_a_far_corner_is_refused_but_formatting_there_is_not(tmp_path):
    book = workbook(tmp_path / "c.xlsx", [HEADER, ["a", "x"]])
    book["S1"]["ZZ30000"].number_format = "0.00"
    book.save(tmp_path / "c.xlsx")
    assert len(cases_in(tmp_path, "c.xlsx")) == 1
    book["S1"]["ZZ30000"] = "stray"
    book.save(tmp_path / "c.xlsx")
    assert "reach column ZZ and row 30,000" in refusal(cases_in, tmp_path, "c.xlsx")
