"""The review queue, the blind sample, and the labels that people give."""

from collections.abc import Sequence

from pydantic import Field

from markscheme.api.labelling import draw_sample
from markscheme.core.errors import NotFound
from markscheme.core.values import Judgment
from markscheme.labels.blind_sample import latest_draw, queue_of_draw
from markscheme.labels.labels_file import as_word
from markscheme.labels.review import ReviewQueue, find_question, label_answer, queue_of
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.request_model import RequestModel
from markscheme.web.views.run_choice import runs_to_review


class Review(RequestModel):
    run: str
    case: str
    sample: int = Field(1, ge=1)
    grader: str | None = Field(None, description="Without it, the label is for the whole answer.")
    label: str
    reviewer: str
    reason: str = Field("", description="Needed where the label overrules a verdict.")


class SampleRequest(RequestModel):
    size: int = Field(description="How many cases to draw.")
    runs: list[str] = Field([], description="The default is each variant's latest run.")
    grader: str | None = Field(None, description="The default is every grader that a judge answered.")


def queue(view: ProjectView, runs: Sequence[str], skip: int = 0, limit: int = 20) -> ReviewQueue:
    return queue_of(view.db, runs_to_review(view, runs), limit, skip)


def sample_queue(view: ProjectView, limit: int, reviewer: str | None) -> ReviewQueue:
    """What this reviewer, or with none anybody, has still to label in the latest sample."""
    name = view.eval or next((run.eval for run in view.runs([])), "")
    return queue_of_draw(view.db, latest_draw(view.db, name), limit, reviewer)


def draw(view: ProjectView, request: SampleRequest) -> ReviewQueue:
    if not (chosen := [run.id for run in view.runs(request.runs)]):
        raise NotFound("There is no finished run to draw from.")
    return draw_sample(request.size, chosen, grader=request.grader, project=view.project)


def add_review(view: ProjectView, review: Review) -> Judgment:
    question = find_question(view.db, view.run(review.run), review.case, review.sample, review.grader)
    return label_answer(view.labels, question, as_word(review.label), review.reviewer, review.reason)
