"""The version of the project whose code is meant when a variant or a grader names a function."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol, TypeVar

from markscheme.usercode.function_call import FunctionCall, FunctionResult
from markscheme.usercode.functions import load_function
from markscheme.usercode.source import source_digest

T = TypeVar("T")


class RunningVersion(Protocol):
    @property
    def id(self) -> str:
        """The commit, or a digest of the files."""

    @property
    def root(self) -> Path:
        """The eval's folder in this version."""

    @property
    def is_in_place(self) -> bool:
        """Whether it is the user's own folder as it is now, and not a copy or another folder."""

    def environment(self) -> dict[str, str]:
        """The variables with which a program finds this version's code and packages."""

    def in_worker(self, function: str) -> bool:
        """False for a function that only this process has."""

    def require(self, function: str) -> None: ...

    def ask(self, inspector: Callable[[Path, str], T], function: str) -> T: ...

    async def call(self, call: FunctionCall) -> FunctionResult: ...


# During a run it is the working tree, except while a variant of another version is prepared or answers.
RUNNING: ContextVar[RunningVersion | None] = ContextVar("version", default=None)


def running_version() -> RunningVersion | None:
    return RUNNING.get()


def require_function(root: Path, name: str) -> None:
    """Raises MarkschemeError unless it can be imported where it is to run."""
    version = running_version()
    if version and version.in_worker(name):
        version.require(name)
    else:
        load_function(root, name)


def inspected(inspector: Callable[[Path, str], T], root: Path, name: str) -> T:
    """Call a function of ours that imports the user's, in the process where that is to run. It must return JSON."""
    version = running_version()
    if version and version.in_worker(name):
        return version.ask(inspector, name)
    return inspector(root, name)


def source_of(root: Path, name: str) -> str:
    """Changes when the code behind the function is edited."""
    return inspected(source_digest, root, name)
