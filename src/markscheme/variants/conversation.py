"""`conversation`: an attempt of several turns, with a scripted or a simulated user."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from markscheme.core import limits
from markscheme.core.errors import Pending, suggest
from markscheme.core.jsontext import LENIENT, as_text, digest, load_at
from markscheme.core.media import input_messages, without_media
from markscheme.core.messages import Message, is_chat
from markscheme.core.reasoning import split_reasoning
from markscheme.core.settings import Invalid, Settings
from markscheme.core.templates import Expression, Template, Undefined, evaluate, names_in, names_in_expression, render
from markscheme.core.text import shorten
from markscheme.core.traces import InvalidTrace, added_by_turn, as_trace, last_answer, read_trace
from markscheme.core.values import Attempt, Case
from markscheme.models.model import Model, by_name
from markscheme.models.request import SIMULATOR, Reply, Request
from markscheme.models.services import Services
from markscheme.variants.base import Session, combined, last_user_turn

INSTRUCTIONS = """\
You play a person who is talking to an assistant. The user message is a JSON object: `goal` is what that person wants \
and knows, and `messages` is the conversation so far, in which you are the `user`.

Write the person's next message, in the language of the goal. Keep it short, and give details when you are asked for \
them. Do not invent facts that the goal does not give: say that you do not know. Never do the assistant's work.

