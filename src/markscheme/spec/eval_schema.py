"""The eval file's JSON Schema, made from the classes that read it."""

from typing import Any

from pydantic.json_schema import models_json_schema

from markscheme.core.settings import DataFile, Settings
from markscheme.graders import GRADERS
from markscheme.spec.config import EvalFile
from markscheme.variants import VARIANTS

_TEXT = {"type": ["string", "number"]}
_RULES = {"type": ["string", "array"], "items": {"type": "string"}}
_INCLUDE = {
    "description": "Text kept in a file of its own.",
    "type": "object",
    "properties": {"file": {"type": "string"}, "encoding": {"type": "string"}},
    "required": ["file"],
    "additionalProperties": False,
}
_MATRIX = {
    "description": "One variant for each combination of the values in `matrix`.",
    "type": "object",
    "properties": {"matrix": {"type": "object", "additionalProperties": {"type": "array", "minItems": 1}}},
    "required": ["matrix"],
}


def eval_schema() -> dict[str, Any]:
    grader_kinds = list(dict.fromkeys(GRADERS.working().values()))
    variant_kinds = list(VARIANTS.working().values())
    models: list[type[Settings]] = [EvalFile, DataFile, *variant_kinds, *grader_kinds]
    refs, schema = models_json_schema([(model, "validation") for model in models])
    ref = {model: value for (model, _), value in refs.items()}
    definitions = _with_includes(schema["$defs"])
    named_graders = {"type": "object", "additionalProperties": {"anyOf": [ref[kind] for kind in grader_kinds]}}
    case = {
        "type": "object",
        "required": ["id", "input"],
        "properties": {
            "id": _TEXT,
            "input": {},
            "expected": {},
            "tags": {"type": ["array", "string"], "items": _TEXT},
            "group": _TEXT,
            "graders": named_graders,
            **dict.fromkeys(("must", "must_not", "states"), _RULES),
        },
    }
    top: dict[str, Any] = definitions.pop(EvalFile.__name__)
    properties = top["properties"]
    properties["cases"]["anyOf"] = [{"type": "string"}, ref[DataFile], {"type": "array", "items": case}]
    properties["graders"] |= named_graders
    properties["variants"]["additionalProperties"] = {"anyOf": [*(ref[kind] for kind in variant_kinds), _MATRIX]}
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "markscheme eval file"}
    return heading | top | heading | {"$defs": definitions | {"Include": _INCLUDE}}


def _with_includes(schema: Any) -> Any:
    """Wherever free text is allowed, so is `{file: path}`."""
    if isinstance(schema, list):
        return [_with_includes(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "string" and not schema.keys() & {"enum", "const"}:
        rest = {key: value for key, value in schema.items() if key != "type"}
        return rest | {"anyOf": [_TEXT, {"$ref": "#/$defs/Include"}]}
    return {key: value if key == "default" else _with_includes(value) for key, value in schema.items()}
