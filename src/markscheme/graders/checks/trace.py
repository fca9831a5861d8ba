"""Checks on what an agent did."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from markscheme.core.errors import Pending
from markscheme.core.messages import Message, ToolCall, parsed_arguments
from markscheme.core.templates import Expression
from markscheme.core.text import listed
from markscheme.core.traces import read_trace
from markscheme.core.traces.parts import UNNAMED
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import (
    CheckResult,
    ComparisonCheck,
    MissingValue,
    ValueCheck,
    as_items,
    require_bounds,
    same,
    shown,
    within,
)
from markscheme.models.services import Services

Calls = Sequence[ToolCall]
Fits = Callable[[ToolCall, ToolCall], bool]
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

    def found(self, subject: Subject) -> list[Calls]:
        """The calls of each turn. Of those that were sent together, none came first."""
        turns = [
            [call for call in item.tool_calls if call.name not in self.ignore] for item in _messages(self, subject)
        ]
        return [turn for turn in turns if turn]

    def compare(self, found: Sequence[Calls], wanted: Calls) -> CheckResult:
        calls = [call for turn in found for call in turn]
        held = _holds(self.match, found, wanted, _fits)
        if held != _holds(self.match, found, wanted, _may_fit):
            self._refuse_to_guess(held, [call for call in calls if any(_is_in_doubt(call, want) for want in wanted)])
        called = listed([" + ".join(map(_named, turn)) for turn in found]) or "no tool"
        asked = f"{self.match.replace('_', ' ')}: {listed([_named(call) for call in wanted])}" if wanted else "no call"
        detail = _first_fault(self.match, found, wanted) if not held and wanted else ""
        return CheckResult(held, f"{detail}It called {called}; wanted {asked}.")

    def _refuse_to_guess(self, held: bool, doubtful: Calls) -> None:
        """Arguments that the model wrote badly are not the wanted ones, but they may be the forbidden ones."""
        fails = held == self.negate
        if fails and not any(isinstance(call.arguments, dict) for call in doubtful):
            return
        call = doubtful[0]
        raise Pending(
            "invalid_trace",
            f"The result depends on the arguments of `{call.name}`, and they are not one JSON object with every "
            f"argument's name: {shown(call.arguments)}.",
        )


def _holds(match: str, turns: Sequence[Calls], wanted: Calls, fits: Fits) -> bool:
    calls = [call for turn in turns for call in turn]
    if not wanted:
        return not calls
    match match:
        case "any" | "never":
            return any(fits(call, want) for call in calls for want in wanted) == (match == "any")
        case "in_order":
            later = iter(turns)  # shared, so each match is in a turn after the one before
            return all(any(fits(call, want) for turn in later for call in turn) for want in wanted)
        case "exact":
            if len(calls) != len(wanted):
                return False
            return all(_each_has_a_call(turn, due, fits) for turn, due in _with_wanted(turns, wanted))
        case "only":
            return all(any(fits(call, want) for want in wanted) for call in calls)
        case _:
            return (match == "all" or len(calls) == len(wanted)) and _each_has_a_call(calls, wanted, fits)


def _with_wanted(turns: Sequence[Calls], wanted: Calls) -> Iterator[tuple[Calls, Calls]]:
    """Each turn, with the calls that stand at its place in the list."""
    remaining = iter(wanted)
    for turn in turns:
        yield turn, list(islice(remaining, len(turn)))


def _expected_call(item: Any) -> ToolCall:
    call = {"name": item} if isinstance(item, str) and not set(item) & set("(){}[],") else item
    if not isinstance(call, dict) or not call.get("name") or call.keys() - {"name", "arguments"}:
        raise ValueError(f"{shown(item)} should be a tool's name, or {{name, arguments}}")
    return ToolCall(str(call["name"]), parsed_arguments(call.get("arguments")))


def _each_has_a_call(found: Calls, wanted: Calls, fits: Fits) -> bool:
    """Whether each wanted call can be given a call of its own. Taking the first that fits could use up another's."""
    table = [[fits(call, want) for call in found] for want in wanted]
    if not all(map(any, table)):
        return False
    if len({want.name for want in wanted}) == len(wanted):
        return True
    from scipy.sparse import csgraph, csr_array

    return bool((csgraph.maximum_bipartite_matching(csr_array(table), perm_type="column") >= 0).all())


def _first_fault(match: str, turns: Sequence[Calls], wanted: Calls) -> str:
    """Long lists and arguments are shortened in the reason, which could hide the difference."""
    calls = [call for turn in turns for call in turn]
    if match == "exact":
        return _first_inexact(turns, wanted)
    if match == "in_order" and any(len(turn) > 1 for turn in turns) and _each_has_a_call(calls, wanted, _fits):
        return "Of calls that are sent together (joined by +), none comes first. "
    if match in ("only", "unordered"):
        for step, call in enumerate(calls, 1):
            if not any(_fits(call, want) for want in wanted):
                return f"Call {step}, `{call.name}`, is not in the list. "
    return ""


def _first_inexact(turns: Sequence[Calls], wanted: Calls) -> str:
    step = 0
    for turn, due in _with_wanted(turns, wanted):
        unmet = [want for want in due if not any(_fits(call, want) for call in turn)]
        for call in turn:
            step += 1
            if any(_fits(call, want) for want in due):
                continue
            namesake = next((want for want in unmet if want.name == call.name), None)
            if namesake:
                return f"Call {step}, `{call.name}`, has {_difference(call.arguments, namesake.arguments)}. "
            instead = f"not `{unmet[0].name}`" if unmet else "after the last one wanted"
            return f"Call {step} is `{call.name}`, {instead}. "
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


def _may_fit(call: ToolCall, want: ToolCall) -> bool:
    return _fits(call, want) or _is_in_doubt(call, want)


def _is_in_doubt(call: ToolCall, want: ToolCall) -> bool:
    """Whether what cannot be read of the call's arguments could be the wanted ones."""
    if call.name != want.name or not isinstance(want.arguments, dict) or call.arguments is None or _fits(call, want):
        return False
    if not isinstance(call.arguments, dict):
        return True
    named = {key: value for key, value in want.arguments.items() if key in call.arguments}
    return UNNAMED in call.arguments and _includes(call.arguments, named)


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
