"""Builds a rubric judge from a draft, and saves it. Testing and saving build it in the same way."""

from typing import Any

from markscheme.core.errors import not_found
from markscheme.core.results import Value
from markscheme.core.settings import Invalid
from markscheme.graders import NamedGrader, make_grader
from markscheme.graders.rubric import Rubric
from markscheme.graders.rubric_prompt import SYSTEM_PROMPT
from markscheme.spec.cases import CaseReader
from markscheme.spec.config import Config
from markscheme.spec.edit import require_yaml
from markscheme.spec.grader_files import require_unchanged, save_with_files, written_grader
from markscheme.spec.includes import with_files
from markscheme.spec.row import as_name
from markscheme.web.views.judge_form import JudgeDraft
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.saved_judges import Judges, judges


class DefaultPrompt(Value):
    judge_prompt: str
    system_prompt: str
    reference_keys: list[str]


def default_prompt(view: ProjectView, draft: JudgeDraft, saved_only: bool = False) -> DefaultPrompt:
    """What the judge would be sent if neither prompt were edited. No model is asked, and nothing is changed."""
    config = view.workspace.config()
    settings = _written(config, draft.name, must_exist=saved_only) | draft.settings(config)
    return _defaults(config, draft.name, settings)


def _defaults(config: Config, name: str, settings: dict[str, Any]) -> DefaultPrompt:
    # With a prompt of its own, a rubric is valid even while its text is still empty.
    rubric = Rubric.read(without_nulls(settings) | {"judge_prompt": "{{ final_message }}"})
    template = rubric.default_prompt(config.scope(name.strip() or "score"))
    return DefaultPrompt(judge_prompt=template, system_prompt=SYSTEM_PROMPT, reference_keys=rubric.reference_keys)


def save(view: ProjectView, draft: JudgeDraft, new: bool) -> Judges:
    if draft.version is None:
        raise Invalid(("version",), "saving needs the version of the eval file that the draft began from.")
    config = view.workspace.config()
    if new and draft.name.strip() in config.graders:
        raise Invalid(("name",), f"there is a grader called `{draft.name.strip()}` already. Choose another name.")
    require_yaml(config.document, "Saving a judge")
    require_unchanged(config.path, draft.version, draft.name.strip())
    named, changes = draft_grader(config, draft, must_exist=not new)
    save_with_files(config.path, draft.version, named.scope.name, changes)
    return judges(view)


def draft_grader(config: Config, draft: JudgeDraft, must_exist: bool) -> tuple[NamedGrader, dict[str, Any]]:
    """The judge, and the keys in which it differs from the eval file's."""
    name = as_name(draft.name, "name")
    old, given = _written(config, name, must_exist), draft.settings(config)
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
