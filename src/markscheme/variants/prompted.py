"""A model with prompts."""

import secrets
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import as_text, digest
from markscheme.core.messages import Message, is_chat
from markscheme.core.settings import Invalid
from markscheme.core.templates import Template, names_in, render
from markscheme.core.values import Attempt, Case
from markscheme.llm import prices
from markscheme.llm.model import Model
from markscheme.llm.services import Services
from markscheme.llm.types import Request
from markscheme.usercode import require_function, source_of
from markscheme.variants.base import Variant, failed, make_attempt


class ModelVariant(Model, Variant):
    """A model with prompts."""

    system: Template | None = Field(None, description="The system prompt: a template.")
    prompt: Template | None = Field(None, description="The user message: a template. The default is the input.")

    @property
    def function(self) -> str | None:
        """The user's function that is its model, if one is."""
        return self.name if self.provider == "python" else None

    @property
    def answers_are_kept(self) -> bool:
        return not self.function

    @cached_property
    def draw(self) -> int:
        """A function may read any file, so no later command reuses its replies. Each command reads the eval anew."""
        return secrets.randbits(52) if self.function else 0

    @property
    def answered_by(self) -> str:
        return self.model

    @property
    def callable_later(self) -> bool:
        return not self.in_process

    def models(self) -> list[Model]:
        return [self]

    def fields_read(self) -> list[str]:
        return sorted({"input", *names_in(self.system or ""), *names_in(self.prompt or "")})

    def code_digest(self, root: Path) -> str | None:
        return self.function and digest(source_of(root, self.function, whole_module=True))

    def from_other_files(self, in_worker: Callable[[str], str]) -> Self:
        return self.model_copy(update={"model": f"python:{in_worker(self.function)}"}) if self.function else self

    def prepare(self, root: Path) -> None:
        if self.function:
            try:
                require_function(root, self.function)
            except MarkschemeError as error:
                raise Invalid(("model",), str(error)) from None
        if self.provider == "local":
            raise Invalid(("model",), "a `local:` model can judge, but cannot answer.")

    def check_case(self, case: Case) -> None:
        self.messages(case)

    def messages(self, case: Case) -> list[Message]:
        values = case.variables()
        system = [Message("system", render(self.system, values))] if self.system else []
        if is_chat(case.input) and (self.prompt or "{{input}}").replace(" ", "").strip() == "{{input}}":
            return [*system, *map(Message.from_json, case.input)]
        content = as_text(case.input) if self.prompt is None else render(self.prompt, values)
        return [*system, Message("user", content)]

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        messages = self.messages(case)
        try:
            call = await services.ask(self, Request(messages, draw=self.draw), sample)
        except Pending as pending:
            if pending.problem == "function_failed":
                return failed(str(pending), sample, traceback=pending.detail.get("traceback"))
            raise
        reply = call.reply
        turn = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls or []}
        return make_attempt(
            reply.text,
            sample,
            completeness="partial" if reply.finish == "cut_off" else "complete",
            refused=reply.finish == "refused",
            # This turn alone: calls in the input's history are not this attempt's doing.
            trace=[turn] if reply.tool_calls or "tools" in self.params else None,
            latency_ms=reply.latency_ms,
            tokens=reply.tokens,
            cost=prices.cost_of(self, reply),
            call=call.key,
        )
