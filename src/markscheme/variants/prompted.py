"""A model with prompts, and its tool loop."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, PrivateAttr

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import plain_json
from markscheme.core.media import input_messages, media_in, user_message, without_media
from markscheme.core.messages import Message, is_chat
from markscheme.core.settings import Invalid, Settings
from markscheme.core.templates import Expression, Template, evaluate, names_in, names_in_expression, render
from markscheme.core.text import without_surrogates
from markscheme.core.traces import as_trace, last_answer
from markscheme.core.values import Attempt, Case
from markscheme.models.model import Model
from markscheme.models.request import INVALID_TOOL_CALL, Reply, Request
from markscheme.models.services import Call, Services
from markscheme.usercode import FunctionCall, FunctionName, Memory, require_function
from markscheme.variants.base import Session, Variant, combined, failed, last_user_turn, make_attempt
from markscheme.variants.tools import Toolbox, Tools


class FixedMessage(Settings):
    role: Literal["system", "developer", "user", "assistant"]
    content: Template


class ModelVariant(Model, Variant):
    """A model with prompts, and with tools that it may call."""

    can_converse: ClassVar[bool] = True
    may_spend_unseen: ClassVar[bool] = False
    has_versions: ClassVar[bool] = True

    system: Template | None = Field(None, description="The system prompt: a template.")
    history: list[FixedMessage] = Field(
        [], description="`{role, content}` messages before the user's, such as examples."
    )
    prompt: Template | None = Field(None, description="The user message: a template. The default is the input.")
    prompt_function: FunctionName | None = Field(
        None, description="`module:function`. It takes the input, and returns the text or messages to use in its place."
    )
    tools: Tools = Field({}, description="By name: `{python}`, or `{description, parameters, returns}`.")
    max_steps: int = Field(20, ge=1, le=limits.TURNS, description="Model calls allowed for one message of the user.")
    state_from: Expression | None = Field(None, description="The tools' `state`. Each attempt gets its own copy.")
    _toolbox: Toolbox | None = PrivateAttr(None)

    @property
    def function(self) -> str | None:
        """The user's function that is its model, if one is."""
        return self.name if self.provider_class.runs_code else None

    @property
    def functions(self) -> list[str]:
        return list(filter(None, [self.function, self.prompt_function, *(tool.python for tool in self.tools.values())]))

    @property
    def answers_are_kept(self) -> bool:
        return not self.functions

    @property
    def calls_depend_on_answer(self) -> bool:
        return bool(self.tools or self.prompt_function)

    @property
    def answered_by(self) -> str:
        return self.model

    @property
    def callable_later(self) -> bool:
        return not self.in_process and not self.functions

    @property
    def is_stored_whole(self) -> bool:
        return True

    def models(self) -> list[Model]:
        return [self]

    def fields_read(self) -> list[str]:
        of_state = names_in_expression(self.state_from) if self.state_from else ()
        templates = [self.system or "", *(message.content for message in self.history), self.prompt or ""]
        return sorted({"input", *of_state}.union(*map(names_in, templates)))

    def prepare(self, root: Path) -> None:
        if self.entailment_only:
            raise Invalid(("model",), f"a `{self.provider}:` model can judge, but cannot answer.")
        key = "model"
        try:
            if self.function:
                require_function(root, self.function)
            key = "prompt_function"
            if self.prompt_function:
                require_function(root, self.prompt_function)
            key = "tools"
            self._toolbox = Toolbox(self.tools, root) if self.tools else None
        except MarkschemeError as error:
            raise Invalid((key,), str(error)) from None

    def written_out(self) -> dict[str, Any]:
        settings = self.written()
        for tool in self._toolbox.offered if self._toolbox else ():
            settings["tools"][tool.name] |= {"description": tool.description}
        return settings

    def check_case(self, case: Case) -> None:
        self.messages(case)
        self._state(case)

    def check_turn(self, session: Session) -> None:
        if self.prompt_function:
            raise ValueError("`prompt_function` cannot be used in a conversation")
        self.check_case(session.case)

    def messages(self, case: Case, question: Any = None) -> list[Message]:
        """`question` stands for the case's input."""
        question = case.input if question is None else question
        values = case.variables() | {"input": without_media(question)}
        system = [Message("system", render(self.system, values))] if self.system else []
        system += [Message(message.role, render(message.content, values)) for message in self.history]
        if self.prompt is None or (is_chat(question) and self.prompt.replace(" ", "").strip() == "{{input}}"):
            return [*system, *input_messages(question)]
        return [*system, user_message(render(self.prompt, values), media_in(question))]

    def _state(self, case: Case) -> Any:
        return copy.deepcopy(evaluate(self.state_from, case.variables())) if self.state_from else {}

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        memory = Memory(self._state(case)) if self.tools else None
        question = case.input
        if self.prompt_function:
            made = await services.invoke(FunctionCall(self.prompt_function, (copy.deepcopy(question),), self.timeout))
            question = made.value
            if made.error or not (isinstance(question, str) or is_chat(question)):
                error = made.error or f"`{self.prompt_function}` returned neither text nor a list of messages."
                return failed(error, sample, traceback=made.traceback)
        attempt, added = await self._respond(self.messages(case, question), sample, memory, services)
        if not self.tools:
            return attempt
        asked = input_messages(question)  # calls in the input's history are not this attempt's doing
        return replace(attempt, trace=as_trace([*asked[last_user_turn(asked) :], *added]))

    async def reply(self, session: Session, services: Services) -> Attempt:
        """`prompt` is applied to the user's first message."""
        first, *rest = session.messages
        if session.memory.state is None:
            session.memory.state = self._state(session.case)
        content = first.to_json().get("content") if first.role == "user" and not is_chat(session.case.input) else None
        opening = self.messages(session.case, [first.to_json()] if content is None else content)
        attempt, added = await self._respond([*opening, *rest], session.sample, session.memory, services)
        session.messages += added  # as they are, since a provider wants its reasoning back
        return replace(attempt, trace=None)

    async def _respond(
        self, messages: list[Message], sample: int, memory: Memory | None, services: Services
    ) -> tuple[Attempt, list[Message]]:
        """Calls the model, and its tools, until it asks for none. Also gives the messages that this added."""
        toolbox = self._toolbox
        steps: list[Attempt] = []
        added: list[Message] = []
        ended = "max_steps"
        for _ in range(self.max_steps):
            request = Request([*messages, *added], tools=toolbox.offered if toolbox else ())
            try:
                call = await services.ask(self, request, sample)
            except Pending as pending:
                if pending.problem in ("function_failed", INVALID_TOOL_CALL):
                    return failed(str(pending), sample, traceback=pending.detail.get("traceback")), added
                raise
            steps.append(self._step(call, sample))
            if not memory and len(steps) == 1 and call.reply.finish != "paused":
                return steps[0], []
            turn = call.reply.message
            added.append(turn)
            if call.reply.finish == "paused":
                continue
            if not (turn.tool_calls and toolbox and memory and call.reply.finish == "complete"):
                # A call that was cut off gets no result, so the conversation cannot go on after it.
                ended = "cut_off" if turn.tool_calls and call.reply.finish != "complete" else "done"
                break
            added += await toolbox.results(turn.tool_calls, memory, services)
        facts: dict[str, Any] = {"answer": without_surrogates(last_answer(added)), "ended": ended}
        facts["trace"] = as_trace(added)
        if ended != "done":
            facts["completeness"] = "partial"
        if memory and toolbox:
            try:
                facts["final_state"] = plain_json(memory.state)
            except ValueError as error:
                return failed(f"The state that the tools left is not JSON: {error}.", sample), added
        return steps[-1] if steps[-1].error else combined(steps, **facts), added

    def _step(self, call: Call, sample: int) -> Attempt:
        reply = call.reply
        return make_attempt(
            reply.text,
            sample,
            completeness="partial" if reply.finish == "cut_off" else "complete",
            refused=reply.finish == "refused",
            trace=_reply_trace(reply) if reply.tool_calls or "tools" in self.params else None,
            latency_ms=reply.latency_ms,
            call=call.key,
            reasoning=reply.reasoning,
        )


def _reply_trace(reply: Reply) -> list[Any]:
    """The calls are kept as the server wrote them, unless the provider also ran tools of its own."""
    turn = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls or []}
    if not reply.replay:
        return [turn]
    trace = as_trace([reply.message])
    return [turn] if trace == [reply.message.to_json()] else trace
