"""The pages of `rank`, `history`, `audit` and `blame`."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import Field

from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Run
from markscheme.core.settings import Invalid
from markscheme.execution.versions.git import Repository
from markscheme.explain.audit import Audit
from markscheme.explain.blame import Blame
from markscheme.explain.history import History, default_branch, read_history
from markscheme.explain.prompt_audit import PromptAudit, PromptPart
from markscheme.explain.ranking import Ranking, rank_stored, rankable_metrics
from markscheme.jobs.git_baseline import GIT
from markscheme.reports import explanations
from markscheme.reports.ranking_table import described
from markscheme.web.background_jobs import (
    BackgroundJob,
    EstimatedJobOptions,
    Runner,
    branches_and_tags,
    git_baseline,
    kept_result,
    require_variants,
)
from markscheme.web.dependencies import Back, Baseline, RequestModel, Runs, Variant, View
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import render_page, url
from markscheme.web.review_pages import runs_to_offer

pages = APIRouter()
api = APIRouter()

_ALL_BRANCHES = "*"  # git allows no branch of this name


# rank


@api.get("/ranking")
def get_ranking(view: View, run: Runs, metric: str | None = None, within: float | None = None) -> Ranking:
    """What `markscheme rank --json` prints."""
    return described(rank_stored(view.db, _runs_to_rank(view, run), metric or None, within))


@pages.get("/ranking")
def ranking_page(view: View, run: Runs, metric: str | None = None, within: float | None = None) -> HTMLResponse:
    chosen = _runs_to_rank(view, run)
    ranking = None
    problem = None
    try:
        ranking = described(rank_stored(view.db, chosen, metric or None, within))
    except MarkschemeError as error:  # the page stays, so that other runs or another metric can be chosen
        problem = str(error)
    return render_page(
        view,
        "ranking.html",
        ranking=ranking,
        problem=problem,
        metrics=rankable_metrics(view.db, chosen[-1]) if chosen else [],
        metric=metric,
        within=within,
        runs=chosen,
        offered=runs_to_offer(view, chosen),
        named=run,
    )


def _runs_to_rank(view: ProjectView, names: Sequence[str]) -> list[Run]:
    """With no names, as `rank` chooses: the latest run of each variant that is still in the eval file."""
    found = view.runs(names)
    if names or not view.workspace.has_eval:
        return found
    variants = view.workspace.config().variants
    return [run for run in found if run.variant in variants]


# history


@api.get("/history")
def get_history(
    view: View, metric: str | None = None, case: str | None = None, variant: Variant = None, branch: Variant = None
) -> History:
    """What `markscheme history --json` prints. The branch `*` stands for all."""
    if not branch:
        repository = Repository.around(view.workspace.root.resolve())
        branch = default_branch(view.db, view.eval, repository.branch() if repository else None)
    return read_history(
        view.db,
        view.eval,
        metric=metric or None,
        case=case or None,
        variant=variant or None,
        branch=None if branch == _ALL_BRANCHES else branch,
    )


@pages.get("/history")
def history_page(
    view: View,
    back: Back,
    metric: str | None = None,
    case: str | None = None,
    variant: Variant = None,
    branch: Variant = None,
) -> HTMLResponse:
    problem = None
    try:
        history = get_history(view, metric, case, variant, branch)
    except MarkschemeError as error:  # the form stays, with what was typed
        problem = str(error)
        history = get_history(view, branch=_ALL_BRANCHES).model_copy(update={"points": []})
    return render_page(
        view,
        "history.html",
        history=history,
        subjects=_commit_subjects(view, history),
        problem=problem,
        findings=[] if problem else list(explanations.history_findings(history)),
        asked={"metric": metric, "case": case, "variant": variant, "branch": branch},
        variants=[run.variant for run in view.runs([])],
        explanations=explanations,
        back=back,
    )


def _commit_subjects(view: ProjectView, history: History) -> dict[str, str]:
    """Of the points' commits that this clone has."""
    repository = Repository.around(view.workspace.root.resolve())
    commits = {point.commit for point in history.points if point.commit and point.commit.isalnum()}
    if not repository or not commits:
        return {}
    asked = ("log", "--no-walk", "--ignore-missing", "--format=%H %s", "--stdin")
    lines = repository.git(*asked, given="\n".join(commits) + "\n").split("\n")
    return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines)}


# audit


class PromptAuditRequest(EstimatedJobOptions):
    variant: str
    tags: list[str] = Field([])
    limit: int | None = Field(None, ge=1)


@api.post("/audit", status_code=202)
def start_audit(runner: Runner, request: RequestModel) -> BackgroundJob:
    """Look for wrong, flaky and repeated cases and idle graders, as a background job. No model is called."""
    return runner.start("audit", {}, request, "/audit")


