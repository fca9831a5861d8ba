import json
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending, nearest
from markscheme.core.jsontext import load_fenced, loads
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
        schema = _composed(_unwrapped(loads(text)))
        if not isinstance(schema, dict | bool):
            raise ValueError("it is not an object")
        if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
            raise ValueError("`$schema` is not text")
        kind: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(schema, format_checker=patterns)
    except (ValueError, jsonschema.SchemaError) as error:
        raise ValueError(f"this is not a JSON Schema: {shorten(getattr(error, 'message', str(error)))}") from None
    _refuse_unknown_keywords(schema, ())
    extend: Any = jsonschema.validators.extend
    return extend(kind, {"pattern": timed_pattern})(schema, registry=Registry())


def _unwrapped(schema: Any) -> Any:
    """The schema inside an OpenAI `response_format` or tool definition, or an Anthropic one."""
    if isinstance(schema, dict) and not (schema.keys() - {"type"}) & _RULES:
        for key in ("response_format", "format", "json_schema", "function", "schema", "parameters", "input_schema"):
            if isinstance(schema.get(key), dict) and schema.get("type") in (None, "json_schema", "function"):
                return _unwrapped(schema[key])
    return schema


def _refuse_unknown_keywords(schema: Any, path: tuple[str, ...]) -> None:
    """A validator ignores what it does not know, so a misspelt keyword would let every answer pass."""
    if not isinstance(schema, dict):
        return
    place = f" at `{'.'.join(path)}`" if path else ""
    unknown = [key for key in schema if key not in _RULES | _NOTES and not key.startswith(("$", "x-"))]
    for key in unknown:
        if meant := nearest(key, _RULES, cutoff=0.8):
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
