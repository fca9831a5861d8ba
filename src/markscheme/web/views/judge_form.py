"""A rubric judge as a form describes it. It cannot name a file, an address, a key or code."""

from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import not_found
from markscheme.core.results import Value
from markscheme.graders.rubric import Score
from markscheme.graders.specs import Spec
from markscheme.models.model import Model
from markscheme.spec.config import Config
from markscheme.web.views.request_model import RequestModel

EVAL_JUDGE = "judge"


class Trial(RequestModel):
    """The answer to test on: a stored one, a typed one, or a stored one with some parts typed over."""

    run: str | None = None
    case: str | None = Field(None, description="With `run`, the case whose stored answer is judged.")
    sample: int = Field(1, ge=1)
    input: str | None = None
    answer: str | None = None
    reference: dict[str, str] = Field({}, description="A value for each reference key.")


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
    trial: Trial | None = Field(None, description="Needed to test.")

    def settings(self, config: Config) -> dict[str, Any]:
        """The keys that it sets, as the eval file would have them."""
        given = self.model_fields_set - {"name", "model", "version", "trial"}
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
            bare = Model.read({key: value for key, value in model.written().items() if key in Model.model_fields})
            if bare not in found.values():
                found[place] = bare
    return found
