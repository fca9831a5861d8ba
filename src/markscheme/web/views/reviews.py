"""Review and calibration, for a project that is held open."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from markscheme.analysis.calibration import Agreement
from markscheme.analysis.results import Value
from markscheme.api.judges.blind_sample import draw_sample, queue_of_draw
from markscheme.api.judges.calibrate import agreements_of, reviews_of
from markscheme.api.judges.kept_labels import labels_file, load_labels_into
from markscheme.api.judges.label_file import Label
from markscheme.api.judges.questions import ReviewQueue
from markscheme.api.judges.review import queue_of, review_in
from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.values import Judgment
from markscheme.store.reviews import list_draws
from markscheme.web.views.project_view import Body, ProjectView


class Review(Body):
    run: str
    case: str
    sample: int = Field(1, ge=1)
    grader: str
    label: str
    reviewer: str
    reason: str = Field("", description="Needed where the label overrules a verdict.")


class SampleOrder(Body):
    size: int = Field(description="How many cases to draw.")
    runs: list[str] = Field([], description="The default is each variant's latest run.")
    grader: str | None = Field(None, description="The default is every grader that a judge answered.")


class ScoreGrid(Value):
    """A confusion matrix for a scale. The judge's scores are rounded to the nearest level."""

    levels: list[str]
    counts: list[list[int]] = Field(description="A row for each level that people gave, a column for the judge's.")


class Calibration(Value):
    agreement: Agreement
    grid: ScoreGrid | None = Field(description="Where the judge gives scores that decide no verdict.")


def queue(view: ProjectView, runs: Sequence[str], skip: int = 0, limit: int = 20) -> ReviewQueue:
    chosen = view.runs(runs)
    with suppress(MarkschemeError):  # the queue stays in view while a file has a mistake in it
        load_labels_into(view.db, chosen, labels_file(view.workspace))
    return queue_of(view.db, chosen, limit, skip)


def sample_queue(view: ProjectView, limit: int = 20) -> ReviewQueue:
    """What is still to be labelled in the latest sample."""
    name = view.eval or next((run.eval for run in view.runs([])), "")
    for draw in list_draws(view.db, name)[:1]:
        return queue_of_draw(view.db, draw, limit)
    raise NotFound("No sample has been drawn.")


def draw(view: ProjectView, order: SampleOrder) -> ReviewQueue:
    if not (chosen := [run.id for run in view.runs(order.runs)]):
        raise NotFound("There is no finished run to draw from.")
    return draw_sample(order.size, chosen, grader=order.grader, project=view.project)


def add_review(view: ProjectView, review: Review) -> Judgment:
    run, labels = view.run(review.run), labels_file(view.workspace)
    return review_in(
        view.db, run, review.case, review.sample, review.grader, review.label, review.reviewer, review.reason, labels
    )


def calibration(view: ProjectView, runs: Sequence[str]) -> list[Calibration]:
    chosen = view.runs(runs)
    agreements = agreements_of(view.db, chosen)
    labels = list(reviews_of(view.db, chosen)) if any(item.confusion is None for item in agreements) else []
    return [Calibration(agreement=item, grid=None if item.confusion else _grid(item, labels)) for item in agreements]


def _grid(agreement: Agreement, labels: Sequence[Label]) -> ScoreGrid | None:
    own = [label for label in labels if label.question.name == agreement.grader]
    pairs = [
        (label.judgment.score, label.question.machine.score)
        for label in own
        if label.judgment.score is not None and label.question.machine.score is not None
    ]
    if not pairs or len(pairs) != agreement.labels:  # several judges share this name, so these are not all its own
        return None
    grader = own[0].question.grader
    levels = {name: grader.labelled(agreement.grader, name).score or 0 for name in grader.labels(agreement.grader)}

    def nearest(score: float) -> str:
        return min(levels, key=lambda name: abs(levels[name] - score))

    counts = Counter((nearest(human), nearest(judge)) for human, judge in pairs)
    return ScoreGrid(levels=list(levels), counts=[[counts[human, judge] for judge in levels] for human in levels])
