"""YAML as plain JSON values that stay what the user typed, with the line of every key."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import Invalid, KeyPath
from markscheme.spec.files import read_text, shown_path

# Only what JSON would call a number is one: `007`, `1_000`, `12:30` and dates are text.
_NUMBER = re.compile(r"-?(?:(?:0|[1-9]\d{0,30})(\.\d+)?|(\.\d+))([eE][-+]?\d{1,2})?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_TOO_DEEP = f"it is nested more than {limits.NESTING} levels deep."
_TEXT_KEYS = ("id", "case", "group", "tags", "input", "answer")


@dataclass(frozen=True)
class Document:
    name: str
    value: Any
    node: Node | None
    in_python: ClassVar[bool] = False

    def use_callables(self, root: Path) -> None:
        """Called before the eval is used, so that the functions that it names can be found."""

    def where(self, path: KeyPath) -> str:
        """`file:line` of the deepest part of `path` that is in the file."""
        node = self.node
        line = 0
        for key in path:
            if isinstance(node, MappingNode):
                entry = next((entry for entry in node.value if entry[0].value == str(key)), None)
            elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
                entry = node.value[key], node.value[key]
            else:
                entry = None
            if entry is None:
                break
            line = entry[0].start_mark.line
            node = entry[1]
        return f"{self.name}:{line + 1}"

    def error(self, invalid: Invalid) -> MarkschemeError:
        return MarkschemeError(f"{self.where(invalid.path)}: {invalid}")


def read_yaml(path: Path, encoding: str = "utf-8") -> Document:
    return parse_yaml(read_text(path, limits.YAML_BYTES, encoding), shown_path(path))


def parse_yaml(text: str, name: str) -> Document:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = limits.NESTING + 1
    # The scanner slows down on deep brackets before the composer gets to count them.
    if deep := re.search(rf"(?:[\[{{]\s*){{{limits.NESTING + 1}}}", text):
        raise MarkschemeError(f"{name}:{text.count(chr(10), 0, deep.start()) + 1}: {_TOO_DEEP}")
    try:
        node = yaml.compose(text)
    except RecursionError:
        raise MarkschemeError(f"{name}: {_TOO_DEEP}") from None
    except YAMLError as error:
        raise _explain(error, text, name) from None
    return Document(name, None if node is None else _Reader(name).value(node, ()), node)


def _explain(error: YAMLError, text: str, name: str) -> MarkschemeError:
    if not isinstance(error, MarkedYAMLError) or not error.problem_mark:
        return MarkschemeError(f"{name}: this is not valid YAML: {str(error).splitlines()[0]}")
    lines = text.split("\n")
    problem = str(error.problem)
    number = min(error.problem_mark.line, len(lines) - 1)
    if "depth" in problem:
        return MarkschemeError(f"{name}:{number + 1}: {_TOO_DEEP}")
    hint = ""
    if "\\t" in problem:
        hint = " Indent with spaces, not tabs."
    elif re.search(":[\xa0\u3000]|^\\s*[\\w-]+：", "\n".join(lines[max(0, number - 1) : number + 1]), re.MULTILINE):
        hint = " A key ends in a plain colon and a plain space; one near here has a look-alike."
    elif "escape" in problem:
        hint = " Text with backslashes goes in single quotes."
    elif "{{" in lines[number] or "mapping values" in problem:
        hint = " Check the indentation, and put text that holds `: ` or `{{` in quotes."
    elif error.context_mark and error.context_mark.line != number:
        hint = f" Check the indentation, quotes and brackets from line {error.context_mark.line + 1}."
    return MarkschemeError(f"{name}:{number + 1}: this is not valid YAML: {problem}.{hint}")


class _Reader:
    def __init__(self, name: str) -> None:
        self._name = name
        self._seen: set[int] = set()
        self._aliased = 0

    def _refuse(self, node: Node, message: str) -> MarkschemeError:
        return MarkschemeError(f"{self._name}:{node.start_mark.line + 1}: {message}")

    def value(self, node: Node, path: KeyPath) -> Any:
        if id(node) in self._seen:
            self._aliased += 1 + (len(node.value) // 100 if isinstance(node, ScalarNode) else 0)
            if self._aliased > limits.YAML_ALIASED_VALUES:
                raise self._refuse(node, f"aliases expand past the limit of {limits.YAML_ALIASED_VALUES:,} values.")
        self._seen.add(id(node))
        if len(path) > limits.NESTING:
            raise self._refuse(node, _TOO_DEEP)
        if not str(node.tag).startswith("tag:yaml.org,2002:") or "python" in str(node.tag):
            raise self._refuse(node, f"the tag `{node.tag}` is not read. Put text that begins with `!` in quotes.")
        if isinstance(node, SequenceNode):
            return [self.value(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        return _scalar(node, path)

    def _mapping(self, node: MappingNode, path: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                raise self._refuse(key, 'text that begins with `{{` must be in quotes, as in "{{ input }}".')
            name = _text(key)
            if name in own:
                raise self._refuse(key, f"the key `{key.value}` is given twice.")
            if key.value != "<<" or key.style:
                own[name] = self.value(item, (*path, name))
                continue
            bases = self.value(item, (*path, "<<"))
            for base in bases if isinstance(bases, list) else [bases]:
                if not isinstance(base, dict):
                    raise self._refuse(key, "`<<` merges mappings only.")
                merged = base | merged
        return merged | own


def _text(node: Node) -> str:
    """JSON writers escape an emoji as two halves, which the YAML parser leaves apart."""
    text: str = node.value
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _scalar(node: Node, path: KeyPath) -> Any:
    text = _text(node)
    if getattr(node, "style", None) or (str(node.tag).endswith(":str") and not _NUMBER.fullmatch(text)):
        return text
    word = text.lower()
    if word in _WORDS and (_WORDS[word] is None or not _names_a_row(path)):
        return _WORDS[word]
    number = _NUMBER.fullmatch(text)
    if not number or _names_a_row(path):
        return text
    return float(text) if any(number.groups()) else int(text)


def _names_a_row(path: KeyPath) -> bool:
    """A case's id or input is text even where it looks like a number: `1.10` is not `1.1`."""
    inside = path[1:] if path[:1] == ("cases",) else path
    if len(inside) < 2 or not isinstance(inside[0], int):
        return False
    return (len(inside) == 2 and inside[1] in _TEXT_KEYS) or (len(inside) == 3 and inside[1] == "tags")
