"""Reads a promptfoo config and the files that it names, and keeps the list of what could not be converted."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import loads
from markscheme.core.settings import KeyPath
from markscheme.spec.files import read_text, shown_path
from markscheme.spec.yaml_file import Document, read_yaml

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
CODE_SUFFIXES = (".py", ".js", ".cjs", ".mjs", ".ts", ".mts", ".cts", ".rb", ".go")


class CannotConvert(Exception):
    """The message says what it is and what to do."""


@dataclass(frozen=True)
class Remark:
    where: str  # `file:line`
    message: str


@dataclass(frozen=True)
class CodeFile:
    path: Path
    function: str  # empty where none is named

    @property
    def is_python(self) -> bool:
        return self.path.suffix == ".py"


@dataclass(frozen=True)
class Node:
    """A value with the place where it was written."""

    value: Any
    file: Path
    document: Document
    path: KeyPath = ()

    @property
    def where(self) -> str:
        return self.document.where(self.path) if self.document.node else self.document.name

    def child(self, key: str | int) -> "Node":
        value = (
            self.value.get(key) if isinstance(self.value, dict) else self.value[key] if isinstance(key, int) else None
        )
        return Node(value, self.file, self.document, (*self.path, key))

    def items(self) -> list["Node"]:
        """A list's items. Any other value is a list of one."""
        if isinstance(self.value, list):
            return [self.child(index) for index in range(len(self.value))]
        return [] if self.value is None else [self]

    def holding(self, value: Any) -> "Node":
        return Node(value, self.file, self.document, self.path)


@dataclass
class Source:
    folder: Path
    remarks: dict[Remark, None] = field(default_factory=dict)
    referenced: set[str] = field(default_factory=set)  # the top-level keys that a `$ref` leads into
    _documents: dict[Path, Document] = field(default_factory=dict)
    _values: int = 0

    def remark(self, node: Node, message: str) -> None:
        self.remarks[Remark(node.where, message)] = None

    def remark_on_others(self, node: Node, known: set[str], noun: str) -> None:
        for key in node.value if isinstance(node.value, dict) else ():
            if key not in known and node.value[key] not in (None, "", [], {}):
                self.remark(node.child(key), f"The {noun} `{key}` was left out. If it affects results, add it by hand.")

    def read(self, file: Path) -> Node:
        """A YAML or JSON file, with each `$ref` replaced by what it points to."""
        document = self._document(file)
        return Node(self._resolved(document.value, file, 0), file, document)

    def _document(self, file: Path) -> Document:
        if file not in self._documents:
            self._documents[file] = read_yaml(file)
        return self._documents[file]

    def _resolved(self, value: Any, file: Path, depth: int) -> Any:
        self._values += 1
        if depth > limits.NESTING or self._values > limits.IMPORTED_VALUES:
            raise MarkschemeError(f"{shown_path(file)}: its `$ref`s lead in a circle, or expand past the limit.")
        if isinstance(value, list):
            return [self._resolved(item, file, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        rest = {key: self._resolved(item, file, depth + 1) for key, item in value.items()}
        if not isinstance(value.get("$ref"), str) or not (target := self._target(value["$ref"], file)):
            return rest  # a JSON schema's own `$ref` points inside that schema
        found = self._resolved(*target, depth + 1)
        return found | {key: item for key, item in rest.items() if key != "$ref"} if isinstance(found, dict) else found

    def _target(self, reference: str, file: Path) -> tuple[Any, Path] | None:
        name, _, pointer = reference.removeprefix(FILE).partition("#")
        if "://" in name:
            return None
        file = file.parent / name if name else file
        value = self._document(file).value
        keys = [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/") if key]
        try:
            for key in keys:
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
        self.referenced.update(keys[:1])
        return value, file

    def files(self, node: Node, name: str) -> list[Path]:
        """Those that a path or a pattern names, from the config's folder or else from the file that holds it."""
        for folder in (self.folder, node.file.parent):
            names = glob.glob(name.removeprefix(FILE), root_dir=folder, recursive=True)  # noqa: PTH207 - may be absolute
            found = sorted(folder / item for item in names if (folder / item).is_file())
            if found:
                return found
        raise CannotConvert(f"There is no file {name.removeprefix(FILE)}. Restore it and import again.")

    def code_file(self, node: Node, name: str) -> CodeFile:
        """Of `file://checks.py:has_total`."""
        path, function = file_and_function(name)
        if path.endswith((".rb", ".go")):
            raise CannotConvert(f"{path} is not Python, JavaScript or TypeScript. Call it from a `command`.")
        return CodeFile(self.files(node, path)[0], function)

    def text(self, file: Path) -> str:
        if file.name.startswith(".env"):
            raise CannotConvert(f"{file.name} may hold keys, so it was not copied.")
        try:
            return read_text(file, limits.DOCUMENT_BYTES)
        except MarkschemeError:
            raise CannotConvert(f"{file.name} is not UTF-8 text. Add it to the eval by hand.") from None

    def loaded(self, node: Node) -> Any:
        """The value, or for `file://` the file's data or trimmed text."""
        if not is_file(node.value):
            return node.value
        if is_code(node.value):
            raise CannotConvert(f"{node.value} is a script, which importing does not run. Write its result here.")
        file = self.files(node, node.value)[0]
        return self.read(file).value if file.suffix in DATA_SUFFIXES else self.text(file).strip()

    def each(self, node: Node) -> Iterator[Node]:
        """The items of a list, with those of each YAML, JSON or JSONL file that it names."""
        for item in node.items():
            if not (
                isinstance(item.value, str)
                and item.value.endswith((*DATA_SUFFIXES, ".jsonl"))
                and " " not in item.value
            ):
                yield item
                continue
            try:
                for file in self.files(item, item.value):
                    yield from self._lines(file) if file.suffix == ".jsonl" else self.read(file).items()
            except CannotConvert as error:
                self.remark(item, str(error))

    def _lines(self, file: Path) -> Iterator[Node]:
        for number, line in enumerate(self.text(file).split("\n"), 1):
            try:
                if line.strip():
                    yield row_node(loads(line), file, number)
            except ValueError as error:
                raise MarkschemeError(f"{shown_path(file)}:{number}: this is not valid JSON: {error}.") from None


def row_node(value: Any, file: Path, line: int) -> Node:
    return Node(value, file, Document(f"{shown_path(file)}:{line}", value, None))


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def file_and_function(name: str) -> tuple[str, str]:
    """Of `file://checks.py:has_total`."""
    path, colon, function = name.removeprefix(FILE).rpartition(":")
    return (path, function) if colon and path.endswith(CODE_SUFFIXES) else (name.removeprefix(FILE), "")


def is_code(name: str) -> bool:
    return file_and_function(name)[0].endswith(CODE_SUFFIXES)


def mapping(node: Node) -> dict[str, Any]:
    if not isinstance(node.value, dict | None):
        raise MarkschemeError(f"{node.where}: `{node.path[-1] if node.path else 'it'}` should be a mapping.")
    return node.value or {}
