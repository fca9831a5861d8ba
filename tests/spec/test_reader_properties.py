"""Seeded properties: what is written is read back, and damage gives an explanation, never a traceback."""

import csv
import io
import json
import random
import re
import zipfile
from pathlib import Path

import pytest
from spec_kit import GRADED, cases_in, config_of, jsonl, suite_of, workbook, write

from markscheme.core.errors import MarkschemeError
from markscheme.spec.lint import lint_suite
from markscheme.spec.suite import load_suite
from markscheme.spec.yaml_file import parse_yaml

PIECES = [*"ab1 ,;\t\n\"'|*#:{}[]\\-", "退货", "😀", "id", "input", "{{ x }}", "007", "**", "&amp;"]


def text(rng, pieces=PIECES):
    return "q" + "".join(rng.choices(pieces, k=rng.randrange(12))) + "z"


def table(rng):
    rows = [
        {"id": f"0{n}", "input": text(rng), "expected": rng.choice([text(rng), n, n + 0.5, [text(rng)], {"k": None}])}
        for n in range(25)
    ]
    keys = rng.sample(list(rows[0]), 3)
    cells = [[json.dumps(row[k]) if isinstance(row[k], list | dict) else row[k] for k in keys] for row in rows]
    return rows, [keys, *cells]


@pytest.mark.parametrize("seed", range(15))
def test_any_cases_survive_being_saved_as_a_table(tmp_path, seed):
    rng = random.Random(seed)
    rows, cells = table(rng)
    saved = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(saved, delimiter=rng.choice(",;\t"), quoting=quoting).writerows(cells)
    workbook(tmp_path / "c.xlsx", cells)
    wanted = [row | {"tags": []} for row in rows]
    for name, content in {"c.csv": saved.getvalue(), "c.xlsx": None, "c.jsonl": jsonl(rows)}.items():
        assert [case.to_json() for case in cases_in(tmp_path, name, content)] == wanted


@pytest.mark.parametrize("seed", range(15))
def test_any_rule_survives_a_markdown_table(tmp_path, seed):
    rng = random.Random(seed)
    rules = [(text(rng), text(rng)) for _ in range(20)]
    rules = [tuple(rule.replace("\n", "z\nq") for rule in pair) for pair in rules]
    content = "| # | 输入 | 金标准 |\n|-|-|-|\n"
    for number, (must, must_not) in enumerate(rules):
        cell = f"**必选**\n· **R1 甲**——判定标准：{must}\n**边界**\n· **X1 乙**——判定动作：{must_not}"
        content += f"| {number} | x | " + cell.replace("|", "\\|").replace("\n", "<br>") + " |\n"
    read = [
        (case.graders["R1"]["must"], case.graders["X1"]["must_not"]) for case in cases_in(tmp_path, "c.md", content)
    ]
    assert read == rules


def value(rng, depth=0):
    kinds = [lambda: text(rng), lambda: rng.randrange(-99, 99), rng.random, lambda: rng.choice([True, False, None])]
    if depth < 3:
        kinds += [lambda: [value(rng, depth + 1) for _ in range(2)], lambda: {text(rng): value(rng, depth + 1)}]
    return rng.choice(kinds)()


@pytest.mark.parametrize("ascii_only", [False, True])
def test_json_read_as_yaml_is_unchanged(ascii_only):
    rng = random.Random(0)
    for _ in range(150):
        data = {"key": value(rng)}
        assert parse_yaml(json.dumps(data, ensure_ascii=ascii_only), "f").value == data


def damaged(rng, content):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content))
        extra = rng.choice([b"", b"\xff", b"\x00", b"&a ", b"*a", b"!", b"%", b"\\U", *(p.encode() for p in PIECES)])
        content = content[:at] + extra + content[at + rng.choice([0, 1, 5]) :]
    return content


def count_refusals(path, versions, load):
    refused = 0
    for content in versions:
        write(path, content)
        try:
            lint_suite(load())
        except MarkschemeError:
            refused += 1
    return refused


ROW = {"id": "a", "input": "问", "tags": ["t"], "graders": {"R1": {"must": "One."}, "n": {"check": "length", "max": 5}}}
SAMPLES = {
    "c.jsonl": jsonl([ROW, ROW | {"id": "b"}]),
    "c.json": json.dumps([ROW], indent=1),
    "c.yaml": '- &a\n  id: a\n  input: "x\\ny"\n  must: |\n    One.\n- {<<: *a, id: b}\n',
    "c.csv": 'id,input,expected,must\na,"x\ny","[1]",One.\nb,z,3.0,\n',
    "c.md": (Path(__file__).parent / "criteria-table.md").read_text(encoding="utf-8"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_explained(tmp_path, name):
    rng, config = random.Random(1), config_of(tmp_path, f"cases: {name}\n{GRADED}")
    versions = (damaged(rng, SAMPLES[name].encode()) for _ in range(300))
    assert 0 < count_refusals(tmp_path / name, versions, lambda: load_suite(config)) < 300


def test_a_damaged_eval_file_is_read_or_explained(tmp_path):
    rng = random.Random(2)
    sample = f'cases: [{{id: a, input: "x"}}]\n{GRADED}variants:\n  v: {{answers: a.csv}}\nsamples: {{n: 2}}\n'.encode()
    versions = [damaged(rng, sample) for _ in range(300)]
    path = tmp_path / "draft"
    assert 0 < count_refusals(path, versions, lambda: suite_of(tmp_path, path.read_bytes())) < 300


def test_a_damaged_workbook_is_read_or_explained(tmp_path):
    rng, config = random.Random(3), config_of(tmp_path, f"cases: c.xlsx\n{GRADED}")
    workbook(tmp_path / "dated.xlsx", [["id", "input"], ["a", 1.5], ["b", "x"]])
    # Without its dates, so that the seed gives the same damage every time.
    with zipfile.ZipFile(tmp_path / "dated.xlsx") as dated, zipfile.ZipFile(tmp_path / "whole.xlsx", "w") as undated:
        for name in (name for name in dated.namelist() if not name.startswith("docProps")):
            undated.writestr(zipfile.ZipInfo(name), dated.read(name), zipfile.ZIP_DEFLATED)

    def versions():
        with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole:
            for _ in range(150):
                yield damaged(rng, (tmp_path / "whole.xlsx").read_bytes())
                broken, saved = rng.choice([n for n in whole.namelist() if "work" in n]), io.BytesIO()
                with zipfile.ZipFile(saved, "w") as copy:
                    for part in whole.namelist():
                        copy.writestr(part, damaged(rng, whole.read(part)) if part == broken else whole.read(part))
                yield saved.getvalue()

    assert 0 < count_refusals(tmp_path / "c.xlsx", versions(), lambda: load_suite(config)) < 300


@pytest.mark.parametrize("method", [12, 14, 93])
def test_a_workbook_that_names_another_compression_is_called_damaged(tmp_path, method):
    workbook(path := tmp_path / "c.xlsx", [["id", "input"], ["a", "x"]])
    path.write_bytes(re.sub(rb"(?s)(?<=PK\x01\x02.{6})\x08", bytes([method]), path.read_bytes()))
    with pytest.raises(MarkschemeError, match="is damaged"):
        load_suite(config_of(tmp_path, f"cases: c.xlsx\n{GRADED}"))
