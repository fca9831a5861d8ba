"""Nunjucks templates as ours. A case's `input` holds the test's vars."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import jinja2

from markscheme.core.templates import TemplateError, names_in, render
from markscheme.importers.promptfoo.suite_files import CannotConvert

_LEXER = jinja2.Environment(keep_trailing_newline=True)
_FILTERS = {"dump": "tojson"}
_RENAMED_TAGS = {"elseif": "elif", "verbatim": "raw"}


def as_jinja(source: str) -> str:
    """Raises CannotConvert unless it compiles."""
    source = re.sub(r"(\{%-?\s*(?:end)?)(elseif|verbatim)\b", lambda tag: tag[1] + _RENAMED_TAGS[tag[2]], source)
    try:
        converted = _with_names(source, lambda name, before, _: _FILTERS.get(name, name) if before == "|" else name)
        if "env" in names_in(converted):
            raise CannotConvert("It reads `env`, which our templates cannot see. Write the value in its place.")
    except (TemplateError, jinja2.TemplateError) as error:
        raise CannotConvert(f"Its template cannot be converted ({error}). Rewrite it in Jinja.") from None
    return converted


def reading(template: str, expression: Callable[[str], str]) -> str:
    """The template with `expression(name)` for each variable."""
    variables = names_in(template)

    def change(name: str, before: str, after: str) -> str:
        return expression(name) if name in variables and before not in (".", "|", "is") and after != "=" else name

    return _with_names(template, change)


def _with_names(source: str, change: Callable[[str, str, str], str]) -> str:
    """`change` gets each name in a tag, and the tokens before and after it."""
    tokens = [(kind, text) for _, kind, text in _LEXER.lex(source)]
    solid = [at for at, (kind, _) in enumerate(tokens) if kind != "whitespace"]
    texts = [text for _, text in tokens]
    for before, at, after in zip(solid, solid[1:], solid[2:], strict=False):
        if tokens[at][0] == "name":
            texts[at] = change(tokens[at][1], tokens[before][1], tokens[after][1])
    return "".join(texts)


def filled(value: Any, variables: Mapping[str, Any]) -> Any:
    """As promptfoo fills an assertion's value: a variable that is not set is empty."""
    if isinstance(value, list):
        return [filled(item, variables) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str) or not ("{{" in value or "{%" in value):
        return value
    template = as_jinja(value)
    try:
        return render(template, dict.fromkeys(names_in(template), "") | dict(variables))
    except TemplateError as error:
        raise CannotConvert(f"Its template cannot be filled in ({error}). Write the value in its place.") from None
