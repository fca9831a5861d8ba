"""Writes evals and data files, and loads them as a run does."""

import json

import openpyxl
import pytest

from markscheme.core.errors import MarkschemeError
from markscheme.spec.config import load_config
from markscheme.spec.suite import load_suite
from markscheme.spec.yaml_file import read_yaml

JUDGE = 'judge: {model: "openai:judge"}\n'
GRADED = JUDGE + "graders:\n  same: {check: equals}\n"


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def config_of(folder, text):
    path = write(folder / "markscheme.yaml", text)
    return load_config(path, read_yaml(path))


def suite_of(folder, text, **options):
    return load_suite(config_of(folder, text), **options)


def cases_in(folder, name, content=None, settings="", rest=GRADED):
    """`settings` are more keys for `cases`, such as `encoding: gbk`."""
    if content is not None:
        write(folder / name, content)
    return list(suite_of(folder, f"cases: {{file: {name}, {settings}}}\n{rest}").cases())


def refusal(function, *args, **kwargs):
    with pytest.raises(MarkschemeError) as caught:
        function(*args, **kwargs)
    return str(caught.value)
