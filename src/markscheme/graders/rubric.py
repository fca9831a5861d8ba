"""A rubric: a judge scores the answer on one or several scales."""

from collections.abc import Collection
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from markscheme.core.errors import MarkschemeError, Pending, suggest
from markscheme.core.plan import MetricSpec
from markscheme.core.settings import Invalid, Prose, Settings
from markscheme.core.templates import Template, names_in, names_shown
from markscheme.core.values import Judgment
from markscheme.graders import rubric_prompt
from markscheme.graders.asking import Of, about, check_names
from markscheme.graders.base import (
    ANSWER_NAMES,
    ATTEMPT_NAMES,
    CASE_NAMES,
    Judged,
    Scope,
    Subject,
    outcome_of,
    threshold,
)
from markscheme.graders.reply import Label
from markscheme.graders.rubric_judge import JUDGE_NAMES, RubricJudge, Scored, rubric_judge
from markscheme.graders.rubric_prompt import ScoreQuestion
from markscheme.graders.scales import ScaleSetting, scale_of
from markscheme.graders.specs import Spec, SpecSetting, Texts, ready_specs
from markscheme.models.services import Services

_KNOWN = ANSWER_NAMES | CASE_NAMES | JUDGE_NAMES | ATTEMPT_NAMES
_SHOWS_ANSWER = {"final_message", "answer", "output", "trace"}


class Score(Settings):
    name: Prose = Field(description="In any script. With several scores, its metric is `GRADER.name`.")
    instruction: str | None = Field(None, description="What this score is for.")
    scale: ScaleSetting = Field("five_star", description="As for a rubric.")
    pass_at: float | None = Field(None, description="The lowest value that passes.")


