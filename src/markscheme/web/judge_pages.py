"""The list of judges, one judge, and the editor in which a rubric is tested and saved."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse
from pydantic import Field, RootModel, ValidationError

from markscheme.api.judge_prompt import JudgePrompt, prompt_of, try_judge
from markscheme.core.errors import MarkschemeError, NotFound, not_found
from markscheme.core.results import Value
from markscheme.core.settings import Invalid
from markscheme.core.values import Attempt, Case
from markscheme.graders import NamedGrader, Subject, make_grader
from markscheme.graders.rubric import Rubric, Score
from markscheme.graders.rubric_prompt import SYSTEM_PROMPT
from markscheme.graders.specs import Spec, ready_specs
from markscheme.jobs.suite_history import Revision, history_in
from markscheme.models.model import Model
from markscheme.spec.cases import CaseReader
from markscheme.spec.config import Config
from markscheme.spec.edit import require_yaml
from markscheme.spec.grader_files import (
    Sharing,
    graders_version,
    included_settings,
    require_unchanged,
    save_with_files,
    written_grader,
)
from markscheme.spec.includes import with_files
from markscheme.spec.row import as_name
from markscheme.store.records import record_of
from markscheme.variants.base import make_attempt
from markscheme.web.dependencies import Back, RequestModel, View
from markscheme.web.project_view import ProjectView
from markscheme.web.responses import render_page

pages = APIRouter()
api = APIRouter()

EVAL_JUDGE = "judge"
_OF_AN_ATTEMPT = ("trace", "evidence", "final_state")


# A rubric as a form describes it. It cannot name a file, an address, a key or code.


class _Passage(RequestModel):
    id: str
    text: str


_Passages = RootModel[list[_Passage]]


class Trial(RequestModel):
    """The answer to test on: a stored one, a typed one, or a stored one with some parts typed over."""

    run: str | None = None
    case: str | None = Field(None, description="With `run`, the case whose stored answer is judged.")
    sample: int = Field(1, ge=1)
    input: Any = Field(None, description="Text, chat messages or any other JSON, as in a case.")
    answer: str | None = None
    reference: dict[str, Any] = Field({}, description="A value for each reference key.")
    others: dict[str, Any] = Field({}, description="`trace`, `evidence`, `final_state`, or fields of the case.")


class JudgeDraft(RequestModel):
    """For saving and testing alike. A setting that is left out stays as the eval file has it; null removes it."""

    name: str
    model: str | None = Field(None, description="The `id` of one of the models that the eval file names.")
    algorithm: Literal["llm_as_judge", "g_eval"] | None = None
    rubric: str | None = None
    scale: str | dict[int, str] | None = None
    pass_at: float | None = None
    scores: list[Score] | None = None
    spec: str | Spec | None = None
    steps: list[str] | None = None
    reference: bool | list[str] | None = None
    on_unreadable: Literal["pending", "zero"] | None = None
    judge_prompt: str | None = Field(None, description="Blank, or the default itself, means the default.")
    system_prompt: str | None = Field(None, description="Used as given, even when empty.")
    version: str | None = Field(None, description="Needed to save: the eval file's version when it was read.")
    shared_files: Sharing | None = Field(
        None, description="Needed to save text whose file others use too: change it for `all`, or give this its `own`."
    )
    trial: Trial | None = Field(None, description="Needed to test.")

    def settings(self, config: Config) -> dict[str, Any]:
        """The keys that it sets, as the eval file would have them."""
        given = self.model_fields_set - {"name", "model", "version", "shared_files", "trial"}
        written = self.written()
        settings = {key: _whole(written.get(key)) for key in type(self).model_fields if key in given}
        for key, defaults in _DEFAULTS.items():
            if settings.get(key) in defaults and key in settings:
                settings[key] = None
        for key in ("rubric", "judge_prompt"):
            if key in settings and not (settings[key] or "").strip():
                settings[key] = None
        if "model" in self.model_fields_set:
            models = models_in(config)
            if self.model is not None and self.model not in models:
                raise not_found("model in the eval file called", self.model, models)
            settings["judge"] = None if self.model in (None, EVAL_JUDGE) else models[self.model or ""].written()
        return settings


# What a key means when it is absent, and so is not worth a line.
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "algorithm": ("llm_as_judge",),
    "on_unreadable": ("pending",),
    "reference": (False, []),
    "steps": ([],),
    "scores": ([],),
}


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


class ModelChoice(Value):
    id: str = Field(description="Where the eval file names it: `judge`, `graders.NAME` or `variants.NAME`.")
    model: str


def models_in(config: Config) -> dict[str, Model]:
    """Each model that could judge a rubric, under the first place that names it."""
    named = {
        EVAL_JUDGE: config.judge,
        **{f"variants.{name}": variant for name, variant in config.variants.items()},
        **{f"graders.{name}": grader.judge for name, grader in config.graders.items()},
    }
    found: dict[str, Model] = {}
    for place, model in named.items():
        if isinstance(model, Model) and not model.entailment_only:
            keys = set(Model.model_fields)
            if place.startswith("variants."):  # its temperature, tools and reply format are for answering
                keys.remove("params")
            bare = Model.read({key: value for key, value in model.written().items() if key in keys})
            if bare not in found.values():
                found[place] = bare
    return found


# The saved judges


class SavedJudge(Value):
    name: str
    model: str = Field(description="Such as `openai:gpt-6-luna`.")
    model_id: str | None = Field(description="Its `id` among the models to choose from.")
    editable: bool = Field(description="Only a rubric is. Criteria and citation judges have fixed prompts.")
    question: str
    definition: dict[str, Any]
    revision: str
    judge_prompt: str | None
    system_prompt: str
    reference_keys: list[str]
    files: dict[str, str] = Field(description="The file behind each setting that is written as `{file: ...}`.")
    warnings: list[str] = Field(description="The settings that its own `judge_prompt` keeps from the judge.")


class Judges(Value):
    version: str = Field(description="Of the eval file and the files that its graders include. Send it back to save.")
    judges: list[SavedJudge] = Field(description="The eval's graders that a model answers.")
    models: list[ModelChoice]
    specs: list[str] = Field(description="The names of the ready specs.")


@api.get("/judges")
def list_judges(view: View) -> Judges:
    """The saved judges, and the models to choose from."""
    # The version first: if the file changes between the two readings, a save is refused and nothing is lost.
    version = graders_version(view.project.path)
    config = view.workspace.config()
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


@api.get("/judges/history")
def get_judge_history(view: View, name: str) -> list[Revision]:
    """Each wording of a judge that a run has used, oldest first."""
    return history_in(view.db, view.eval, saved_judge(list_judges(view), name).name, None)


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
        files=included_settings(config.document, named.scope.name),
        warnings=prompt.notes,
    )


# Testing and saving build a judge from a draft in the same way.


class DefaultPrompt(Value):
    judge_prompt: str
    system_prompt: str
    reference_keys: list[str]


@api.get("/judges/default-prompt")
def get_default_prompt(view: View, name: str) -> DefaultPrompt:
    """A saved rubric's default prompts."""
    config = view.workspace.config()
    return _defaults(config, name, _written(config, name, must_exist=True))


