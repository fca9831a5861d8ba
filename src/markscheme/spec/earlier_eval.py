"""The eval as it was at a git revision. None of its code is imported in this process."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import Invalid
from markscheme.spec.config import FILE_NAMES, Config
from markscheme.spec.loaded_variants import LoadedVariant, Origin, at_revision, entries, load_entry
from markscheme.spec.python_eval import PythonDocument
from markscheme.spec.yaml_file import Document, read_yaml
from markscheme.usercode.checkouts import Checkouts
from markscheme.usercode.git import Repository
from markscheme.usercode.workers import Worker


@dataclass(frozen=True)
class EarlierEval:
    today: Config
    given: str  # the revision
    origin: Origin
    document: Document | None  # None if there was no such eval yet
    checkouts: Checkouts
    notes: tuple[str, ...] = ()

    @property
    def ref(self) -> str:
        """The revision in names and reports."""
        return self.given[:7] if re.fullmatch("[0-9a-f]{12,}", self.given) else self.given.removesuffix("...")

    @property
    def worker(self) -> Worker:
        return self.checkouts.worker(self.origin.checkout, self.origin.root)

    def variant(self, name: str) -> LoadedVariant | None:
        """None if it did not exist."""
        try:
            if not self.document or name not in (written := entries(self.document)):
                return None
            return load_entry(self.today, name, written[name], self.origin, self.checkouts)
        except Invalid as invalid:
            problem = f"The variant `{name}` cannot be run as it was in {self.origin.shown}: {invalid}"
            raise MarkschemeError(problem) from None


def earlier_eval(config: Config, ref: str, checkouts: Checkouts) -> EarlierEval:
    if config.document.in_python and config.path.suffix != ".py":
        raise MarkschemeError(
            "This Eval was made in a function or a notebook, so no git revision has an earlier version of it. "
            "Make it at the top level of a Python file that is committed, and import it from there."
        )
    origin = at_revision(config.root.resolve(), ref, checkouts)
    if not (path := _earlier_file(config.path, origin)):
        return EarlierEval(config, ref, origin, None, checkouts)
    origin = dataclasses.replace(origin, root=path.parent)
    try:
        document = _in_worker(path, config, origin, checkouts) if config.document.in_python else read_yaml(path)
        if document and not isinstance(document.value, dict):
            raise MarkschemeError("It is not a mapping.")
    except MarkschemeError as error:
        raise MarkschemeError(
            f"The eval cannot be read as it was in {origin.shown}. {origin.explained(error)}"
        ) from None
    return EarlierEval(config, ref, origin, document, checkouts)


def _in_worker(path: Path, config: Config, origin: Origin, checkouts: Checkouts) -> Document | None:
    worker = checkouts.worker(origin.checkout, origin.root)
    value = worker.set_up("markscheme.spec.python_file:earlier_document", str(path), config.name)
    return value and PythonDocument(path.name, value, None)


def _earlier_file(path: Path, origin: Origin) -> Path | None:
    checkout, then = origin.checkout, origin.root / path.name
    for file in [then, *(then.with_name(name) for name in FILE_NAMES if path.name in FILE_NAMES)]:
        if checkout.holds(file):
            return file
    if moved := Repository(checkout.today).earlier_path(checkout.version, then.relative_to(checkout.folder)):
        return checkout.folder / moved
    if then.exists():
        raise MarkschemeError(f"git ignores {path.name}, so no revision has it. Commit it.")
    return None
