"""The review queue, the blind sample, and the labels that people give."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from markscheme.api.judges.blind_sample import draw_sample, queue_of_draw
from markscheme.api.judges.kept_labels import labels_file, load_labels_into
from markscheme.api.judges.questions import ReviewQueue
from markscheme.api.judges.review import queue_of, review_in
from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.values import Judgment
from markscheme.store.reviews import list_draws
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.request_model import RequestModel
from markscheme.web.views.run_choice import runs_to_review


class Review(RequestModel):
    run: str
    case: str
    sample: int = Field(1, ge=1)
    grader: str
    label: str
    reviewer: str
    reason: str = Field("", description="Needed where the label overrules a verdict.")


class SampleRequest(RequestModel):
    size: int = Field(description="How many cases to draw.")
    runs: list[str] = Field([], description="The default is each variant's latest run.")
    grader: str | None = Field(None, description="The default is every grader that a judge answered.")


def queue(view: ProjectView, runs: Sequence[str], skip: int = 0, limit: int = 20) -> ReviewQueue:
    chosen = runs_to_review(view, runs)
    with suppress(MarkschemeError):  # the queue stays in view while a file has a mistake in it
        load_labels_into(view.db, chosen, labels_file(view.workspace))
    return queue_of(view.db, chosen, limit, skip)


def sample_queue(view: ProjectView, limit: int, reviewer: str | None) -> ReviewQueue:
    """What this reviewer, or with none anybody, has still to label in the latest sample."""
    name = view.eval or next((run.eval for run in view.runs([])), "")
    for draw in list_draws(view.db, name)[:1]:
        return queue_of_draw(view.db, draw, limit, reviewer)
    raise NotFound("No sample has been drawn.")


def draw(view: ProjectView, request: SampleRequest) -> ReviewQueue:
    if not (chosen := [run.id for run in view.runs(request.runs)]):
        raise NotFound("There is no finished run to draw from.")
    return draw_sample(request.size, chosen, grader=request.grader, project=view.project)


def add_review(view: ProjectView, review: Review) -> Judgment:
    run, labels = view.run(review.run), labels_file(view.workspace)
    return review_in(
        view.db, run, review.case, review.sample, review.grader, review.label, review.reviewer, review.reason, labels
    )
