"""Remembers what the latest `run` in this folder made, so that `report` never shows an earlier one's result as its."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from markscheme.api.project import Workspace
from markscheme.core.errors import NotFound
from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.jobs.named_runs import named_runs
from markscheme.store.database import now
from markscheme.store.runs import get_run, made_with

_BEGAN = "began "  # and the time, until the command has ended with a run


def _note(workspace: Workspace) -> Path:
    """A file and not a row, as the command may fail before it has opened the store or read the eval's name."""
    return workspace.folder / f"latest-{digest(workspace.path.name)[:8]}"


@contextmanager
def latest_command(workspace: Workspace) -> Iterator[list[str]]:
    """Yields a list for the ids of the runs that the command makes."""
    made: list[str] = []
    if workspace.db_url and workspace.has_eval:
        workspace.make_folder()
    with suppress(OSError):  # with no folder there is no store, and so no earlier run
        _note(workspace).write_text(_BEGAN + now())
    try:
        yield made
    finally:
        if made:
            workspace.make_folder()
            with suppress(OSError):
                _note(workspace).write_text(made[0])


def latest_runs(workspace: Workspace) -> list[Run]:
    """Those of the latest command here, which in a shared store need not be the newest."""
    noted = ""
    with suppress(OSError, ValueError):
        noted = _note(workspace).read_text()
    run = get_run(workspace.store, noted)
    if run is None or workspace.name not in (None, run.eval):
        run = named_runs(workspace, [])[-1]
    if noted.startswith(_BEGAN) and run.created_at < noted.removeprefix(_BEGAN):
        raise NotFound(
            "The latest command ended before it made a run, so it has no report. "
            "To report an earlier run, name it; `markscheme runs` lists them."
        )
    return made_with(workspace.store, run)
