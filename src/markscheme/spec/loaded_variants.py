"""Makes a variant ready to run, from today's files, another folder or a git revision."""

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, not_found
from markscheme.core.settings import Invalid
from markscheme.core.text import listed
from markscheme.spec.config import Config
from markscheme.spec.files import read_text, shown_path
from markscheme.spec.includes import with_files
from markscheme.spec.matrix import expand
from markscheme.spec.yaml_file import Document
from markscheme.usercode.checkouts import Checkout, Checkouts
from markscheme.usercode.git import Repository
from markscheme.usercode.workers import worker_of
from markscheme.variants import Variant, read_variant


@dataclass(frozen=True)
class Origin:
    """The version of the project that a variant's files and code come from."""

    checkout: Checkout
    root: Path  # the eval's folder in it
    shown: str  # as in `main (1a2b3c4)`

    def with_files(self, value: Any) -> Any:
        return with_files(value, self.root, read=lambda path, *rest: read_text(self.checkout.place(path), *rest))

    def explained(self, error: Exception | str) -> str:
        """A temporary copy's path means nothing to the reader."""
        text, folder = str(error), self.checkout.folder
        if not self.checkout.is_commit:
            return text
        return text.replace(f"{folder}{os.sep}", "").replace(str(folder), "the repository's top folder")


@dataclass(frozen=True)
class LoadedVariant:
    name: str
    variant: Variant  # its functions are named so that they run in the right process
    definition: dict[str, Any]
    root: Path
    origin: Origin | None = None
    notes: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()  # those that run in a worker process

    def code_not_in_origin(self) -> Iterator[str]:
        """A note on each function that has no other version, such as one of an installed package."""
        for function in self.functions:
            worker, name = worker_of(function), function.partition("@")[0]
            assert worker and self.origin
            file = worker.ask("markscheme.usercode.source:file_of", str(self.root), name)
            if file and not self.origin.checkout.holds(Path(file)):
                yield f"`{name}` is not among the files of {self.origin.shown}, so today's code was run for it."

    def prepare(self, config: Config) -> None:
        """Raises unless it can run. Until this is called, a worker process imports its code in the background."""
        try:
            self.variant.prepare(self.root)
        except Invalid as invalid:
            if not self.origin:
                raise config.document.error(invalid.under("variants", self.name)) from None
            cause = self.origin.explained(invalid.message)
            problem = f"The variant `{self.name}` cannot start as it is in {self.origin.shown}. {cause}"
            raise MarkschemeError(" ".join([problem, *self.notes])) from None


def load_variant(config: Config, name: str, checkouts: Checkouts) -> LoadedVariant:
    """As today's eval describes it."""
    if name not in config.variants:
        raise not_found("variant", name, config.variants)
    variant = config.variants[name]
    if variant.ref is None and variant.root is None:
        return LoadedVariant(name, variant, variant.definition(), config.root)
    try:
        return load_entry(config, name, entries(config.document)[name], None, checkouts)
    except Invalid as invalid:
        raise config.document.error(invalid.under("variants", name)) from None


def load_settings(config: Config, name: str, settings: dict[str, Any], checkouts: Checkouts) -> LoadedVariant:
    """A variant that is in no eval file. Its `{file: ...}` values have been read."""
    if settings.keys() & {"ref", "root"}:
        return load_entry(config, name, settings, None, checkouts)
    variant = read_variant(settings)
    return LoadedVariant(name, variant, variant.definition(), config.root)


def entries(document: Document) -> dict[str, Any]:
    """The variants as they are written, with one for each combination of a matrix."""
    written = document.value.get("variants")
    given = written.items() if isinstance(written, dict) else ()
    return {full: entry for name, data in given for full, entry in expand(name.strip(), data)}


def load_entry(config: Config, name: str, entry: Any, within: Origin | None, checkouts: Checkouts) -> LoadedVariant:
    """`within` is the revision whose eval holds the entry, if not today's. Raises Invalid."""
    origin = _origin(config, entry if isinstance(entry, dict) else {}, within, checkouts)
    try:
        written = read_variant(origin.with_files(entry))
    except Invalid as invalid:
        raise Invalid(invalid.path, f"in {origin.shown}: {origin.explained(invalid.message)}") from None
    checkout, notes, functions = origin.checkout, [], []

    def in_worker(function: str) -> str:
        functions.append(checkouts.worker(checkout, origin.root).function(function))
        return functions[-1]

    variant = written.from_other_files(in_worker)
    if (source := variant.answers_file) and checkout.is_commit and not checkout.holds(origin.root / source.file):
        raise Invalid((), f"{source.file} is not committed in {origin.shown}, so its earlier answers are not known.")
    if functions and (locks := checkout.changed_lock_files(config.root.resolve())):
        notes.append(
            f"{listed(locks)} changed since {origin.shown}. Both sides run with the packages that are installed "
            "now, so a change that comes from a package is not measured."
        )
    definition = written.definition() | ({"ref": checkout.version} if checkout.is_commit else {})
    return LoadedVariant(name, variant, definition, origin.root, origin, tuple(notes), tuple(functions))


def at_revision(folder: Path, ref: str, checkouts: Checkouts) -> Origin:
    """`folder` need not exist today."""
    repository = Repository.of(next(path for path in (folder, *folder.parents) if path.is_dir()))
    commit = repository.commit(ref)
    checkout = checkouts.of_commit(repository, commit)
    shown = commit[:7] if commit.startswith(ref) else f"{ref} ({commit[:7]})"
    return Origin(checkout, checkout.moved(folder), shown)


def _origin(config: Config, entry: dict[str, Any], within: Origin | None, checkouts: Checkouts) -> Origin:
    ref, root = entry.get("ref"), entry.get("root")
    folder = (config.root / str(root or ".")).resolve()
    if ref is not None:
        try:
            origin = at_revision(folder, str(ref), checkouts)
        except MarkschemeError as error:
            raise Invalid(("ref",), str(error)) from None
    elif within and (root is None or folder.is_relative_to(within.checkout.today)):
        origin = dataclasses.replace(within, root=(within.root / str(root or ".")).resolve())
    else:
        if not folder.is_dir():
            raise Invalid(("root",), f"there is no folder {shown_path(folder)}.")
        origin = Origin(checkouts.of_folder(config.root.resolve(), folder), folder, shown_path(folder))
    if not origin.root.is_dir():
        raise Invalid(("root" if root else "ref",), f"{origin.shown} has no folder {shown_path(folder)}.")
    return origin