@api.post("/judges/default-prompt")
def get_default_prompt_of_draft(view: View, draft: JudgeDraft) -> DefaultPrompt:
    """What a draft's judge would be sent if neither prompt were edited. No model is asked, and nothing is changed."""
    config = view.workspace.config()
    settings = _written(config, draft.name, must_exist=False) | draft.settings(config)
    return _defaults(config, draft.name, settings)


@api.post("/judges/warnings")
def get_warnings_of_draft(view: View, draft: JudgeDraft) -> list[str]:
    """The settings that a draft's own `judge_prompt` keeps from the judge. Nothing is changed."""
    named, _ = draft_grader(view.workspace.config(), draft, must_exist=False)
    return prompt_of(named).notes


def _defaults(config: Config, name: str, settings: dict[str, Any]) -> DefaultPrompt:
    # With a prompt of its own, a rubric is valid even while its text is still empty.
    rubric = Rubric.read(without_nulls(settings) | {"judge_prompt": "{{ final_message }}"})
    template = rubric.default_prompt(config.scope(name.strip() or "score"))
    return DefaultPrompt(judge_prompt=template, system_prompt=SYSTEM_PROMPT, reference_keys=rubric.reference_keys)


@api.post("/judges", status_code=201)
def create_judge(view: View, draft: JudgeDraft) -> Judges:
    """Add a rubric to the eval file."""
    return _save(view, draft, new=True)


@api.put("/judges")
def edit_judge(view: View, draft: JudgeDraft) -> Judges:
    """Change a rubric in the eval file."""
    return _save(view, draft, new=False)


