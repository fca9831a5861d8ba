"""The one template sandbox, for prompts, expressions and judge prompts alike."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, MappingView
from functools import lru_cache
from typing import Annotated, Any

import jinja2
from jinja2 import meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import AfterValidator

from markscheme.core import limits
from markscheme.core.cells import Cell
from markscheme.core.jsontext import as_text
from markscheme.core.settings import KeyPath

_TOO_LONG = f"its output is over the limit of {limits.TEMPLATE_CHARS:,} characters"
# Context keys that no template can spell.
_ESCAPE = "<escape>"
_STEPS = "<steps>"
_COUNTING = ("length", "count", "wordcount")


class TemplateError(ValueError):
    """A template or expression does not compile, or failed on these values."""


class Undefined(TemplateError):
    """It used a name or key that these values lack."""


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `output.items` means the key; a missing key must not turn into the dict's method.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            return float(left) ** right
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list | tuple) and len(repeated) * times > limits.TEMPLATE_CHARS:
                raise TemplateError(_TOO_LONG)
        return left * right


@jinja2.pass_context
def _print(context: Context, value: Any) -> str:
    text = value.text if isinstance(value, Cell) else as_text(_plain(value))
    escape = context.get(_ESCAPE)
    return str(escape(text)) if escape else text


@jinja2.pass_context
def _range(context: Context, *bounds: int) -> range:
    steps = range(*bounds)
    context[_STEPS][0] += len(steps)
    if context[_STEPS][0] > limits.TEMPLATE_STEPS:
        raise TemplateError(f"it loops more than the limit of {limits.TEMPLATE_STEPS:,} times")
    return steps


class _Namespace(jinja2.utils.Namespace):
    """The one place where a template can keep a value between the turns of a loop, and so double it."""

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, str | list | tuple) and len(value) > limits.TEMPLATE_CHARS:
            raise TemplateError(_TOO_LONG)
        super().__setitem__(name, value)


def _padded(pad: Callable[..., str]) -> Callable[..., str]:
    def bounded(text: str, *args: Any, **options: Any) -> str:
        widths = [width for width in (*args, *options.values()) if isinstance(width, int)]
        if max(widths, default=0) * (str(text).count("\n") + 1) > limits.TEMPLATE_CHARS:
            raise TemplateError(_TOO_LONG)
        return pad(text, *args, **options)

    return bounded


def _plain(value: Any, as_typed: bool = False) -> Any:
    """Data alone: lazy filters are run, and whatever is undefined, however deep, raises."""
    if isinstance(value, str):
        return value
    if isinstance(value, Cell):
        return value.text if as_typed else value.value
    if isinstance(value, jinja2.Undefined):
        return str(value)
    if callable(value):
        raise Undefined(f"there is no key '{getattr(value, '__name__', value)}'")
    if isinstance(value, dict):
        return {key: _plain(item, as_typed) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator | MappingView):
        return [_plain(item, as_typed) for item in value]  # type: ignore[union-attr]
    return value


def _on_value(test: Any) -> Callable[[Any], bool]:
    return lambda value: test(value.value if isinstance(value, Cell) else value)


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own filter writes for HTML, and would turn Chinese into escapes."""
    return json.dumps(_plain(value), ensure_ascii=False, indent=indent and min(indent, 8))


_ENV = _Sandbox(undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_print)
_ENV.globals = {"range": _range, "dict": dict, "namespace": _Namespace}
_ENV.filters["tojson"] = _to_json
_ENV.filters["center"] = _padded(_ENV.filters["center"])
_ENV.filters["indent"] = _padded(_ENV.filters["indent"])
_ENV.tests.update({name: _on_value(_ENV.tests[name]) for name in ("true", "false", "boolean", "integer")})


