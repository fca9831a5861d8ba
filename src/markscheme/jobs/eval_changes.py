"""What a change did to the eval itself since a git revision, and the eval under which that change is gated.

That eval is today's, with the cases and graders that the change deleted or edited, and the stricter of the two gates.
"""

import bisect
import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest
from markscheme.core.plan import EvalChanges, Gate
from markscheme.core.settings import DataFile
from markscheme.core.text import counted, listed
from markscheme.core.values import Judgment
from markscheme.execution.versions.loaded_variants import EarlierEval, entries
from markscheme.execution.versions.version import Origin
from markscheme.gate.stricter import stricter
from markscheme.graders import NamedGrader, Subject, make_grader
from markscheme.models.services import Services
from markscheme.spec.cases import CaseReader
from markscheme.spec.config import Config
from markscheme.spec.includes import with_files
from markscheme.spec.row import Row, as_name
from markscheme.spec.rows import case_rows
from markscheme.spec.suite import check_own_fields, check_variants
from markscheme.spec.yaml_file import Document
from markscheme.usercode import inspected
from markscheme.usercode.source import source_digest
from markscheme.variants import Variant

_SETTINGS = ("gate", "samples", "judge", "task", "conversation")
_OWN_GRADERS = ("graders", "must", "must_not", "states")
_NOT_GRADED = ("id", "tags", "group")


class _FileDigests:
    """Of one version. What git ignores, such as the caches that a test run leaves, does not count."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._contents = cache(self._read)

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self._origin.version.files)

    def of(self, names: list[str]) -> str:
        """`names` are files and folders, from the eval's folder."""
        return digest([self._contents(name) for name in names])

    def _read(self, name: str) -> dict[str, str]:
        top = self._origin.version.folder
        named = Path(os.path.relpath(self._origin.root / name, top)).as_posix()
        first = bisect.bisect_left(self._paths, f"{named}/")
        end = bisect.bisect_left(self._paths, f"{named}0")  # the character after the slash
        paths = [named] if named in self._origin.version.files else self._paths[first:end]
        return {path: hashlib.sha256((top / path).read_bytes()).hexdigest() for path in paths if (top / path).is_file()}


@dataclass(frozen=True)
class _Written:
    """One version of the eval, as it is written, with the text of the files that it names."""

    document: Document
    file: Callable[[str], Path]  # from its name in the eval
    with_files: Callable[[Any], Any]
    code: Callable[[str], str]  # the digest of a function, from its name
    scripts: Callable[[list[str]], str]  # the digest of the files and folders with these names

    def code_in(self, grader: Any) -> list[str | None]:
        """A digest of each function that it names as a check or a judge, and of a command's scripts and tests."""
        if isinstance(grader, list):
            return [found for item in grader for found in self.code_in(item)]
        if not isinstance(grader, dict):
            return []
        judge = grader.get("judge")
        model = str(judge.get("model") if isinstance(judge, dict) else judge)
        names = [str(grader.get("value"))] if grader.get("check") == "python" else []
        names += [model.removeprefix("python:")] if model.startswith("python:") else []
        try:
            own: list[str | None] = [self.code(name) for name in names]
        except MarkschemeError:
            own = [None]
        if grader.get("check") == "command":
            own.append(self.scripts(self._scripts_of(grader)))
        return own + self.code_in([grader.get("by"), grader.get("combine")])

    def _scripts_of(self, check: dict[str, Any]) -> list[str]:
        words = check.get("value")
        names = [str(word) for word in words] if isinstance(words, list) else []
        scripts = [name for name in names if not os.path.isabs(name) and os.path.isfile(self.file(name))]  # noqa: PTH113, PTH117
        return [*scripts, str(check["files"])] if check.get("files") else scripts

    def expanded(self, value: Any) -> Any:
        try:
            return self.with_files(value)
        except MarkschemeError:  # it named a file that was not there
            return value

    def rows(self) -> Iterator[tuple[str, Row]]:
        cases = self.document.value.get("cases")
        if not isinstance(cases, list):
            source = DataFile.read({"file": cases} if isinstance(cases, str) else cases)
            cases = source.model_copy(update={"file": str(self.file(source.file))})
        for row in case_rows(self.document, cases, Path()):
            data = {key: value for key, value in row.data.items() if value is not None}
            if "graders" in data:
                data |= self.expanded({"graders": data["graders"]})
            yield as_name(data.get("id"), "id"), dataclasses.replace(row, data=data)

    @cached_property
    def cases(self) -> dict[str, str]:
        """A digest of each, by id."""
        return {case: digest([_without(row.data, ["id"]), self.own_code(row.data)]) for case, row in self.rows()}

    def own_code(self, case: Mapping[str, Any]) -> list[str | None]:
        return self.code_in(list(_own_graders(case).values()))

    @cached_property
    def graders(self) -> dict[str, Any]:
        written = self.document.value.get("graders")
        return {name: self.expanded(item) for name, item in written.items()} if isinstance(written, dict) else {}

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict(_flat(self.expanded({key: self.document.value.get(key) for key in _SETTINGS})))


