import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import load_fenced, loads
from markscheme.core.patterns import compiled, find_all
from markscheme.core.templates import Expression
from markscheme.core.text import shorten
from markscheme.graders.checks.base import CheckResult, ComparisonCheck, shown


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
            error = next(wanted.iter_errors(document), None)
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
        schema = loads(text)
        if not isinstance(schema, dict | bool):
            raise ValueError("it is not an object")
        if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
            raise ValueError("`$schema` is not text")
        kind: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(schema, format_checker=patterns)
    except (ValueError, jsonschema.SchemaError) as error:
        raise ValueError(f"this is not a JSON Schema: {shorten(getattr(error, 'message', str(error)))}") from None
    extend: Any = jsonschema.validators.extend
    return extend(kind, {"pattern": timed_pattern})(schema, registry=Registry())
