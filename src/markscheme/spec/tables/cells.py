"""What the text of one cell means, which depends on its column."""

import re
from typing import Any

from markscheme.core.jsontext import loads
from markscheme.core.settings import Invalid

_NAMES = ("id", "case", "group", "tags", "variant", "grader", "label")
_PROSE = ("reason", "reviewer")
_RULES = ("must", "must_not", "states")
_ALWAYS_JSON = ("graders", "evidence", "trace")

_WHOLE = re.compile(r"(0|-?[1-9]\d{0,30})(?:\.0)?", re.ASCII)
_DECIMAL = re.compile(r"-?\d{1,17}\.\d{1,20}", re.ASCII)
_DECIMAL_COMMA = re.compile(r"\d{1,17},(?!\d{3}$)\d{1,20}", re.ASCII)  # `1,200` could be either
_ROUNDED = re.compile(r"\d(?:\.\d+)?[Ee]\+\d\d", re.ASCII)
_MEANT_AS_JSON = re.compile(r"""[\[{][\s\[{]*["“'].*[\]}]""", re.DOTALL)
_TRUTH = {"true": True, "TRUE": True, "false": False, "FALSE": False}


def cell_value(key: str, cell: str) -> Any:
    """`cell` is not blank. Raises Invalid."""
    if key == "answer":
        return cell
    text = cell.strip()
    if key in _PROSE:
        return text
    if key == "completeness":
        return text.lower()
    if key == "latency_ms" and _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    value = _json(key, text)
    if key == "input":  # `[1, 2]` is something to ask about; only chat messages and objects are structure
        messages = isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value)
        return value if messages or isinstance(value, dict) else cell
    if value is not None and (key == "tags" or key not in _NAMES):
        return value
    if key in _NAMES:
        return _name(key, text)
    return text if key in _RULES else _scalar(text)


def _json(key: str, text: str) -> Any:
    if key not in _ALWAYS_JSON and not text.startswith(("[", "{")):
        return None
    try:
        return loads(text)
    except ValueError as error:
        if key in _ALWAYS_JSON or (key in ("expected", "tags", *_RULES) and _MEANT_AS_JSON.fullmatch(text)):
            raise Invalid(
                (key,), f'the cell is not valid JSON: {error}. JSON needs straight double quotes, as in ["a", "b"].'
            ) from None
        return None


def _name(key: str, text: str) -> str:
    if key in ("id", "case") and _ROUNDED.fullmatch(text):
        raise Invalid(
            (key,), f"a spreadsheet has rounded this id to {text}. Format the column as text and enter the ids again."
        )
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _scalar(text: str) -> Any:
    """A number only where nothing is lost by it: `007`, `1.10` and `1,5` stay text."""
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _TRUTH.get(text, text)
