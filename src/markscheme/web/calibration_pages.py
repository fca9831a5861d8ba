"""How well each judge agrees with people's labels, where it does not, and `align`'s proposal for a better rule."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import Field

from markscheme.core.errors import MarkschemeError, NotFound
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.core.values import word_for
from markscheme.labels.agreement import Agreement, ComparedLabel
from markscheme.labels.align import rule_to_align, save_alignment
from markscheme.labels.calibration import Calibration, LabelledAnswer, MeasuredJudge
from markscheme.labels.judge_change import FEWEST_CASES, Alignment
from markscheme.labels.review import also_judged
from markscheme.spec.edit import Conflict, file_version, require_yaml
from markscheme.store import runs
from markscheme.store.labels import all_labels, labelled_positions
from markscheme.web.background_jobs import BackgroundJob, EstimatedJobOptions, JobOptions, Runner, kept_result
from markscheme.web.dependencies import RequestModel, Runs, View
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import render_page, url
from markscheme.web.review_pages import RUNS_OFFERED, oldest_first, runs_to_offer, runs_to_review

pages = APIRouter()
api = APIRouter()

_PAIR_WORDS = {"win": "A is better", "tie": "neither", "loss": "B is better"}


class ScoreGrid(Value):
    """A confusion matrix for a scale. The judge's scores are rounded to the nearest level."""

    levels: list[str]
    counts: list[list[int]] = Field(description="A row for each level that people gave, a column for the judge's.")


class JudgeCalibration(Value):
    agreement: Agreement
    grid: ScoreGrid | None = Field(description="Where the judge gives scores that decide no verdict.")


@api.get("/calibration")
def get_calibration(view: View, run: Runs) -> list[JudgeCalibration]:
    """How well each judge agrees with people's labels. No judge is called."""
    return [JudgeCalibration(agreement=item.agreement, grid=_grid(item)) for item in _measured(view, run)]


@api.post("/calibration", status_code=202)
def start_calibration(runner: Runner, request: JobOptions) -> BackgroundJob:
    """Ask today's judges about the labelled answers that they have not judged, as a background job."""
    return runner.start("calibrate", request.model_dump(), request, "/calibration")


@pages.get("/calibration")
def calibration_page(view: View, runner: Runner, run: Runs) -> HTMLResponse:
    job = runner.current()
    chosen = _runs_shown(view, run)

    def address(judge: MeasuredJudge, row: ComparedLabel) -> str:
        """A pair, or an answer that only its label holds, is on no case's page."""
        if row.run:
            return url(f"/runs/{row.run}/case", id=row.case, sample=row.sample, back=url("/calibration", run=run))
        answer = next(answer for answer, own in zip(judge.answers, judge.rows, strict=True) if own == row)
        return url("/calibration/answer", key=answer.key, judge=judge.agreement.judge, run=run)

    return render_page(
        view,
        "calibration.html",
        judges=[(item, _grid(item)) for item in _measured(view, run)],
        address=address,
        alignable=_alignable(view),
        runs=chosen,
        offered=runs_to_offer(view, chosen),
        named=run,
        job=job,
    )


@pages.get("/calibration/answer")
def labelled_answer_page(view: View, key: str, judge: str, run: Runs) -> HTMLResponse:
    for measured in _measured(view, run):
        for answer, row in zip(measured.answers, measured.rows, strict=True):
            if measured.agreement.judge == judge and answer.key == key:
                return _answer_page(view, answer, row, judge, url("/calibration", run=run))
    raise NotFound("This answer is no longer compared: its label or its grader has changed. See Calibration.")


def _answer_page(view: ProjectView, answer: LabelledAnswer, row: ComparedLabel, judge: str, back: str) -> HTMLResponse:
    words = _PAIR_WORDS if answer.is_pair else {}
    given = [(review, word_for(review, answer.scale is not None)) for review in answer.reviews]
    return render_page(
        view,
        "labelled_answer.html",
        answer=answer,
        label=answer.labels[-1],
        question=answer.version.definition.get("prefer") or answer.grader.question(answer.name),
        also_judged=also_judged(answer.grader, answer.subject),
        given=[(review, words.get(word, word)) for review, word in given],
        judge=judge,
        judge_said=words.get(row.judge_label, row.judge_label),
        row=row,
        back=back,
    )


def _measured(view: ProjectView, names: Sequence[str]) -> list[MeasuredJudge]:
    """What `calibrate` gives, from what the judges have said so far."""
    chosen = view.runs(names) if names else []
    labels = all_labels(view.db, view.eval)
    found = None
    with suppress(MarkschemeError):  # stored judgments stay in view while the eval has a mistake in it
        found = Calibration.of(view.db, view.eval, view.workspace.config(), chosen, labels, load=view.suite.load)
    found = found or Calibration.of(view.db, view.eval, None, chosen, labels)
    found.recall()
    return found.results()


def _runs_shown(view: ProjectView, names: Sequence[str]) -> list[Run]:
    """The default is the runs that Review covers, and the recent ones that have a labelled answer."""
    if names:
        return view.runs(names)
    recent = runs.list_runs(view.db, view.eval, limit=RUNS_OFFERED)
    return oldest_first([*runs_to_review(view, []), *(run for run in recent if labelled_positions(view.db, run))])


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


# align


class AlignRequest(EstimatedJobOptions):
    grader: str
    again: bool = Field(False, description="Ask for another proposal than the last.")


class ProposalToSave(RequestModel):
    grader: str


@api.post("/align", status_code=202)
def start_align(view: View, runner: Runner, request: AlignRequest) -> BackgroundJob:
    """Propose a clearer rule from people's labels, as a background job. Nothing is saved."""
    rule_to_align(view.workspace.config(), request.grader)
    arguments = request.model_dump(exclude={"estimate", "again"} if request.estimate else {"estimate"})
    return runner.start("align", arguments, request, _align_address(request.grader))


@api.put("/align")
def save_proposal(view: View, request: ProposalToSave) -> Alignment:
    """Write the last proposal for this grader into the eval file, if it was recommended."""
    kept = kept_result(view, _align_address(request.grader), Alignment)
    if kept is None or not kept.value.recommended:
        raise NotFound(f"There is no recommended proposal for `{request.grader}`. Run `align` first.")
    require_yaml(view.workspace.document(), "Saving a proposal")
    version = file_version(view.project.path)
    rule = rule_to_align(view.workspace.config(), request.grader)
    if rule.written != kept.value.before:
        raise Conflict(f"`{request.grader}` has been edited since this proposal was measured. Run `align` again.")
    return save_alignment(view.project.path, version, rule, kept.value)


@pages.get("/calibration/align")
def align_page(view: View, runner: Runner, grader: str) -> HTMLResponse:
    job = runner.current()
    rule = rule_to_align(view.workspace.config(), grader)
    here = _align_address(grader)
    kept = kept_result(view, here, Alignment)
    return render_page(view, "align.html", rule=rule, kept=kept, fewest=FEWEST_CASES, here=here, job=job)


def _align_address(grader: str) -> str:
    return url("/calibration/align", grader=grader)


def _alignable(view: ProjectView) -> list[str]:
    names = []
    with suppress(MarkschemeError):
        config = view.workspace.config()
        for name in config.measures:
            with suppress(MarkschemeError):
                names.append(rule_to_align(config, name).name)
    return names
