"""How a grader has changed over time, and what differs between two revisions of the suite."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from markscheme.core.errors import NotFound, not_found
from markscheme.core.jsontext import digest
from markscheme.core.results import Value
from markscheme.jobs.job import OpenProject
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


def wordings(project: OpenProject, grader: str, case: str | None) -> list[Revision]:
    """Each wording that a grader has had, oldest first. A case's own grader needs its `case`."""
    today = _today(project)
    found = history_in(project.store, project.name, grader, case, today)
    if not found:
        known = _graders(project.store, today, case)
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


def suite_diff(project: OpenProject, before: str, after: str | None) -> SuiteDiff:
    db = project.store
    suites = _suite(project, before), _suite(project, after) if after else _today(project)
    stored = revisions.bodies(db, suites)
    shared = [{"task": stored[suite]["task"], "graders": _graders(db, suite, None)} for suite in suites]
    edits = list(_edits(None, shared[0], shared[1]))
    old, new = (revisions.members(db, suite) for suite in suites)
    for page in revisions.pages(case for case in new if case in old and old[case] != new[case]):
        cases = revisions.bodies(db, [side[case] for case in page for side in (old, new)])
        edits += [edit for case in page for edit in _edits(case, cases[old[case]], cases[new[case]])]
    return SuiteDiff(
        before=suites[0],
        after=suites[1],
        added=[case for case in new if case not in old],
        removed=[case for case in old if case not in new],
        edits=edits,
    )


def _edits(case: str | None, old: Mapping[str, Any], new: Mapping[str, Any], under: str = "") -> Iterator[Edit]:
    for key in {**old, **new}:
        before = old.get(key)
        after = new.get(key)
        if (isinstance(before, dict) and isinstance(after, dict)) or (key == "graders" and not under):
            yield from _edits(case, before or {}, after or {}, f"{under}{key}.")
        elif digest(before) != digest(after):
            yield Edit(case=case, key=under + key, before=before, after=after)


def _today(project: OpenProject) -> str:
    suite = load_suite(project.config())
    store_suite(project.store, suite)
    return suite.revision


def _suite(project: OpenProject, name: str) -> str:
    try:
        return named_run(project, name).suite
    except NotFound:
        if name.isalnum() and len(matches := revisions.suites_beginning(project.store, name)) == 1:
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
