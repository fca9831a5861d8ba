"""Checks on what an agent did."""

import contextlib
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from markscheme.core.errors import Pending
from markscheme.core.jsontext import loads
from markscheme.core.templates import Expression
from markscheme.core.text import listed
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import (
    CheckResult,
    ComparisonCheck,
    MissingValue,
    ValueCheck,
    require_bounds,
    same,
    shown,
    within,
)
from markscheme.llm.services import Services

ToolCall = tuple[str, Any]  # name and arguments


def _turns(check: ValueCheck, subject: Subject) -> list[dict[str, Any]]:
    """The assistant's messages."""
    trace = ValueCheck.found(check, subject)
    if not isinstance(trace, list):
        raise MissingValue(f"{shown(trace)} is not a list of messages.")
    return [
        m for m in trace if isinstance(m, dict) and (m.get("role") == "assistant" or m.get("type") == "function_call")
    ]


class ToolCalls(ComparisonCheck):
    """The trace calls these tools. Each is a name, or `{name, arguments}` with the arguments that matter."""

    check: Literal["tool_calls"]
    of: Expression = Field("trace", description="The expression to look at.")
    match: Literal["any", "all", "in_order", "never"] = Field("all", description="How they must be called.")

    @property
    def expects_a_list(self) -> bool:
        return True

    def wanted(self, value: Any) -> list[ToolCall]:
        calls = []
        for item in value if isinstance(value, list) else [value]:
            call = {"name": item} if isinstance(item, str) else item
            if not isinstance(call, dict) or "name" not in call or call.keys() - {"name", "arguments"}:
                raise ValueError(f"{shown(item)} should be a tool's name, or {{name, arguments}}")
            calls.append((str(call["name"]), _arguments(call)))
        return calls

    def found(self, subject: Subject) -> list[ToolCall]:
        calls = []
        for turn in _turns(self, subject):
            parts = turn["content"] if isinstance(turn.get("content"), list) else []
            uses = [
                p | {"arguments": p.get("input")} for p in parts if isinstance(p, dict) and p.get("type") == "tool_use"
            ]
            made = turn.get("tool_calls") or uses or ([turn] if turn.get("type") == "function_call" else [])
            for call in made if isinstance(made, list) else [made]:
                function = call.get("function", call) if isinstance(call, dict) else None
                if not isinstance(function, dict) or "name" not in function:
                    raise Pending("invalid_trace", f"{shown(call)} is not an OpenAI-style tool call.")
                calls.append((str(function["name"]), _arguments(function)))
        return calls

    def compare(self, found: list[ToolCall], wanted: list[ToolCall]) -> CheckResult:
        remaining = iter(found)  # shared by `in_order`, so each match begins after the one before
        made = [
            any(_fits(call, want) for call in (remaining if self.match == "in_order" else found)) for want in wanted
        ]
        held = any(made) if self.match == "any" else not any(made) if self.match == "never" else all(made)
        if self.match == "all":
            held = held and all(sum(_fits(call, want) for call in found) >= wanted.count(want) for want in wanted)
        held = held if wanted or self.match == "never" else not found
        called, asked = (listed([_named(call) for call in calls]) for calls in (found, wanted))
        return CheckResult(held, f"It called {called or 'no tool'}; wanted {self.match.replace('_', ' ')}: {asked}.")


def _arguments(call: dict[str, Any]) -> Any:
    """Providers give them as JSON text."""
    if isinstance(arguments := call.get("arguments"), str):
        with contextlib.suppress(ValueError):
            return loads(arguments)
    return arguments


def _named(call: ToolCall) -> str:
    return f"{call[0]}({shown(call[1])})" if call[1] else call[0]


def _fits(call: ToolCall, want: ToolCall) -> bool:
    return call[0] == want[0] and (want[1] is None or _includes(call[1], want[1]))


def _includes(given: Any, wanted: Any) -> bool:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return all(key in given and _includes(given[key], value) for key, value in wanted.items())
    return same(given, wanted)


class Steps(ValueCheck):
    """The number of assistant turns in the trace is within bounds."""

    check: Literal["steps"]
    of: Expression = Field("trace", description="The expression to look at.")
    min: int | None = Field(None, ge=0, description="The fewest that pass.")
    max: int | None = Field(None, ge=0, description="The most that pass.")

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        require_bounds(self.min, self.max)
        return self

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        return within(len(_turns(self, subject)), self.min, self.max, "step")