class _Guard:
    """Turns whatever Jinja or the user's expression raises into our two errors."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, jinja2.TemplateSyntaxError):
            raise TemplateError(f"line {error.lineno} of the template: {error.message}") from None
        if isinstance(error, jinja2.UndefinedError):
            raise Undefined(re.sub(r"^'[^']*' has no attribute", "there is no key", str(error))) from None
        if isinstance(error, Exception) and not isinstance(error, TemplateError):
            raise TemplateError(str(error) or type(error).__name__) from None


_GUARD = _Guard()
_template = lru_cache(1024)(_ENV.from_string)


@lru_cache(1024)
def _expression(source: str) -> Callable[..., Any]:
    return _ENV.compile_expression(source, undefined_to_none=False)


@lru_cache(1024)
def names_in(source: str) -> frozenset[str]:
    """The variables that a template reads. Raises TemplateError if it does not compile."""
    with _GUARD:
        _template(source)
        return frozenset(meta.find_undeclared_variables(_ENV.parse(source)))


def names_shown(source: str) -> set[str]:
    """The variables whose content can reach the output, rather than only be counted or steer an `if`."""
    tree = _ENV.parse(source)
    unseen: list[nodes.Node] = [item for item in tree.find_all(nodes.Filter) if item.name in _COUNTING]
    unseen += [branch.test for branch in tree.find_all(nodes.If)]
    unseen += [pick.test for pick in tree.find_all(nodes.CondExpr)]
    hidden = {id(name) for node in unseen for name in (node, *node.find_all(nodes.Name))}
    return {name.name for name in tree.find_all(nodes.Name) if id(name) not in hidden} & names_in(source)


def outline(source: str, slot: str) -> str:
    """A template's fixed text, with `slot` wherever it reads a variable."""
    parts = _ENV.parse(source).find_all((nodes.TemplateData, nodes.Name))
    return "".join(part.data if isinstance(part, nodes.TemplateData) else slot for part in parts)


@lru_cache(1024)
def paths_needed(expression: str) -> tuple[KeyPath, ...]:
    """What an expression reads with no default, such as ("expected", "types", 0)."""
    names = names_in_expression(expression)
    return tuple(path for path in _paths(_ENV.parse("{{ " + expression + " }}")) if path[0] in names)


def _paths(node: nodes.Node) -> Iterator[KeyPath]:
    if isinstance(node, nodes.Filter | nodes.Test) and node.name in ("default", "d", "defined", "undefined"):
        return
    if path := _path(node):
        yield path
        return
    for child in node.iter_child_nodes():
        is_method = isinstance(node, nodes.Call) and child is node.node and isinstance(child, nodes.Getattr)
        yield from _paths(next(child.iter_child_nodes()) if is_method else child)


def _path(node: nodes.Node) -> KeyPath:
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr) and (base := _path(node.node)):
        return (*base, node.attr)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and (base := _path(node.node)):
        return (*base, node.arg.value)
    return ()


@lru_cache(1024)
def names_in_expression(source: str) -> frozenset[str]:
    with _GUARD:
        _expression(source)
    return names_in("{{ " + source + " }}")


def render(source: str, values: Mapping[str, Any], escape: Callable[[str], str] | None = None) -> str:
    """Fill a template once. Values are never read as templates; `escape` is applied to each."""
    pieces = []
    size = 0
    with _GUARD:
        for piece in _template(source).generate({**values, _ESCAPE: escape, _STEPS: [0]}):
            size += len(piece)
            if size > limits.TEMPLATE_CHARS:
                raise TemplateError(_TOO_LONG)
            pieces.append(piece)
    return "".join(pieces)


def evaluate(source: str, values: Mapping[str, Any], as_typed: bool = False) -> Any:
    """With `as_typed`, a table cell such as `3.0` gives its text and not its value."""
    if source in values and not isinstance(values[source], Cell):
        return values[source]
    with _GUARD:
        return _plain(_expression(source)({**values, _STEPS: [0]}), as_typed)


def holds(condition: str, values: Mapping[str, Any]) -> bool:
    """For `when`. A name that is missing is None, and a condition that cannot be told without it does not hold."""
    with contextlib.suppress(Undefined):
        return bool(evaluate(condition, values))
    with contextlib.suppress(TemplateError):
        return bool(evaluate(condition, {**dict.fromkeys(names_in_expression(condition)), **values}))
    return False


def literal(prose: str) -> str:
    """Template text that renders as exactly `prose`. Ordinary prose is left bare."""
    # Jinja reads a carriage return in template text as a line feed, so it needs protecting too.
    if not any(special in prose for special in ("{{", "{%", "{#", "\r")):
        return prose
    # However `endraw` is spelled as a tag, it holds that word: break the word across two blocks.
    body = prose.replace("endraw", "end{% endraw %}{% raw %}raw")
    body = body.replace("\r", '{% endraw %}{{ "\\r" }}{% raw %}')
    return "{% raw %}" + body + "{% endraw %}"


def _compiles(source: str) -> str:
    names_in(source)
    return source


def _evaluates(source: str) -> str:
    if source.lstrip().startswith("{{"):
        raise ValueError("this is an expression, not a template: write it without {{ }}")
    names_in_expression(source)
    return source


Template = Annotated[str, AfterValidator(_compiles)]
Expression = Annotated[str, AfterValidator(_evaluates)]