@dataclass(frozen=True)
class _EarlierGrader(NamedGrader):
    """A revision's grader."""

    origin: Origin | None = None  # the version whose code it runs, where that is not today's

    async def grade(self, subject: Subject, services: Services) -> list[Judgment]:
        with self.origin.running() if self.origin else contextlib.nullcontext():
            return await super().grade(subject, services)


@dataclass(frozen=True)
class _KeptGrader(_EarlierGrader):
    """One of the whole suite. It gives its metric and can find a red line, but today's graders decide who passes."""

    async def grade(self, subject: Subject, services: Services) -> list[Judgment]:
        judgments = await super().grade(subject, services)
        return [item if item.outcome == "pending" else dataclasses.replace(item, outcome=None) for item in judgments]


@dataclass
class ChangedEval:
    config: Config  # under which the change is gated
    changes: EvalChanges
    notes: list[str] = field(default_factory=list)


def changed_eval(earlier: EarlierEval, variants: Collection[Variant]) -> ChangedEval:
    """`variants` are all that will be run, on both sides."""
    today = earlier.today
    origin = earlier.origin
    result = ChangedEval(today, EvalChanges(ref=earlier.ref, given=earlier.given, cases=0))
    if not earlier.document:
        return result
    then = _Written(
        earlier.document,
        lambda name: origin.version.place(origin.root / name),
        origin.with_files,
        partial(origin.ask, source_digest),
        _FileDigests(origin).of,
    )
    now = _Written(
        today.document,
        today.root.joinpath,
        lambda value: with_files(value, today.root),
        cache(partial(inspected, source_digest, today.root)),
        _FileDigests(earlier.versions.here).of,
    )
    settings = {path: (was, value) for path, was, value in _differing(then.settings, now.settings)}
    if entries(earlier.document).keys() - today.variants.keys():
        settings["variants"] = list(entries(earlier.document)), list(today.variants)
    with_code = ({name: (item, side.code_in(item)) for name, item in side.graders.items()} for side in (then, now))
    graders = {name: _kind(was, value) for name, was, value in _differing(*with_code)}
    _update(result, settings=settings, graders=graders)
    _keep_graders(result, then, now, origin)
    _keep_gate(result, then, origin)
    new = now.cases
    try:
        old = then.cases
    except MarkschemeError as error:
        _update(result, unusable={"cases": origin.explained(error)})
        return result
    _update(
        result,
        cases=len(old),
        added=[case for case in new if case not in old],
        deleted=[case for case in old if case not in new],
        edited=[case for case in new if old.get(case, new[case]) != new[case]],
    )
    _keep_cases(result, then, now, origin, variants)
    return result


def _update(result: ChangedEval, unusable: Mapping[str, str] = {}, **changes: Any) -> None:
    result.changes = result.changes.model_copy(update=changes | {"unusable": result.changes.unusable | dict(unusable)})


def _keep_graders(result: ChangedEval, then: _Written, now: _Written, origin: Origin) -> None:
    config = result.config
    kept: dict[str, NamedGrader] = {}
    metrics: dict[str, str | None] = {}
    for name, written in then.graders.items():
        is_renamed = any(written == item for other, item in now.graders.items() if other not in then.graders)
        if name not in result.changes.graders or is_renamed:
            continue
        is_edited = name in config.graders
        kept_name = f"{name}@{result.changes.ref}" if is_edited else name
        try:
            has_other_code = then.code_in(written) != now.code_in(written)
            grader = _as_kept(_KeptGrader, written, kept_name, config, origin if has_other_code else None)
        except MarkschemeError as error:
            _update(result, unusable={f"metric:{name}": origin.explained(error)})
            continue
        if (
            is_edited and not grader.origin and grader.revision == config.graders[name].revision
        ):  # only its judge was changed
            continue
        kept[kept_name] = grader
        for metric in (*grader.measures, *grader.aggregates):
            metrics[metric] = metric.replace(kept_name, name, 1) if is_edited else None
    result.config = dataclasses.replace(config, graders=config.graders | kept)
    _update(result, kept_metrics=metrics)


