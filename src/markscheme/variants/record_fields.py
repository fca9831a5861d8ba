"""The optional fields of an answer record that 0.1.0 ignored. Logs may use their names for other things."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import Field

from markscheme.core.jsontext import plain_json
from markscheme.core.settings import Settings
from markscheme.core.traces.parts import first

Warn = Callable[[str], None]
_MOST_TOKENS = 10**12
_MOST_DOLLARS = 1e9
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "prompt_token_count", "promptTokenCount")
_OUTPUT_TOKENS = ("output_tokens", "completion_tokens", "candidates_token_count", "candidatesTokenCount")
_WANTED = {
    "final_state": "a JSON value",
    "reasoning": "text",
    "usage": "a mapping of `input_tokens` and `output_tokens` to whole numbers",
    "cost_usd": "a number of dollars, 0 or more",
}
OPTIONAL_FIELDS = tuple(_WANTED)


class TokenUsage(Settings):
    input_tokens: int = Field(ge=0, le=_MOST_TOKENS)
    output_tokens: int = Field(ge=0, le=_MOST_TOKENS)


class OptionalFields(Settings):
    final_state: Any = Field(None, description="The state that the agent left, such as its orders.")
    reasoning: str | None = Field(None, description="The model's reasoning, apart from its answer.")
    usage: TokenUsage | None = Field(None, description="`{input_tokens, output_tokens}`, for `avg_tokens`.")
    cost_usd: float | None = Field(None, ge=0, le=_MOST_DOLLARS, description="What it cost, for `avg_cost_usd`.")


def usable_fields(data: Mapping[str, Any], warn: Warn) -> dict[str, Any]:
    """As JSON values. One that cannot be used is left out, with a warning that is the same for every record."""
    usable = {}
    for key in (key for key in OPTIONAL_FIELDS if data.get(key) is not None):
        try:
            usable[key] = _checked(key, plain_json(data[key]))
        except ValueError:
            warn(f"An answer's `{key}` was ignored. It should be {_WANTED[key]}.")
    return usable


def _checked(key: str, value: Any) -> Any:
    if key == "usage" and isinstance(value, dict):  # as any provider names the two, and without its other counts
        value = {"input_tokens": first(value, *_INPUT_TOKENS), "output_tokens": first(value, *_OUTPUT_TOKENS)}
    numbers = value.values() if key == "usage" and isinstance(value, dict) else [value] * (key == "cost_usd")
    if any(isinstance(number, bool) for number in numbers):
        raise ValueError("true and false are not numbers")
    OptionalFields.read({key: value})
    return value
