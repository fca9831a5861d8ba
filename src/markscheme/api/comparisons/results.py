"""From stored runs to the one result object. Nothing here calls a model."""

import contextlib
import io
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from markscheme.api.comparisons.case_listing import CaseListing
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.results import Comparison, Excerpt, Result, RunResult
from markscheme.jobs.named_runs import named_run, require_finished
from markscheme.jobs.stored_results import load_comparison, load_summary
from markscheme.labels.blind_sample import corrected_metrics
from markscheme.reports import markdown
from markscheme.reports.export import attempt_lines, flat_row
from markscheme.reports.terminal import Screen, show_result
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.runs import find_run, get_run, list_runs, load_resampling, require_whole


def compare(baseline: str, candidate: str, *, project: ProjectLike = None) -> Result:
    """Compare two stored runs, each named by id, id prefix, variant (its latest run) or baseline file."""
    workspace = open_project(project)
    chosen = two_runs(workspace, baseline, candidate)
    return located(workspace, compare_runs(workspace.store, *chosen))


def two_runs(workspace: Workspace, baseline: str, candidate: str) -> tuple[Run, Run]:
    old = named_run(workspace, baseline)
    new = named_run(workspace, candidate)
    if old.id == new.id and baseline != candidate:
        raise MarkschemeError(
            f"`{baseline}` and `{candidate}` are both the run {old.id}: a variant's name means its latest run, "
            "which may be a rejudged one. Name both by id; `markscheme runs` lists them."
        )
    return old, new


def compare_runs(db: Database, baseline: Run, candidate: Run) -> Result:
    if baseline.status == "stopped_early" and not load_resampling(db, baseline.id, candidate.id):
        require_finished(baseline)
    if not candidate.plan.partial:
        require_whole(baseline)
    return assemble(db, [(baseline, candidate)])


def runs(project: ProjectLike = None, *, variant: str | None = None, limit: int | None = 20) -> list[RunResult]:
    """The stored runs, newest first."""
    workspace = open_project(project)
    name = workspace.name
    if not workspace.has_store:
        return []
    return [load_summary(workspace.store, run) for run in list_runs(workspace.store, name, variant, limit)]


def with_own_baselines(db: Database, made: Sequence[Run]) -> list[tuple[Run | None, Run]]:
    """The gated runs of one command, each after the baseline that it had."""
    baselines = {run.baseline for run in made}
    return [(get_run(db, run.baseline or ""), run) for run in made if run.id not in baselines]


def assemble(db: Database, gated: Sequence[tuple[Run | None, Run]], stopped: str | None = None) -> Result:
    """Each run against the baseline before it, or alone."""
    shown: list[Run] = []
    comparisons: list[Comparison] = []
    excerpts: list[Excerpt] = []
    blame = None
    for old, new in gated:
        shown += [old, new] if old and old not in shown else [new]
        if old:
            comparison = load_comparison(db, old, new)
            comparisons.append(comparison)
            if comparison.verdict == "regressed" and comparison.lost_cases and not stopped:
                blame = blame or _blame_command(old, new)
        excerpts += CaseListing(db, new, old, comparisons[-1] if old else None).excerpts()
    summaries = [load_summary(db, run) for run in shown]
    result = Result(
        eval=gated[0][1].eval,
        runs=summaries,
        comparisons=comparisons,
        excerpts=excerpts,
        corrected=corrected_metrics(db, shown),
        stopped=stopped,
        blame_command=blame,
    )
    result._views = StoredViews(db.url)
    return result


def _blame_command(old: Run, new: Run) -> str | None:
    """None where a side cannot be called, so that nothing could be tried."""
    if not (old.plan.system.can_resample and new.plan.system.can_resample):
        return None
    if new.plan.since or old.plan.variant == new.plan.variant:
        names = ["--baseline", f"git:{new.plan.since.given if new.plan.since else 'REF'}", "--variant", new.variant]
    else:
        names = [old.variant if old.command == new.command and old.variant != new.variant else old.id, new.variant]
    return shlex.join(["markscheme", "blame", *names])


def located(workspace: Workspace, result: Result) -> Result:
    """With the flags that its command needs in order to find this eval from the current folder."""
    command = result.blame_command and " ".join([result.blame_command, *map(shlex.quote, workspace.flags)])
    return result.model_copy(update={"blame_command": command})


def with_report(workspace: Workspace, result: Result) -> Result:
    names = "-vs-".join(re.sub(r"[^\w.-]+", "_", run.variant)[:20] for run in result.runs[:3])
    result = located(workspace, result)
    return result.model_copy(
        update={"report": write_report(workspace, f"{names}-{result.runs[-1].id}", markdown.full_report(result))}
    )


def write_report(workspace: Workspace, name: str, text: str) -> str | None:
    path = workspace.make_folder() / "reports" / f"{datetime.now():%Y-%m-%d}-{name}.md"
    with contextlib.suppress(OSError):  # the verdict is not lost for want of a report, which can be written later
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8", "replace")
        return str(path)
    return None


@dataclass(eq=False)
class StoredViews:
    """A result as a DataFrame, and as a notebook shows it."""

    url: sa.URL  # not the open store, so that a result can be pickled

    def __eq__(self, other: object) -> bool:
        """Two results are equal whichever store they came from, or if one was read from JSON."""
        return other is None or isinstance(other, StoredViews)

    def __hash__(self) -> int:
        return 0

    def table(self, result: Result) -> Any:
        try:
            import pandas as pd
        except ImportError:
            raise MarkschemeError("`to_pandas` needs pandas: pip install pandas") from None
        db = Database(self.url)
        try:
            runs = [find_run(db, None, run.id) for run in result.runs]
            return pd.DataFrame([flat_row(run, line) for run in runs for line in attempt_lines(read_records(db, run))])
        finally:
            db.close()

    def html(self, result: Result) -> str:
        from markdown_it import MarkdownIt

        parser = MarkdownIt("commonmark", {"html": False}).enable("table")
        # The class keeps a notebook from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{parser.render(markdown.summary(result))}</div>'

    def text(self, result: Result) -> str:
        shown = io.StringIO()
        show_result(Screen(shown), result)
        return shown.getvalue()