def _as_kept(
    kind: type[_EarlierGrader], written: Any, name: str, config: Config, origin: Origin | None
) -> _EarlierGrader:
    """`origin` is given where the grader's code was edited or deleted."""
    if origin is None:
        made = make_grader(written, config.scope(name))
        return kind(made.scope, made.grader)
    origin.make_ready()
    with origin.running():
        made = make_grader(written, dataclasses.replace(config.scope(name), root=origin.root))
        kept = kind(made.scope, made.grader, origin)
        assert kept.revision  # it is worked out at its first use, which must be here
    return kept


def _keep_gate(result: ChangedEval, then: _Written, origin: Origin) -> None:
    config = result.config
    try:
        earlier = Gate.read(then.expanded(then.document.value.get("gate") or {}))
    except MarkschemeError as error:
        _update(result, unusable={"gate": origin.explained(error)})
        return
    known = {name for grader in config.graders.values() for name in (*grader.measures, *grader.aggregates)}
    gone = {name for name in earlier.metrics if name.partition(".")[0] in then.graders and name not in known}
    gate = stricter(config.gate, earlier.model_copy(update={"metrics": _without(earlier.metrics, gone)}))
    result.config = dataclasses.replace(config, gate=gate, kept_tags=frozenset(earlier.tag_rules))
    _update(result, accepted=earlier.accept, is_loosened=gate != config.gate)


def _keep_cases(
    result: ChangedEval, then: _Written, now: _Written, origin: Origin, variants: Collection[Variant]
) -> None:
    """A deleted case keeps its id. An edited one is kept beside today's, unless only tags or new fields differ."""
    changes = result.changes
    renamed = {now.cases[case] for case in changes.added}
    deleted = {case for case in changes.deleted if then.cases[case] not in renamed}
    edited = set(changes.edited)
    if not deleted and not edited:
        return
    today = {case: row.data for case, row in now.rows() if case in edited}
    graders: dict[str, dict[str, NamedGrader]] = {}
    config = dataclasses.replace(result.config, kept_graders=graders, kept_roots=dict.fromkeys(deleted, origin.root))
    reader = CaseReader(config)
    rows: list[Row] = []
    kept: dict[str, str | None] = {}
    unusable = []
    for case, row in then.rows():
        if case not in deleted and case not in edited:
            continue
        own = _own_graders(row.data)
        with_other_code = {name: item for name, item in own.items() if then.code_in(item) != now.code_in(item)}
        if case in deleted:
            kept_id = case
            data = row.data
        elif with_other_code or _asks_otherwise(row.data, today[case]):
            kept_id = f"{case}@{changes.ref}"
            data = _without(today[case], _OWN_GRADERS) | row.data | {"id": kept_id}
        else:
            continue
        row = dataclasses.replace(row, data=data)
        try:
            graders[kept_id] = {
                name: _as_kept(_EarlierGrader, item, name, config, origin) for name, item in with_other_code.items()
            }
            made = reader.read(row)
            check_own_fields(reader, made, row)
            with origin.running() if case in deleted else contextlib.nullcontext():
                check_variants(result.config, {str(at): item for at, item in enumerate(variants)}, made, row)
        except MarkschemeError:
            unusable.append(case)
            continue
        rows.append(row)
        kept[kept_id] = case if case in edited else None
    if unusable:
        cases = f"{counted(len(unusable), 'case')} of {changes.ref}"
        result.notes.append(f"{cases} cannot be run with today's variants and graders: {listed(unusable)}.")
    result.config = dataclasses.replace(config, kept_rows=tuple(rows))
    _update(result, kept_cases=kept)


def _own_graders(case: Mapping[str, Any]) -> dict[str, Any]:
    written = case.get("graders")
    return written if isinstance(written, dict) else {}


def _asks_otherwise(was: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    return any(now.get(key) != value for key, value in was.items() if key not in _NOT_GRADED)


def _without(data: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}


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
