import contextlib
import json
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import as_text, load_at, loads
from markscheme.graders.checks.base import CheckResult, shown
from markscheme.graders.checks.json_schema import JsonSchema

_LOOSE_CHARS = 200_000  # in all, of braces that are not JSON and are read again as YAML, which is slow
_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]\d\d(:?\d\d)?)"
_HOST_PART = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_URI_CHARS = r"[\w\-.~:/?#\[\]@!$&'()*+,;=%]"
# `jsonschema` checks these only with further packages, or hardly at all.
_FORMATS = {
    "email": rf"[\w!#$%&'*+/=?^`{{|}}~-]+(\.[\w!#$%&'*+/=?^`{{|}}~-]+)*@({_HOST_PART}\.)+{_HOST_PART}",
    "hostname": rf"({_HOST_PART}\.)*{_HOST_PART}\.?",
    "uri": rf"[A-Za-z][A-Za-z0-9+.-]*:{_URI_CHARS}+",
    "url": r"(https?|ftp)://[^\s/.]+\.\S+",
    "time": _TIME,
    "date-time": rf"\d{{4}}-\d\d-\d\d[Tt ]{_TIME}",
}


class StrictJson(JsonSchema):
    """As `json_schema`, but a code fence fails, and `format` is checked."""

    check: Literal["strict_json"]  # type: ignore[assignment]
    embedded: bool = Field(False, description="Any `{…}` inside the text will do, even with loose quotes or commas.")

    def wanted(self, value: Any) -> Any:
        checker = _format_checker()
        for name in re.findall(r'"format": ?"([^"]*)"', as_text(value)):
            if name not in checker.checkers:
                raise ValueError(f"the format `{name}` cannot be checked. Write a `pattern` for it")
        return super().wanted(value).evolve(format_checker=checker)

    def compare(self, found: Any, wanted: Any) -> CheckResult:
        text = as_text(found)
        fault = "holds no JSON object" if self.embedded else "is not bare JSON"
        result = CheckResult(False, f"The answer {fault}: {shown(text)}")
        for document in _objects_in(text) if self.embedded else _whole(text):
            if (result := super().compare(json.dumps(document) if self.of == "answer" else document, wanted)).result:
                break
        return result


def _whole(text: str) -> Iterator[Any]:
    with contextlib.suppress(ValueError):
        yield loads(text)


def _objects_in(text: str) -> Iterator[Any]:
    """The outermost objects, in order."""
    start, spent = text.find("{"), 0
    while start >= 0:
        try:
            document, end = load_at(text, start)
        except ValueError:
            end, unclosed = _end_of_braces(text, start)
            if (spent := spent + end - start + 100) > _LOOSE_CHARS:
                raise Pending("check_failed", "The answer has too many braces that are not JSON to search.") from None
            document = _loose(text[start:end] + "}" * unclosed)
        if isinstance(document, dict):
            yield document
        start = text.find("{", end if isinstance(document, dict) else start + 1)


def _end_of_braces(text: str, start: int) -> tuple[int, int]:
    """Where the brace at `start` is closed, or else the text's end and how many braces are open there."""
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.end(), 0
    return len(text), depth


def _loose(text: str) -> Any:
    """YAML's flow style is JSON with optional quotes. Gives None for text that is not even that."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if re.search(r"[\s,\[{]\*\w", text) and "&" in text:  # aliases can expand without bound
        return None
    try:
        document = YAML(typ="safe", pure=True).load(re.sub(r"(?<=\s)//(?=.*\n)", "#", text))
        return loads(json.dumps(document, default=str))
    except (YAMLError, ValueError, TypeError, RecursionError):
        return None


@cache
def _format_checker() -> Any:
    import jsonschema

    def matcher(name: str) -> Any:
        def fits(value: Any) -> bool:
            if not isinstance(value, str):
                return True
            if name == "date-time":
                datetime.fromisoformat(value[:10])
            return len(value) < 10_000 and re.fullmatch(_FORMATS[name], value, re.ASCII) is not None

        return fits

    checker = jsonschema.FormatChecker(("date", "ipv4", "ipv6", "uuid", "regex"))
    for name in _FORMATS:
        checker.checks(name, ValueError)(matcher(name))
    return checker
