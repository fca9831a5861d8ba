"""`import logs`: an eval made from a log, with the log's answers as the variant `logged`."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.text import counted
from markscheme.importers.logs.collection import CaseCollection, SkippedRecords
from markscheme.importers.logs.eval_files import eval_files
from markscheme.importers.logs.records import read_records
from markscheme.spec.files import codec_name, reading, shown_path
from markscheme.spec.writing import write_new_files


@dataclass(frozen=True)
class LogImport:
    files: list[Path]
    records: int  # the spans of one trace are one record
    cases: int
    duplicates: int
    not_sampled: int
    answered_with_expected: int  # cases that had no answer, and got their expected one
    skipped: list[SkippedRecords]


def import_logs(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    sample: int | None = None,
    seed: int = 0,
    encoding: str = "utf-8",
) -> LogImport:
    """Write an eval into the folder `out`, from chat logs, a data set or spans. No file is ever overwritten."""
    path, folder = Path(file).absolute(), Path(out).absolute()
    if sample is not None and sample < 1:
        raise MarkschemeError(f"The sample is {sample}. It must be at least 1.")
    try:
        with closing(CaseCollection(seed)) as collection:
            _read(path, encoding, collection)
            skipped, found = list(collection.skipped.values()), collection.counts().cases
            if not found:
                causes = [describe_skipped(item) for item in skipped] or ["It is empty."]
                formats = "It should be JSON or JSON lines that hold chat messages, questions with answers, or spans."
                raise MarkschemeError("\n".join([f"{shown_path(path)} gives no case.", *causes, formats]))
            if sample is not None and sample < found:
                collection.keep_sample(sample)
            files, counts = write_new_files(folder, eval_files(collection)), collection.counts()
    except sqlite3.OperationalError as error:
        raise MarkschemeError(f"A temporary file cannot be written: {error}. Free some disk space.") from None
    return LogImport(
        files=files,
        records=collection.records,
        cases=counts.cases,
        duplicates=collection.duplicates,
        not_sampled=found - counts.cases,
        answered_with_expected=counts.answered_with_expected,
        skipped=skipped,
    )


def describe_skipped(item: SkippedRecords) -> str:
    lines = ", ".join(map(str, item.lines)) + (", …" if item.count > len(item.lines) > 1 else "")
    example = f" In the first, {item.example}." if item.example else ""
    where = f"line{'s' * (len(item.lines) > 1)} {lines}"
    return f"Skipped {counted(item.count, 'record')} ({where}): {item.reason}.{example}"


def _read(path: Path, encoding: str, collection: CaseCollection) -> None:
    codec = codec_name(encoding)
    try:
        with reading(path), path.open(encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
            collection.read(read_records(file, shown_path(path)))
    except UnicodeError:
        raise MarkschemeError(
            f"{shown_path(path)} is not text in the encoding {encoding}. If it is compressed, unpack it. "
            "If not, name its encoding, such as --encoding gb18030 or --encoding utf-16."
        ) from None
