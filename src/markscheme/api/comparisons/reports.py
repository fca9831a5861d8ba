"""`report` and `export`: stored runs, written out."""

from collections.abc import Iterator
from typing import Any, Literal

from markscheme.api.comparisons.baselines import named_run
from markscheme.api.comparisons.latest_command import latest_runs
from markscheme.api.comparisons.results import assemble, compare_runs, gated_pairs, located, two_runs
from markscheme.api.project import ProjectLike, open_project
from markscheme.core.errors import not_found
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.explain.ranking import ranking_beside
from markscheme.reports import html, junit, markdown
from markscheme.reports.export import attempt_lines, csv_lines
from markscheme.reports.html.cases import Listing
from markscheme.reports.ranking import described
from markscheme.store.records import read_records
from markscheme.store.runs import get_run

Format = Literal["md", "summary", "html", "junit"]
FORMATS = ("md", "summary", "html", "junit")


def report(
    run: str | None = None, candidate: str | None = None, *, format: Format = "md", project: ProjectLike = None
) -> str:
    """A report of `run` against `candidate`, or against the baseline that it had. With neither, of the latest command.

    `summary` is Markdown that fits a pull-request comment. `html` shows one comparison: the worst, of several.
    """
    if format not in FORMATS:
        raise not_found("report format", format, FORMATS)
    workspace = open_project(project)
    db = workspace.store
    older: Run | None
    if run and candidate:
        older, newer = two_runs(workspace, run, candidate)
        made, result = [newer], compare_runs(db, older, newer)
    else:
        name = run or candidate
        made = [named_run(workspace, name)] if name else latest_runs(workspace)
        older = next((get_run(db, item.baseline) for item in made if item.baseline), None)
        result = assemble(db, gated_pairs(made, older))
    result = located(workspace, result)
    pairs = sorted(gated_pairs(made, older), key=lambda pair: pair[0] is None)  # in the order of `result.gated`
    gated = [item for _, item in pairs]
    if format == "junit":
        return junit.render(result, [(item, read_records(db, item, brief=True)) for item in gated])
    if format == "html":
        older, worst = pairs[[item.verdict for item in result.gated].index(result.verdict)]
        result = result if len(gated) == 1 else located(workspace, assemble(db, [(older, worst)]))
        ranking = ranking_beside(db, worst)
        return html.render(db, result, Listing.of(db, result, worst, older), ranking and described(ranking))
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
