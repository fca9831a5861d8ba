"""What a model drafts and a person decides on: failure modes with their criteria, and generated cases."""

import json
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import Field

from markscheme.core import limits
from markscheme.core.errors import not_found
from markscheme.core.settings import Invalid
from markscheme.labels.discover import Discovery, apply_modes, edit_modes, latest_discovery
from markscheme.labels.drafting import writing_model
from markscheme.labels.generate import decide_drafts, read_drafts
from markscheme.spec.edit import file_version, require_yaml
from markscheme.web.background_jobs import BackgroundJob, JobOptions, Runner
from markscheme.web.dependencies import RequestModel, Skip, View
from markscheme.web.responses import render_page

pages = APIRouter()
api = APIRouter()

_MODES_PAGE = "/review/modes"
_DRAFTS_PAGE = "/review/drafts"


class ModeEdit(RequestModel):
    modes: list[str] = Field(min_length=1, description="One to rename or edit, or several to merge.")
    name: str
    criterion: str | None = Field(None, description="The default is that of the first.")
    accept: bool = Field(False, description="Add the criterion to the eval file, and tag the mode's cases.")


@api.post("/failure-modes", status_code=202)
def start_discover(runner: Runner, request: JobOptions) -> BackgroundJob:
    """Group the reasons why answers failed into failure modes, as a background job."""
    return runner.start("discover", request.model_dump(), request, _MODES_PAGE)


@api.put("/failure-modes")
def edit_failure_modes(view: View, edit: ModeEdit) -> Discovery:
    """Rename, merge or accept failure modes."""
    found = edit_modes(view.labels, edit.modes, edit.name, edit.criterion)
    if not edit.accept:
        return found
    require_yaml(view.workspace.document(), "Accepting a criterion")
    version = file_version(view.project.path)
    return apply_modes(view.labels, view.workspace.config(), version, found, [edit.name.strip()])


@pages.get(_MODES_PAGE)
def failure_modes_page(view: View, runner: Runner) -> HTMLResponse:
    job = runner.current()
    config = view.workspace.config()
    return render_page(
        view,
        "failure_modes.html",
        found=latest_discovery(view.labels),
        accepted={grader.definition.get("must"): name for name, grader in config.graders.items()},
        model=writing_model(config, None),
        has_judge=config.judge is not None,
        latest=next(reversed(view.runs([])), None),
        job=job,
    )


class GenerateRequest(JobOptions):
    n: int = Field(20, ge=1, le=limits.DRAFTS)
    like: list[str] = Field([], description="Cases to write harder neighbours of.")
    about: str | None = Field(None, description="An instruction of the prompt that they are to test.")


class DraftDecision(RequestModel):
    id: str
    decision: Literal["accept", "drop"]
    input: str | None = Field(None, description="In place of the draft's. JSON text, where that is not text.")
    expected: str | None = Field(None, description="In the same way. Blank means none.")


@api.post("/drafts", status_code=202)
def start_generate(runner: Runner, request: GenerateRequest) -> BackgroundJob:
    """Have the eval's judge draft cases, as a background job."""
    return runner.start("generate", request.model_dump(), request, _DRAFTS_PAGE)


@api.put("/drafts")
def decide_draft(view: View, given: DraftDecision) -> DraftDecision:
    """Move a draft to the eval's cases, perhaps edited, or delete it."""
    config = view.workspace.config()
    drafts = {str(draft.get("id")): draft for draft in read_drafts(config)}
    if given.id not in drafts:
        raise not_found("draft", given.id, drafts)
    if given.decision == "drop":
        decide_drafts(config, [], [given.id], {})
    else:
        decide_drafts(config, [given.id], [], {given.id: _edits(drafts[given.id], given)})
    return given


@pages.get(_DRAFTS_PAGE)
def drafts_page(view: View, runner: Runner, skip: Skip = 0, about: str = "", like: str = "") -> HTMLResponse:
    job = runner.current()
    config = view.workspace.config()
    drafts = read_drafts(config)
    return render_page(
        view,
        "drafts.html",
        draft=drafts[skip] if skip < len(drafts) else None,
        waiting=len(drafts),
        skip=skip,
        model=writing_model(config, None),
        about=about,
        like=like,
        job=job,
    )


def _edits(draft: dict[str, Any], given: DraftDecision) -> dict[str, Any]:
    edits = {}
    if given.input is not None:
        if not given.input.strip():
            raise Invalid(("input",), "it is empty. Write one, or drop this draft.")
        edits["input"] = _in_the_form_of(draft.get("input"), given.input, "input")
    if given.expected is not None:
        old = draft.get("expected")
        new = _in_the_form_of(old, given.expected, "expected") if given.expected.strip() else None
        edits["expected"] = new
        if draft.get("states") == [old]:  # the criterion that holds an answer to it
            edits["states"] = [new] if new else []
    return edits


def _in_the_form_of(old: Any, text: str, key: str) -> Any:
    if old is None or isinstance(old, str):
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise Invalid((key,), f"it should be JSON, as the draft's was. {error}.") from None
