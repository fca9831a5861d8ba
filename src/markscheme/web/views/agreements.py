"""How well each judge agrees with people's labels."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from markscheme.core.errors import MarkschemeError
from markscheme.core.results import Value
from markscheme.labels.agreement import Agreement
from markscheme.labels.calibration import Calibration, MeasuredJudge
from markscheme.store.labels import all_labels
from markscheme.web.views.project_view import ProjectView


class ScoreGrid(Value):
    """A confusion matrix for a scale. The judge's scores are rounded to the nearest level."""

    levels: list[str]
    counts: list[list[int]] = Field(description="A row for each level that people gave, a column for the judge's.")


class JudgeCalibration(Value):
    agreement: Agreement
    grid: ScoreGrid | None = Field(description="Where the judge gives scores that decide no verdict.")


def calibration(view: ProjectView, runs: Sequence[str]) -> list[JudgeCalibration]:
    """What `calibrate` gives, but no judge is called."""
    chosen = view.runs(runs) if runs else []
    labels = all_labels(view.db, view.eval)
    found = None
    with suppress(MarkschemeError):  # stored judgments stay in view while the eval has a mistake in it
        found = Calibration.of(view.db, view.eval, view.workspace.config(), chosen, labels)
    found = found or Calibration.of(view.db, view.eval, None, chosen, labels)
    found.recall()
    return [JudgeCalibration(agreement=item.agreement, grid=_grid(item)) for item in found.results()]


def _grid(measured: MeasuredJudge) -> ScoreGrid | None:
    if measured.agreement.confusion or not measured.rows:
        return None
    name = measured.rows[0].grader
    levels = {word: measured.grader.labelled(name, word).score or 0 for word in measured.grader.labels(name)}
    if not levels:
        return None

    def nearest(score: float) -> str:
        return min(levels, key=lambda word: abs(levels[word] - score))

    counts = Counter((nearest(row.human_score), nearest(row.judge_score)) for row in measured.rows)
    return ScoreGrid(levels=list(levels), counts=[[counts[human, judge] for judge in levels] for human in levels])
