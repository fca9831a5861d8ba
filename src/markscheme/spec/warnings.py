"""Settings that are valid, and almost never what was meant. A run says so, and so does `lint`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markscheme.core.settings import KeyPath
from markscheme.core.templates import names_in, outline
from markscheme.graders import NamedGrader
from markscheme.graders.rubric import Rubric
from markscheme.graders.scales import NAMED, scale_of
from markscheme.graders.specs import ready_specs
from markscheme.spec.config import Config
from markscheme.spec.row import ShortRows
from markscheme.spec.suite import Suite
from markscheme.variants.prompted import ModelVariant

_SLOT = re.compile(r"\{\{\s*((?:input|expected|answer|output)\b[\w.]*)\s*\}\}")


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


@dataclass(frozen=True)
class EvalWarning:
    path: KeyPath
    message: str
    fix: str


def suite_warnings(suite: Suite) -> Iterator[str]:
    """Those of the eval file and of its cases, as a run prints them."""
    yield from (f"{warning.message} {warning.fix}" for warning in eval_warnings(suite.config))
    if message := suite.reader.short_rows.message:
        yield f"{message} {ShortRows.FIX}"


def eval_warnings(config: Config) -> Iterator[EvalWarning]:
    for name, variant in config.variants.items():
        if (
            isinstance(variant, ModelVariant)
            and variant.prompt
            and not names_in(variant.prompt + (variant.system or ""))
        ):
            message = f"The prompt of `{name}` has nothing of the case in it, so every case gets the same question."
            yield EvalWarning(("variants", name, "prompt"), message, "Put {{ input }} in it, with two braces.")
    for name, named in config.graders.items():
        for message, fix in unsent_rubric(named):
            yield EvalWarning(("graders", name, "judge_prompt"), message, fix)
        written = named.grader.written()
        for key in ("must", "must_not", "states", "value"):
            text = written.get(key)
            path = ("graders", name, key)
            slot = _SLOT.search(text) if isinstance(text, str) else None
            if key == "value" and (slot or text == "expected"):
                message = f"The `value` of `{name}` is taken letter for letter."
                yield EvalWarning(path, message, f"For the case's own, write value_from: {slot[1] if slot else text}")
            elif slot:
                message = f"A criterion is no template, so the judge of `{name}` gets {slot[0]} as it is."
                yield EvalWarning(
                    path, message, "Give each case a criterion of its own, or use a rubric's `reference`."
                )
