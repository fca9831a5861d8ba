"""Saves one grader into the eval file, keeping its comments, layout and line ends."""

import codecs
import contextlib
import hashlib
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from markscheme.core.errors import MarkschemeError
from markscheme.spec.config import load_config
from markscheme.spec.files import reading, shown_path
from markscheme.spec.suite import load_suite
from markscheme.spec.writing import changing_files
from markscheme.spec.yaml_edit import REMOVED, NotInText, splice
from markscheme.spec.yaml_file import Document, parse_yaml

_SAVING = threading.Lock()
Edits = list[tuple[tuple[str, ...], Any]]


class Conflict(MarkschemeError):
    """What was asked is sound, but something else has happened first."""


def file_version(path: Path) -> str:
    return _version(_bytes(path))


def require_yaml(document: Document, feature: str) -> None:
    if document.in_python:
        raise MarkschemeError(
            f"{feature} edits the eval file, so it needs an eval in YAML. This one is in Python: make the change there."
        )


def save_grader(path: Path, version: str, name: str, changes: Mapping[str, Any]) -> None:
    """Set these keys of the grader, which may be new; None removes a key. The others stay as they are written.

    Nothing is written unless the file is still at `version`, and would read back as exactly what was meant.
    """
    with _SAVING:
        data = _unchanged(path, version)
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        text, document = _with_grader(data.decode("utf-8-sig"), path, name, changes)
        load_suite(load_config(path, document))
        replace_file(path, mark + text.encode(), version)


def _with_grader(text: str, path: Path, name: str, changes: Mapping[str, Any]) -> tuple[str, Document]:
    before = load_config(path, _parse(text, file := shown_path(path))).document  # only a sound file is edited
    graders = before.value.get("graders") or {}
    old = graders.get(name)
    new = {key: value for key, value in {**(old or {}), **changes}.items() if value is not None or key not in changes}
    meant = before.value | {"graders": graders | {name: new}}
    whole: Edits = [(("graders", name), new) if graders else (("graders",), {name: new})]
    for edits in [list(_edits(("graders", name), old, new)), whole] if old else [whole]:
        for plain in (True, False):
            with contextlib.suppress(NotInText, YAMLError, MarkschemeError):
                edited = text
                for keys, value in edits:
                    edited = splice(edited, keys, value, plain)
                if (after := _parse(edited, file)).value == meant:
                    return edited, after
    raise MarkschemeError(
        f"{before.where(('graders', name))}: `{name}` cannot be saved without changing something else in the file. "
        "If another part shares it through an anchor (&), change it in your editor."
    )


def _edits(path: tuple[str, ...], old: Any, new: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The smallest changes, with removals last so that no mapping is ever empty."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys():
        for key in new:
            yield from _edits((*path, key), old.get(key, REMOVED), new[key])
        yield from (((*path, key), REMOVED) for key in old if key not in new)
    elif old != new:
        yield path, new


def _parse(text: str, file: str) -> Document:
    """As a run would read it from the disk."""
    return parse_yaml(text.replace("\r\n", "\n").replace("\r", "\n"), file)


def _bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _unchanged(path: Path, version: str) -> bytes:
    if _version(data := _bytes(path)) != version:
        raise Conflict(f"{shown_path(path)} has changed since it was read, so nothing was saved.")
    return data


def replace_file(path: Path, data: bytes, version: str) -> None:
    with changing_files() as changes:
        changes.write_bytes(path, data)
        _unchanged(path, version)  # checking a large suite takes long enough for an editor to save
