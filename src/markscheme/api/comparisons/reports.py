"""`report` and `export`: stored runs, written out."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from markscheme.api.comparisons.case_listing import CaseListing
from markscheme.api.comparisons.latest_command import latest_runs
from markscheme.api.comparisons.results import assemble, compare_runs, located, two_runs, with_own_baselines
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import not_found
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.core.results import Result
from markscheme.explain.ranking import Ranking, ranking_beside
from markscheme.jobs.named_runs import named_run
from markscheme.reports import FORMATS
from markscheme.reports.export import attempt_lines, csv_lines
from markscheme.reports.ranking_table import described
from markscheme.store.database import Database
from markscheme.store.records import read_records


def report(
    run: str | None = None, candidate: str | None = None, *, format: str = "md", project: ProjectLike = None
) -> str:
    """A report of `run` against `candidate`, or against the baseline that it had. With neither, of the latest command.

    `format` is `md`, `html`, `junit`, or `summary`, which is Markdown that fits a pull-request comment.
    """
    if format not in FORMATS:
        raise not_found("report format", format, FORMATS)
    return FORMATS[format].render(stored_report(open_project(project), run, candidate))


def stored_report(workspace: Workspace, run: str | None = None, candidate: str | None = None) -> "StoredReport":
    db = workspace.store
    pairs: Sequence[tuple[Run | None, Run]]
    if run and candidate:
        older, newer = two_runs(workspace, run, candidate)
        pairs = [(older, newer)]
        result = compare_runs(db, older, newer)
    else:
        name = run or candidate
        pairs = with_own_baselines(db, [named_run(workspace, name)] if name else latest_runs(workspace))
        result = assemble(db, pairs)
    return StoredReport(db, located(workspace, result), pairs)


class StoredReport:
    """A result with its cases and its ranking, which are read only if the format asks for them."""

    def __init__(self, db: Database, result: Result, pairs: Sequence[tuple[Run | None, Run]]) -> None:
        self.db = db
        self.result = result
        self.pairs = sorted(pairs, key=lambda pair: pair[0] is None)  # in the order of `result.gated`

    @cached_property
    def cases(self) -> list[CaseListing]:
        comparisons = iter(self.result.comparisons)
        return [CaseListing(self.db, new, old, next(comparisons) if old else None) for old, new in self.pairs]

    @cached_property
    def ranking(self) -> Ranking | None:
        ranking = ranking_beside(self.db, self.pairs[0][1])
        return described(ranking) if ranking else None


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
