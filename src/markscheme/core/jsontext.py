"""JSON in and out: strict reading, stable writing, content addresses. Workers import it, so it imports no library."""

import base64
import dataclasses
import datetime
import enum
import hashlib
import json
import math
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import Any

from markscheme.core import limits

_FENCE = re.compile(r"```(?:[ \t]*(?i:json[c5l]?)|[A-Za-z]+(?=\s))?(.*)```", re.DOTALL)
_TOO_DEEP = f"it is nested more than {limits.NESTING} levels deep"


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


def _each_key_once(members: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(members)
    if len(value) < len(members):
        raise ValueError(f"the key `{Counter(key for key, _ in members).most_common(1)[0][0]}` is given twice")
    return value


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
# For judges, who put line breaks in strings.
LENIENT = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, strict=False)
# For users' files, where keeping the last of two values would lose the first without a word.
EXACTING = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, object_pairs_hook=_each_key_once)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_SORTED = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def loads(text: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse JSON, or raise ValueError. NaN and runaway nesting are refused."""
    value, end = load_at(text, len(text) - len(text.lstrip()), decoder)
    if text[end:].strip():
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def load_at(text: str, start: int, decoder: json.JSONDecoder = _DECODER) -> tuple[Any, int]:
    """The JSON value that begins at `start`, and where it ends."""
    try:
        value, end = decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING:
        _check_depth(value)
    return value, end


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise ValueError(_TOO_DEEP)


def load_fenced(text: str) -> Any:
    """Parse an answer that is JSON, bare or inside one code fence."""
    fenced = _FENCE.fullmatch(text.strip())
    return loads(fenced[1] if fenced else text)


def dumps(value: Any) -> str:
    """Compact, readable JSON that always encodes as UTF-8: lone surrogates stay escaped."""
    text = _ENCODER.encode(value)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def as_text(value: Any) -> str:
    """Text as it is; anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def digest(value: Any) -> str:
    """The content address of a JSON value. Stored ids depend on it, so it must never change."""
    return hashlib.sha256(_SORTED.encode(value).encode()).hexdigest()[:24]


def plain_json(value: Any, depth: int = 0) -> Any:
    """A library's object as the library would write it, for storing. An object with no JSON form becomes its `repr`.

    Raises ValueError if it is nested too deeply or contains itself.
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if depth >= limits.NESTING:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return {str(plain_json(key)): plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque | Iterator):
        return [plain_json(item, depth + 1) for item in value]
    if isinstance(value, type):
        return repr(value)
    if isinstance(value, enum.Enum):
        return plain_json(value.value, depth + 1)
    if hasattr(value, "model_dump"):  # OpenAI, Anthropic, Gemini, LangChain
        return plain_json(value.model_dump(), depth + 1)
    if dataclasses.is_dataclass(value):  # pydantic-ai
        return plain_json({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
    if hasattr(value, "get_span_context") and hasattr(value, "to_json"):  # OpenTelemetry
        return loads(value.to_json())
    return _plain_scalar(value)


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else repr(float(value))  # JSON has no NaN or infinity
    if isinstance(value, int):
        return int(value)
    if isinstance(value, bytes | bytearray):
        return base64.urlsafe_b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    library = type(value).__module__.partition(".")[0]
    is_written_as_text = library in ("decimal", "fractions", "uuid", "pathlib", "ipaddress", "datetime", "pydantic")
    return str(value) if isinstance(value, str) or is_written_as_text else repr(value)
