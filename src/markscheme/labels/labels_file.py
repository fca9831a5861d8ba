"""The eval's labels file: a line for each label, with the answer that it is about. Several clones append to it."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, nearest
from markscheme.core.jsontext import dumps
from markscheme.core.label import WITHDRAWN, Label, current_labels, whole_answer_meaning
from markscheme.core.pairs import OUTCOMES
from markscheme.core.settings import DataFile, Invalid
from markscheme.core.text import scrub
from markscheme.spec.files import reading, shown_path
from markscheme.spec.row import LABELS, Row, as_name
from markscheme.spec.rows import JSONL, read_rows
from markscheme.spec.writing import FileChanges, changing_files
from markscheme.spec.yaml_file import Document
from markscheme.store import labels as stored
from markscheme.store.database import Database


def labels_path(eval_file: Path, document: Document) -> Path | None:
    """Read apart from the rest, so that people can review while another part of the eval file is being fixed."""
    name = document.value.get("labels") if isinstance(document.value, dict) else None
    if name is None:
        return None
    if not isinstance(name, str) or not name.isprintable() or Path(name).suffix.lower() not in JSONL:
        advice = "To enter labels from another kind of file, use `markscheme review --labels FILE`."
        raise document.error(Invalid(("labels",), f"it should name a .jsonl file, such as labels.jsonl. {advice}"))
    return eval_file.parent / name


def as_word(value: Any) -> str:
    """A label as it was typed, which may be a number or a boolean."""
    return (str(value) if isinstance(value, bool) else as_name(value, "label")).lower()


def read_labels(path: Path, encoding: str = "utf-8") -> list[Label]:
    """The file need not exist yet."""
    if not path.exists():
        return []
    labels = []
    for row in read_rows(path.parent, DataFile(file=path.name, encoding=encoding), LABELS):
        try:
            labels.append(_label_in(row))
        except MarkschemeError as error:
            raise MarkschemeError(f"{row.where}: {error}") from None
    return labels


def _label_in(row: Row) -> Label:
    given = {key: value for key, value in row.data.items() if value is not None}
    if "answer" not in given and "label" in given:
        advice = "Move such rows to another file, and enter it with `markscheme review --labels FILE`."
        raise Invalid((), f"the row does not hold the `answer` that was labelled. {advice}")
    if "grader" not in given and ("revision" in given or nearest("grader", given, cutoff=0.8)):
        raise Invalid((), "the key `grader` is missing.")  # or it would be taken for a label of the whole answer
    given |= {key: as_name(given[key], key) for key in ("case", "grader") if key in given}
    given |= {key: scrub(given[key].strip()) for key in ("reviewer", "reason") if isinstance(given.get(key), str)}
    if "label" in given:
        given["label"] = as_word(given["label"])
    label = Label.read(given | {"where": row.where, "in_file": True})
    if label.other_answer is not None:
        if label.label not in (*OUTCOMES, WITHDRAWN) or label.input is None or label.grader is None:
            raise Invalid((), "a row with `other_answer` needs its `input`, `grader`, and the label win, tie or loss.")
    elif label.grader is None and label.label != WITHDRAWN:
        whole_answer_meaning(label.label)
    return label


def append_labels(changes: FileChanges, path: Path, labels: Iterable[Label]) -> None:
    """Also tells git to keep the lines of both sides in a merge."""
    attributes = path.with_name(".gitattributes")
    rule = f"{_attributes_pattern(path.name)} merge="
    with reading(attributes):
        has_rule = attributes.exists() and rule.encode() in attributes.read_bytes()
    if not has_rule:
        changes.append_lines(attributes, [f"{rule}union"])
    changes.append_lines(path, (_line(label, path) for label in labels))


def _line(label: Label, path: Path) -> str:
    line = dumps(label.written())
    if len(line) > limits.LINE_CHARS:
        raise MarkschemeError(
            f"A line of {shown_path(path)} would be over the limit of {limits.LINE_CHARS:,} characters."
        )
    return line


def _attributes_pattern(name: str) -> str:
    """A .gitattributes pattern for exactly this file."""
    pattern = "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name)
    return dumps(pattern) if re.search(r'[\s"]', pattern) else pattern


def _digest_of(path: Path) -> str:
    if not path.exists():
        return "no file"
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class EvalLabels:
    """The labels of one eval. They are read from the store, and written to it and to the labels file."""

    db: Database
    eval: str | None  # None where a store is opened with no eval file
    file: Path | None

    def all(self) -> list[Label]:
        return stored.all_labels(self.db, self.eval)

    def sync(self, check: Callable[[Sequence[Label]], None]) -> None:
        """Copy the file's changes into the store, as after a `git pull`. `check` may refuse the new lines."""
        if self.file is None or self.eval is None:
            return
        digest = _digest_of(self.file)
        if digest == stored.file_digest(self.db, self.eval):
            return
        in_file = {label.id: label for label in read_labels(self.file)}
        copied = stored.ids_in_file(self.db, self.eval)
        added = [label for id, label in in_file.items() if id not in copied]
        deleted = copied - in_file.keys()
        if added or deleted:
            check(added)
            stored.copy_file_changes(self.db, self.eval, added, deleted)
        self._note_digest(digest)

    def add(self, labels: Sequence[Label], eval: str, changes: FileChanges) -> list[Label]:
        """Commits them together with `changes`, all or none, and returns them as stored.

        `eval` is used where the store was opened with no eval file.
        """
        labels = [label.model_copy(update={"in_file": self.file is not None}) for label in labels]
        eval = self.eval or eval
        was_copied = self.file is not None and _digest_of(self.file) == stored.file_digest(self.db, eval)
        if self.file and labels:
            append_labels(changes, self.file, labels)
        with self.db.begin() as connection:
            stored.save_labels(self.db, connection, eval, labels)
            changes.commit()  # inside the transaction, so that a label that the file cannot take is not stored either
        if self.file and was_copied:  # or the whole file would be read again after each label
            self._note_digest(_digest_of(self.file))
        return labels

    def save_to_file(self) -> int:
        """Append the labels that count and that only the store has. Returns how many there were."""
        assert self.file, "the caller says how to add a labels file"
        by_question: dict[object, list[Label]] = {}
        for label in self.all():
            by_question.setdefault((label.identity, label.revision), []).append(label)
        new = [label for own in by_question.values() for label in current_labels(own) if not label.in_file]
        if new:
            with changing_files() as changes:
                append_labels(changes, self.file, sorted(new, key=lambda label: label.at or ""))
            self.sync(lambda added: None)
        return len(new)

    def _note_digest(self, digest: str) -> None:
        with suppress(MarkschemeError):  # a read-only store that has every line can still be read
            stored.save_file_digest(self.db, self.eval or "", digest)
