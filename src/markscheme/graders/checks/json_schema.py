import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from markscheme.core.errors import Pending
from markscheme.core.jsontext import load_fenced, loads
from markscheme.core.patterns import find_all
from markscheme.core.text import shorten
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import Compares, Finding, shown
from markscheme.llm.services import Services


class JsonSchema(Compares):
    """The answer is JSON, bare or in a code fence, and fits the schema. With no value, any JSON passes."""

    check: Literal["json_schema"]

    async def find(self, subject: Subject, services: Services) -> Finding:
        if self.value is None and "value_from" not in self.model_fields_set:
            return self.compare(self.found(subject), self.wanted({}))
        return await super().find(subject, services)

    def wanted(self, value: Any) -> Any:
        return _validator(value if isinstance(value, str) else json.dumps(value))

    def compare(self, found: Any, wanted: Any) -> Finding:
        from referencing.exceptions import Unresolvable

        try:
            document = load_fenced(found) if self.of == "answer" else found
        except ValueError:
            return Finding(False, f"The answer is not JSON: {shown(found)}")
        try:
            error = next(wanted.iter_errors(document), None)
        except (Unresolvable, RecursionError, ValueError) as failure:
            reason = f"The schema cannot be applied, and a `$ref` is never fetched: {shorten(str(failure))}"
            raise Pending("invalid_expected", reason) from None
        if error:
            return Finding(False, f"At {error.json_path}: {shorten(error.message, 160)}")
        return Finding(True, "It fits the schema.")


@lru_cache(256)
def _validator(text: str) -> Any:
    import jsonschema
    from referencing import Registry

    def timed_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Any]:
        if isinstance(instance, str) and not find_all(pattern, instance, most=1):
            yield jsonschema.ValidationError(f"{instance!r} does not match {pattern!r}")

    try:
        schema = loads(text)
        if not isinstance(schema, dict | bool):
            raise ValueError("it is not an object")
        kind: Any = jsonschema.validators.validator_for(schema)
        kind.check_schema(schema)
    except (ValueError, jsonschema.SchemaError) as error:
        raise ValueError(f"this is not a JSON Schema: {shorten(getattr(error, 'message', str(error)))}") from None
    extend: Any = jsonschema.validators.extend
    return extend(kind, {"pattern": timed_pattern})(schema, registry=Registry())
