"""Tests a draft of a judge on one answer."""

import asyncio
from dataclasses import replace
from typing import Any

from markscheme.api.judge_prompt import JudgePrompt, try_judge
from markscheme.core.errors import NotFound
from markscheme.core.settings import Invalid
from markscheme.core.values import Attempt, Case
from markscheme.graders import Subject
from markscheme.store.records import record_of
from markscheme.variants.base import make_attempt
from markscheme.web.views.judge_drafts import draft_grader, without_nulls
from markscheme.web.views.judge_form import JudgeDraft, Trial
from markscheme.web.views.project_view import ProjectView


def try_draft(view: ProjectView, draft: JudgeDraft) -> JudgePrompt:
    """Judge one answer with the draft as it stands. Nothing is saved or stored."""
    config = view.workspace.config()
    named, _ = draft_grader(config, draft, must_exist=False)
    if draft.trial is None:
        raise Invalid(("trial",), "give an answer to test on.")
    assert named.judge
    # A person is waiting, so an outage is reported after one retry.
    judge = named.judge.model_copy(update={"retries": min(named.judge.retries, 1)})
    named = replace(named, grader=named.grader.model_copy(update={"judge": judge}))
    return asyncio.run(try_judge(view.workspace, named, _subject(view, draft.trial), send=True))


def _stored(view: ProjectView, run: str, case: str, sample: int) -> Subject:
    record = record_of(view.db, view.run(run), case)
    for graded in record.attempts:
        if graded.attempt.sample == sample and not graded.attempt.problem:
            return Subject(record.case, graded.attempt)
    raise NotFound(f"That run has no answer to `{case}` as sample {sample}. Choose another case, or type an answer.")


def _reference(case: Case) -> dict[str, Any]:
    return case.expected if isinstance(case.expected, dict) else {"reference_answer": case.expected}


def _subject(view: ProjectView, trial: Trial) -> Subject:
    if (trial.run is None) != (trial.case is None) or (trial.run is None and trial.answer is None):
        raise Invalid(("trial",), "give a run and a case, or type an answer.")
    case, attempt = Case("typed", ""), Attempt("")
    if trial.run is not None and trial.case is not None:
        stored = _stored(view, trial.run, trial.case, trial.sample)
        case, attempt = stored.case, stored.attempt
    if trial.answer is not None:
        attempt = make_attempt(trial.answer, attempt.sample, evidence=attempt.evidence, trace=attempt.trace)
    if trial.input is not None:
        case = replace(case, input=trial.input)
    if trial.reference:
        typed = _reference(case) | {key: value if value.strip() else None for key, value in trial.reference.items()}
        alone = typed.keys() == {"reference_answer"} and not isinstance(case.expected, dict)
        case = replace(case, expected=typed["reference_answer"] if alone else without_nulls(typed))
    return Subject(case, attempt)
