"""Finds the settings of a rubric that its own `judge_prompt` does not send to the judge."""

from collections.abc import Iterator

from markscheme.core.templates import names_in, outline
from markscheme.graders import NamedGrader
from markscheme.graders.rubric import Rubric
from markscheme.graders.scales import NAMED, scale_of
from markscheme.graders.specs import ready_specs


def unsent_rubric(named: NamedGrader) -> Iterator[tuple[str, str]]:
    """A message and its fix. The default prompt holds this text, and a prompt of the user's own replaces it."""
    rubric = named.grader
    if not isinstance(rubric, Rubric) or not rubric.judge_prompt:
        return
    sent = _without_spaces("".join([outline(rubric.judge_prompt, slot=""), rubric.system_prompt or "", *rubric.steps]))
    missing = dict.fromkeys(key for key, text in _texts(rubric) if text and _without_spaces(text) not in sent)
    if missing:
        keys = " or ".join(f"`{key}`" for key in missing)
        yield (
            f"The judge of `{named.scope.name}` does not get the text of its {keys}: "
            "its own `judge_prompt` does not contain that text.",
            "Copy the text into the prompt, or remove `judge_prompt` to use the default.",
        )
    name = named.scope.name
    if rubric.reference_keys and not names_in(rubric.judge_prompt) & {"reference_data", "expected"}:
        yield (
            f"The judge of `{name}` does not get the `reference`: its own `judge_prompt` does not show it.",
            "Add {{ reference_data }} to the prompt, or remove `judge_prompt` to use the default.",
        )
    wordings = {scale_of(score.scale).wording for score in rubric.all_scores(name)}
    for other, scale in NAMED.items():
        if _without_spaces(scale.wording) in sent and not any(scale.wording in wording for wording in wordings):
            yield (
                f"The `judge_prompt` of `{name}` describes the scale `{other}`, which is not its `scale`.",
                "Change that line of the prompt, or remove `judge_prompt` to use the default.",
            )


def _texts(rubric: Rubric) -> Iterator[tuple[str, str | None]]:
    ready = ready_specs().get(rubric.rubric or "")
    yield "rubric", ready["definition"] if ready else rubric.rubric
    if rubric.spec:
        yield "spec", rubric.spec.ready.get("definition")
        yield "spec", rubric.spec.definition
    if isinstance(rubric.scale, dict):
        yield from (("scale", level) for level in rubric.scale.values())
    for score in rubric.scores:
        yield "scores", score.instruction
        if isinstance(score.scale, dict):
            yield from (("scores", level) for level in score.scale.values())


def _without_spaces(text: str) -> str:
    """Text that was only wrapped or indented differently is the same text."""
    return "".join(text.split())
