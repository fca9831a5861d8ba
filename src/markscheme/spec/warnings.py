"""Settings that are valid, and almost never what was meant. A run says so, and so does `lint`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markscheme.core.settings import KeyPath
from markscheme.core.templates import names_in
from markscheme.spec.config import Config
from markscheme.spec.row import ShortRows
from markscheme.spec.suite import Suite
from markscheme.spec.unsent_rubric import unsent_rubric
from markscheme.variants.prompted import ModelVariant

_SLOT = re.compile(r"\{\{\s*((?:input|expected|answer|output)\b[\w.]*)\s*\}\}")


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
            text, path = written.get(key), ("graders", name, key)
            slot = _SLOT.search(text) if isinstance(text, str) else None
            if key == "value" and (slot or text == "expected"):
                message = f"The `value` of `{name}` is taken letter for letter."
                yield EvalWarning(path, message, f"For the case's own, write value_from: {slot[1] if slot else text}")
            elif slot:
                message = f"A criterion is no template, so the judge of `{name}` gets {slot[0]} as it is."
                yield EvalWarning(
                    path, message, "Give each case a criterion of its own, or use a rubric's `reference`."
                )
