"""Puts the app together, and turns errors into responses."""

import contextlib
import importlib
import threading
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import markscheme
from markscheme.core.errors import MarkschemeError, NotComparable, NotFound
from markscheme.core.settings import Invalid
from markscheme.reports.html.environment import stylesheet
from markscheme.spec.edit import Conflict
from markscheme.spec.grader_files import SharedFile
from markscheme.store.database import StoreError
from markscheme.store.labels import all_labels
from markscheme.web import (
    background_jobs,
    calibration_pages,
    case_pages,
    comparison_pages,
    drafting_pages,
    explain_pages,
    judge_pages,
    review_pages,
    run_list_pages,
)
from markscheme.web.access import Access, AccessMiddleware
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import TEMPLATES, Json, Problem, render_page, wants_json

# Each has a router for its `pages`, and one for its part of the JSON `api`.
# The routes of `comparison_pages` take any path under /runs, so `case_pages` comes before it.
_SUBJECTS = (
    run_list_pages,
    case_pages,
    comparison_pages,
    explain_pages,
    review_pages,
    drafting_pages,
    calibration_pages,
    judge_pages,
)
_ERRORS = "400 bad input, 401 no token, 403 another site, 404 an unknown name, 409 a conflict, 415 not JSON."
_STATUS = {NotFound: 404, Conflict: 409, NotComparable: 409, StoreError: 503}
_HTTP = {404: "There is nothing at this address.", 405: "This address does not take that method."}


def create_app(view: ProjectView, access: Access) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=_warm_up, args=(view,), daemon=True).start()
        yield

    app = FastAPI(
        title="markscheme",
        version=markscheme.__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two pages load their scripts from the network
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.state.view = view
    app.state.runner = background_jobs.JobRunner(view)
    errors: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem, "description": _ERRORS}}
    for api in (background_jobs.api, *(subject.api for subject in _SUBJECTS)):
        app.include_router(api, prefix="/api", default_response_class=Json, responses=errors)
    for subject in _SUBJECTS:
        app.include_router(subject.pages, include_in_schema=False)
    app.add_route("/static/style.css", lambda request: Response(stylesheet(), media_type="text/css"))
    app.mount("/static", StaticFiles(packages=[("markscheme.web", "static")]))
    for kind in (MarkschemeError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(AccessMiddleware, access=access)
    return app


def _warm_up(view: ProjectView) -> None:
    """What the first pages need, done while the browser is still being opened."""
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
    with contextlib.suppress(MarkschemeError):  # the page that needs it will say so
        view.workspace.config()
    with contextlib.suppress(MarkschemeError):
        for latest in run_list_pages.list_runs(view).runs[:1]:
            if latest.verdict:
                comparison_pages.case_list(view, latest.id, latest.baseline)
    importlib.import_module("scipy.stats")  # for calibration, and slow to import
    with contextlib.suppress(MarkschemeError):
        if all_labels(view.db, view.eval):
            view.suite.load(view.workspace.config())


def _error_response(request: Request, error: Exception) -> Response:
    status = 500
    message = "This is a fault in markscheme. Its terminal has the details."
    field = None
    headers = None
    if isinstance(error, RequestValidationError):
        error = _invalid(error.errors())
    if isinstance(error, MarkschemeError):
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 400)
        message = str(error)
        field = str(error.path[0]) if isinstance(error, Invalid) and error.path else None
        if isinstance(error, SharedFile):
            field = "shared_files"
    elif isinstance(error, HTTPException):
        status = error.status_code
        message = _HTTP.get(error.status_code, error.detail)
        headers = error.headers
    if wants_json(request):
        return Json({"error": message, "field": field}, status, headers)
    title = {400: "That cannot be shown", 500: "Something went wrong"}.get(status, HTTPStatus(status).phrase)
    return render_page(request.app.state.view, "error.html", status, heading=title, message=message)


def _invalid(errors: Any) -> MarkschemeError:
    first = max(errors, key=lambda item: item["type"] == "extra_forbidden")
    if first["type"] == "json_invalid":
        return MarkschemeError("The body is not valid JSON.")
    said = {"extra_forbidden": "a request cannot set this key", "missing": "it is missing"}
    message = said.get(first["type"], first["msg"].replace("Input", "it", 1).removeprefix("Value error, "))
    return Invalid(tuple(first["loc"][1:2]) or first["loc"], message.rstrip(".") + ".")
