"""What routes and pages take from the app and from a request's query and body."""

import re
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Query, Request
from pydantic import ConfigDict, field_validator

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import as_text
from markscheme.core.settings import Settings
from markscheme.web.project_view import ProjectView

Page = Annotated[int, Query(ge=1, le=1_000_000, description="Of 20, from 1.")]
Skip = Annotated[int, Query(ge=0, le=1_000_000)]
Limit = Annotated[int, Query(ge=1, le=200)]
Baseline = Annotated[str | None, Query(description="The run to compare with. Without it, the run is gated alone.")]
Variant = Annotated[str | None, Query(max_length=1000, pattern=r"^[^\x00]*$", description="Only this variant's runs.")]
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


def _back(back: str = "") -> str | None:
    """The page to return to. Anything but a path on this server is ignored."""
    return back if back.startswith("/") and back[1:2] not in ("/", "\\") and back.isprintable() else None


View = Annotated[ProjectView, Depends(_view)]
Back = Annotated[str | None, Depends(_back)]


class RequestModel(Settings):
    """What a request may hold. Any other key is refused."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns when one is built as late as its first request

    @field_validator("*", mode="before")
    @classmethod
    def _whole_characters(cls, value: object) -> object:
        if re.search("[\ud800-\udfff]", as_text(value)):
            raise ValueError("it holds half of a character, which no file or store can keep")
        return value
