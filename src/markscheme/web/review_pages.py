"""Labelling: the queue, the blind sample, pairs, and reading a run's answers."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import Field

from markscheme.api.labelling import draw_sample
from markscheme.core.errors import NotComparable, NotFound, not_found
from markscheme.core.jsontext import digest
from markscheme.core.pairs import PairedAttempts, peoples_labels
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.core.values import Judgment, word_for
from markscheme.jobs.pairs import judged_pairs
from markscheme.jobs.stored_results import load_comparer
from markscheme.labels.blind_sample import latest_draw, queue_of_draw
from markscheme.labels.labels_file import as_word
from markscheme.labels.review import (
    ReviewQueue,
    find_question,
    label_answer,
    label_pair,
    paired_attempts,
    queue_of,
    unread_answers,
)
from markscheme.store import runs
from markscheme.store.labels import BlindSample, list_draws
from markscheme.store.revisions import bodies
from markscheme.web.dependencies import Back, Baseline, Limit, RequestModel, Runs, Skip, View
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import render_page, url

pages = APIRouter()
api = APIRouter()

Reviewer = Annotated[str | None, Query(description="Whose labels count as given. The default is anybody's.")]
RUNS_OFFERED = 20
_HIDDEN = "blind:"  # begins the name that a blind page has for a run


# Which runs


def runs_to_review(view: ProjectView, names: Sequence[str]) -> list[Run]:
    """The default is the runs behind today's verdicts: each variant's latest, their baselines, and the pinned one."""
    if names:
        return view.runs(names)
    latest = view.runs([])
    baselines = [runs.get_run(view.db, run.baseline) for run in latest if run.baseline]
    pinned = [runs.pinned(view.db, name) for name in {run.eval for run in latest}]
    return oldest_first([*latest, *baselines, *pinned])


def runs_to_offer(view: ProjectView, chosen: Sequence[Run]) -> list[Run]:
    """For a run picker: the chosen runs and the latest ones, newest first."""
    return oldest_first([*chosen, *runs.list_runs(view.db, view.eval, limit=RUNS_OFFERED)])[::-1]


def oldest_first(found: Iterable[Run | None]) -> list[Run]:
    return sorted({run.id: run for run in found if run}.values(), key=lambda run: run.created_at)


def _finished(found: Iterable[Run]) -> list[Run]:
    return [run for run in found if run.status == "finished"]


# The queue, and reading


class Review(RequestModel):
    run: str
    case: str
    sample: int = Field(1, ge=1)
    grader: str | None = Field(None, description="Without it, the label is for the whole answer.")
    label: str
    reviewer: str
    reason: str = Field("", description="Needed to overrule a verdict, or to settle a dispute.")


@api.get("/reviews")
def get_queue(view: View, run: Runs, skip: Skip = 0, limit: Limit = 20) -> ReviewQueue:
    """What waits for a person."""
    return queue_of(view.db, runs_to_review(view, run), limit, skip)


@api.post("/reviews", status_code=201)
def add_review(view: View, review: Review) -> Judgment:
    """Add a person's label, which outranks the judge's verdict."""
    question = find_question(view.db, _named_run(view, review.run), review.case, review.sample, review.grader)
    return label_answer(view.labels, question, as_word(review.label), review.reviewer, review.reason)


@pages.get("/review")
def queue_page(view: View, run: Runs, back: Back, skip: Skip = 0) -> HTMLResponse:
    chosen = runs_to_review(view, run)
    queue = queue_of(view.db, chosen, 1, skip)
    return render_page(
        view,
        "review.html",
        queue=queue,
        skip=skip,
        here=url("/review", run=run, skip=skip, back=back),
        start=url("/review", run=run, back=back),
        back=back,
        runs=chosen,
        offered=runs_to_offer(view, chosen),
        named=run,
        **_first_item(view, queue),
    )


@pages.get("/review/read")
def reading_page(view: View, back: Back, run: str | None = None, skip: Skip = 0) -> HTMLResponse:
    offered = _finished(runs_to_offer(view, [view.run(run)] if run else []))
    chosen = view.run(run) if run else next(iter(offered), None)
    queue = unread_answers(view.db, chosen, 1, skip) if chosen else None
    return render_page(
        view, "read.html", run=chosen, offered=offered, queue=queue, skip=skip, back=back, **_first_item(view, queue)
    )


def _first_item(view: ProjectView, queue: ReviewQueue | None, blind: bool = False) -> dict[str, Any]:
    """What a page shows of the queue's first item, which holds its case and attempt only as text."""
    if not queue or not queue.items:
        return {"item": None}
    item = queue.items[0]
    question = find_question(view.db, view.run(item.run), item.case, item.sample, item.grader)
    attempt = question.shown(blind)
    is_scale = question.grader.gives_scores(item.grader)
    given = [(review, word_for(review, is_scale)) for review in question.graded.reviews(item.grader)]
    also_judged = item.also_judged
    if attempt.trace:  # it is shown as a conversation
        also_judged = {name: text for name, text in also_judged.items() if name not in ("trace", "transcript")}
    return {
        "item": item,
        "case": question.record.case,
        "attempt": attempt,
        "also_judged": also_judged,
        "given": [] if blind else given,
    }


