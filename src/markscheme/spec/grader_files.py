"""Saves a grader whose text is kept in `{file: ...}` includes. Such text is written to its file."""

import codecs
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest
from markscheme.core.settings import Invalid, KeyPath
from markscheme.core.text import listed
from markscheme.spec.edit import Conflict, file_version, replace_file, save_grader
from markscheme.spec.files import codec_name, reading, shown_path
from markscheme.spec.includes import with_files
from markscheme.spec.yaml_file import Document, read_yaml

Include = dict[str, str]
# Where other settings include the same file: change the file for `all`, or give this grader its `own` text.
Sharing = Literal["all", "own"]
_SAVING = threading.Lock()


class SharedFile(Conflict):
    """Saving would change other settings too, and the user has not said whether it should."""


def written_grader(document: Document, name: str) -> Any:
    """The grader as the eval file has it, with its includes not yet read. Empty if there is none."""
    return {key.strip(): value for key, value in _graders(document).items()}.get(name, {})


def included_settings(document: Document, name: str) -> dict[str, str]:
    """The file behind each of the grader's settings that is one include."""
    written = written_grader(document, name)
    return {key: value["file"] for key, value in written.items() if _is_include(value)} if _is_map(written) else {}


def graders_version(path: Path) -> str:
    """The eval file's version, then that of each file that its graders include."""
    version = file_version(path)
    names = dict.fromkeys(include["file"] for include in _includes(_graders(read_yaml(path))))
    return ".".join([version, *(_include_version(path, name) for name in names)])


def require_unchanged(path: Path, version: str, name: str) -> None:
    """Raises Conflict if the eval file, or a file that this grader includes, has changed since `version`."""
    own, *included = version.split(".")
    if own != file_version(path):
        raise _conflict(path)
    for include in _includes(written_grader(read_yaml(path), name)):
        if _include_version(path, include["file"]) not in included:
            raise _conflict(path.parent / include["file"])


def save_with_files(
    path: Path, version: str, name: str, changes: Mapping[str, Any], sharing: Sharing | None = None
) -> None:
    """As `save_grader`, at a `graders_version`. If one file cannot be written, the others are put back."""
    with _SAVING:
        require_unchanged(path, version, name)
        document = read_yaml(path)
        written = written_grader(document, name)
        inline: dict[str, Any] = {}
        contents = {}
        for key, value in changes.items():
            if _is_include(written.get(key)) and isinstance(value, str):
                file = path.parent / written[key]["file"]
                others = _others_including(document, path.parent, file, ("graders", name, key))
                if others and sharing is None:
                    raise SharedFile(
                        f"`{key}` is kept in {shown_path(file)}, which is also used by {listed(others)}. "
                        "Nothing was saved. Change it for all of them, or for this judge only?"
                    )
                if others and sharing == "own":
                    inline[key] = value
                else:
                    contents[file] = _encoded(file, value, written[key].get("encoding", "utf-8"), key)
            else:
                inline[key] = value if value is None else _with_includes(value, written.get(key), path.parent, key)
        originals = {}
        try:
            for file, data in contents.items():
                original = file.read_bytes()
                _write(file, data)
                originals[file] = original
            if inline:
                save_grader(path, version.partition(".")[0], name, inline)
        except MarkschemeError:
            for file, original in originals.items():
                _write(file, original)
            raise


def _others_including(document: Document, root: Path, file: Path, setting: KeyPath) -> list[str]:
    """The settings, apart from this one, whose text is kept in this file."""
    return [
        f"`{'.'.join(map(str, place))}`"
        for place, include in _placed_includes(document.value, ())
        if place != setting and (root / include["file"]).resolve() == file.resolve()
    ]


def _with_includes(value: Any, written: Any, root: Path, key: str) -> Any:
    """A list or mapping, with each include put back in place of its unchanged text."""
    includes = {with_files(include, root).strip(): include for include in _includes(written)}

    def restored(item: Any) -> Any:
        if isinstance(item, list):
            return [restored(part) for part in item]
        if isinstance(item, dict):
            return {name: restored(part) for name, part in item.items()}
        return includes.get(item.strip(), item) if isinstance(item, str) else item

    result = restored(value)
    for include in includes.values():
        if include not in _includes(result):
            raise Invalid((key,), f"part of it is kept in {include['file']}. Edit that file, or the eval file.")
    return result


def _encoded(file: Path, text: str, encoding: str, key: str) -> bytes:
    """With the file's own encoding, byte-order mark and line ends."""
    with reading(file):
        old = file.read_bytes()
    if "\x00" in text:
        raise Invalid((key,), f"it holds a NUL character, which {file.name} cannot keep.")
    codec = codec_name(encoding)
    newline = "\r\n" if "\r\n" in old.decode(codec, "replace") else "\n"
    try:
        data = text.replace("\r\n", "\n").replace("\n", newline).encode(codec)
    except UnicodeError:
        raise Invalid((key,), f"it cannot be written in {encoding}, which is the encoding of {file.name}.") from None
    return codecs.BOM_UTF8 + data if old.startswith(codecs.BOM_UTF8) and codec == "utf-8" else data


def _write(file: Path, data: bytes) -> None:
    replace_file(file, data, file_version(file))


def _conflict(file: Path) -> Conflict:
    return Conflict(f"{shown_path(file)} has changed since it was read, so nothing was saved.")


def _include_version(path: Path, name: str) -> str:
    file = path.parent / name
    return digest([name, file_version(file) if file.is_file() else None])[:12]


def _graders(document: Document) -> dict[str, Any]:
    graders = document.value.get("graders") if _is_map(document.value) else None
    return graders if isinstance(graders, dict) else {}


def _is_map(value: Any) -> bool:
    return isinstance(value, dict)


def _is_include(value: Any) -> bool:
    return _is_map(value) and isinstance(value.get("file"), str) and value.keys() <= {"file", "encoding"}


def _includes(value: Any) -> list[Include]:
    return [include for _, include in _placed_includes(value, ())]


def _placed_includes(value: Any, place: KeyPath) -> Iterator[tuple[KeyPath, Include]]:
    if _is_include(value):
        yield place, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _placed_includes(item, (*place, str(key).strip()))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _placed_includes(item, (*place, index))
