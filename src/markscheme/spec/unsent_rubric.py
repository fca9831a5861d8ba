"""Finds the text of a rubric that its own `judge_prompt` does not send to the judge."""

from collections.abc import Iterator

from markscheme.core.templates import outline
from markscheme.graders import NamedGrader
from markscheme.graders.rubric import Rubric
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


def _texts(rubric: Rubric) -> Iterator[tuple[str, str | None]]:
    if rubric.rubric not in ready_specs():
        yield "rubric", rubric.rubric
    if rubric.spec:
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
