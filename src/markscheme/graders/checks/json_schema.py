"""Checks that an answer is JSON, and fits a schema."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending, nearest
from markscheme.core.jsontext import as_text, load_at, load_fenced, loads
from markscheme.core.patterns import compiled, find_all
from markscheme.core.templates import Expression
from markscheme.core.text import shorten
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, shown

# The keywords of every draft, by what they hold.
_ONE_OR_MORE_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties"),
    *("unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "extends"),
}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_RULES = {
    *(_ONE_OR_MORE_SCHEMAS | _NAMED_SCHEMAS) - {"$defs", "definitions"},
    *("type", "enum", "const", "required", "dependentRequired", "dependencies", "$ref", "$dynamicRef", "$recursiveRef"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
}
_NOTES = {
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "format"),
    *("contentEncoding", "contentMediaType", "contentSchema", "definitions", "id", "nullable", "propertyOrdering"),
    *("enumNames", "discriminator"),
}
# The keys under which a `response_format` or a tool's definition has its schema.
_WRAPPERS = (
    *("response_format", "format", "json_schema", "function", "schema"),
    *("parameters", "input_schema", "inputSchema"),
)


class JsonSchema(ComparisonCheck):
    """The answer is JSON, bare or in a code fence, and fits the schema. With no value, any JSON passes."""

    check: Literal["json_schema"]
    value: Any = Field(None, description="The schema. A `$ref` may point only inside it.")
    value_from: Expression = Field("{}", description="An expression that gives the schema, if none is set.")

    def wanted(self, value: Any) -> Any:
        return _validator(value if isinstance(value, str) else json.dumps(value))

    def compare(self, found: Any, wanted: Any) -> CheckResult:
        from referencing.exceptions import Unresolvable

        try:
            document = load_fenced(found) if self.of == "answer" else found
        except ValueError:
            return CheckResult(False, f"The answer is not JSON: {shown(found)}")
        try:
            error = next(wanted.iter_errors(_composed(document)), None)
        except (Unresolvable, RecursionError, ValueError, OverflowError, re.error) as failure:
            reason = f"The schema cannot be applied, and a `$ref` is never fetched: {shorten(str(failure))}"
            raise Pending("invalid_expected", reason) from None
        if error:
            return CheckResult(False, f"At {error.json_path}: {shorten(error.message, 160)}")
        return CheckResult(True, "It fits the schema.")


@lru_cache(256)
def _validator(text: str) -> Any:
    import jsonschema
    from referencing import Registry

    def timed_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Any]:
        if isinstance(instance, str) and not find_all(pattern, instance, most=1):
            yield jsonschema.ValidationError(f"{instance!r} does not match {pattern!r}")

    patterns = jsonschema.FormatChecker(())  # by our engine, which knows classes such as \p{Han}
    patterns.checks("regex", ValueError)(lambda pattern: not isinstance(pattern, str) or bool(compiled(pattern)))
    try:
        written = loads(text)
        schema = _composed(_unwrapped(written))
        if not isinstance(schema, dict | bool):
            raise ValueError("it is not an object")
        if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
            raise ValueError("`$schema` is not text")
        kind: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(schema, format_checker=patterns)
    except (ValueError, jsonschema.SchemaError) as error:
        raise ValueError(f"this is not a JSON Schema: {shorten(getattr(error, 'message', str(error)))}") from None
    if written != {}:
        _refuse_empty(schema)
    _refuse_unknown_keywords(schema, ())
    extend: Any = jsonschema.validators.extend
    return extend(kind, {"pattern": timed_pattern})(schema, registry=Registry())


def _unwrapped(schema: Any) -> Any:
    """The schema inside an OpenAI `response_format` or tool definition, or an Anthropic one."""
    if isinstance(schema, dict) and not (schema.keys() - {"type"}) & _RULES:
        for key in _WRAPPERS:
            if isinstance(schema.get(key), dict) and schema.get("type") in (None, "json_schema", "function"):
                return _unwrapped(schema[key])
    return schema


def _refuse_empty(schema: Any) -> None:
    """A validator passes over a schema that stands under a key that it does not know."""
    if schema in ({}, True):
        raise ValueError("the schema has no rule such as `type` or `required`, so it checks nothing")
    for key, inner in schema.items() if isinstance(schema, dict) else ():
        if key in _WRAPPERS and isinstance(inner, dict) and _unwrapped(inner).keys() & {"properties", "required"}:
            raise ValueError(f"the schema is under `{key}`, where it checks nothing. Give only that part as the value")


def _refuse_unknown_keywords(schema: Any, path: tuple[str, ...]) -> None:
    """A validator ignores what it does not know, so a misspelt keyword would let every answer pass."""
    if not isinstance(schema, dict):
        return
    place = f" at `{'.'.join(path)}`" if path else ""
    unknown = [key for key in schema if key not in _RULES | _NOTES and not key.startswith(("$", "x-"))]
    for key in unknown:
        meant = nearest(key, _RULES, cutoff=0.8)
        if meant:
            raise ValueError(f"`{key}`{place} is not a JSON Schema keyword: write `{meant}`, or `x-{key}` for a note")
    # Beside a `type`, an unknown key is a note, unless it looks like a property that was left out of `properties`.
    stray = [key for key in unknown if isinstance(schema[key], dict) and "type" in schema[key]]
    has_rule = bool(schema.keys() & _RULES)
    if (unknown and not has_rule) or (stray and schema.keys() & _RULES == {"type"}):
        key = (stray or unknown)[0]
        raise ValueError(
            f"`{key}`{place} is not a JSON Schema keyword, so it checks nothing. For a field of the answer, write "
            f"{{type: object, required: [{key}], properties: {{{key}: {{type: ...}}}}}}"
        )
    if not path and not has_rule and schema.keys() - {"$schema"}:
        raise ValueError("the schema has no rule such as `type` or `required`, so it checks nothing")
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            for name, inner in value.items():
                _refuse_unknown_keywords(inner, (*path, key, name))
        elif key in _ONE_OR_MORE_SCHEMAS:
            for inner in value if isinstance(value, list) else [value]:
                _refuse_unknown_keywords(inner, (*path, key))


def _composed(value: Any) -> Any:
    """With every text in one Unicode form, so that `enum` and `required` match what looks the same."""
    if isinstance(value, dict):
        return {_composed(key): _composed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_composed(item) for item in value]
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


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
            result = super().compare(json.dumps(document) if self.of == "answer" else document, wanted)
            if result.result:
                break
        return result


def _whole(text: str) -> Iterator[Any]:
    with contextlib.suppress(ValueError):
        yield loads(text)


def _objects_in(text: str) -> Iterator[Any]:
    """The outermost objects, in order."""
    start = text.find("{")
    spent = 0
    while start >= 0:
        try:
            document, end = load_at(text, start)
        except ValueError:
            end, unclosed = _end_of_braces(text, start)
            spent = spent + end - start + 100
            if spent > _LOOSE_CHARS:
                raise Pending("check_failed", "The answer has too many braces that are not JSON to search.") from None
            document = _loose(text[start:end] + "}" * unclosed)
        if isinstance(document, dict):
            yield document
        start = text.find("{", end if isinstance(document, dict) else start + 1)


def _end_of_braces(text: str, start: int) -> tuple[int, int]:
    """Where the brace at `start` is closed, or else the text's end and how many braces are open there."""
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth = depth + (1 if brace[0] == "{" else -1)
        if not depth:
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
