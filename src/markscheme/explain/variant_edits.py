"""Splits the difference between two variants' settings into edits that can be applied in any combination."""

import re
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.explain.text_edits import Piece, pieces

Path = tuple[str, ...]

# These change together, so that no mixed variant sends one server's key or model name to another server.
_SERVER = ("model", "url", "base_url", "api_key_env", "headers", "price")
_TEXTS = {"system": "", "prompt": "{{input}}", "description": ""}  # with what is used where one is not set
_VARIABLE = re.compile(r"\{\{-?\s*(\w+)")


@dataclass(frozen=True)
class Change:
    """One setting's new value, or one piece of a text. None is a setting that is not given."""

    path: Path
    old: Any
    new: Any
    piece: int | None = None
    paragraph: int | None = None

    def __str__(self) -> str:
        key = ".".join(self.path)
        if self.piece is None:
            old, new = ("unset" if value is None else as_text(value) for value in (self.old, self.new))
            return f"{key}: {old} → {new}"
        old, new = self.old.strip(), self.new.strip()
        if old and new:
            return f'{key}: changed "{old}" to "{new}"'
        return f'{key}: added "{new}"' if new else f'{key}: removed "{old}"' if old else f"{key}: changed white space"


class VariantEdits:
    """`edits` lead from the old settings to the new ones. Each is a list of changes that cannot be made apart."""

    def __init__(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        self._old = old
        self._texts: dict[Path, list[Piece]] = {}
        self.edits = _with_moves_joined(list(self._differences(old, new, ())))

    def _differences(self, old: Mapping[str, Any], new: Mapping[str, Any], path: Path) -> Iterator[list[Change]]:
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        if server := [key for key in changed if key in _SERVER]:
            yield [Change((*path, key), old.get(key), new.get(key)) for key in server]
        for key in (key for key in changed if key not in server):
            was, now, here = old.get(key), new.get(key), (*path, key)
            if key in _TEXTS and isinstance(was or "", str) and isinstance(now or "", str):
                self._texts[here] = found = pieces(was or _TEXTS[key], now or _TEXTS[key])
                changes = (Change(here, item.old, item.new, at, item.paragraph) for at, item in enumerate(found))
                yield from ([change] for change in changes if change.old != change.new)
            elif key == "params" and not path:  # each parameter is one edit, whatever it holds
                was, now = was or {}, now or {}
                names = [name for name in {**was, **now} if was.get(name) != now.get(name)]
                yield from ([Change((key, name), was.get(name), now.get(name))] for name in names)
            elif isinstance(was, dict) and isinstance(now, dict):
                yield from self._differences(was, now, here)
            else:
                yield [Change(here, was, now)]

    def applied(self, edits: Collection[int]) -> dict[str, Any]:
        """The old settings with these edits made."""
        settings, changes = deepcopy(dict(self._old)), [change for at in edits for change in self.edits[at]]
        values = {change.path: change.new for change in changes}
        for path in values.keys() & self._texts.keys():
            taken = {change.piece for change in changes if change.path == path}
            text = "".join(item.new if at in taken else item.old for at, item in enumerate(self._texts[path]))
            values[path] = text or None
        for (*parents, key), value in values.items():
            inner = settings
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner.pop(key, None) if value is None else inner.update({key: value})
        return settings

    def paragraph_of(self, edit: int) -> list[int]:
        """The edits in the same paragraph as this one, itself included."""
        places = [{(c.path, c.paragraph) for c in changes if c.piece is not None} for changes in self.edits]
        return [at for at, place in enumerate(places) if at == edit or place & places[edit]]

    def describe(self, edits: Collection[int]) -> str:
        return "; ".join(str(change) for at in sorted(edits) for change in self.edits[at])


def _with_moves_joined(edits: list[list[Change]]) -> list[list[Change]]:
    """A sentence or a template variable that leaves one place and arrives at another makes one edit, not two."""
    leaving, arriving = dict[str, list[int]](), dict[str, list[int]]()
    for at, (change, *_) in enumerate(edits):
        if change.piece is not None:
            old, new = _contents(change.old), _contents(change.new)
            for contents, places in ((old - new, leaving), (new - old, arriving)):
                for content in contents:
                    places.setdefault(content, []).append(at)
    group = list(range(len(edits)))
    for content in leaving.keys() & arriving.keys():
        joined = {group[at] for at in (*leaving[content], *arriving[content])}
        group = [min(joined) if label in joined else label for label in group]
    merged: dict[int, list[Change]] = {}
    for label, changes in zip(group, edits, strict=True):
        merged.setdefault(label, []).extend(changes)
    return list(merged.values())


def _contents(text: str) -> set[str]:
    return {text.strip(), *("{{" + name for name in _VARIABLE.findall(text))} - {""}
