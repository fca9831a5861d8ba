"""Pairs of answers for a person to choose between, without the variants' names or the judge's view."""

from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import NotFound, not_found
from markscheme.core.jsontext import digest
from markscheme.core.pairs import PairedAttempts, peoples_labels
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.jobs.pairs import judged_pairs
from markscheme.jobs.results import load_comparer
from markscheme.labels.review import label_pair, paired_attempts
from markscheme.store import runs
from markscheme.store.revisions import bodies
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.request_model import RequestModel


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


def _shown(attempts: PairedAttempts) -> tuple[str, str]:
    """In an order that depends on the texts alone, so it says nothing of the sides."""
    a, b = sorted(attempts.answers, key=lambda answer: digest([attempts.case.id, answer]))
    return a, b


def _comparison(view: ProjectView, run: str | None, baseline: str | None) -> tuple[Run, Run]:
    """The default is the latest comparison that has a `prefer` grader."""
    found = [view.run(run)] if run else runs.list_runs(view.db, view.eval, limit=200)
    for candidate in found:
        if candidate.plan.preferences and (other := baseline or candidate.baseline):
            return view.run(other), candidate
    raise NotFound("No comparison here has a `prefer` grader.")


def pair_queue(
    view: ProjectView, run: str | None, baseline: str | None, grader: str | None, reviewer: str | None, skip: int = 0
) -> PairQueue:
    """The next pair that this reviewer, or with none anybody, has not labelled."""
    old, new = _comparison(view, run, baseline)
    if (grader := grader or new.plan.preferences[0]) not in new.plan.preferences:
        raise not_found("`prefer` grader", grader, new.plan.preferences)
    done, pair = 0, None
    for item in judged_pairs(view.db, load_comparer(view.db, old, new), grader, shuffled=True):
        labels = peoples_labels(item.history)
        if reviewer in labels if reviewer else labels:
            done += 1
        elif item.needs_judge and (skip := skip - 1) < 0:
            case, (a, b) = item.attempts.case, _shown(item.attempts)
            pair = BlindPair(
                case=case.id, sample=item.attempts.candidate.sample, input=case.input, answer_a=a, answer_b=b
            )
            break
    (definition,) = bodies(view.db, [new.plan.graders[grader]]).values()
    about = {"run": new.id, "baseline": old.id, "grader": grader, "rule": definition.get("prefer", grader)}
    return PairQueue(**about, graders=new.plan.preferences, done=done, pair=pair)


def add_pair_label(view: ProjectView, given: PairLabel) -> PairLabel:
    run = view.run(given.run)
    attempts = paired_attempts(view.db, view.run(given.baseline), run, given.case, given.sample)
    chosen = dict(zip("ab", _shown(attempts), strict=True)).get(given.label)
    outcome = "tie" if chosen is None else "win" if chosen == attempts.answers[1] else "loss"
    label_pair(view.labels, run, attempts, given.grader, outcome, given.reviewer, given.reason)
    return given
