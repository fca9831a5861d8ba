"""One file per kind of system under test. An entry point is named for the key that marks its kind."""

from typing import Any

from markscheme.core.errors import nearest
from markscheme.core.settings import Invalid, unknown_key
from markscheme.usercode.registry import Registry
from markscheme.variants.base import Variant

__all__ = ["VARIANTS", "Variant", "read_variant"]

VARIANTS = Registry("markscheme.variants", Variant)


def read_variant(data: Any) -> Variant:
    if not isinstance(data, dict):
        raise Invalid((), 'a variant is a mapping, such as {model: "openai:gpt-6-luna"}.')
    kinds = [key for key in data if key in VARIANTS.built_in]
    if len(kinds) > 1:
        raise Invalid((kinds[1],), f"a variant cannot be both `{kinds[0]}` and `{kinds[1]}`.")
    if kinds := kinds or [key for key in data if key in VARIANTS]:
        return VARIANTS.load(kinds[0]).read(data)
    for key in data:
        if "：" in key or nearest(key, VARIANTS):
            raise Invalid((key,), unknown_key(key, list(VARIANTS), data[key]))
    raise Invalid((), f"a variant needs one of these keys: {', '.join(VARIANTS)}.")
