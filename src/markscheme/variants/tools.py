"""The tools of a `model` variant: Python functions and canned replies."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from markscheme.core import limits
from markscheme.core.errors import suggest
from markscheme.core.jsontext import as_text, plain_json
from markscheme.core.messages import Message, ToolCall
from markscheme.core.settings import Invalid, Settings
from markscheme.core.tasks import gather
from markscheme.core.text import clipped, shorten, without_surrogates
from markscheme.models.request import Tool
from markscheme.models.services import Services
from markscheme.usercode import FunctionCall, FunctionName, Memory, inspected
from markscheme.usercode.signatures import describe_tool


class ToolSettings(Settings):
    python: FunctionName | None = Field(None, description="`module:function`. Its signature gives the schema.")
    returns: Any = Field(None, description="The reply to every call, in place of `python`.")
    description: str | None = Field(None, description="What the model is told. The default is the docstring.")
    parameters: dict[str, Any] | None = Field(None, description="The JSON schema of the arguments.")
    timeout: float = Field(60, gt=0, description="Seconds allowed for one call.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.python is None) == (self.returns is None):
            raise ValueError("give `python` or `returns`, and not both")
        if self.parameters:
            import jsonschema

            try:
                jsonschema.Draft202012Validator.check_schema(self.parameters)
            except jsonschema.SchemaError as error:
                raise Invalid(("parameters",), f"this is not a JSON schema: {shorten(error.message)}.") from None
        return self


def _well_named(tools: dict[str, ToolSettings]) -> dict[str, ToolSettings]:
    for name in tools:
        if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            raise Invalid((name,), "providers take only a name of up to 64 ASCII letters, digits, `_` and `-`.")
    return tools


Tools = Annotated[dict[str, ToolSettings], AfterValidator(_well_named)]


class Toolbox:
    """Tools that are ready to be offered and called."""

    def __init__(self, settings: dict[str, ToolSettings], root: Path) -> None:
        """Raises MarkschemeError if a function cannot be imported or described."""
        self._settings = settings
        described = {
            name: inspected(describe_tool, root, tool.python) if tool.python else {} for name, tool in settings.items()
        }
        self._in_order = any(item.get("shares_memory") for item in described.values())
        self.offered = [
            Tool(
                name,
                tool.description or described[name].get("description", ""),
                tool.parameters or described[name].get("parameters") or {"type": "object", "properties": {}},
            )
            for name, tool in settings.items()
        ]

    async def results(self, calls: tuple[ToolCall, ...], memory: Memory, services: Services) -> list[Message]:
        """Calls that may share the state are made in order, so that the final state does not depend on timing."""
        if self._in_order:
            return [await self._result(call, memory, services) for call in calls]
        return await gather([self._result(call, None, services) for call in calls])

    async def _result(self, call: ToolCall, memory: Memory | None, services: Services) -> Message:
        arguments = {} if call.arguments in (None, "") else call.arguments
        tool = self._settings.get(call.name)
        if tool is None:
            return _error(call, f"There is no tool `{call.name}`. {suggest(call.name, self._settings)}")
        if problem := _problem_with(arguments, tool.parameters):
            return _error(call, f"BadArguments: {problem}")
        value = tool.returns
        if tool.python:
            returned = await services.invoke(FunctionCall(tool.python, arguments, tool.timeout, memory))
            if returned.error:
                return _error(call, returned.error)
            value = returned.value
        try:
            text = clipped(as_text(plain_json(value)), limits.ANSWER_CHARS)
        except ValueError as error:
            return _error(call, f"The tool's result is not JSON: {error}.")
        return Message("tool", without_surrogates(text), tool_call_id=call.id)


def _problem_with(arguments: Any, schema: dict[str, Any] | None) -> str | None:
    if not isinstance(arguments, dict):
        return f"they should be a JSON object, but are {shorten(as_text(arguments))}"
    if not schema:
        return None
    import jsonschema
    import referencing

    try:  # the empty registry keeps a `$ref` from being fetched
        errors = jsonschema.Draft202012Validator(schema, registry=referencing.Registry()).iter_errors(arguments)
        return "; ".join(shorten(error.message, 200) for error in errors) or None
    except referencing.exceptions.Unresolvable:
        return None


def _error(call: ToolCall, reason: str) -> Message:
    return Message("tool", f"Error: {reason}", tool_call_id=call.id, is_error=True)
