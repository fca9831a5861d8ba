"""Makes a variant ready to run, from today's eval or from the eval as it was at a git revision."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, not_found
from markscheme.core.settings import Invalid
from markscheme.execution.versions.git import Repository
from markscheme.execution.versions.version import Origin, Versions, can_be_imported
from markscheme.spec.config import FILE_NAMES, Config, Preparation
from markscheme.spec.files import shown_path
from markscheme.spec.matrix import expand
from markscheme.spec.python_eval import PythonDocument
from markscheme.spec.yaml_file import Document, read_yaml
from markscheme.usercode.callables import PREFIX, given
from markscheme.usercode.source import file_of
from markscheme.variants import Variant, read_variant


@dataclass(frozen=True)
class LoadedVariant:
    name: str
    variant: Variant
    definition: dict[str, Any]
    origin: Origin
    notes: list[str] = field(default_factory=list)  # complete once it is prepared

    @property
    def root(self) -> Path:
        return self.origin.root

    def begin(self) -> None:
        """Begins to import its code in the background. Load every variant of the comparison first."""
        if self.variant.runs_code:
            self.origin.make_ready()
        for function in self.variant.functions:
            self.origin.begin_import(function)

    def prepare(self, config: Config) -> None:
        """Raises unless it can run."""
        origin = self.origin
        self.begin()
        if self.variant.runs_code:
            self.notes[:] = origin.notes
        try:
            with origin.running():
                self.variant.prepare(self.root)
        except Invalid as invalid:
            cause = " ".join([origin.explained(invalid.message), *self.notes])
            if origin.version.source == origin.version.today and not origin.version.commit:
                raise config.document.error(Invalid(invalid.path, cause).under("variants", self.name)) from None
            raise MarkschemeError(
                f"The variant `{self.name}` cannot start as it is in {origin.shown}. {cause}"
            ) from None
        for function in self.variant.functions if origin.version.commit and origin.can_run else ():
            file = origin.ask(file_of, function)
            if file and not origin.version.holds(Path(file)):
                self.notes.append(
                    f"`{function}` is not among the files of {origin.shown}, so today's code was run for it."
                )


def load_variant(config: Config, name: str, versions: Versions) -> LoadedVariant:
    """As today's eval describes it."""
    if name not in config.variants:
        raise not_found("variant", name, config.variants)
    variant = config.variants[name]
    if variant.ref is None and variant.root is None:
        return _in_working_tree(config, name, variant, versions)
    try:
        return _load_entry(config, name, entries(config.document)[name], None, versions)
    except Invalid as invalid:
        raise config.document.error(invalid.under("variants", name)) from None


def load_settings(config: Config, name: str, settings: dict[str, Any], versions: Versions) -> LoadedVariant:
    """A variant that is in no eval file. Its `{file: ...}` values have been read."""
    if settings.keys() & {"ref", "root"}:
        return _load_entry(config, name, settings, None, versions)
    return _in_working_tree(config, name, read_variant(settings), versions)


def entries(document: Document) -> dict[str, Any]:
    """The variants as they are written, with one for each combination of a matrix."""
    written = document.value.get("variants")
    given = written.items() if isinstance(written, dict) else ()
    return {full: entry for name, data in given for full, entry in expand(name.strip(), data)}


def _in_working_tree(config: Config, name: str, variant: Variant, versions: Versions) -> LoadedVariant:
    definition = variant.definition()
    document = config.document
    if isinstance(document, PythonDocument) and document.was_imported:
        versions.here.eval = config.path, config.name
    has_commit = versions.origins_at_commits() or any(item.ref and item.runs_code for item in config.variants.values())
    if not variant.runs_code or not (has_commit or config.preparation.setup):
        return LoadedVariant(name, variant, definition, versions.here)
    origin = _prepared_as(versions.in_folder(versions.root, copied=True), config.preparation, config)
    if _has_file(config):
        origin.eval = origin.root / config.path.name, config.name
    elif document.in_python:
        variant = read_variant(_by_import_names(name, variant.written()))
    return LoadedVariant(name, variant, definition, origin)


def _has_file(config: Config) -> bool:
    """Whether it is a Python eval that importing its file makes."""
    return config.document.in_python and config.path.suffix == ".py"


def _prepared_as(origin: Origin, preparation: Preparation, config: Config) -> Origin:
    """The first eval to ask decides the setup."""
    origin.setup = origin.setup or preparation.setup
    folder = origin.version.source / origin.root.relative_to(origin.version.folder)
    origin.share(config.root.resolve() if origin.version.commit else folder, preparation.shared)
    return origin


def _load_entry(config: Config, name: str, entry: Any, within: Origin | None, versions: Versions) -> LoadedVariant:
    """`within` is the revision whose eval holds the entry, if not today's. Raises Invalid."""
    origin = _origin(config, entry if isinstance(entry, dict) else {}, within, versions)
    try:
        variant = read_variant(origin.with_files(entry))
    except Invalid as invalid:
        raise Invalid(invalid.path, f"in {origin.shown}: {origin.explained(invalid.message)}") from None
    if not variant.has_versions:  # today's system would be compared with itself
        raise Invalid(
            (),
            f"`{variant.answered_by}` is not run from the project's files, so its earlier version cannot be started. "
            "Run the old version yourself and add it as a second variant. Or save it once with "
            "`run --save-baseline FILE`, and compare with `--baseline FILE`.",
        )
    commit = origin.version.commit
    answers = variant.answers_file
    if answers and commit and not origin.version.holds(origin.root / answers.file):
        raise Invalid((), f"{answers.file} is not committed in {origin.shown}, so its earlier answers are not known.")
    return LoadedVariant(name, variant, variant.definition() | ({"ref": commit} if commit else {}), origin)


