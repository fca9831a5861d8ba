"""Every report says the same thing, and users' text stays text in each."""

import csv
import io
import json
import random
import re
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import markscheme
from markscheme.reports.markdown import escape
from markscheme.reports.tables import interval

NASTY = "<img src=x onerror=alert(1)> ``` [red]x[/red] [a](http://b) | @team \x1b[2J\x07 ]]> & =1+1\n# 标题"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def result(folder):
    cases = [
        {"id": "<b>|c0", "input": NASTY, "expected": "对", "tags": ["中文混写", "a|b"]},
        {"id": "=c1", "input": "-q", "expected": "对", "tags": ["ascii", "中文混写"]},
        {"id": "c2", "input": "q", "expected": "对", "tags": ["ascii"]},
        {"id": "c3", "input": "q"},
    ]
    old = folder.recorded("old", {case["id"]: "对" for case in cases})
    new = folder.recorded("new", {"<b>|c0": NASTY, "=c1": " =HYPERLINK(1);@SUM(2)", "c2": "对", "c3": "对"})
    folder.eval(cases, variants={"旧": old, "new/1": new}, graders={"语气": {"check": "equals"}})
    return markscheme.run()


def test_the_terminal_gives_the_verdict_first_lines_up_chinese_and_prints_no_escape_code(folder, result):
    out = folder.cli("compare", "旧", "new/1").out
    assert out.index("REGRESSED  旧 → new/1: 2 cases newly fail") < out.index("pass_rate  ") < out.index("✗ <b>|c0")
    assert not re.search("[\x1b\x07]", out)
    assert "[red]x[/red]" in out
    for starts in (("pass_rate", "语气"), ("中文混写", "ascii")):
        rows = [line for line in out.splitlines() if line.startswith(starts)]
        assert len(rows) == 2
        assert len({cell_len(row.partition("1.000")[0]) for row in rows}) == 1


def test_a_narrow_interval_is_not_rounded_to_no_width():
    assert interval("avg_length", (11.96, 12.04)) == "11.96 to 12.04"


def test_each_run_writes_a_report_named_by_date_and_variant(result):
    path = Path(result.report)
    assert path.name.startswith(f"{date.today()}-旧-vs-new_1-")
    assert path.read_text("utf-8") == markscheme.report("旧", "new/1") == markscheme.report()


@pytest.mark.parametrize("format", ["md", "summary"])
def test_markdown_keeps_its_tables_and_renders_no_users_markup(result, format):
    html = MARKDOWN.render(markscheme.report(format=format))
    assert not re.search("<img|<b>|<a |<h1>标题|\x1b", html)
    assert re.search(r"<td>a\|b</td>\s*<td[^>]*>1.000</td>", html)
    assert re.search(r"<strong>pass_rate</strong></td>\s*<td[^>]*>1.000</td>\s*<td[^>]*>0.333</td>", html)


def test_any_text_escaped_for_markdown_renders_as_itself():
    chance = random.Random(1)
    pieces = [*"\\`*_[]()<>|~&$#!-+=.:1 a中", "&amp;", "http://", "www.", "1. ", "__", "---"]
    for _ in range(3000):
        text = " ".join("".join(chance.choices(pieces, k=chance.randint(1, 8))).split()) or "a"
        _, inline, _ = MARKDOWN.parse(escape(text))
        assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_the_summary_fits_a_comment_and_is_added_to_the_step_summary(folder, monkeypatch):
    graders = {f"g{n}" + "x" * 300: {"check": "equals"} for n in range(120)}
    variants = {name: folder.recorded(name, {"c0": name}) for name in ("q0", "b", "c")}
    folder.eval(1, variants=variants, graders=graders)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(folder.write("step.md", "earlier\n")))
    assert folder.cli("run").code == 1
    written = (folder.path / "step.md").read_text("utf-8")
    assert written.startswith("earlier\n### ❌ markscheme: regressed")
    assert 30_000 < len(written) < 65_536


def test_junit_has_the_gate_and_each_case_and_pending_is_no_pass(folder, result):
    assert folder.cli("report", "--out", "junit.xml").code == 0
    root = ElementTree.parse(folder.path / "junit.xml").getroot()
    tests = {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")}
    assert tests == {"new/1": ["failure"], "<b>|c0": ["failure"], "=c1": ["failure"], "c2": [], "c3": ["skipped"]}
    assert (root.get("tests"), root.get("failures"), root[1].get("skipped")) == ("5", "3", "1")
    assert root[1][0][0].get("message").startswith("Newly failing. 语气: ")


def test_export_gives_a_line_for_each_attempt_in_case_order(folder, result):
    lines = [json.loads(line) for line in folder.cli("export", "new/1").out.splitlines()]
    assert [(line["case"], line["sample"], line["verdict"]) for line in lines] == [
        ("<b>|c0", 1, "fail"),
        ("=c1", 1, "fail"),
        ("c2", 1, "pass"),
        ("c3", 1, "pending"),
    ]
    pending = lines[3]["judgments"]["语气"]
    assert (pending["verdict"], pending["score"], pending["problem"]) == ("unknown", None, "missing_expected")
    assert lines[0]["answer"] == NASTY


def test_csv_opens_in_excel_with_chinese_intact_and_no_formula(folder, result):
    folder.cli("export", "new/1", "--out", "out.csv")
    data = (folder.path / "out.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    assert data.decode() == folder.cli("export", "new/1", "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert (rows[0]["answer"], rows[2]["answer"], rows[2]["语气 score"]) == (NASTY, "对", "1.0")
    assert (rows[1]["case"], rows[1]["input"], rows[1]["answer"][:3]) == ("'=c1", "'-q", "' =")


def test_a_report_that_cannot_be_written_says_so(folder, result):
    ran = folder.cli("report", "--out", "cases.jsonl/report.md")
    assert (ran.code, "cannot be written" in ran.err) == (2, True)
