"""Reads a function's parameters: which of ours it takes, and the schema of a tool's arguments."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.text import shorten
from markscheme.usercode.function_call import Arguments, Memory
from markscheme.usercode.functions import load_function

_OURS = ("state", "session")


class BadArguments(Exception):
    """A model gave a tool arguments that do not fit its signature."""


class Function:
    def __init__(self, target: Callable[..., Any]) -> None:
        self.target = target
        self.is_async = inspect.iscoroutinefunction(target)

    def call(self, args: Arguments, memory: Memory | None) -> Any:
        shared = {name: getattr(memory, name) for name in _OURS if memory and name in self._parameters}
        shared = {name: value for name, value in shared.items() if value is not None}
        return (
            self.target(**self._validated(args), **shared) if isinstance(args, dict) else self.target(*args, **shared)
        )

    def describe(self) -> dict[str, Any]:
        schema = self._arguments.model_json_schema()
        schema.pop("title", None)
        for item in schema["properties"].values():
            item.pop("title", None)
        documented = self.target.func if isinstance(self.target, partial) else self.target
        shares = any(name in self._parameters for name in _OURS)
        return {"description": inspect.getdoc(documented) or "", "parameters": schema, "shares_memory": shares}

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        try:
            return dict(inspect.signature(self.target).parameters)
        except ValueError:  # a built-in
            return {}

    @cached_property
    def _arguments(self) -> Any:
        """A pydantic model. Its fields are numbered, since a parameter may be called `json` or `copy`."""
        from pydantic import ConfigDict, Field, create_model

        names = getattr(inspect.unwrap(getattr(self.target, "func", self.target)), "__globals__", {})
        fields: dict[str, Any] = {}
        for name, item in self._parameters.items():
            if name not in _OURS and item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD):
                kind = Any if item.annotation is item.empty else item.annotation
                default = ... if item.default is item.empty else item.default
                fields[f"p{len(fields)}"] = (
                    eval(kind, names) if isinstance(kind, str) else kind,
                    Field(default, alias=name),
                )
        takes_any = any(item.kind is item.VAR_KEYWORD for item in self._parameters.values())
        return create_model("Arguments", __config__=ConfigDict(extra="allow" if takes_any else "forbid"), **fields)

    def _validated(self, given: dict[str, Any]) -> dict[str, Any]:
        from pydantic import ValidationError

        try:
            values = self._arguments.model_validate(given)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
            raise BadArguments("; ".join(problems)) from None
        named = {field.alias: getattr(values, key) for key, field in self._arguments.model_fields.items()}
        return {
            name: value
            for name, value in ((values.model_extra or {}) | named).items()
            if name in given and name not in _OURS
        }


def describe_tool(root: Path, name: str) -> dict[str, Any]:
    function = Function(load_function(root, name))
    try:
        return function.describe()
    except Exception as error:
        cause = shorten(str(error), 200)
        raise MarkschemeError(
            f"The parameters of `{name}` have no JSON schema. Give them plain types. {cause}"
        ) from None