def _origin(config: Config, entry: dict[str, Any], within: Origin | None, versions: Versions) -> Origin:
    ref = entry.get("ref")
    root = entry.get("root")
    folder = (config.root / str(root or ".")).resolve()
    if ref is not None:
        try:
            origin = versions.at_revision(folder, str(ref))
        except MarkschemeError as error:
            raise Invalid(("ref",), str(error)) from None
    elif within and root is None:
        return within
    elif within and folder.is_relative_to(within.version.today):
        origin = versions.origin(within.version, (within.root / str(root)).resolve())
    elif folder.is_dir():
        origin = versions.in_folder(folder, copied=bool(config.preparation.setup))
    else:
        raise Invalid(("root",), f"there is no folder {shown_path(folder)}.")
    if origin.version.commit and not origin.root.is_dir():
        raise Invalid(("root" if root else "ref",), f"{origin.shown} has no folder {shown_path(folder)}.")
    return _prepared_as(origin, config.preparation, config)


def _by_import_names(variant: str, value: Any) -> Any:
    """With each callable of an `Eval` named so that another process can import its own version of it."""
    if isinstance(value, dict):
        return {key: _by_import_names(variant, item) for key, item in value.items()}
    if not isinstance(value, str) or not value.removeprefix("python:").startswith(PREFIX):
        return value
    place = value.removeprefix("python:")
    found = given(place)
    assert found
    module = getattr(found.function, "__module__", None) or ""
    function = getattr(found.function, "__name__", "")
    name = f"{module}:{function}"
    if not can_be_imported(name) or getattr(sys.modules.get(module), function, None) is not found.function:
        raise MarkschemeError(
            f"The variant `{variant}` cannot be run from a copy of the project, since its function has no name by "
            "which to import it. Define the function, or the whole Eval, at the top level of a Python file."
        )
    return value.replace(place, name)


@dataclass(frozen=True)
class EarlierEval:
    """None of its code is imported in this process."""

    today: Config
    given: str  # the revision
    origin: Origin
    document: Document | None  # None if there was no such eval yet, or it is in no file
    entries: dict[str, Any]
    versions: Versions
    notes: tuple[str, ...] = ()

    @property
    def ref(self) -> str:
        """The revision in names and reports."""
        return self.given[:7] if re.fullmatch("[0-9a-f]{12,}", self.given) else self.given.removesuffix("...")

    def variant(self, name: str) -> LoadedVariant | None:
        """None if it did not exist."""
        if name not in self.entries:
            return None
        try:
            entry = self.entries[name] if self.document else _as_earlier_entry(name, self.entries[name])
            return _load_entry(self.today, name, entry, self.origin, self.versions)
        except Invalid as invalid:
            problem = f"The variant `{name}` cannot be run as it was in {self.origin.shown}: {invalid}"
            raise MarkschemeError(problem) from None


def _as_earlier_entry(name: str, entry: Any) -> Any:
    """For an Eval that a function made: the variant is today's, and the code that it names is the revision's."""
    if isinstance(entry, dict) and "model" in entry:
        raise Invalid(
            (),
            "this Eval was made in a function or a notebook, so its earlier model and prompts are not known. "
            "Make it at the top level of a Python file that is committed.",
        )
    return _by_import_names(name, entry)


def earlier_eval(config: Config, ref: str, versions: Versions) -> EarlierEval:
    origin = versions.at_revision(versions.root, ref)
    if config.document.in_python and not _has_file(config):
        note = f"This Eval is made in a function, so only the code that it calls is taken from {origin.shown}."
        _prepared_as(origin, config.preparation, config)
        return EarlierEval(config, ref, origin, None, entries(config.document), versions, (note,))
    path = _earlier_file(config.path, origin)
    if not path:
        return EarlierEval(config, ref, origin, None, {}, versions)
    origin = versions.origin(origin.version, path.parent)
    try:
        document = _read(path, config, origin)
        written = entries(document) if document else {}
    except MarkschemeError as error:
        problem = f"The eval cannot be read as it was in {origin.shown}. {origin.explained(error)}"
        raise MarkschemeError(problem) from None
    return EarlierEval(config, ref, origin, document, written, versions)


def _read(path: Path, config: Config, origin: Origin) -> Document | None:
    """Also tells the origin how it is prepared: with its own `setup`, and what either eval shares."""
    if config.document.in_python:  # importing it may need what `setup` builds, so its own cannot be read first
        origin.setup_may_fail = True
        _prepared_as(origin, config.preparation, config)
        origin.eval = path, config.name
        value = origin.read_eval()
        if value and value.get("setup") and origin.setup_failure:
            origin.set_up_again(value["setup"])
            value = origin.read_eval()
        return PythonDocument(path.name, value, None) if value else None
    document = read_yaml(path)
    if not isinstance(document.value, dict):
        raise MarkschemeError("It is not a mapping.")
    own = Preparation.read({key: document.value[key] for key in Preparation.model_fields if document.value.get(key)})
    origin.setup_may_fail = not own.setup
    _prepared_as(origin, own, config)
    _prepared_as(origin, config.preparation, config)
    return document


def _earlier_file(path: Path, origin: Origin) -> Path | None:
    version = origin.version
    then = origin.root / path.name
    for file in [then, *(then.with_name(name) for name in FILE_NAMES if path.name in FILE_NAMES)]:
        if version.holds(file):
            return file
    inner = then.relative_to(version.folder)
    if any(Path(ignored) in (inner, *inner.parents) for ignored in version.ignored):
        raise MarkschemeError(f"git ignores {path.name}, so no revision has it. Commit it.")
    moved = Repository(version.today).earlier_path(version.id, inner)
    return version.folder / moved if moved else None
