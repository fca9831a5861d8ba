"""A model that plays the user in a conversation."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import LENIENT, as_text, digest, load_at
from markscheme.core.messages import Message
from markscheme.core.reasoning import split_reasoning
from markscheme.core.templates import Template, render
from markscheme.core.text import shorten
from markscheme.core.values import Case
from markscheme.models.model import Model, by_name
from markscheme.models.request import SIMULATOR, Reply, Request
from markscheme.models.services import Services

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
