"""The callables given to an `Eval`. Each is named for its place in it, as in `Eval:graders.short`."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from markscheme.core.errors import MarkschemeError

PREFIX = "Eval:"
EVAL_MODULE = "__markscheme_eval__"  # the name under which an eval file in Python is imported


@dataclass(frozen=True)
class Given:
    function: Callable[..., Any]
    fingerprint: str  # taken before the run, which may change the values that it closes over


# Evals that run side by side use the same names, so each task has its own. Other threads get the latest.
_of_task: ContextVar[Mapping[str, Given]] = ContextVar("callables")
_latest: list[Mapping[str, Given]] = [{}]


def use_callables(callables: Mapping[str, Given]) -> None:
    _of_task.set(callables)
    _latest[0] = callables


def given(name: str) -> Given | None:
    """None for the name of a module's function."""
    if not name.startswith(PREFIX):
        return None
    if found := _of_task.get(_latest[0]).get(name):
        return found
    raise MarkschemeError(f"`{name}` names a callable that this eval does not have. Name it as `module:function`.")
