"""Turns libraries' own objects into JSON values, by the methods that they have."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from markscheme.core import limits
from markscheme.core.jsontext import loads


def plain_json(value: Any, depth: int = 0) -> Any:
    """The value as its library would write it, for storing. An object with no JSON form becomes its `repr`.

    Raises ValueError if it is nested too deeply or contains itself.
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if depth >= limits.NESTING:
        raise ValueError(f"it is nested more than {limits.NESTING} levels deep")
    if isinstance(value, Mapping):
        return {str(plain_json(key)): plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item, depth + 1) for item in value]
    if isinstance(value, type):
        return repr(value)
    if hasattr(value, "model_dump"):  # OpenAI, Anthropic, Gemini, LangChain
        return plain_json(value.model_dump(), depth + 1)
    if dataclasses.is_dataclass(value):  # pydantic-ai
        return plain_json({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
    if hasattr(value, "get_span_context") and hasattr(value, "to_json"):  # OpenTelemetry
        return loads(value.to_json())
    plain = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=repr)
    return repr(plain) if isinstance(plain, float) and plain - plain != 0 else plain  # JSON has no NaN or infinity
