"""What was changed in the eval itself since a git revision: its cases, graders and settings, as they are written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest
from markscheme.core.plan import EvalChanges
from markscheme.core.settings import DataFile
from markscheme.execution.versions.loaded_variants import EarlierEval, entries
from markscheme.spec.case_rows import case_rows
from markscheme.spec.includes import with_files
from markscheme.spec.row import Row, as_name
from markscheme.spec.yaml_file import Document
from markscheme.usercode import inspected
from markscheme.usercode.source import source_digest

_SETTINGS = ("gate", "samples", "judge", "task", "conversation")


@dataclass(frozen=True)
class _Version:
    document: Document
    file: Callable[[str], Path]  # from its name in the eval
    with_files: Callable[[Any], Any]
    code: Callable[[str], str | None]  # the digest of a function, from its name

    def expanded(self, value: Any) -> Any:
        """With the text of the files that it names, and a digest of the functions."""
        try:
            return self._with_code(self.with_files(value))
        except MarkschemeError:  # it named a file that was not there
            return self._with_code(value)

    def _with_code(self, value: Any, key: str = "") -> Any:
        if key == "judge" and isinstance(value, str):
            value = {"model": value}
        if not isinstance(value, dict):
            return value
        result = {name: self._with_code(item, name) for name, item in value.items()}
        if value.get("check") == "python":
            result["code"] = self.code(str(value.get("value")))
        elif key == "judge" and (model := str(value.get("model"))).startswith("python:"):
            result["code"] = self.code(model.removeprefix("python:"))
        return result

    def cases(self) -> dict[str, str]:
        cases = {}
        for row in self._rows():
            data = {key: value for key, value in row.data.items() if value is not None and key != "id"}
            if "graders" in data:
                data |= self.expanded({"graders": data["graders"]})
            cases[as_name(row.data.get("id"), "id")] = digest(data)
        return cases

    def _rows(self) -> Iterator[Row]:
        if not isinstance(cases := self.document.value.get("cases"), list):
            source = DataFile.read({"file": cases} if isinstance(cases, str) else cases)
            cases = source.model_copy(update={"file": str(self.file(source.file))})
        return case_rows(self.document, cases, Path())

    def graders(self) -> dict[str, Any]:
        written = self.document.value.get("graders")
        named = written.items() if isinstance(written, dict) else ()
        return {name: self.expanded(grader) for name, grader in named}

    def settings(self) -> dict[str, Any]:
        return dict(_flat(self.expanded({key: self.document.value.get(key) for key in _SETTINGS})))


def eval_changes(earlier: EarlierEval) -> tuple[EvalChanges, list[str]]:
    """With a note on what could not be compared."""
    if not earlier.document:
        return EvalChanges(ref=earlier.ref, given=earlier.given, cases=0), []
    root, origin, notes = earlier.today.root, earlier.origin, []

    def code_then(function: str) -> str | None:
        try:
            return origin.ask(source_digest, function)
        except MarkschemeError:
            return None

    then = _Version(
        earlier.document, lambda name: origin.version.place(origin.root / name), origin.with_files, cache(code_then)
    )
    now = _Version(
        earlier.today.document,
        root.joinpath,
        lambda value: with_files(value, root),
        cache(lambda function: inspected(source_digest, root, function)),
    )
    new = now.cases()
    try:
        old = then.cases()
    except MarkschemeError as error:
        old = new
        notes.append(
            f"Changes to the cases are not listed, since those of {origin.shown} cannot be read: "
            f"{origin.explained(error)}"
        )
    settings = {path: (was, value) for path, was, value in _differing(then.settings(), now.settings())}
    if (names := entries(then.document)).keys() - earlier.today.variants.keys():
        settings["variants"] = list(names), list(earlier.today.variants)
    changes = EvalChanges(
        ref=earlier.ref,
        given=earlier.given,
        cases=len(old),
        added=[case for case in new if case not in old],
        deleted=[case for case in old if case not in new],
        edited=[case for case in new if old.get(case, new[case]) != new[case]],
        graders={name: _kind(was, value) for name, was, value in _differing(then.graders(), now.graders())},
        settings=settings,
    )
    return changes, notes


def _differing(then: dict[str, Any], now: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    return ((key, then.get(key), now.get(key)) for key in then | now if then.get(key) != now.get(key))


def _kind(was: Any, now: Any) -> Literal["added", "removed", "edited"]:
    return "added" if was is None else "removed" if now is None else "edited"


def _flat(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        if isinstance(item, dict) and (item or prefix == "gate.metrics."):  # naming a metric there makes it core
            yield from _flat(item, f"{prefix}{key}.") if item else [(prefix + key, item)]
        elif item != {}:
            yield prefix + key, item