# The blind sample


class SampleRequest(RequestModel):
    size: int = Field(description="How many cases to draw.")
    runs: list[str] = Field([], description="The default is each variant's latest run.")
    grader: str | None = Field(None, description="The default is every grader that a judge answered.")


@api.get("/sample")
def get_sample(view: View, reviewer: Reviewer = None, limit: Limit = 20) -> ReviewQueue:
    """What is still to be labelled in the latest random sample, without the variant or the judge's view."""
    return queue_of_draw(view.db, latest_draw(view.db, _eval_name(view)), limit, reviewer or None)


@api.post("/sample", status_code=201)
def draw_new_sample(view: View, request: SampleRequest) -> ReviewQueue:
    """Draw a new random sample."""
    chosen = [run.id for run in view.runs(request.runs)]
    if not chosen:
        raise NotFound("There is no finished run to draw from.")
    return draw_sample(request.size, chosen, grader=request.grader, project=view.project)


@pages.get("/review/blind")
def blind_page(view: View, reviewer: str = "", new: bool = False) -> HTMLResponse:
    """Someone who has not given a name yet has labelled nothing."""
    draw = next(iter(list_draws(view.db, _eval_name(view))), None)
    if draw is None or new:
        chosen = view.runs([])
        return render_page(view, "draw.html", runs=chosen, offered=_finished(runs_to_offer(view, chosen)))
    queue = queue_of_draw(view.db, draw, 1, reviewer)
    first = _first_item(view, queue, blind=True)
    if queue.items:
        item = queue.items[0]
        first["item"] = item.model_copy(update={"run": _hidden_name(draw, item.run, item.case)})
    return render_page(view, "blind.html", queue=queue, reviewer=reviewer, **first)


def _eval_name(view: ProjectView) -> str:
    return view.eval or next((run.eval for run in view.runs([])), "")


def _hidden_name(draw: BlindSample, run: str, case: str) -> str:
    """Another for each case, so that two answers of one run cannot be told to belong together."""
    return f"{_HIDDEN}{digest([draw.id, run, case])[:16]}"


def _named_run(view: ProjectView, name: str) -> Run:
    for draw in list_draws(view.db, _eval_name(view)) if name.startswith(_HIDDEN) else ():
        for run in draw.runs:
            if any(_hidden_name(draw, run, case) == name for case in draw.cases):
                return view.run(run)
    return view.run(name)


# Pairs


class BlindPair(Value):
    case: str
    sample: int
    input: Any
    answer_a: str
    answer_b: str


class PairQueue(Value):
    run: str
    baseline: str
    grader: str
    graders: list[str]
    rule: str
    done: int = Field(description="The labelled pairs before this one, in an order that is random but fixed.")
    pair: BlindPair | None


class PairLabel(RequestModel):
    run: str
    baseline: str
    case: str
    sample: int = Field(1, ge=1)
    grader: str
    label: Literal["a", "b", "tie"]
    reviewer: str
    reason: str = ""