class Rubric(Judged):
    """A judge scores the answer on one or several scales."""

    rubric: str | None = Field(None, description="What a good answer is like, or a ready spec's name.")
    of: Of = "answer"
    scale: ScaleSetting | None = Field(
        None,
        description="`five_star` (the default), `pass_fail` (the default with a `spec`), "
        "`pass_fail_critical`, or numbered levels.",
    )
    scores: list[Score] = Field([], description="Several named scores, given in one call.")
    pass_at: float | None = Field(None, description="The lowest score that passes.")
    spec: SpecSetting | None = Field(None, description="A ready spec's name, or a spec of your own.")
    steps: Texts = Field([], description="Steps for the judge, used where there is no `spec`.")
    reference: bool | list[Prose] = Field(
        False, description="Show the case's `expected`; or a list of the keys of `expected` to show."
    )
    judge_prompt: Template | None = Field(None, description="Your own template. Blank means the default.")
    system_prompt: str | None = Field(None, description="Used as given, even when empty.")
    algorithm: Literal["llm_as_judge", "g_eval"] = Field(
        "llm_as_judge", description="`g_eval` weights the score by token probabilities."
    )
    on_unreadable: Literal["pending", "zero"] = Field("pending", description="What an unreadable reply counts as.")

    @field_validator("judge_prompt")
    @classmethod
    def _shows_the_answer(cls, template: str | None) -> str | None:
        if template is None or not template.strip():
            return None
        if not names_shown(template) & (_SHOWS_ANSWER | ATTEMPT_NAMES):
            typos = [f" `{name}` is not a known name." for name in sorted(names_in(template) - _KNOWN)]
            raise ValueError(
                f"it never shows the answer.{''.join(typos)} Add {{{{ final_message }}}} or {{{{ trace }}}}"
            )
        return template

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not ((self.rubric or "").strip() or self.spec or self.scores or self.judge_prompt):
            raise ValueError("the rubric is empty. Say what a good answer is like")
        if self.scores and (self.scale or self.pass_at is not None):
            raise ValueError("with `scores`, put `scale` and `pass_at` on each score")
        if self.of != "answer" and self.judge_prompt and "final_message" not in names_shown(self.judge_prompt):
            raise Invalid(("of",), "it fills in {{ final_message }}, which the `judge_prompt` does not show.")
        names = ["reason", *(score.name for score in self.scores)]
        if len(set(names)) < len(names):
            raise Invalid(("scores",), "each score needs a name of its own, and `reason` is taken.")
        for score in self.all_scores("score"):
            scale = scale_of(score.scale)
            if score.pass_at is not None and not scale.low <= score.pass_at <= scale.high:
                raise ValueError(f"`pass_at` is {score.pass_at:g}, outside the scale {scale.low:g} to {scale.high:g}")
            if self.algorithm == "g_eval" and scale.numeric and not 0 <= scale.low <= scale.high <= 9:
                raise ValueError("`g_eval` needs levels from 0 to 9, because it weighs a single token")
        return self

    @property
    def is_red_line(self) -> bool:
        return any("critical" in scale_of(score.scale).values for score in self.all_scores("score"))

    @property
    def _spec(self) -> Spec | None:
        return self.spec or (Spec(type=self.rubric) if self.rubric in ready_specs() else None)

    @property
    def reference_keys(self) -> list[str]:
        """From the settings, not the prompt: editing the slot away does not make the reference optional."""
        if isinstance(self.reference, list):
            return self.reference
        return ["reference_answer"] if self.reference or (self._spec and self._spec.ready.get("reference")) else []

    def all_scores(self, name: str) -> list[Score]:
        scale = self.scale or ("pass_fail" if self._spec else "five_star")
        return self.scores or [Score(name=name, instruction=self.rubric, scale=scale, pass_at=self.pass_at)]

    def _by_judgment(self, name: str) -> dict[str, Score]:
        scores = self.all_scores(name)
        return {name if len(scores) == 1 else f"{name}.{score.name}": score for score in scores}

    def default_prompt(self, scope: Scope) -> str:
        spec = self._spec
        return rubric_prompt.default_prompt(
            scope.task,
            self._full_spec(),
            self._questions(scope.name),
            self.reference_keys,
            shows=spec.ready.get("shows") if spec else None,
            # A ready spec takes the rubric's words into its definition, and a lone score has them as its text.
            overview=self.rubric if (self.scores or spec) and not (spec and spec.ready) else None,
        )

    def _full_spec(self) -> Spec | None:
        return self._spec and self._spec.extended(self.rubric if self.spec else None)

    def _questions(self, name: str) -> list[ScoreQuestion]:
        spec = self._full_spec()
        scores = self.all_scores(name)
        defined = spec.definition if spec else None
        if len(scores) == 1:
            (only,) = scores
            return [ScoreQuestion("score", only.name, defined or only.instruction or only.name, scale_of(only.scale))]
        # One definition for all would make several scores the same question.
        return [ScoreQuestion(s.name, s.name, s.instruction or defined or s.name, scale_of(s.scale)) for s in scores]

    def judge_for(self, scope: Scope) -> RubricJudge:
        return rubric_judge(
            template=self.judge_prompt or self.default_prompt(scope),
            system=rubric_prompt.SYSTEM_PROMPT if self.system_prompt is None else self.system_prompt,
            steps=self.steps or rubric_prompt.DEFAULT_STEPS,
            questions=self._questions(scope.name),
            reference_keys=self.reference_keys,
            g_eval=self.algorithm == "g_eval",
            of=self.of,
        )

    def check_fields(self, fields: Collection[str]) -> None:
        check_names(self.of, fields)
        shown = names_shown(self.judge_prompt or "")
        if self.judge_prompt and not shown & (_SHOWS_ANSWER | ATTEMPT_NAMES.difference(fields)):
            raise Invalid(
                ("judge_prompt",),
                f"it never shows the answer: `{min(shown & ATTEMPT_NAMES)}` is a field of your cases. "
                "Add {{ final_message }} or {{ trace }}.",
            )
        for name in sorted(names_in(self.judge_prompt or "") - _KNOWN - set(fields)):
            raise Invalid(("judge_prompt",), f"`{name}` is not a known name. {suggest(name, [*_KNOWN, *fields])}")

    def prompt_hash(self, scope: Scope) -> str:
        return self.judge_for(scope).prompt.hash

    def shared_prompt_hash(self, scope: Scope) -> str:
        return Rubric(rubric="any").prompt_hash(Scope("any", scope.root, scope.task))

    def measures(self, name: str) -> dict[str, MetricSpec]:
        scales = {key: scale_of(score.scale) for key, score in self._by_judgment(name).items()}
        zero = self.on_unreadable == "zero"
        return {key: MetricSpec(low=min(s.low, 0) if zero else s.low, high=s.high) for key, s in scales.items()}

    async def grade(self, scope: Scope, subject: Subject, services: Services) -> list[Judgment]:
        if "rubric" not in scope.prepared:
            scope.prepared["rubric"] = self.judge_for(scope), self._by_judgment(scope.name)
        judge, scores = scope.prepared["rubric"]
        if self.steps and "judge_instructions" not in names_in(judge.template):
            services.note(
                f"The `steps` of `{scope.name}` are not sent: its prompt has no {{{{ judge_instructions }}}}."
            )
        try:
            results = await judge.score(self.model_in(scope), subject, services)
        except Pending as pending:
            if pending.problem != "unreadable_reply" or self.on_unreadable != "zero":
                raise
            return [_zero(name, score, pending) for name, score in scores.items()]
        return [_judgment(name, score, result) for (name, score), result in zip(scores.items(), results, strict=True)]

    def _score_named(self, name: str) -> Score:
        named = [score for score in self.scores if name.endswith(f".{score.name}")]
        return max(named, key=lambda score: len(score.name)) if named else self.all_scores(name)[0]

    def question(self, name: str) -> str:
        asked = self._questions(name)[self.all_scores(name).index(self._score_named(name))]
        return f"{asked.text}\nGive {asked.scale.wording}{about(self.of)}"

    def gives_scores(self, name: str) -> bool:
        return scale_of(self._score_named(name).scale).numeric

    def labels(self, name: str) -> list[str]:
        return [str(label) for label in scale_of(self._score_named(name).scale).values]

    def labelled(self, name: str, label: str) -> Judgment:
        score = self._score_named(name)
        for known, value in scale_of(score.scale).values.items():
            if label.removesuffix(".0") in (str(known), f"{value:g}"):
                return _judgment(name, score, Scored(known, value))
        raise MarkschemeError(f"`{label}` is not a label for `{name}`. Use one of: {', '.join(self.labels(name))}.")


def _judgment(name: str, score: Score, result: Scored) -> Judgment:
    label: Label = result.label
    outcome = threshold(result.value, score.pass_at)
    if label == "critical" or (isinstance(label, str) and outcome is None):
        outcome = outcome_of(label == "pass")
    verdict = label if isinstance(label, str) else outcome
    return Judgment(
        name,
        verdict,
        outcome,
        result.value,
        result.reason,
        red_line=label == "critical",
        method=result.method,
        detail=result.detail,
    )


def _zero(name: str, score: Score, pending: Pending) -> Judgment:
    decides = score.pass_at is not None or not scale_of(score.scale).numeric
    outcome = outcome_of(False) if decides else None
    return Judgment(name, outcome, outcome, 0.0, str(pending), pending.problem, detail=pending.detail)
