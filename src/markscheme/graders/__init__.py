"""One file per kind of grader. `read_grader` turns what the user wrote into one."""

from typing import Any

from markscheme.graders.base import Grader, NamedGrader, Scope, Subject
from markscheme.graders.kinds import GRADERS, read_grader

__all__ = ["GRADERS", "Grader", "NamedGrader", "Scope", "Subject", "make_grader", "read_grader"]


def make_grader(data: Any, scope: Scope) -> NamedGrader:
    """The one way from a draft to a working grader: for a run, a test and a save alike."""
    grader = read_grader(data)
    grader.prepare(scope)
    return NamedGrader(scope, grader)
