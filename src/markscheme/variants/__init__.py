"""One file per kind of system under test."""

from typing import Any

from markscheme.core.errors import nearest
from markscheme.core.settings import Invalid
from markscheme.variants.base import Variant
from markscheme.variants.function import PythonVariant
from markscheme.variants.http import HttpVariant
from markscheme.variants.prompted import ModelVariant
from markscheme.variants.recorded import RecordedVariant

__all__ = ["KINDS", "Variant", "read_variant"]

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
        if meant := nearest(key, KINDS):
            raise Invalid((key,), f"unknown key `{key}`. Did you mean `{meant}`?")
    raise Invalid((), f"a variant needs one of these keys: {', '.join(KINDS)}.")
