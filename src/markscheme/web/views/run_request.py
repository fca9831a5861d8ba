"""A request to start a run, checked and turned into the arguments of `run` or `rejudge`."""

from typing import Any

from pydantic import Field

from markscheme.api.comparisons.run import checked
from markscheme.core.errors import MarkschemeError, not_found, suggest
from markscheme.core.settings import Invalid
from markscheme.execution.engine import Options
from markscheme.execution.versions.git import Repository
from markscheme.jobs.git_baseline import GIT
from markscheme.spec.edit import Conflict
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.request_model import RequestModel
from markscheme.web.views.run_list import is_resumable


class RunRequest(RequestModel):
    """The flags of `markscheme run`, or with `rejudge` those of `markscheme rejudge`."""

    variants: list[str] = Field([], description="The default is all of them.")
    tags: list[str] = Field([])
    limit: int | None = Field(None, ge=1)
    against: str | None = Field(None, description="A local branch or tag, as in `--baseline git:REF`.")
    resume: bool = False
    resume_run: str | None = Field(None, description="A stopped run, to continue with the options that it had.")
    rejudge: str | None = Field(None, description="A run whose stored answers are to be graded again.")
    fresh: bool = False
    budget: float | None = None
    concurrency: int = 8


def arguments_for(view: ProjectView, request: RunRequest) -> dict[str, Any]:
    """Those of `rejudge` have the key `run`."""
    checked(Options(request.concurrency, budget=request.budget))
    config = view.workspace.config()
    for name in set(request.variants) - set(config.variants):
        raise not_found("variant", name, config.variants)
    if request.resume_run is not None:
        return _resume_arguments(view, request, request.resume_run)
    if request.rejudge is None:
        return request.model_dump(exclude={"rejudge", "resume_run", "against"}) | _baseline(view, request.against)
    if request.variants or request.tags or request.limit or request.resume or request.against:
        raise MarkschemeError(
            "`rejudge` grades one stored run whole: leave out variants, tags, limit, against and resume."
        )
    return {"run": view.run(request.rejudge).id} | request.model_dump(include={"fresh", "budget", "concurrency"})


def branches_and_tags(view: ProjectView) -> list[str]:
    """Empty where the eval is in no git repository."""
    try:
        return Repository.of(view.workspace.root).branches_and_tags()
    except MarkschemeError:
        return []


def _baseline(view: ProjectView, against: str | None) -> dict[str, str]:
    """A revision's code is run, so a request may not name any other, such as a fetched pull request."""
    if against is None:
        return {}
    if against not in (known := branches_and_tags(view)):
        raise Invalid(("against",), f"`{against}` is not a local branch or tag. {suggest(against, known)}")
    return {"baseline": GIT + against}


def _resume_arguments(view: ProjectView, request: RunRequest, name: str) -> dict[str, Any]:
    if others := sorted(request.model_fields_set - {"resume_run", "budget", "concurrency"}):
        raise MarkschemeError(f"A resumed run keeps its options, so leave out `{others[0]}`.")
    run = view.run(name)
    if not is_resumable(view, run):
        raise Conflict(f"The run {run.id} cannot be resumed: it is not the stopped, latest run of `{run.variant}`.")
    given = request.model_dump(include={"budget", "concurrency"}, exclude_unset=True)
    if run.rejudged_from or not run.plan.options:
        return {"run": run.id} | given
    return run.plan.options.model_dump() | {"resume": True, "fresh": run.plan.fresh} | given
