"""Which fields of a case an eval reads, and the fields that it would misread without a word."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from markscheme.core.jsontext import dumps
from markscheme.core.messages import parsed_arguments
from markscheme.core.settings import Invalid, Settings
from markscheme.core.templates import TemplateError, names_in, names_in_expression
from markscheme.core.text import shorten
from markscheme.graders import Grader, NamedGrader
from markscheme.graders.base import ANY_FIELD
from markscheme.graders.checks.base import ComparisonCheck

_IMPLIED = {"reference_keys": "expected", "citations": "evidence"}  # a grader with this setting reads that name
PROMPTFOO_FIELD = re.compile(r"assert|__expected\d*")
_NAMES_CHECKS = re.compile(r"asserts|assertions?|checks|evaluators|scorers|validators|断言", re.IGNORECASE)
_KIND_OF_CHECK = re.compile(
    r"(must|should)?(not)?(i?contains?(all|any|json)?|equals(expected)?|(exact|regex|fuzzy)match|regex|matches"
    r"|(starts|ends)with|is(valid)?json|isinstance|jsonschema|llm(rubric|judge)|geval|modelgraded\w*|factuality"
    r"|stringcheck|textsimilarity|levenshtein|answerrelevanc[ey]|toolcalled|(max|min)(length|duration))|must(not)?",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"""[\[({]\s*['"‘“].*['"’”],?\s*[\])}]|\[[^\[\]]*[,，、][^\[\]]*\]""", re.DOTALL)
_SEPARATOR = re.compile(r"(?!(?<=\d),\d{3}(?!\d))[,，、;；|\n]")


def fields_read(settings: Any, key: str = "") -> set[str]:
    """The names in the expressions and templates of graders, variants or other settings."""
    if isinstance(settings, NamedGrader):
        return fields_read(settings.grader)
    if isinstance(settings, Settings):
        values = dict(settings)
        if isinstance(settings, ComparisonCheck) and values.pop("value") is not None:
            del values["value_from"]
        return (
            fields_read(values)
            | {name for key, name in _IMPLIED.items() if getattr(settings, key, None)}
            | (settings.names_read if isinstance(settings, Grader) else set())
        )
    if isinstance(settings, Mapping):
        return {name for key, item in settings.items() for name in fields_read(item, str(key))}
    if isinstance(settings, list | tuple):
        return {name for item in settings for name in fields_read(item)}
    if isinstance(settings, str):
        with contextlib.suppress(TemplateError):
            if key in ("of", "when") or key.endswith("_from"):
                return set(names_in_expression(settings))
            if "{" in settings and key not in ("must", "must_not", "states"):
                return set(names_in(settings))
    return set()


def comparison_in(grader: Grader) -> ComparisonCheck | None:
    """The check that a grader is, or that decides it, negated as it will be when it runs."""
    check = getattr(grader, "by", grader)
    if not isinstance(check, ComparisonCheck):
        return None
    return check.model_copy(update={"negate": not check.negate}) if getattr(grader, "must_not", None) else check


def list_fields(graders: Iterable[NamedGrader]) -> Iterator[tuple[str, str]]:
    """Each field that a grader takes for a list, with that grader's name."""
    for named in graders:
        check = comparison_in(named.grader)
        if check and check.expects_a_list and check.value is None and not _makes_a_list(check.value_from):
            yield from ((name, named.scope.name) for name in sorted(names_in_expression(check.value_from)))


def _makes_a_list(expression: str) -> bool:
    """As `forbidden.split(",")` and `[phrase]` do."""
    return "split" in expression or expression.lstrip().startswith("[")


def refuse_list_in_text(key: str, value: Any, grader: str, in_table: bool) -> None:
    """A table cannot tell `refund, cancel` from one phrase with a comma. Other formats have lists of their own."""
    if not isinstance(value, str):
        return
    bracketed = _BRACKETED.fullmatch(value.strip())
    parts = _SEPARATOR.split(value.strip()[1:-1] if bracketed else value)
    items = [item for part in parts if (item := part.strip().strip("'\"‘’“”"))]
    if bracketed or (in_table and len(items) > 1):
        raise Invalid(
            (key,),
            f"“{shorten(value, 60)}” looks like a list, but `{grader}` would read it as one text. Write a JSON list: "
            f"{shorten(dumps(items), 80)}. If it is one text, write {shorten(dumps([value]), 80)}.",
        )


def refuse_unread_assertions(fields: Mapping[str, Any], read: set[str]) -> None:
    for key, value in fields.items():
        if not value or key in read or key == "metadata":
            continue
        if PROMPTFOO_FIELD.fullmatch(str(key)) or (ANY_FIELD not in read and _holds_checks(str(key), value)):
            raise Invalid(
                (key,),
                "nothing reads this field, so its assertions would not be checked. Write them as the case's `graders`. "
                "To convert a promptfoo suite, run `markscheme import promptfoo FILE --out FOLDER`. "
                "If it is only a note, move it under `metadata`.",
            )


def _holds_checks(key: str, value: Any) -> bool:
    if isinstance(value, str) and value.startswith(("[", "{")):  # a table's cell
        value = parsed_arguments(value)
    if not isinstance(value, list | dict):
        return False
    if _NAMES_CHECKS.fullmatch(key):
        return True
    items = value if isinstance(value, list) else [value, *value.values()]
    return any(map(_is_check, items))


def _is_check(item: Any) -> bool:
    """As `{type: contains, value: x}`, `{check: regex}` or `{Contains: {value: x}}`."""
    if not isinstance(item, dict):
        return False
    kinds = [item.get(key) for key in ("type", "check", "kind", "assert", "op", "operator", "metric")]
    kinds += list(item) if len(item) == 1 else []
    return any(isinstance(kind, str) and _KIND_OF_CHECK.fullmatch(re.sub(r"[-_ ]", "", kind)) for kind in kinds)