def _save(view: ProjectView, draft: JudgeDraft, new: bool) -> Judges:
    if draft.version is None:
        raise Invalid(("version",), "saving needs the version of the eval file that the draft began from.")
    config = view.workspace.config()
    if new and draft.name.strip() in config.graders:
        raise Invalid(("name",), f"there is a grader called `{draft.name.strip()}` already. Choose another name.")
    require_yaml(config.document, "Saving a judge")
    require_unchanged(config.path, draft.version, draft.name.strip())
    named, changes = draft_grader(config, draft, must_exist=not new)
    save_with_files(config.path, draft.version, named.scope.name, changes, draft.shared_files)
    return list_judges(view)


def draft_grader(config: Config, draft: JudgeDraft, must_exist: bool) -> tuple[NamedGrader, dict[str, Any]]:
    """The judge, and the keys in which it differs from the eval file's."""
    name = as_name(draft.name, "name")
    old = _written(config, name, must_exist)
    given = draft.settings(config)
    defaults = _defaults(config, name, old | given)
    for key in ("judge_prompt", "system_prompt"):
        if given.get(key) == getattr(defaults, key):  # a copy would stop following the rubric and the task
            given[key] = None
    settings = without_nulls(old | given)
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
    return dict(with_files(written_grader(config.document, name), config.root, ("graders", name)))


def without_nulls(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


@api.post("/judges/test")
def test_judge(view: View, draft: JudgeDraft) -> JudgePrompt:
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
    return dict(case.expected) if isinstance(case.expected, dict) else {"reference_answer": case.expected}


def _subject(view: ProjectView, trial: Trial) -> Subject:
    if (trial.run is None) != (trial.case is None) or (trial.run is None and trial.answer is None):
        raise Invalid(("trial",), "give a run and a case, or type an answer.")
    subject = Subject(Case("typed", ""), Attempt(""))
    if trial.run is not None and trial.case is not None:
        subject = _stored(view, trial.run, trial.case, trial.sample)
    return Subject(_typed_case(subject.case, trial), _typed_attempt(subject.attempt, trial))


def _typed_case(case: Case, trial: Trial) -> Case:
    fields = {key: value for key, value in trial.others.items() if key not in _OF_AN_ATTEMPT}
    case = replace(case, fields={**case.fields, **fields})
    if trial.input is not None:
        case = replace(case, input=trial.input)
    if not trial.reference:
        return case
    typed = _reference(case)
    for key, value in trial.reference.items():
        typed[key] = None if isinstance(value, str) and not value.strip() else value
    is_alone = typed.keys() == {"reference_answer"} and not isinstance(case.expected, dict)
    return replace(case, expected=typed["reference_answer"] if is_alone else without_nulls(typed))


def _typed_attempt(attempt: Attempt, trial: Trial) -> Attempt:
    """What was not typed stays as it is stored."""
    typed = {key: value for key, value in trial.others.items() if key in _OF_AN_ATTEMPT}
    if trial.answer is None and not typed:
        return attempt
    kept = {key: getattr(attempt, key) for key in (*_OF_AN_ATTEMPT, "ended", "workspace", "diff")}
    if "evidence" in typed:
        try:
            typed["evidence"] = [passage.model_dump() for passage in _Passages.model_validate(typed["evidence"]).root]
        except ValidationError:
            raise Invalid(("trial",), '`evidence` should be a list such as [{"id": "1", "text": "…"}].') from None
    return make_attempt(attempt.answer if trial.answer is None else trial.answer, attempt.sample, **kept | typed)


# The pages. Each keeps the answer to test on in its address.


def _trial(back: Back, run: str | None = None, case: str | None = None) -> dict[str, Any]:
    return {"run": run, "case": case, "back": back}


TrialQuery = Annotated[dict[str, Any], Depends(_trial)]


@pages.get("/judges")
def judges_page(view: View, trial: TrialQuery) -> HTMLResponse:
    return render_page(view, "judges.html", saved=list_judges(view), trial=trial)


@pages.get("/judges/view")
def judge_page(view: View, name: str, trial: TrialQuery, saved: bool = False) -> HTMLResponse:
    judge = saved_judge(list_judges(view), name)
    history = get_judge_history(view, name)
    return render_page(view, "judge.html", judge=judge, history=history, just_saved=saved, trial=trial)


@pages.get("/judges/edit")
def editor_page(view: View, trial: TrialQuery, name: str | None = None) -> HTMLResponse:
    saved = list_judges(view)
    judge = None if name is None else saved_judge(saved, name)
    if judge and not judge.editable:
        raise MarkschemeError(f"`{name}` is not a rubric, so it has no prompt to edit.")
    named = [view.run(trial["run"])] if trial["run"] else []
    runs = list({run.id: run for run in (*named, *view.runs([])[::-1])}.values())
    return render_page(view, "editor.html", saved=saved, judge=judge, runs=runs, trial=trial)
