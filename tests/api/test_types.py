"""What type checkers say of an `Eval`, and of its result."""

import inspect
import json
import re
import subprocess
import sys

import pytest
from manual import eval_types

import markscheme
from markscheme import types
from markscheme.spec.config import EvalFile

RIGHT = """
from pathlib import Path

import markscheme as ms
from markscheme import types


async def agent(question: str) -> str:
    return question


def is_short(case: ms.Case, attempt: ms.Attempt) -> tuple[bool, str]:
    return len(attempt.answer) < 80, "Its length."


kept: dict[str, types.Grader] = {"right": {"check": "equals"}}
rows = [{"input": "2 + 2", "expected": "4"}]
ms.Eval(cases=rows, graders=kept)
ms.Eval(cases="cases.jsonl", judge=lambda messages: "yes")
ms.Eval(cases={"file": "cases.csv", "encoding": "gb18030"}, judge={"model": "openai:a", "params": {"seed": 1}})
whole = ms.Eval(
    "orders",
    cases=[ms.Case("a", "Hello"), {"input": "Hi", "tags": ["x"]}],
    variants={
        "function": agent,
        "lambda": lambda question: "4",
        "named": {"python": agent, "timeout": 5, "calls": False},
        "model": {"model": "openai:a", "system": Path("system.md"), "prompt": {"file": "p.md"}, "tools": [agent]},
        "many": {"system": "Be brief.", "matrix": {"model": ["openai:a", "openai:b"]}},
        "program": {"command": ["node", "agent.mjs"], "workspace": "task"},
        "service": {"http": {"url": "http://localhost/"}, "price": {"attempt": 0.01}},
        "logged": {"answers": "log.jsonl"},
        "canned": types.plugin(always="Hello"),
    },
    graders={
        "has": {"check": "contains", "value": ["a", "b"], "match": "any"},
        "short": {"check": "length", "max": 10, "when": "'x' in tags"},
        "function": is_short,
        "scored": {"check": "python", "value": is_short, "pass_at": 0.5},
        "polite": {"must": "It is polite.", "judge": "openai:a"},
        "safe": {"must_not": "It names a rival.", "by": {"check": "regex", "value": "Acme"}},
        "clear": {"rubric": "It is clear.", "scale": "five_star", "pass_at": 4},
        "better": {"prefer": "The clearer one."},
        "cited": {"citations": "integrity"},
        "greets": types.plugin(check="starts_with", prefix="Dear"),
    },
    judge="openai:a",
    conversation={"user": "openai:a", "max_turns": 3},
    samples={"n": 3, "k": 2},
    gate={"tolerance": 0.1, "metrics": {"pass_rate": {"min": 0.8}}, "tags": False},
    prices={"a": {"input": 1, "output": 2}},
)
delta: float = ms.run(whole).comparisons[0].metrics["pass_rate"].delta
"""
MISTAKES = [
    'ms.Eval(cases=[], graders={"g": {"check": "contians"}})',
    'ms.Eval(cases=[], graders={"g": {"check": "length", "max": "ten"}})',
    'ms.Eval(cases=[], variants={"v": {"model": "openai:a", "sytem": "Be brief."}})',
    'ms.Eval(cases=[], gate={"tolerence": 0.1})',
    "ms.Eval(cases=7)",
    'ms.Eval(cases=["a question"])',
    'ms.Eval(cases=[], graders={"g": {"check": "contains", "match": "some"}})',
    'ms.Eval(cases=[], graders={"g": {"rubric": "It is clear.", "scale": "ten_star"}})',
    'ms.Eval(cases=[], graders={"g": "equals"})',
    'ms.Eval(cases=[], graders={"g": lambda attempt: True})',
    'ms.Eval(cases=[], variants={"v": {"system": "Be brief."}})',
    'ms.Eval(cases=[], samples={"n": "3"})',
    'ms.Eval(cases=[], conversation={"turns": 3})',
    'ms.Eval(cases=[], judge={"modle": "openai:a"})',
    "ms.run().comparisons[0].delta",
    "ms.run().verdict + 1",
]


def mypy(file):
    """With a user's plain settings, except that it does not read the extras, which no public type mentions."""
    settings = file.with_name("mypy.ini")
    settings.write_text("[mypy]\nstrict = True\n[mypy-pandas.*,ray.*,torch.*,transformers.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--config-file", settings, "--cache-dir", file.parent / "cache", file]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return {int(line): text for line, text in re.findall(r"evals\.py:(\d+): error: (.*)", said)}


def pyright(file):
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, file]
    said = json.loads(subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    errors = [item for item in said["generalDiagnostics"] if item["severity"] == "error"]
    return {item["range"]["start"]["line"] + 1: item["message"] for item in errors}


@pytest.mark.pyright
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_each_mistake_is_an_error_and_a_right_eval_has_none(folder, monkeypatch, checker):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it looks for a newer version
    errors = checker(folder.write("evals.py", RIGHT + "\n".join(MISTAKES) + "\n"))
    first = RIGHT.count("\n") + 1
    assert sorted(errors) == list(range(first, first + len(MISTAKES))), errors


def test_the_types_are_those_of_the_classes_that_read_an_eval():
    pytest.importorskip("ruff")
    assert eval_types.FILE.read_text("utf-8") == eval_types.generated(), "run `make docs`"
    assert inspect.signature(markscheme.Eval).parameters.keys() == EvalFile.model_fields.keys()


def test_a_plugins_settings_are_a_plain_mapping():
    assert types.plugin(check="starts_with", prefix="Dear") == {"check": "starts_with", "prefix": "Dear"}
