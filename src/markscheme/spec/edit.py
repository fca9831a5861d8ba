"""Saves graders, settings and cases' tags into the user's files, keeping their comments, layout and line ends."""

import codecs
import contextlib
import copy
import hashlib
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import loads
from markscheme.core.settings import DataFile
from markscheme.spec.append import json_line
from markscheme.spec.cases import CaseReader
from markscheme.spec.config import Config, load_config
from markscheme.spec.files import codec_name, reading, shown_path
from markscheme.spec.row import CASES, column_names
from markscheme.spec.rows import JSONL
from markscheme.spec.suite import load_suite
from markscheme.spec.writing import FileChanges, changing_files
from markscheme.spec.yaml_edit import REMOVED, NotInText, splice, splice_items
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
        text, document = _with_grader(data.decode("utf-8-sig"), path, name, changes)
        load_suite(load_config(path, document))
        replace_file(path, _encoded_like(data, text), version)


def with_setting(path: Path, key: str, value: str) -> bytes:
    """The eval file with one more key at its top."""
    data = _bytes(path)
    return _encoded_like(data, splice(data.decode("utf-8-sig"), (key,), value))


def change_eval(
    changes: FileChanges, config: Config, version: str, graders: Mapping[str, Any], tags: Mapping[str, Sequence[str]]
) -> tuple[Config, str | None]:
    """Adds graders, and tags by case id. Returns the eval with those graders, and the reason if no tag was added."""
    data = _unchanged(config.path, version)
    text = data.decode("utf-8-sig")
    for name, settings in graders.items():
        text, _ = _with_grader(text, config.path, name, settings)
    new_tags = {
        position: list(dict.fromkeys([*case.tags, *tags[case.id]]))
        for position, (case, _) in enumerate(CaseReader(config).cases())
        if not set(tags.get(case.id, ())) <= set(case.tags)
    }
    untagged = None
    try:
        if new_tags and isinstance(config.cases, DataFile):
            _tag_in_file(changes, config.root, config.cases, new_tags)
        elif new_tags:
            text = _tagged_yaml(text, ("cases",), "tags", new_tags)
    except (NotInText, YAMLError, UnicodeError):
        untagged = "The cases were not tagged, as that needs them in JSON lines, or in YAML with no shared parts."
    changes.write_bytes(config.path, _encoded_like(data, text))
    return load_config(config.path, _parse(text, shown_path(config.path))), untagged


def _tag_in_file(changes: FileChanges, root: Path, source: DataFile, tags: Mapping[int, list[str]]) -> None:
    path = root / source.file
    if path.suffix.lower() not in (*JSONL, ".json", ".yaml", ".yml"):
        raise NotInText
    codec = codec_name(source.encoding)
    key = column_names(source, CASES).get("tags", "tags")
    text = _bytes(path).decode(codec)
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(mark)
    if path.suffix.lower() in JSONL:
        pieces = re.split(r"(\r\n?|\n)", text)
        rows = [place for place, piece in enumerate(pieces) if piece.removeprefix("\ufeff").strip()]
        for position, own in tags.items():
            pieces[rows[position]] = json_line(loads(pieces[rows[position]].removeprefix("\ufeff")) | {key: own}, codec)
        text = "".join(pieces)
    else:
        text = _tagged_yaml(text, (), key, tags)
    changes.write_bytes(path, (mark + text).encode(codec))


def _tagged_yaml(text: str, path: tuple[str, ...], key: str, tags: Mapping[int, list[str]]) -> str:
    """Raises NotInText unless it reads back as exactly what was meant."""
    meant = copy.deepcopy(_parse(text, "").value)
    cases = meant[path[0]] if path else meant
    for position, own in tags.items():
        cases[position] = cases[position] | {key: own}
    edited = splice_items(text, path, key, tags)
    with contextlib.suppress(MarkschemeError):
        if _parse(edited, "").value == meant:
            return edited
    raise NotInText


def _encoded_like(data: bytes, text: str) -> bytes:
    return (codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b"") + text.encode()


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
                after = _parse(edited, file)
                if after.value == meant:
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
    data = _bytes(path)
    if _version(data) != version:
        raise Conflict(f"{shown_path(path)} has changed since it was read, so nothing was saved.")
    return data


def replace_file(path: Path, data: bytes, version: str) -> None:
    with changing_files() as changes:
        changes.write_bytes(path, data)
        _unchanged(path, version)  # checking a large suite takes long enough for an editor to save