Set `done` to true when the assistant has said that the whole goal is carried out, or that it cannot be. Agreeing to \
an action does not carry it out, so after you agree, leave `done` false and wait for the result. With `done`, \
`message` may be empty."""
_REPLY_FORM = 'Reply with one JSON object and nothing else:\n{"message": "...", "done": false}'
_SCHEMA = {
    "type": "object",
    "properties": {"message": {"type": "string"}, "done": {"type": "boolean"}},
    "required": ["message", "done"],
    "additionalProperties": False,
}
_MOST_BRACES = 20  # at which a reply's object is looked for


TakeTurn = Callable[[Session, Services], Awaitable[Attempt]]


class SimulatedUser(Model):
    prompt: Template | None = Field(None, description="Added to its instructions, such as a persona: a template.")

    def record(self, root: Path) -> dict[str, Any]:
        """Its model and prompt. The same model at another address is the same user."""
        of_model = {key: value for key, value in self.recorded(root).items() if key not in ("server", "base_url")}
        return of_model | {"prompt": digest([INSTRUCTIONS, _REPLY_FORM, self.prompt])}

    def instructions(self, case: Case) -> str:
        return "\n\n".join(
            filter(None, [INSTRUCTIONS, self.prompt and render(self.prompt, case.variables()), _REPLY_FORM])
        )

    async def speak(
        self, case: Case, goal: Any, messages: Sequence[Message], sample: int, services: Services
    ) -> tuple[str, bool]:
        """Its next message, and whether it is done. It sees no tool call. If it fails, the attempt is pending."""
        spoken = (item for item in messages if item.role in ("user", "assistant") and item.text)
        visible = [{"role": item.role, "content": split_reasoning(item.text)[0]} for item in spoken]
        asked = [
            Message("system", self.instructions(case)),
            Message("user", as_text({"goal": goal, "messages": visible})),
        ]
        request = Request(asked, schema=_SCHEMA, purpose=SIMULATOR)

        def read(reply: Reply) -> tuple[str, bool] | None:
            turn = _turn_in(reply.text) if reply.finish == "complete" else None
            return turn if turn and (turn[0] or (turn[1] and messages)) else None

        for _ in range(2):
            try:
                call = await services.ask(self, request, sample, lambda reply: read(reply) is not None)
            except Pending as pending:
                raise Pending("simulator_failed", f"The simulated user failed: {pending}") from None
            if turn := read(call.reply):
                return turn
        said = shorten(call.reply.text)
        raise Pending("simulator_failed", f"The simulated user gave no usable message, twice. It said: {said!r}")


def _turn_in(text: str) -> tuple[str, bool] | None:
    text = split_reasoning(text)[0]
    for brace in list(re.finditer("{", text))[:_MOST_BRACES]:
        try:
            value, _ = load_at(text, brace.start(), LENIENT)
        except ValueError:
            continue
        message = value.get("message") or ""
        done = value.get("done", False)
        if value.keys() & {"message", "done"} and isinstance(message, str) and isinstance(done, bool):
            return message.strip(), done
    return None


User = Annotated[SimulatedUser, BeforeValidator(by_name, json_schema_input_type=SimulatedUser | str)]


class Conversation(Settings):
    turns_from: Expression | None = Field(None, description="The user's messages after `input`: a list.")
    user: User | None = Field(None, description="The model that plays the user, in place of `turns_from`.")
    goal_from: Expression = Field("input", description="What the simulated user wants and knows.")
    max_turns: int = Field(10, ge=1, le=limits.TURNS, description="Messages that the simulated user may send.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.turns_from is None) == (self.user is None):
            raise ValueError("give `turns_from` for a script or `user` for a simulated user, and not both")
        for key in self.model_fields_set & {"goal_from", "max_turns"} if self.turns_from else ():
            raise Invalid((key,), "it is for a simulated `user`. A script ends after its last message.")
        return self

    def models(self) -> list[Model]:
        return [self.user] if self.user else []

    def fields_read(self) -> set[str]:
        of_prompt = names_in(self.user.prompt) if self.user and self.user.prompt else ()
        return {*names_in_expression(self.turns_from or self.goal_from), *of_prompt}

    def record(self, root: Path) -> dict[str, Any]:
        """What two runs must share to be compared."""
        if not self.user:
            return {"turns_from": self.turns_from}
        user = {f"user.{key}": value for key, value in self.user.record(root).items()}
        return user | {"goal_from": self.goal_from, "max_turns": self.max_turns}

    def check_fields(self, fields: Collection[str]) -> None:
        """A case may have no further turns. If none has, the name is a typo."""
        for name in names_in_expression(self.turns_from or "input") - {*fields, "input", "expected"}:
            raise Invalid(("turns_from",), f"no case has the field `{name}`. {suggest(name, fields)}")

    def first_turn(self, case: Case) -> Session:
        """One that a variant can be checked with. Raises ValueError if the case has no usable script or goal."""
        if self.user:
            self._goal(case)
            self.user.instructions(case)
        self._script(case)
        return Session(case, 1, input_messages(case.input))

    def _goal(self, case: Case) -> Any:
        goal = evaluate(self.goal_from, case.variables())
        if goal in (None, ""):
            raise ValueError(f"its goal, `{self.goal_from}`, is empty")
        return without_media(goal)

    def _script(self, case: Case) -> list[Message]:
        try:
            turns = evaluate(self.turns_from, case.variables(), as_typed=True) if self.turns_from else None
        except Undefined:
            turns = None
        turns = [] if turns in (None, "") else [turns] if isinstance(turns, str) else turns
        if not isinstance(turns, list) or len(turns) >= limits.TURNS:
            raise ValueError(f"`{self.turns_from}` should be a list of fewer than {limits.TURNS:,} messages")
        messages = [input_messages([turn] if is_chat([turn]) else turn)[0] for turn in turns]
        if any(message.role != "user" for message in messages):
            raise ValueError(f"`{self.turns_from}` should hold only the user's messages")
        return messages

    async def run(self, take_turn: TakeTurn, case: Case, sample: int, services: Services) -> Attempt:
        """A simulated user speaks first if the input is its goal. Otherwise the input is the first message."""
        is_goal = self.user and "input" in names_in_expression(self.goal_from) and not is_chat(case.input)
        session = Session(case, sample, [] if is_goal else input_messages(case.input))
        start = max(0, last_user_turn(session.messages))
        script = self._script(case)
        turns: list[Attempt] = []
        unreadable: list[Any] = []
        derived: dict[int, list[Message]] = {}  # what stands in the trace for the message at a position
        ended = None
        while not ended:
            if self.user and (turns or is_goal):
                text, done = await self.user.speak(case, self._goal(case), session.messages, sample, services)
                ended = "done" if done else None
                if not text:
                    break
                session.messages.append(Message("user", text))
            elif turns:
                session.messages.append(script.pop(0))
            before = len(session.messages)
            turns.append(turn := await take_turn(session, services))
            if turn.error:
                break
            if turn.trace_is_derived:  # an agent that returns only text is given only that in its next turn
                derived[before] = _messages_of(turn, session.messages, unreadable)
                session.messages.append(Message("assistant", turn.answer))
            elif len(session.messages) == before:
                session.messages += _messages_of(turn, session.messages, unreadable)
            ended = self._ending(turn, ended, len(turns), bool(script))
        numbered = list(enumerate(session.messages))[start:]
        shown = [message for position, said in numbered for message in derived.get(position, [said])]
        if turns[-1].error and turns[-1].trace_is_derived:  # a tool that it called before it failed was still called
            shown += _messages_of(turns[-1], session.messages, unreadable)
        trace = [*as_trace(shown), *unreadable]
        answer = "" if turns[-1].error else _last_text(session.messages[start:], turns[-1])
        return combined(turns, answer=answer, trace=trace, ended=None if turns[-1].error else ended)

    def _ending(self, turn: Attempt, ended: str | None, turns: int, more_in_script: bool) -> str | None:
        if turn.ended in ("max_steps", "cut_off"):
            return turn.ended
        if self.user:
            return ended or ("max_turns" if turns >= self.max_turns else None)
        return None if more_in_script else "script"


def _messages_of(turn: Attempt, history: list[Message], unreadable: list[Any]) -> list[Message]:
    """What a turn added. A trace that cannot be read is kept, so that the whole trace is not read as free of calls."""
    added: list[Message] = []
    try:
        added = added_by_turn(history, read_trace(turn.trace) if turn.trace else [])
    except InvalidTrace:
        unreadable.append({"unreadable_trace": turn.trace})
    if not added or (turn.answer and last_answer(added) != turn.answer):
        added.append(Message("assistant", turn.answer))
    return added


def _last_text(messages: list[Message], last_turn: Attempt) -> str:
    """An empty reply to the last message is the answer, unless that turn went to calling tools."""
    if last_turn.answer or not any(item.tool_calls for item in messages[last_user_turn(messages) :]):
        return last_turn.answer
    return next((item.text for item in reversed(messages) if item.role == "assistant" and item.text), "")