@api.post("/audit/prompt", status_code=202)
def start_prompt_audit(view: View, runner: Runner, request: PromptAuditRequest) -> BackgroundJob:
    """Find the cases that fail without each instruction of a system prompt, as a background job."""
    require_variants(view, [request.variant])
    arguments = request.model_dump(exclude={"estimate"})
    return runner.start("audit_prompt", arguments, request, url("/audit/prompt", variant=request.variant))


@pages.get("/audit")
def audit_page(view: View, runner: Runner) -> HTMLResponse:
    job = runner.current()
    latest = max(view.runs([]), key=lambda run: run.created_at, default=None)
    kept = kept_result(view, "/audit", Audit)
    return render_page(view, "audit.html", kept=kept, latest=latest, explanations=explanations, job=job)


@pages.get("/audit/prompt")
def prompt_audit_page(view: View, runner: Runner, variant: Variant = None) -> HTMLResponse:
    job = runner.current()
    variants = list(view.workspace.config().variants)
    require_variants(view, [variant] if variant else [])
    variant = variant or next(reversed(variants), None)
    here = url("/audit/prompt", variant=variant)
    kept = kept_result(view, here, PromptAudit)
    return render_page(
        view,
        "prompt_audit.html",
        kept=kept,
        prompts=[_prompt_lines(parts) for parts in kept.value.prompts] if kept else [],
        variant=variant,
        variants=variants,
        explanations=explanations,
        here=here,
        job=job,
    )


def _prompt_lines(parts: Sequence[PromptPart]) -> list[PromptPart]:
    """An instruction takes with it what stands before it on its line, such as a bullet."""
    lines = []
    lead = ""
    for part, following in zip_longest(parts, parts[1:]):
        text = lead + part.text
        lead = ""
        if part.instruction is None and following:
            text, _, lead = text.rpartition("\n")
        if text.strip():
            lines.append(PromptPart(text=text.strip("\n"), instruction=part.instruction))
    return lines


# blame


class BlameRequest(EstimatedJobOptions):
    run: str = Field(description="The variant, or the run, that got worse.")
    baseline: str | None = Field(None, description="The variant or run from before.")
    against: str | None = Field(None, description="In its place, a local branch or tag: search the commits since.")


@api.post("/blame", status_code=202)
def start_blame(view: View, runner: Runner, request: BlameRequest) -> BackgroundJob:
    """Find the edit that broke each case, as a background job."""
    arguments = request.model_dump(include={"budget", "concurrency"}) | _blame_arguments(view, request)
    page = url("/blame", run=request.run, baseline=request.baseline, against=request.against)
    return runner.start("blame", arguments, request, page)


@pages.get("/blame")
def blame_page(
    view: View, runner: Runner, run: Variant = None, baseline: Baseline = None, against: str | None = None
) -> HTMLResponse:
    job = runner.current()
    variants = list(view.workspace.config().variants)
    here = url("/blame", run=run, baseline=baseline, against=against)
    stored = {name: view.run(name) for name in (run, baseline) if name and name not in variants}
    return render_page(
        view,
        "blame.html",
        kept=kept_result(view, here, Blame),
        asked={"run": run, "baseline": baseline, "against": against},
        stored=stored,
        variants=variants,
        revisions=branches_and_tags(view),
        explanations=explanations,
        here=here,
        job=job,
    )


def _blame_arguments(view: ProjectView, request: BlameRequest) -> dict[str, Any]:
    variants = view.workspace.config().variants
    new = None if request.run in variants else view.run(request.run)
    variant = new.variant if new else request.run
    if request.against and not request.baseline:
        return {"baseline": git_baseline(view, request.against), "variants": [variant]}
    if request.against or not request.baseline:
        raise Invalid(("baseline",), "give a variant or a run to compare with, or else a branch or tag as `against`.")
    if request.baseline in variants:
        return {"a": request.baseline, "b": new.id if new else variant}
    old = view.run(request.baseline)
    commit = _earlier_commit(view, old, new, variant)
    if commit:
        return {"baseline": GIT + commit[:12], "variants": [variant]}
    if old.variant != variant and {old.variant, variant} <= variants.keys():
        return {"a": old.variant, "b": variant}
    return {"a": old.id, "b": new.id if new else variant}


def _earlier_commit(view: ProjectView, old: Run, new: Run | None, variant: str) -> str | None:
    """The commit at which `old` is the same variant. Its code will be run, so it must be in this branch's past."""
    version = old.plan.version
    repository = Repository.around(view.workspace.root.resolve())
    is_its_revision = new is not None and new.plan.since is not None and new.baseline == old.id
    if not (repository and version and version.commit) or version.dirty:
        return None
    if old.variant != variant and not is_its_revision:
        return None
    commit = repository.find(version.commit)
    return commit if commit and not repository.git("rev-list", "-1", commit, "^HEAD").strip() else None
