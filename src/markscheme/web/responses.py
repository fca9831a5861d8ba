"""Pages, JSON and errors as responses."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field

from markscheme.core.jsontext import dumps
from markscheme.core.text import scrub
from markscheme.reports.html.environment import environment
from markscheme.web.project_view import ProjectView


class Problem(BaseModel):
    error: str = Field(description="What is wrong, and what to do.")
    field: str | None = Field(None, description="The key of the request that is at fault, where one is.")


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return dumps(content).encode()  # a case may hold half of an emoji, which the usual encoder refuses


def url(path: str, **query: Any) -> str:
    """Names that users chose always go in the query, where no `/` or `..` in one can lead elsewhere."""
    query = {key: value for key, value in query.items() if (key, value) != ("page", 1)}
    given = urlencode({key: value for key, value in query.items() if value}, doseq=True, errors="replace")
    return f"{path}?{given}" if given else path


TEMPLATES = environment("markscheme.web")
TEMPLATES.globals.update(url=url)


def render_page(view: ProjectView, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    text = TEMPLATES.get_template(template).render(values, eval=view.eval, file=view.project.path.name)
    return HTMLResponse(scrub(text), status)


def wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api"))


def refusal(request: Request, status: int, message: str) -> Response:
    """For someone who may not see the project, and so gets no page of it."""
    if wants_json(request):
        return Json({"error": message, "field": None}, status)
    return PlainTextResponse(message, status)
