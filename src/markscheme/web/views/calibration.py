"""How well each judge agrees with people's labels."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import Field

from markscheme.analysis.calibration import Agreement
from markscheme.api.judges.calibrate import agreements_of, reviews_of
from markscheme.api.judges.kept_labels import known_pair_labels
from markscheme.api.judges.label_file import Label
from markscheme.api.judges.pair_calibration import labelled_pairs, pair_agreement
from markscheme.core.jsontext import dumps
from markscheme.core.pairs import judges_judgment
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.store.pairs import judge_of, pair_histories
from markscheme.store.revisions import pages
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.run_choice import runs_to_calibrate


class ScoreGrid(Value):
    """A confusion matrix for a scale. The judge's scores are rounded to the nearest level."""

    levels: list[str]
    counts: list[list[int]] = Field(description="A row for each level that people gave, a column for the judge's.")


class Calibration(Value):
    agreement: Agreement
    grid: ScoreGrid | None = Field(description="Where the judge gives scores that decide no verdict.")


def calibration(view: ProjectView, runs: Sequence[str]) -> list[Calibration]:
    chosen = runs_to_calibrate(view, runs)
    agreements = agreements_of(view.db, chosen)
    labels = list(reviews_of(view.db, chosen)) if any(item.confusion is None for item in agreements) else []
    judges = [Calibration(agreement=item, grid=None if item.confusion else _grid(item, labels)) for item in agreements]
    return [*judges, *_of_pairs(view, chosen)]


def _of_pairs(view: ProjectView, chosen: Sequence[Run]) -> Iterator[Calibration]:
    """Of the newest run's judge for each `prefer` grader, from the judgments that are stored."""
    newest = {name: run for run in chosen for name in run.plan.preferences}
    rows = known_pair_labels(view.workspace) if newest else []
    for name, run in newest.items():
        pairs, judge = labelled_pairs(rows, name, run.plan.graders[name]), judge_of(run.plan, name)
        histories = (
            found
            for page in pages(pairs)
            for found in pair_histories(view.db, [item.subject for item in page]).values()
        )
        judged = {item.subject: item for history in histories if (item := judges_judgment(history, judge))}
        if pairs:
            agreement = pair_agreement(
                run.plan.judges[name]["model"], name, pairs, judged, {item.variant: item.id for item in chosen}
            )
            yield Calibration(agreement=agreement, grid=None)


def _grid(agreement: Agreement, labels: Sequence[Label]) -> ScoreGrid | None:
    own = _labels_behind(agreement, labels)
    if not own:
        return None
    grader = own[0].question.grader
    levels = {name: grader.labelled(agreement.grader, name).score or 0 for name in grader.labels(agreement.grader)}

    def nearest(score: float | None) -> str:
        return min(levels, key=lambda name: abs(levels[name] - (score or 0)))

    counts = Counter((nearest(label.judgment.score), nearest(label.question.machine.score)) for label in own)
    return ScoreGrid(levels=list(levels), counts=[[counts[human, judge] for judge in levels] for human in levels])


def _labels_behind(agreement: Agreement, labels: Sequence[Label]) -> list[Label]:
    """One label for each answer, however many runs hold it. Empty if several judges or wordings share the name."""
    answers = {}
    for label in labels:
        question, attempt = label.question, label.question.graded.attempt
        if question.name == agreement.grader and None not in (label.judgment.score, question.machine.score):
            answer = question.run.variant, question.record.case.id, attempt.sample, attempt.answer
            judge = question.machine.revision, dumps(question.run.plan.judges.get(question.owner))
            answers[answer, judge] = label
    return list(answers.values()) if len(answers) == agreement.labels else []
