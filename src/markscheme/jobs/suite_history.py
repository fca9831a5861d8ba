"""How a grader has changed over time, and what differs between two revisions of the suite."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from markscheme.api.project import Workspace
from markscheme.core.errors import NotFound, not_found
from markscheme.core.jsontext import digest
from markscheme.core.results import Value
from markscheme.jobs.lifecycle import store_suite
from markscheme.jobs.named_runs import named_run
from markscheme.spec.suite import load_suite
from markscheme.store import revisions, runs
from markscheme.store.database import Database


class Revision(Value):
    revision: str
    definition: dict[str, Any]
    first_run: str | None = Field(description="None for an edit that no run has used yet.")
    created_at: str | None


class Edit(Value):
    """One setting that differs. `before` is None where it was added, and `after` where it was removed."""

    case: str | None
    key: str
    before: Any
    after: Any


class SuiteDiff(Value):
    before: str
    after: str
    added: list[str]
    removed: list[str]
    edits: list[Edit]


def wordings(workspace: Workspace, grader: str, case: str | None) -> list[Revision]:
    """Each wording that a grader has had, oldest first. A case's own grader needs its `case`."""
    today = _today(workspace)
    found = history_in(workspace.store, workspace.name, grader, case, today)
    if not found:
        known = _graders(workspace.store, today, case)
        error = not_found("grader", grader, known)
        raise error if case else NotFound(f"{error} For a case's own grader, add --case.")
    return found


def history_in(
    db: Database, eval: str | None, grader: str, case: str | None, today: str | None = None
) -> list[Revision]:
    steps = [(run.suite, run.id, run.created_at) for run in reversed(runs.list_runs(db, eval))]
    definitions: dict[str, dict[str, Any] | None] = {}
    found: list[Revision] = []
    for suite, run, created_at in [*steps, *([(today, None, None)] if today else [])]:
        if suite not in definitions:
            definitions[suite] = _graders(db, suite, case).get(grader)
        definition = definitions[suite]
        if definition and (not found or found[-1].definition != definition):
            found.append(
                Revision(revision=digest(definition), definition=definition, first_run=run, created_at=created_at)
            )
    return found


def _edits(case: str | None, old: Mapping[str, Any], new: Mapping[str, Any], under: str = "") -> Iterator[Edit]:
    for key in {**old, **new}:
        before = old.get(key)
        after = new.get(key)
        if (isinstance(before, dict) and isinstance(after, dict)) or (key == "graders" and not under):
            yield from _edits(case, before or {}, after or {}, f"{under}{key}.")
        elif digest(before) != digest(after):
            yield Edit(case=case, key=under + key, before=before, after=after)


def _today(workspace: Workspace) -> str:
    suite = load_suite(workspace.config())
    store_suite(workspace.store, suite)
    return suite.revision


def _suite(workspace: Workspace, name: str) -> str:
    try:
        return named_run(workspace, name).suite
    except NotFound:
        if name.isalnum() and len(matches := revisions.suites_beginning(workspace.store, name)) == 1:
            return matches[0]
        raise


def _graders(db: Database, suite: str, case: str | None) -> dict[str, dict[str, Any]]:
    names = revisions.bodies(db, [suite])[suite]["graders"]
    stored = revisions.bodies(db, names.values())
    graders = {name: stored[revision] for name, revision in names.items()}
    for position in revisions.positions_of(db, suite, [case] if case else []).values():
        for name, written in revisions.cases_at(db, suite, [position])[position][1].graders.items():
            graders[name] = {key: value for key, value in written.items() if key != "judge"}
    return graders
