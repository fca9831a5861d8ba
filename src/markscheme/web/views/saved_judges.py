"""The judges that the eval file has now, and their earlier wordings."""

from typing import Any

from pydantic import Field

from markscheme.api.evals.history import Revision, history_in
from markscheme.api.judge_prompt import prompt_of
from markscheme.core.errors import not_found
from markscheme.core.results import Value
from markscheme.graders import NamedGrader
from markscheme.graders.rubric import Rubric
from markscheme.graders.specs import ready_specs
from markscheme.spec.config import Config
from markscheme.spec.grader_files import graders_version, included_settings
from markscheme.web.views.judge_form import ModelChoice, models_in
from markscheme.web.views.project_view import ProjectView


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


def judges(view: ProjectView) -> Judges:
    # The version first: if the file changes between the two readings, a save is refused and nothing is lost.
    version, config = graders_version(view.project.path), view.workspace.config()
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
        files=included_settings(config.document, named.scope.name),
        warnings=prompt.notes,
    )
