"""Images and PDFs in a case's input. They are content parts in OpenAI's form, alone or inside chat messages."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message, is_chat, text_in

Part = dict[str, Any]
_NOUNS = {"image_url": "image", "file": "file"}


def is_media(part: Any) -> bool:
    return isinstance(part, dict) and (kind := str(part.get("type"))) in _NOUNS and kind in part


def map_media(value: Any, change: Callable[[Part], Part]) -> Any:
    """The input with each image or file changed. An input with none is returned as it is."""
    if is_chat(value):
        return [m | {"content": map_media(m["content"], change)} if "content" in m else m for m in value]
    if not isinstance(value, list) or not any(map(is_media, value)):
        return value
    return [change(item) if is_media(item) else _as_part(item) for item in value]


def _as_part(item: Any) -> Part:
    return item if isinstance(item, dict) else {"type": "text", "text": as_text(item)}


def media_in(value: Any) -> list[Part]:
    found: list[Part] = []

    def note(part: Part) -> Part:
        found.append(part)
        return part

    map_media(value, note)
    return found


def without_media(value: Any) -> Any:
    """The input with a label such as `[image 1]` for each, so that it can be put in a prompt or a report."""
    if not media_in(value):
        return value
    numbers = itertools.count(1)
    labelled = map_media(value, lambda part: _as_part(f"[{_NOUNS[part['type']]} {next(numbers)}]"))
    return labelled if is_chat(value) else text_in(labelled)


def input_text(value: Any) -> str:
    return as_text(without_media(value))


def user_message(text: str, media: Sequence[Part] = ()) -> Message:
    return Message.from_json({"role": "user", "content": [_as_part(text), *media]}) if media else Message("user", text)


def input_messages(value: Any) -> list[Message]:
    """An input as the beginning of a conversation."""
    if is_chat(value):
        return list(map(Message.from_json, value))
    return [
        Message.from_json({"role": "user", "content": value}) if media_in(value) else Message("user", as_text(value))
    ]
