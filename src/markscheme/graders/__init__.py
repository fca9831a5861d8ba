"""One file per kind of grader. `read_grader` turns what the user wrote into one."""

from typing import Any

from markscheme.core.errors import nearest
from markscheme.core.settings import Invalid, unknown_key
from markscheme.graders.base import Grader, NamedGrader, Scope, Subject
from markscheme.graders.checks import CHECKS, read_check
from markscheme.graders.citations import CitationIntegrity, CitationSupport
from markscheme.graders.criteria import Criterion
from markscheme.graders.rubric import Rubric

__all__ = ["KINDS", "Grader", "NamedGrader", "Scope", "Subject", "make_grader", "read_grader"]

KINDS: list[type[Grader]] = [*CHECKS.values(), Criterion, Rubric, CitationIntegrity, CitationSupport]
_MARKS = ("check", "must", "must_not", "states", "rubric", "citations")


def read_grader(data: Any) -> Grader:
    if not isinstance(data, dict):
        raise Invalid((), 'a grader is a mapping, such as {check: equals} or {must: "The answer ..."}.')
    marks = [key for key in _MARKS if key in data]
    if len(marks) > 1:
        routed = " To have a check decide a criterion, write `by: {check: ...}`." if "check" in marks else ""
        raise Invalid((marks[1],), f"a grader cannot be both `{marks[0]}` and `{marks[1]}`.{routed}")
    if marks == ["check"]:
        return read_check(data)
    if marks == ["citations"]:
        if data["citations"] not in ("integrity", "support"):
            raise Invalid(("citations",), "it should be `integrity` or `support`.")
        return (CitationSupport if data["citations"] == "support" else CitationIntegrity).read(data)
    if marks == ["rubric"] or (not marks and data.keys() & {"spec", "scores", "judge_prompt"}):
        return Rubric.read(data)
    if marks:
        return Criterion.read(data)
    for key in data:
        if "：" in key or nearest(key, _MARKS):
            raise Invalid((key,), unknown_key(key, _MARKS, data[key]))
    raise Invalid((), f"a grader needs one of these keys: {', '.join(_MARKS)}.")


def make_grader(data: Any, scope: Scope) -> NamedGrader:
    """The one way from a draft to a working grader: for a run, a test and a save alike."""
    grader = read_grader(data)
    grader.prepare(scope)
    return NamedGrader(scope, grader)
