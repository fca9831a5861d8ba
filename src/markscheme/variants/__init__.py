"""One file per kind of system under test."""

from typing import Any

from markscheme.core.errors import nearest
from markscheme.core.settings import Invalid, unknown_key
from markscheme.core.templates import names_in
from markscheme.variants.base import Variant
from markscheme.variants.function import PythonVariant
from markscheme.variants.http import HttpVariant
from markscheme.variants.prompted import ModelVariant
from markscheme.variants.recorded import RecordedVariant

__all__ = ["KINDS", "Variant", "named_fields", "read_variant"]

KINDS: dict[str, type[Variant]] = {
    "model": ModelVariant,
    "python": PythonVariant,
    "http": HttpVariant,
    "answers": RecordedVariant,
}


def read_variant(data: Any) -> Variant:
    if not isinstance(data, dict):
        raise Invalid((), 'a variant is a mapping, such as {model: "openai:gpt-5-mini"}.')
    kinds = [key for key in KINDS if key in data]
    if len(kinds) > 1:
        raise Invalid((kinds[1],), f"a variant cannot be both `{kinds[0]}` and `{kinds[1]}`.")
    if kinds:
        return KINDS[kinds[0]].read(data)
    for key in data:
        if "：" in key or nearest(key, KINDS):
            raise Invalid((key,), unknown_key(key, list(KINDS), data[key]))
    raise Invalid((), f"a variant needs one of these keys: {', '.join(KINDS)}.")


def named_fields(definition: dict[str, Any]) -> set[str]:
    """The fields of a case that a stored variant was shown."""
    http = definition.get("http", {})
    return {"input", *_names([definition.get("system"), definition.get("prompt"), http.get("url"), http.get("body")])}


def _names(templates: Any) -> set[str]:
    if isinstance(templates, dict | list):
        return set().union(*map(_names, templates.values() if isinstance(templates, dict) else templates))
    return set(names_in(templates)) if isinstance(templates, str) else set()
