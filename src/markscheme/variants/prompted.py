"""A model with prompts."""

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message, is_chat
from markscheme.core.settings import Invalid
from markscheme.core.templates import Template, names_in, render
from markscheme.core.values import Attempt, Case
from markscheme.llm import prices
from markscheme.llm.model import Model
from markscheme.llm.services import Services
from markscheme.llm.types import Request
from markscheme.variants.base import Variant, failed, make_attempt


class ModelVariant(Model, Variant):
    """A model with prompts."""

    answers_are_kept: ClassVar[bool] = True

    system: Template | None = Field(None, description="The system prompt: a template.")
    prompt: Template | None = Field(None, description="The user message: a template. The default is the input.")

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

    def prepare(self, root: Path) -> None:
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
            call = await services.ask(self, Request(messages), sample)
        except Pending as pending:
            if pending.problem == "function_failed":
                return failed(str(pending), sample)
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
