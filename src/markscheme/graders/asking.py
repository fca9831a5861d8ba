"""Asks a judge: the text that it is shown as the answer, the request, and the reading of its reply."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import digest
from markscheme.core.templates import Expression
from markscheme.core.text import shorten
from markscheme.core.traces import transcript_of
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import ValueCheck, text_of
from markscheme.graders.reply import Reading, Unreadable
from markscheme.models.local import entailment_in, entailment_request, language_error
from markscheme.models.model import Model
from markscheme.models.request import Reply, Request
from markscheme.models.services import Call, Services

ENTAILED_AT = 0.5
_UNFINISHED = {
    "refused": "the judge refused",
    "cut_off": "it was cut off, so raise the judge's limit on tokens",
    "paused": "the judge paused to use its tools, so take those out of its `params`",
}


@dataclass(frozen=True)
class Prompt:
    version: str
    hash: str

    @classmethod
    def of(cls, version: str, *texts: str) -> "Prompt":
        return cls(version, digest(texts))


ENTAILMENT = Prompt.of("entailment-1", f"the best window, at {ENTAILED_AT}")


@dataclass(frozen=True)
class Asked:
    reading: Reading
    reply: Reply
    detail: dict[str, Any]


async def ask_judge(
    services: Services, model: Model, prompt: Prompt, request: Request, sample: int, read: Callable[[Reply], Reading]
) -> Asked:
    """Raises Pending if neither of two replies can be read."""
    latest: list[tuple[Reply, Reading | Unreadable]] = []  # the runner asks whether a reply is usable; read it once

    def result_of(reply: Reply) -> Reading | Unreadable:
        if not latest or latest[0][0] is not reply:
            try:
                if reply.finish != "complete":
                    raise Unreadable(_UNFINISHED[reply.finish])
                latest[:] = [(reply, read(reply))]
            except Unreadable as error:
                latest[:] = [(reply, error)]
        return latest[0][1]

    for _ in range(2):
        call = await services.ask(model, request, sample, lambda reply: isinstance(result_of(reply), Reading))
        result = result_of(call.reply)
        detail = _record(model, prompt, request, call)
        for param in call.reply.dropped:
            what = {"schema": "structured output", "temperature": "a temperature"}.get(param, param)
            services.note(f"The judge {model.model} does not take {what}, so it was asked without.")
        if isinstance(result, Reading):
            return Asked(result, call.reply, detail | {"recovered": True} if result.recovered else detail)
    reason = f"The judge's reply could not be read, twice: {result}. It said: {shorten(call.reply.text)!r}"
    raise Pending(result.problem, reason, detail)  # type: ignore[union-attr]


async def ask_entailment(services: Services, model: Model, text: str, claim: str) -> tuple[bool, str, dict[str, Any]]:
    """Whether the text entails the claim, the reason, and the record."""
    if not text.strip():
        return False, "There is no text that could convey it.", {"model": model.model}
    _require_language(model, text, claim)
    request = entailment_request(text, claim)
    call = await services.ask(model, request, 1)  # it always says the same, so samples can share a reply
    _require_language(model, text, claim, call.reply)
    probability, windows = entailment_in(call.reply)
    reason = f"The probability of entailment is {probability:.2f}" + (
        f", in the best of {windows} windows." if windows > 1 else "."
    )
    detail = _record(model, ENTAILMENT, request, call) | {"probability": probability, "windows": windows}
    return probability > ENTAILED_AT, reason, detail


def _require_language(model: Model, text: str, claim: str, reply: Reply | None = None) -> None:
    error = language_error(model, text, claim, reply)
    if error:
        raise Pending("unsupported_language", error)


def _record(model: Model, prompt: Prompt, request: Request, call: Call) -> dict[str, Any]:
    reply = call.reply
    optional_params = {
        "temperature": request.temperature,
        "schema": bool(request.schema) or None,
        "logprobs": request.logprobs or None,
    }
    settings = {key: value for key, value in optional_params.items() if value is not None and key not in reply.dropped}
    return {
        "prompt_version": prompt.version,
        "prompt_hash": prompt.hash,
        "model": model.model,
        "settings": settings | model.params,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
        "reply": reply.text,
        "call": call.key,
    }


Of = Annotated[Expression, Field(description="The expression to judge in place of the answer, such as `transcript`.")]


def judged_text(of: str, subject: Subject) -> str:
    """Raises MissingValue or Pending, as a check with this `of` would."""
    if of == "answer":
        return subject.attempt.answer
    if of == "trace":
        return transcript_of(subject.attempt)
    return text_of(_reader(of).found(subject))


def check_names(of: str, fields: Collection[str]) -> None:
    """Raises Invalid for a typo."""
    _reader(of).check_fields(fields)


def about(of: str) -> str:
    """Added to the question that a person is asked."""
    return "" if of == "answer" else f"\nThis is asked about `{of}`."


@lru_cache(1024)
def _reader(of: str) -> ValueCheck:
    return ValueCheck(check="of", of=of)
