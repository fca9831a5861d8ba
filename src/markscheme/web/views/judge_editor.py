"""Shows, tests and saves the eval file's rubric judges. Testing and saving make the judge in the same way."""

import asyncio
from dataclasses import replace
from typing import Any

from pydantic import Field

from markscheme.analysis.results import Value
from markscheme.api.evals.history import Revision, history_in
from markscheme.api.judges.judge_prompt import JudgePrompt, prompt_of, try_judge
from markscheme.core.errors import NotFound, not_found
from markscheme.core.settings import Invalid
from markscheme.core.values import Attempt, Case
from markscheme.graders import NamedGrader, Subject, make_grader
from markscheme.graders.rubric import Rubric
from markscheme.graders.rubric_prompt import SYSTEM_PROMPT
from markscheme.graders.specs import ready_specs
from markscheme.store.records import record_of
from markscheme.suite.cases import CaseReader
from markscheme.suite.config import Config
from markscheme.suite.edit import Conflict, file_version, save_grader
from markscheme.suite.includes import with_files
from markscheme.suite.row import as_name
from markscheme.variants.base import make_attempt
from markscheme.web.views.judge_form import JudgeDraft, ModelChoice, Trial, models_in
from markscheme.web.views.project_view import ProjectView


class DefaultPrompt(Value):
    judge_prompt: str
    system_prompt: str
    reference_keys: list[str]


class SavedJudge(Value):
    name: str
    model: str = Field(description="Such as `openai:gpt-6.2-sol`.")
    model_id: str | None = Field(description="Its `id` among the models to choose from.")
    editable: bool = Field(description="Only a rubric is. Criteria and citation judges have fixed prompts.")
    question: str
    definition: dict[str, Any]
    revision: str
    judge_prompt: str | None
    system_prompt: str
    reference_keys: list[str]


class Judges(Value):
    version: str = Field(description="Of the eval file. Send it back to save.")
    judges: list[SavedJudge] = Field(description="The eval's graders that a model answers.")
    models: list[ModelChoice]
    specs: list[str] = Field(description="The names of the ready specs.")


def judges(view: ProjectView) -> Judges:
    # The version first: if the file changes between the two readings, a save is refused and nothing is lost.
    version, config = file_version(view.project.path), view.workspace.config()
    return Judges(
        version=version,
        judges=[_saved(config, grader) for grader in config.graders.values() if grader.judge],
        models=[ModelChoice(id=id, model=model.model) for id, model in models_in(config).items()],
        specs=list(ready_specs()),
    )


def saved_judge(among: Judges, name: str) -> SavedJudge:
    by_name = {judge.name: judge for judge in among.judges}
    if name not in by_name:
        raise not_found("judge", name, by_name)
    return by_name[name]


def judge_history(view: ProjectView, name: str) -> list[Revision]:
    """The wordings that runs have used."""
    return history_in(view.db, view.eval, saved_judge(judges(view), name).name, None)


def _saved(config: Config, named: NamedGrader) -> SavedJudge:
    assert named.judge
    prompt = prompt_of(named)
    return SavedJudge(
        name=named.scope.name,
        model=named.judge.model,
        model_id=next((id for id, model in models_in(config).items() if model == named.judge), None),
        editable=isinstance(named.grader, Rubric),
        question="\n\n".join(named.grader.question(name) for name in named.measures),
        definition=named.definition,
        revision=named.revision,
        judge_prompt=prompt.judge_prompt,
        system_prompt=prompt.system_prompt,
        reference_keys=prompt.reference_keys,
    )


def default_prompt(view: ProjectView, draft: JudgeDraft, saved_only: bool = False) -> DefaultPrompt:
    """What the judge would be sent if neither prompt were edited. No model is asked, and nothing is changed."""
    config = view.workspace.config()
    settings = _written(config, draft.name, must_exist=saved_only) | draft.settings(config)
    return _defaults(config, draft.name, settings)


def _defaults(config: Config, name: str, settings: dict[str, Any]) -> DefaultPrompt:
    # With a prompt of its own, a rubric is sound even while its text is still empty.
    rubric = Rubric.read(_present(settings) | {"judge_prompt": "{{ final_message }}"})
    template = rubric.default_prompt(config.scope(name.strip() or "score"))
    return DefaultPrompt(judge_prompt=template, system_prompt=SYSTEM_PROMPT, reference_keys=rubric.reference_keys)


def try_draft(view: ProjectView, draft: JudgeDraft) -> JudgePrompt:
    """Judge one answer with the draft as it stands. Nothing is saved or stored."""
    config = view.workspace.config()
    named, _ = _made(config, draft, must_exist=False)
    if draft.trial is None:
        raise Invalid(("trial",), "give an answer to test on.")
    assert named.judge
    # Someone is watching, and would rather hear of an outage than sit through the retries of a run.
    hasty = named.judge.model_copy(update={"retries": min(named.judge.retries, 1)})
    named = replace(named, grader=named.grader.model_copy(update={"judge": hasty}))
    return asyncio.run(try_judge(view.workspace, named, _subject(view, draft.trial), send=True))


def save(view: ProjectView, draft: JudgeDraft, new: bool) -> Judges:
    if draft.version is None:
        raise Invalid(("version",), "saving needs the version of the eval file that the draft began from.")
    config = view.workspace.config()
    if new and draft.name.strip() in config.graders:
        raise Invalid(("name",), f"there is a grader called `{draft.name.strip()}` already. Choose another name.")
    if draft.version != file_version(config.path):
        raise Conflict(f"{config.document.name} has changed since it was read, so nothing was saved.")
    named, changes = _made(config, draft, must_exist=not new)
    save_grader(config.path, draft.version, named.scope.name, changes)
    return judges(view)


def _made(config: Config, draft: JudgeDraft, must_exist: bool) -> tuple[NamedGrader, dict[str, Any]]:
    """The judge, and the keys in which it differs from the eval file's."""
    name = as_name(draft.name, "name")
    old, given = _written(config, name, must_exist), draft.settings(config)
    defaults = _defaults(config, name, old | given)
    for key in ("judge_prompt", "system_prompt"):
        if given.get(key) == getattr(defaults, key):  # a copy would stop following the rubric and the task
            given[key] = None
    settings = _present(old | given)
    Rubric.read(settings)  # an empty draft is an empty rubric, not a grader of no kind
    named = make_grader(settings, config.scope(name))
    try:
        named.grader.check_fields(())
    except Invalid:  # only then is it worth reading every case
        named.grader.check_fields({field for case, _ in CaseReader(config).cases() for field in case.fields})
    return named, {key: value for key, value in given.items() if value != old.get(key)}


def _written(config: Config, name: str, must_exist: bool) -> dict[str, Any]:
    """The rubric's settings in the eval file, with the text of its files read in."""
    if name not in config.graders:
        if must_exist:
            raise not_found("judge", name, [name for name, grader in config.graders.items() if grader.judge])
        return {}
    if not isinstance(config.graders[name].grader, Rubric):
        raise Invalid(("name",), f"`{name}` is a grader of another kind. Only a rubric has a prompt to edit.")
    written = {key.strip(): value for key, value in config.document.value["graders"].items()}[name]
    return dict(with_files(written, config.root, ("graders", name)))


def _present(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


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
        case = replace(case, expected=typed["reference_answer"] if alone else _present(typed))
    return Subject(case, attempt)
