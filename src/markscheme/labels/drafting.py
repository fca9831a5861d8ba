"""Asks a model to write something in a fixed JSON form, for `discover` and `generate`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message
from markscheme.core.text import shorten
from markscheme.execution.engine import RunContext
from markscheme.graders.reply import Unreadable, json_objects
from markscheme.labels.calibration import ModelSetting, named_model
from markscheme.models.model import Model
from markscheme.models.request import Reply, Request
from markscheme.spec.config import Config

_SAME_PUNCTUATION = str.maketrans("‘’“”", "''\"\"")


class Form(BaseModel):
    """The form of a reply. Every field is required, as providers' structured output demands."""

    model_config = ConfigDict(coerce_numbers_to_str=True, json_schema_extra={"additionalProperties": False})


F = TypeVar("F", bound=Form)


def writing_model(config: Config, setting: ModelSetting | None) -> Model | None:
    """The one that is named, or else the eval's judge if that is a language model."""
    if setting is None:
        return config.judge if config.judge and not config.judge.entailment_only else None
    model = named_model(config, setting, "--model")
    if model.entailment_only:
        raise MarkschemeError(f"`{model.model}` cannot write text. Name a language model: --model MODEL")
    return model


@dataclass(frozen=True)
class Drafter:
    context: RunContext
    model: Model

    async def ask(
        self,
        instructions: str,
        packet: Mapping[str, Any],
        form: type[F],
        check: Callable[[F], object] = lambda written: None,
        draw: int = 0,
    ) -> F:
        """A reply that does not fit the form, or that `check` finds Unreadable, is asked for once more.

        Users' text goes only in `packet`, as JSON. Raises Pending and Stop.
        """

        def read(reply: Reply) -> F | Unreadable:
            try:
                written = _in_form(reply, form)
                check(written)
            except Unreadable as error:
                return error
            return written

        correction: dict[str, str] = {}
        for _ in range(2):
            messages = [Message("system", instructions), Message("user", as_text({**packet, **correction}))]
            request = Request(messages, schema=_schema(form), draw=draw)
            call = await self.context.ask(self.model, request, 1, lambda reply: isinstance(read(reply), Form))
            result = read(call.reply)
            if not isinstance(result, Unreadable):
                return result
            correction = {"your_last_reply_was_not_used_because": str(result)}
        reason = f"The reply of {self.model.model} could not be used, twice: {str(result).rstrip('.')}."
        raise Pending("unreadable_reply", f"{reason} It said: {shorten(call.reply.text)!r}")

    def begin(self, stage: str, total: int) -> None:
        progress = self.context.engine.progress
        progress.stage = stage
        progress.done = 0
        progress.total = total
        self.context.engine.report(at_once=True)

    def advance(self, count: int) -> None:
        self.context.engine.progress.done += count
        self.context.engine.report()


def _in_form(reply: Reply, form: type[F]) -> F:
    if reply.finish != "complete":
        raise Unreadable("the model refused" if reply.finish == "refused" else "it was cut off")
    objects = [value for value in json_objects(reply.text) if value.keys() & form.model_fields.keys()]
    if not objects:
        raise Unreadable(f"it holds no JSON object with `{next(iter(form.model_fields))}`")
    try:
        return form.model_validate(objects[-1])
    except ValidationError as error:
        first = error.errors()[0]
        raise Unreadable(f"`{'.'.join(map(str, first['loc']))}` is wrong: {first['msg']}") from None


def _schema(form: type[Form]) -> dict[str, Any]:
    """With no references, which some servers do not follow."""
    whole = form.model_json_schema()
    parts = whole.pop("$defs", {})

    def inlined(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return inlined(parts[node["$ref"].rpartition("/")[2]])
        return {key: inlined(value) for key, value in node.items() if key != "title"}

    schema: dict[str, Any] = inlined(whole)
    return schema


def quotation_in(source: str, quote: str) -> str | None:
    """The words of `source` that `quote` repeats, apart from case, spacing and the kind of quotation marks."""
    wanted = "".join(quote.translate(_SAME_PUNCTUATION).split()).strip("\"'.…。")
    letters = sum(map(str.isalnum, wanted))
    if not letters or letters < min(3, sum(map(str.isalnum, source))) or len(wanted) > len(source):
        return None
    found = re.search(r"\s*".join(map(re.escape, wanted)), source.translate(_SAME_PUNCTUATION), re.IGNORECASE)
    return source[found.start() : found.end()] if found else None
