"""The text of the files that an import writes."""

from collections.abc import Iterable, Iterator
from typing import Any

from markscheme.core.jsontext import dumps
from markscheme.importers.logs.collection import CaseCollection, CaseCounts

FILE_NAMES = ("markscheme.yaml", "cases.jsonl", "logged.jsonl")


def eval_files(collection: CaseCollection) -> dict[str, Iterable[str]]:
    texts = [_eval_file(collection.counts())], _lines(map(_graded, collection.cases())), _lines(collection.answers())
    return dict(zip(FILE_NAMES, texts, strict=True))


def _lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    return (dumps(row) + "\n" for row in rows)


def _graded(case: dict[str, Any]) -> dict[str, Any]:
    """Only some cases may have an expected answer, so each brings its own check. OpenAI Evals lists alternatives."""
    if (expected := case.get("expected")) is None:
        return case
    texts = expected if isinstance(expected, list) else [expected]
    is_text = all(isinstance(text, str) and text.strip() for text in texts)
    check = {"check": "contains", "match": "any"} if is_text else {"check": "equals"}
    return case | {"graders": {"has_expected": check}}


def _eval_file(counts: CaseCounts) -> str:
    system = ", system: \"{{ system_prompt | default('') }}\"" if counts.with_system_prompt else ""
    note = "  # Where the log had only an expected answer, that is the answer.\n" * bool(counts.answered_with_expected)
    return f"""\
cases: cases.jsonl

# The systems under test. The first is the baseline.
variants:
{note}  logged: {{answers: logged.jsonl}}
  # new: {{model: "openai:gpt-6-luna"{system}}}

# A judge is needed only for criteria and rubrics.
# judge: {{model: "openai:gpt-6.2-sol"}}

# This check only finds refusals. Add graders that say what a good answer is like.
graders:
  refusal: {{check: refusal}}
  # helpful: {{rubric: "The answer solves the user's problem.", pass_at: 4}}
"""
