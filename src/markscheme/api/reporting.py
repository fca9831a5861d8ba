"""`report` and `export`: stored runs, written out."""

from collections.abc import Iterator
from typing import Any, Literal

from markscheme.api.baselines import named_run, named_runs
from markscheme.api.project import ProjectLike, open_project
from markscheme.api.results import assemble, compare_runs
from markscheme.core.errors import not_found
from markscheme.core.jsontext import dumps
from markscheme.reports import html, junit, markdown
from markscheme.reports.export import attempt_lines, csv_lines
from markscheme.reports.html.cases import Listing
from markscheme.store.records import read_records
from markscheme.store.runs import get_run

Format = Literal["md", "summary", "html", "junit"]
FORMATS = ("md", "summary", "html", "junit")


def report(
    run: str | None = None, candidate: str | None = None, *, format: Format = "md", project: ProjectLike = None
) -> str:
    """A report of `run` against `candidate`; or of `run` (by default the latest) against the baseline that it had.

    `summary` is Markdown that fits a pull-request comment.
    """
    if format not in FORMATS:
        raise not_found("report format", format, FORMATS)
    workspace = open_project(project)
    db = workspace.store
    newer = named_runs(workspace, [name] if (name := candidate or run) else [])[-1]
    older = named_run(workspace, run) if run and candidate else get_run(db, newer.baseline or "")
    result = compare_runs(db, older, newer) if older else assemble(db, [newer], None)
    if format == "junit":
        return junit.render(result, newer, read_records(db, newer, brief=True))
    if format == "html":
        return html.render(db, result, Listing.of(db, result, newer, older))
    return markdown.summary(result) if format == "summary" else markdown.full_report(result)


def export(run: str, *, project: ProjectLike = None) -> Iterator[dict[str, Any]]:
    """One mapping for each attempt, in case order. Rows are streamed from the store."""
    workspace = open_project(project)
    found = named_run(workspace, run)
    return attempt_lines(read_records(workspace.store, found))


def export_text(run: str, format: Literal["jsonl", "csv"], project: ProjectLike) -> Iterator[str]:
    workspace = open_project(project)
    found = named_run(workspace, run)
    lines = attempt_lines(read_records(workspace.store, found, brief=format == "csv"))
    return csv_lines(lines, list(found.plan.measures)) if format == "csv" else (dumps(line) + "\n" for line in lines)
