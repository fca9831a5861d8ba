"""One file per kind of grader. `read_grader` turns what the user wrote into one."""

from typing import Any

from markscheme.core.settings import Invalid
from markscheme.graders.base import Grader, NamedGrader, Scope, Subject
from markscheme.graders.kinds import GRADERS, read_grader

__all__ = ["GRADERS", "Grader", "NamedGrader", "Scope", "Subject", "make_grader", "read_grader"]


def _refuse_inner_when(written: dict[str, Any]) -> None:
    for key in ("by", "combine"):
        inner = written.get(key)
        if any(isinstance(item, dict) and "when" in item for item in (inner if isinstance(inner, list) else [inner])):
            raise Invalid((key,), "`when` belongs on the whole grader, not on a part of it.")


def make_grader(data: Any, scope: Scope) -> NamedGrader:
    """The one way from a draft to a working grader: for a run, a test and a save alike."""
    grader = read_grader(data)
    _refuse_inner_when(grader.written())
    grader.prepare(scope)
    return NamedGrader(scope, grader)
