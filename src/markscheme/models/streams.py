"""Joins a streamed reply into the body that the same API gives when it does not stream."""

import base64
import contextlib
import re
import struct
from collections.abc import Iterator
from typing import Any

from markscheme.core.jsontext import loads
from markscheme.core.messages import parsed_arguments

_EVENT = re.compile(r".*?(?:\r?\n\r?\n|\Z)", re.DOTALL)
_WHOLE_IN_EACH_CHUNK = ("role", "id", "type", "name")


def server_sent_events(text: str) -> list[tuple[str, str]]:
    """Each event's name and data."""
    events = []
    for block in re.sub("\r\n?", "\n", text).split("\n\n"):
        fields = [line.partition(":")[::2] for line in block.split("\n")]
        lines = [value.removeprefix(" ") for name, value in fields if name == "data"]
        if lines and lines != ["[DONE]"]:
            events.append((dict(fields).get("event", "").strip(), "\n".join(lines)))
    return events


def whole_body(content_type: str, text: str) -> Any:
    """An error inside a stream gives `{"error": ...}`. Raises ValueError for one that is unknown or ended too soon."""
    try:
        if "amazon.eventstream" in content_type:
            return _joined(list(_aws_events(text.encode("utf-8", "surrogateescape"))))
        if "event-stream" in content_type or text.lstrip().startswith(("data:", "event:")):
            return _joined([loads(data) for _, data in server_sent_events(text)])
        body = loads(text.removeprefix("\ufeff"))
        return _joined(body) if isinstance(body, list) else body  # Gemini streams an array unless asked for events
    except (AttributeError, LookupError, TypeError, struct.error) as error:
        raise ValueError("it is not in a provider's format") from error


def without_usage_chunk(text: str) -> str:
    """A stream of chat completions, as it is when its token counts were not asked for."""
    return "".join(event for event in _EVENT.findall(text) if not _is_usage_chunk(event))


def _is_usage_chunk(event: str) -> bool:
    if "prompt_tokens" not in event:
        return False
    with contextlib.suppress(ValueError, LookupError, AttributeError):
        return not loads(server_sent_events(event)[0][1]).get("choices")
    return False


def _joined(events: list[dict[str, Any]]) -> Any:
    for event in events:
        if event.get("error") or event.get("type") == "error":
            return {"error": event.get("error") or event}
    for event in events:
        if "choices" in event:
            return _chat(events)
        if str(event.get("type")).startswith("response."):
            return _responses(events)
        if event.get("type") == "message_start":
            return _anthropic(events)
        if "candidates" in event or "promptFeedback" in event:
            return _gemini(events)
        if "messageStart" in event:
            return _converse(events)
    raise ValueError("it is a stream of an unknown kind")


def _append(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    """Text is added to the end. Anything else takes the place of what was there."""
    for name, value in piece.items():
        if isinstance(value, dict):
            whole[name] = whole.get(name) or {}
            _append(whole[name], value)
        elif isinstance(value, str) and name not in _WHOLE_IN_EACH_CHUNK:
            whole[name] = (whole.get(name) or "") + value
        elif value:
            whole[name] = value


def _chat(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    """Of several choices, only the first is read. The tokens are those of all."""
    whole: dict[str, Any] = {}
    message: dict[str, Any] = {"role": "assistant"}
    calls: dict[Any, dict[str, Any]] = {}
    finish = None
    for chunk in chunks:
        whole |= {name: value for name, value in chunk.items() if value}
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            finish = choice.get("finish_reason") or finish
            delta = dict(choice.get("delta") or {"content": choice.get("text")})
            for piece in delta.pop("tool_calls", None) or ():
                place = piece.get("id") if piece.get("index") is None else piece["index"]
                if piece.get("id") and calls.get(place, piece).get("id") != piece["id"]:
                    calls[object()] = calls.pop(place)  # some servers give each of several calls the index 0
                _append(calls.setdefault(place, {}), {name: piece[name] for name in piece.keys() - {"index"}})
            _append(message, delta)
    if finish is None:
        raise ValueError("the stream ended before the reply did")
    if calls:
        message["tool_calls"] = list(calls.values())
    return whole | {"choices": [{"message": message, "finish_reason": finish}]}


def _responses(events: list[dict[str, Any]]) -> Any:
    for event in reversed(events):
        if event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            items = [item["item"] for item in events if item.get("type") == "response.output_item.done"]
            return event["response"] | {"output": event["response"].get("output") or items}
    raise ValueError("the stream ended before the reply did")


def _anthropic(events: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = dict(event["message"])
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                delta = {name: value for name, value in event["delta"].items() if name not in ("type", "citation")}
                _append(blocks[event["index"]], delta)
            case "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                message |= event["delta"] | {"usage": (message.get("usage") or {}) | counts}
            case "message_stop":
                for block in blocks.values():
                    arguments = block.pop("partial_json", "")
                    if arguments:
                        block["input"] = parsed_arguments(arguments)
                return message | {"content": list(blocks.values())}
    raise ValueError("the stream ended before the reply did")


def _gemini(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    candidate: dict[str, Any] = {}
    parts: list[dict[str, Any]] = []
    for chunk in chunks:
        whole |= chunk
        candidate |= (chunk.get("candidates") or [{}])[0]
        for part in candidate.pop("content", {}).get("parts") or ():
            if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
                parts[-1]["text"] += part["text"]
            else:
                parts.append(dict(part))
    if not candidate and "promptFeedback" in whole:
        return whole
    if "finishReason" not in candidate:
        raise ValueError("the stream ended before the reply did")
    return whole | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}


def _converse(events: list[dict[str, Any]]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        for name, field in (("contentBlockStart", "start"), ("contentBlockDelta", "delta")):
            if name in event:
                _append(blocks.setdefault(event[name]["contentBlockIndex"], {}), event[name][field])
        whole |= event.get("messageStop", {}) | event.get("metadata", {})
    if "stopReason" not in whole:
        raise ValueError("the stream ended before the reply did")
    for block in blocks.values():
        if "toolUse" in block:
            block["toolUse"]["input"] = parsed_arguments(block["toolUse"].get("input") or "{}")
    return whole | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


def _aws_events(data: bytes) -> Iterator[dict[str, Any]]:
    """Each frame is its length, its headers' length, a checksum, the headers, JSON, and another checksum."""
    start = 0
    while start < len(data):
        length, headers_length = struct.unpack_from(">II", data, start)
        if length < 16 + headers_length or start + length > len(data):
            raise ValueError("the stream ended before the reply did")
        headers = data[start + 12 : start + 12 + headers_length]
        payload = loads(data[start + 12 + headers_length : start + length - 4].decode())
        start += length

        name = _aws_header(headers, b":event-type")
        if name is None:
            yield {"error": payload | {"type": _aws_header(headers, b":exception-type")}}
        elif name == "chunk":  # an event in the model's own form
            yield loads(base64.b64decode(payload["bytes"]).decode())
        else:
            yield {name: payload}


def _aws_header(headers: bytes, name: bytes) -> str | None:
    """A header of text is its name, the byte 7, two bytes of length, and the text."""
    _, found, rest = headers.partition(name + b"\x07")
    return rest[2 : 2 + int.from_bytes(rest[:2])].decode() if found else None
