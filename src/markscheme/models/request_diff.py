"""What differs between two requests to a model, in any provider's form."""

import difflib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message
from markscheme.core.traces import InvalidTrace, read_side
from markscheme.models.shapes import CONVERSATION_FIELDS

Kind = Literal["model", "prompt", "tool", "parameter", "message", "passage", "tool_result", "call"]

_PROMPT_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction")
_TOOL_FIELDS = ("tools", "functions", "toolConfig")
_MOST_LINES = 12
_LINE_CHARS = 200
_BEFORE_DIFFERENCE = 60  # characters that are shown of what two long lines have in common


@dataclass(frozen=True)
class Difference:
    kind: Kind
    where: str  # as in "the system prompt"
    lines: tuple[str, ...]  # each begins with `- ` for the baseline's, or `+ ` for the candidate's


def request_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Difference]:
    """Of the conversation, only the first message that differs: the later ones follow from it."""
    found = []
    if old.get("model") != new.get("model"):
        found.append(Difference("model", "the model", changed_lines(str(old.get("model")), str(new.get("model")))))

    old_messages = _messages(old)
    new_messages = _messages(new)
    old_prompt = _system_prompt(old_messages)
    new_prompt = _system_prompt(new_messages)
    if old_prompt != new_prompt:
        found.append(Difference("prompt", "the system prompt", changed_lines(old_prompt, new_prompt)))
    found += _tool_differences(_tools(old), _tools(new))

    handled = {"model", *CONVERSATION_FIELDS, *_PROMPT_FIELDS, *_TOOL_FIELDS}
    handled |= {"(address)"} if found and found[0].kind == "model" else set()  # it may hold the model's name
    found += _parameter_differences(_flat(old, handled), _flat(new, handled))
    found += _first_differing_message(old_messages, new_messages)
    if not found and old != new:  # such as an id, an image or a cache marker
        found.append(Difference("message", "the request's JSON", changed_lines(_indented(old), _indented(new))))
    return found


def _messages(body: Mapping[str, Any]) -> list[Message]:
    read = {name: value for name, value in body.items() if name in ("model", *CONVERSATION_FIELDS, *_PROMPT_FIELDS)}
    try:
        return read_side({"model": "", **read}, "user")
    except InvalidTrace:
        return []


def _system_prompt(messages: list[Message]) -> str:
    return "\n".join(message.text for message in messages if message.role == "system")


def _tools(body: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each tool's declaration, by its name."""
    config = body.get("toolConfig")
    listed = [body.get("tools"), body.get("functions"), config.get("tools") if isinstance(config, dict) else None]
    tools = {}
    for entry in (item for items in listed if isinstance(items, list) for item in items if isinstance(item, dict)):
        declared = entry.get("functionDeclarations") or [entry.get("function") or entry.get("toolSpec") or entry]
        for tool in (item for item in declared if isinstance(item, dict)):
            tools[str(tool.get("name") or tool.get("type") or next(iter(tool), ""))] = tool
    return tools


def _tool_differences(old: dict[str, dict[str, Any]], new: dict[str, dict[str, Any]]) -> Iterator[Difference]:
    if old.keys() != new.keys():
        yield Difference("tool", "the list of tools", changed_lines("\n".join(old), "\n".join(new)))
    for name in (name for name in new if name in old):
        before = dict(old[name])
        after = dict(new[name])
        descriptions = [as_text(tool.pop("description", "")) for tool in (before, after)]
        if descriptions[0] != descriptions[1]:
            yield Difference("tool", f"the description of the tool `{name}`", changed_lines(*descriptions))
        if before != after:
            lines = changed_lines(_indented(before), _indented(after))
            yield Difference("tool", f"the parameters of the tool `{name}`", lines)


def _flat(body: Mapping[str, Any], skipped: set[str]) -> dict[str, Any]:
    """Gemini and Bedrock group their parameters, and `metadata` groups the user's own."""
    flat: dict[str, Any] = {}
    for name, value in body.items():
        if name in skipped:
            continue
        if isinstance(value, dict) and name not in ("response_format", "tool_choice"):
            flat |= {f"{name}.{inner}": item for inner, item in value.items()}
        else:
            flat[name] = value
    return flat


def _parameter_differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Difference]:
    for name in dict.fromkeys([*old, *new]):
        if old.get(name) == new.get(name):
            continue
        if name.startswith("(headers)."):  # only a digest of its value is kept
            yield Difference("parameter", f"the header `{name.partition('.')[2]}`", ())
            continue
        values = [_indented(side[name]) if name in side else "(not sent)" for side in (old, new)]
        where = "the server's address" if name == "(address)" else f"the parameter `{name}`"
        yield Difference("parameter", where, changed_lines(*values))


def _first_differing_message(old: list[Message], new: list[Message]) -> Iterator[Difference]:
    spoken = ([message for message in side if message.role != "system"] for side in (old, new))
    for before, after in zip_longest(*spoken, fillvalue=Message("")):
        if _said(before) == _said(after):
            continue
        lines = changed_lines(_said(before), _said(after))
        role = after.role or before.role
        if role == "tool":
            yield Difference("tool_result", "a tool's result", lines)
        else:
            yield Difference("message", f"a message of the {role}", lines)
        return


def _said(message: Message) -> str:
    calls = (f"{call.name}({as_text(call.arguments)})" for call in message.tool_calls)
    return "\n".join(filter(None, [message.text, *calls]))


def _indented(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1)


def changed_lines(old: str, new: str) -> tuple[str, ...]:
    """The lines that were removed and added. A long line is shown from just before its first difference."""
    old_lines = old.split("\n") if old else []
    new_lines = new.split("\n") if new else []
    lines: list[str] = []
    for operation, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(
        None, old_lines, new_lines
    ).get_opcodes():
        if operation == "equal":
            continue
        removed = old_lines[old_start:old_end]
        added = new_lines[new_start:new_end]
        lines += [f"- {_near_difference(line, other)}" for line, other in _beside(removed, added)]
        lines += [f"+ {_near_difference(line, other)}" for line, other in _beside(added, removed)]
    if len(lines) > _MOST_LINES:
        removed = [line for line in lines if line.startswith("-")][: _MOST_LINES // 2]
        added = [line for line in lines if line.startswith("+")][: _MOST_LINES - len(removed)]
        lines = [*removed, *added, f"… and {len(lines) - len(removed) - len(added):,} more lines"]
    return tuple(lines)


def _near_difference(line: str, other: str) -> str:
    if len(line) <= _LINE_CHARS:
        return line
    pairs = enumerate(zip_longest(line, other))
    in_common = next((position for position, (ours, theirs) in pairs if ours != theirs), 0)
    start = max(0, in_common - _BEFORE_DIFFERENCE)
    end = start + _LINE_CHARS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _beside(lines: list[str], others: list[str]) -> Iterator[tuple[str, str]]:
    """Each line with the other side's at the same place, or with nothing."""
    return zip_longest(lines, others[: len(lines)], fillvalue="")
