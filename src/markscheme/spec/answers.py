"""A file of recorded answers, checked and set aside on disk so that any one can be had by id."""

import json
import tempfile
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import dumps
from markscheme.core.settings import DataFile, Invalid
from markscheme.core.text import counted, listed
from markscheme.core.values import Attempt, Case
from markscheme.models.services import Services
from markscheme.spec.row import ANSWERS, ShortRows, as_name, how_to_map
from markscheme.spec.rows import read_rows
from markscheme.variants.answer_records import AnswerRecord


class RecordedAnswers:
    def __init__(self, root: Path, source: DataFile, read: Collection[str] = ()) -> None:
        """`read` holds the names that the graders read."""
        self._name = source.file
        self._short_rows = ShortRows()
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object
        self._offsets: dict[tuple[str, int], int] = {}
        self._warnings: dict[str, str] = {}  # each with the first place that gave it
        try:
            self._read(root, source, read)
        except BaseException:
            self.close()
            raise

    def _read(self, root: Path, source: DataFile, read: Collection[str]) -> None:
        for row in read_rows(root, source, ANSWERS):
            try:
                self._short_rows.note(row, [key for key in row.missing if key in read and key in ANSWERS.keys])
                record = AnswerRecord.from_log(row.data, partial(self._warn, row.where))
                if record.id is None:
                    fix = how_to_map(source.file, "id")
                    raise Invalid((), f"the answer has no `id`, which names its case. If another key does: {fix}")
                key = as_name(row.data["id"], "id"), record.sample
                if key in self._offsets:
                    raise Invalid((), f"a second answer to `{key[0]}`. Number repeats with `sample`: 1, 2, ...")
            except Invalid as invalid:
                raise row.error(invalid) from None
            self._offsets[key] = self._spool.tell()
            self._spool.write(dumps(record.written()).encode() + b"\n")

    def _warn(self, where: str, warning: str) -> None:
        self._warnings.setdefault(warning, f"{where}: {warning}")

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        offset = self._offsets.get((case.id, sample))
        if offset is None:
            which = f"sample {sample} of " if sample > 1 else ""
            raise Pending("no_recorded_answer", f"{self._name} has no answer for {which}`{case.id}`.")
        self._spool.seek(offset)
        return AnswerRecord.read(json.loads(self._spool.readline())).attempt(sample)

    def mismatches(self, ids: Sequence[str], selected: Sequence[int], samples: int) -> list[str]:
        """What the file and the suite do not have in common."""
        known = set(ids)
        strays = list(dict.fromkeys(case for case, _ in self._offsets if case not in known))
        if strays and not any(case in known for case, _ in self._offsets):
            raise MarkschemeError(
                f"No answer in {self._name} matches a case. Its ids are {listed(strays, 3)}; "
                f"the cases' are {listed(list(ids), 3)}."
            )
        missing = [ids[at] for at in selected if any((ids[at], n + 1) not in self._offsets for n in range(samples))]
        beyond = sum(sample > samples for _, sample in self._offsets)
        notes = [
            self._short_rows.message and f"{self._short_rows.message} {ShortRows.FIX}",
            strays and f"{self._name} has answers that match no case: {listed(strays)}.",
            missing and f"{self._name} has no answer for {counted(len(missing), 'case')}: {listed(missing)}.",
            beyond
            and f"{self._name} has {counted(beyond, 'answer')} beyond sample {samples}. To use all, raise `samples.n`.",
        ]
        return [note for note in notes if isinstance(note, str)] + list(self._warnings.values())

    def close(self) -> None:
        self._spool.close()
