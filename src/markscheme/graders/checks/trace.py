"""Checks on what an agent did."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from markscheme.core.messages import Message, ToolCall, parsed_arguments
from markscheme.core.templates import Expression
from markscheme.core.text import listed
from markscheme.core.traces import calls_in, read_trace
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
from markscheme.graders.checks.names import as_items
from markscheme.models.services import Services

Calls = Sequence[ToolCall]
_ALLOW_NO_OTHERS = ("exact", "unordered", "only")


def _messages(check: ValueCheck, subject: Subject) -> list[Message]:
    trace = ValueCheck.found(check, subject)
    if check.of != "trace" and not isinstance(parsed_arguments(trace), list | dict):
        raise MissingValue(f"{shown(trace)} is not a list of messages.")
    return read_trace(trace)


class ToolCalls(ComparisonCheck):
    """The trace calls these tools. Each is a name, or `{name, arguments}` with the arguments that matter."""

    check: Literal["tool_calls"]
    of: Expression = Field("trace", description="The expression to look at.")
    match: Literal["any", "all", "in_order", "never", "exact", "unordered", "only"] = Field(
        "all", description="How they must be called."
    )
    ignore: list[str] = Field([], description="Tools whose calls are dropped first, from the trace and the value.")

    @property
    def expects_a_list(self) -> bool:
        return True

    def wanted(self, value: Any) -> list[ToolCall]:
        calls = [_expected_call(item) for item in as_items(value)]
        if not calls and self.match == "never":
            raise ValueError("it names no tool to forbid. To expect no call at all, use [] without `match: never`")
        kept = [call for call in calls if call.name not in self.ignore]
        if calls and not kept and self.match not in _ALLOW_NO_OTHERS:
            raise ValueError("every tool that it names is in `ignore`, so nothing would be checked")
        return kept

    def found(self, subject: Subject) -> list[ToolCall]:
        return [call for call in calls_in(_messages(self, subject)) if call.name not in self.ignore]

    def compare(self, found: Calls, wanted: Calls) -> CheckResult:
        held = self._holds(found, wanted)
        called, asked = (listed([_named(call) for call in calls]) for calls in (found, wanted))
        asked = f"{self.match.replace('_', ' ')}: {asked}" if wanted else "no call"
        detail = _first_fault(self.match, found, wanted) if not held and wanted else ""
        return CheckResult(held, f"{detail}It called {called or 'no tool'}; wanted {asked}.")

    def _holds(self, found: Calls, wanted: Calls) -> bool:
        if not wanted:
            return not found
        match self.match:
            case "any" | "never":
                return any(_fits(call, want) for call in found for want in wanted) == (self.match == "any")
            case "in_order":
                remaining = iter(found)  # shared, so each match begins after the one before
                return all(any(_fits(call, want) for call in remaining) for want in wanted)
            case "exact":
                return len(found) == len(wanted) and all(map(_fits, found, wanted))
            case "only":
                return all(any(_fits(call, want) for want in wanted) for call in found)
            case _:
                return (self.match == "all" or len(found) == len(wanted)) and _each_has_a_call(found, wanted)


def _expected_call(item: Any) -> ToolCall:
    call = {"name": item} if isinstance(item, str) and not set(item) & set("(){}[],") else item
    if not isinstance(call, dict) or not call.get("name") or call.keys() - {"name", "arguments"}:
        raise ValueError(f"{shown(item)} should be a tool's name, or {{name, arguments}}")
    return ToolCall(str(call["name"]), parsed_arguments(call.get("arguments")))


def _each_has_a_call(found: Calls, wanted: Calls) -> bool:
    """Whether each wanted call can be given a call of its own. Taking the first that fits could use up another's."""
    fits = [[_fits(call, want) for call in found] for want in wanted]
    if not all(map(any, fits)):
        return False
    if len({want.name for want in wanted}) == len(wanted):
        return True
    from scipy.sparse import csgraph, csr_array

    return bool((csgraph.maximum_bipartite_matching(csr_array(fits), perm_type="column") >= 0).all())


def _first_fault(match: str, found: Calls, wanted: Calls) -> str:
    """Long lists and arguments are shortened in the reason, which could hide the difference."""
    for step, call in enumerate(found, 1):
        want = wanted[step - 1] if step <= len(wanted) else None
        if match == "exact" and want and want.name == call.name and not _fits(call, want):
            return f"Call {step}, `{call.name}`, has {_difference(call.arguments, want.arguments)}. "
        if match == "exact" and not (want and _fits(call, want)):
            return f"Call {step} is `{call.name}`, " + (
                f"not `{want.name}`. " if want else "after the last one wanted. "
            )
        if match in ("only", "unordered") and not any(_fits(call, other) for other in wanted):
            return f"Call {step}, `{call.name}`, is not in the list. "
    return ""


def _difference(given: Any, wanted: Any, path: str = "") -> str:
    """The first value that differs, named as `flights[1].date`."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key, value in wanted.items():
            name = f"{path}.{key}" if path else str(key)
            if key not in given:
                return f"no `{name}`"
            if not _includes(given[key], value):
                return _difference(given[key], value, name)
    if path and isinstance(given, list) and isinstance(wanted, list) and len(given) == len(wanted):
        index = next(index for index, item in enumerate(given) if not same(item, wanted[index]))
        return _difference(given[index], wanted[index], f"{path}[{index}]")
    return f"`{path}` {shown(given)}, not {shown(wanted)}" if path else "other arguments"


def _named(call: ToolCall) -> str:
    return f"{call.name}({shown(call.arguments)})" if call.arguments else call.name


def _fits(call: ToolCall, want: ToolCall) -> bool:
    given = {} if call.arguments is None else call.arguments
    return call.name == want.name and (want.arguments is None or _includes(given, want.arguments))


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
        turns = sum(message.role == "assistant" for message in _messages(self, subject))
        return within(turns, self.min, self.max, "step")
