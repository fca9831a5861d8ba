"""What routes and pages take from the app and from a request's query."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Query, Request

from markscheme.core.errors import MarkschemeError
from markscheme.reports.html.cases import Kind
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.run_list import RunState

Page = Annotated[int, Query(ge=1, le=1_000_000, description="Of 20, from 1.")]
Skip = Annotated[int, Query(ge=0, le=1_000_000)]
Limit = Annotated[int, Query(ge=1, le=200)]
Baseline = Annotated[str | None, Query(description="The run to compare with. Without it, the run is gated alone.")]
Variant = Annotated[str | None, Query(max_length=1000, pattern=r"^[^\x00]*$", description="Only this variant's runs.")]
Verdict = Annotated[RunState | None, Query(description="Only the runs that the list shows with this word.")]
Runs = Annotated[
    list[str],
    Query(
        default_factory=list,
        description="The default is each variant's latest run, their baselines and the pinned baseline. "
        "For calibration, it is today's judges on every label.",
    ),
]


def _view(request: Request) -> ProjectView:
    view: ProjectView = request.app.state.view
    with suppress(MarkschemeError):  # stored runs stay in view while a file has a mistake in it
        view.workspace.sync_labels(view.db)
    return view


def _runner(request: Request) -> Any:
    return request.app.state.runner


def _case_filters(
    kind: Kind | None = None,
    tag: str | None = None,
    grader: Annotated[str | None, Query(description="Cases to which it gave less than its best.")] = None,
    text: Annotated[str | None, Query(max_length=1000, description="In the id, input, answer or trace.")] = None,
    page: Page = 1,
) -> dict[str, Any]:
    return {"kind": kind, "tag": tag, "grader": grader, "text": text, "page": page}


def _back(back: str = "") -> str | None:
    """The page to return to. Anything but a path on this server is ignored."""
    return back if back.startswith("/") and back[1:2] not in ("/", "\\") and back.isprintable() else None


View = Annotated[ProjectView, Depends(_view)]
Runner = Annotated[Any, Depends(_runner)]
CaseFilters = Annotated[dict[str, Any], Depends(_case_filters)]
Back = Annotated[str | None, Depends(_back)]