@api.get("/pairs")
def get_pair(
    view: View,
    reviewer: Reviewer = None,
    run: str | None = None,
    baseline: Baseline = None,
    grader: str | None = None,
    skip: Skip = 0,
) -> PairQueue:
    """The next pair to label for a `prefer` grader, without the variants or the judge's view."""
    old, new = _runs_to_pair(view, run, baseline)
    return _pair_queue(view, old, new, grader, reviewer or None, skip)


@api.post("/pairs", status_code=201)
def add_pair_label(view: View, given: PairLabel) -> PairLabel:
    """Say which answer of a pair is better."""
    run = view.run(given.run)
    attempts = paired_attempts(view.db, view.run(given.baseline), run, given.case, given.sample)
    outcome = "tie"
    if given.label != "tie":
        a, b = _in_shown_order(attempts)
        chosen = a if given.label == "a" else b
        outcome = "win" if chosen == attempts.answers[1] else "loss"
    label_pair(view.labels, run, attempts, given.grader, outcome, given.reviewer, given.reason)
    return given


@pages.get("/review/pairs")
def pairs_page(
    view: View,
    reviewer: str = "",
    run: str | None = None,
    baseline: Baseline = None,
    grader: str | None = None,
    skip: Skip = 0,
) -> HTMLResponse:
    chosen = [view.run(name) for name in (baseline, run) if name]
    queue = None
    problem = None
    try:  # the page stays, so that other runs can be chosen
        old, new = _runs_to_pair(view, run, baseline)
        chosen = [old, new]
        queue = _pair_queue(view, old, new, grader, reviewer, skip)
    except (NotFound, NotComparable) as error:
        problem = str(error)
    offered = [item for item in _finished(runs_to_offer(view, chosen)) if item.plan.preferences]
    return render_page(view, "pairs.html", queue=queue, problem=problem, runs=chosen, offered=offered, skip=skip)


def _runs_to_pair(view: ProjectView, run: str | None, baseline: str | None) -> tuple[Run, Run]:
    """The default is the latest comparison that has a `prefer` grader."""
    for candidate in [view.run(run)] if run else runs.list_runs(view.db, view.eval, limit=200):
        other = baseline or candidate.baseline
        if candidate.plan.preferences and other and view.run(other).id != candidate.id:
            return view.run(other), candidate
    raise NotFound("Pairs need two different runs that have a `prefer` grader.")


def _pair_queue(
    view: ProjectView, old: Run, new: Run, grader: str | None, reviewer: str | None, skip: int
) -> PairQueue:
    """The next pair that this reviewer, or with None anybody, has not labelled."""
    grader = grader or new.plan.preferences[0]
    if grader not in new.plan.preferences:
        raise not_found("`prefer` grader", grader, new.plan.preferences)
    done = 0
    pair = None
    for item in judged_pairs(view.db, load_comparer(view.db, old, new), grader, shuffled=True):
        labels = peoples_labels(item.history)
        is_labelled = bool(labels) if reviewer is None else reviewer.strip() in labels
        if is_labelled:
            done += 1
        elif item.needs_judge and skip:
            skip -= 1
        elif item.needs_judge:
            case = item.attempts.case
            a, b = _in_shown_order(item.attempts)
            sample = item.attempts.candidate.sample
            pair = BlindPair(case=case.id, sample=sample, input=case.input, answer_a=a, answer_b=b)
            break
    (definition,) = bodies(view.db, [new.plan.graders[grader]]).values()
    return PairQueue(
        run=new.id,
        baseline=old.id,
        grader=grader,
        graders=new.plan.preferences,
        rule=definition.get("prefer", grader),
        done=done,
        pair=pair,
    )


def _in_shown_order(attempts: PairedAttempts) -> tuple[str, str]:
    """It depends on the texts alone, so it says nothing of the sides."""
    a, b = sorted(attempts.answers, key=lambda answer: digest([attempts.case.id, answer]))
    return a, b
