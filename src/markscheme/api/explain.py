"""`blame`, `audit`, `history` and `rank`."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack
from typing import overload

from markscheme.api.blocking import blocking
from markscheme.api.comparisons.results import two_runs, write_report
from markscheme.api.comparisons.run import checked
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError
from markscheme.core.results import Estimate
from markscheme.execution.engine import Engine, Options
from markscheme.execution.progress import OnProgress
from markscheme.execution.versions.git import Repository
from markscheme.execution.versions.version import Versions
from markscheme.explain.audit import Audit, audit_suite
from markscheme.explain.blame import Blame, BlameJob
from markscheme.explain.history import History, default_branch, read_history
from markscheme.explain.prompt_audit import PromptAudit, PromptAuditJob
from markscheme.explain.ranking import Ranking, latest_to_rank, rank_stored
from markscheme.jobs.git_baseline import GIT
from markscheme.jobs.job import ComparisonJob, JobRequest
from markscheme.jobs.named_runs import named_runs
from markscheme.jobs.setup import Names, as_list, set_up
from markscheme.jobs.suite_history import Revision, wordings
from markscheme.reports.explanations import blame_markdown
from markscheme.reports.ranking_table import described
from markscheme.spec.suite import load_suite
from markscheme.store.database import Database


async def blame_async(
    a: str | None = None,
    b: str | None = None,
    *,
    baseline: str | None = None,
    variants: Names = (),
    project: ProjectLike = None,
    concurrency: int = 8,
    budget: float | None = None,
    progress: OnProgress | None = None,
) -> Blame:
    """Find the edit that broke each case: between variants or runs `a` and `b`, or in the commits since `baseline`.

    `baseline` is `git:REF`. The two sides are run first, unless their latest runs are of today's files.
    """
    workspace = open_project(project)
    options = checked(Options(concurrency, budget=budget, progress=progress))
    with ExitStack() as files:
        job = _blame_job(workspace, files, a, b, JobRequest(as_list(variants), baseline=baseline, resume="quietly"))
        prices = job.comparison.suite.config.prices
        async with Engine(workspace.store, workspace.root, options, job.comparison.models, prices) as engine:
            result = await job.run(workspace.store, engine)
    path = write_report(workspace, f"blame-{job.pairs[-1].new.run.id}", blame_markdown(result))
    return result.model_copy(update={"report": path})


async def blame_dry_run_async(
    a: str | None = None,
    b: str | None = None,
    *,
    baseline: str | None = None,
    variants: Names = (),
    project: ProjectLike = None,
) -> Estimate:
    """About what `blame` would ask of models. Nothing is called."""
    workspace = open_project(project)
    request = JobRequest(as_list(variants), baseline=baseline, resume="quietly", is_dry_run=True)
    with ExitStack() as files:
        return await _blame_job(workspace, files, a, b, request).estimate(_store_if_any(workspace))


def _blame_job(workspace: Workspace, files: ExitStack, a: str | None, b: str | None, request: JobRequest) -> BlameJob:
    """Refuses what it can before anything is called."""
    if request.baseline and request.baseline.startswith(GIT) and not (a or b):
        return BlameJob.over_commits(set_up(workspace, files, request), request.baseline)
    if request.baseline or request.variants or not (a and b) or a == b:
        raise MarkschemeError("Name two variants or runs, as in `blame old new`, or give `--baseline git:REF` alone.")
    config = workspace.config()
    if b not in config.variants:
        versions = files.enter_context(Versions(config.root, request.is_dry_run))
        nothing_to_run = ComparisonJob(load_suite(config), [], versions)
        return BlameJob.over_edits(nothing_to_run, two_runs(workspace, a, b))
    to_run = [a, b] if a in config.variants else [b]
    return BlameJob.over_edits(set_up(workspace, files, dataclasses.replace(request, variants=to_run, baseline=a)))


async def audit_async(project: ProjectLike = None) -> Audit:
    """Find wrong, flaky and repeated cases and idle graders, from the stored runs. Nothing is called."""
    workspace = open_project(project)
    with Versions(workspace.root, is_dry_run=True):
        return await audit_suite(_store_if_any(workspace), load_suite(workspace.config()))


async def audit_prompt_async(
    variant: str | None = None,
    *,
    tags: Names = (),
    limit: int | None = None,
    project: ProjectLike = None,
    concurrency: int = 8,
    budget: float | None = None,
    progress: OnProgress | None = None,
    on_estimate: Callable[[Estimate], None] | None = None,
) -> PromptAudit:
    """Find the cases that fail without each instruction of a variant's system prompt. The default is the last variant.

    `on_estimate` is given the estimate before the search begins.
    """
    workspace = open_project(project)
    options = checked(Options(concurrency, budget=budget, progress=progress))
    with Versions(workspace.root) as versions:
        job = PromptAuditJob(workspace.config(), versions, variant, as_list(tags), limit)
        async with Engine(workspace.store, workspace.root, options, job.models, job.suite.config.prices) as engine:
            return await job.run(workspace.store, engine, on_estimate or (lambda estimate: None))


async def audit_prompt_dry_run_async(
    variant: str | None = None, *, tags: Names = (), limit: int | None = None, project: ProjectLike = None
) -> Estimate:
    """About what `audit_prompt` would ask of models. Nothing is called."""
    workspace = open_project(project)
    with Versions(workspace.root, is_dry_run=True) as versions:
        job = PromptAuditJob(workspace.config(), versions, variant, as_list(tags), limit)
        return await job.estimate(_store_if_any(workspace))


def _store_if_any(workspace: Workspace) -> Database | None:
    return workspace.store if workspace.has_store else None


blame = blocking(blame_async)
blame_dry_run = blocking(blame_dry_run_async)
audit = blocking(audit_async)
audit_prompt = blocking(audit_prompt_async)
audit_prompt_dry_run = blocking(audit_prompt_dry_run_async)


@overload
def history(grader: str, *, case: str | None = None, project: ProjectLike = None) -> list[Revision]: ...
@overload
def history(
    grader: None = None,
    *,
    case: str | None = None,
    metric: str | None = None,
    variant: str | None = None,
    branch: str | None = None,
    all_branches: bool = False,
    project: ProjectLike = None,
) -> History: ...
def history(
    grader: str | None = None,
    *,
    case: str | None = None,
    metric: str | None = None,
    variant: str | None = None,
    branch: str | None = None,
    all_branches: bool = False,
    project: ProjectLike = None,
) -> History | list[Revision]:
    """A metric or a case over time, on a branch. With `grader`, each wording that it has had, oldest first."""
    workspace = open_project(project)
    if grader is not None:
        if metric or variant or branch or all_branches:
            raise MarkschemeError(f"`history {grader}` shows a grader's wordings. For its scores: --metric {grader}")
        return wordings(workspace, grader, case)
    if branch is None and not all_branches:
        repository = Repository.around(workspace.root.resolve())
        branch = default_branch(workspace.store, workspace.name, repository.branch() if repository else None)
    return read_history(workspace.store, workspace.name, metric=metric, case=case, variant=variant, branch=branch)


def rank(
    runs: Names = (), *, metric: str | None = None, within: float | None = None, project: ProjectLike = None
) -> Ranking:
    """Order runs by a metric, and pick the cheapest that is shown to be within `within` of the best.

    The default runs are the latest of each variant in the eval file. The default metric is the first core metric,
    and the default margin is the gate's tolerance for it.
    """
    workspace = open_project(project)
    names = as_list(runs)
    latest = latest_to_rank(workspace.store, workspace.name)
    if workspace.name is not None:
        config = workspace.config()
        names = [full for name in names for full in config.variant_names(name)]
        latest = {name: run for name, run in latest.items() if name in config.variants}
    chosen = named_runs(workspace, [latest[name].id if name in latest else name for name in names or latest])
    return described(rank_stored(workspace.store, chosen, metric, within))
