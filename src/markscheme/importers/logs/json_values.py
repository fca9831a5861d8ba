"""The JSON values in a log, one at a time, however large the file is."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import load_at, loads
from markscheme.core.traces.chat import is_message
from markscheme.spec.files import codec_name, reading, shown_path

_CHUNK = 1 << 16
_GAP = re.compile(r"[\s,\ufeff]*")
_LONGEST_TOKEN = 16  # an error this near the end of what was read may only mean that there is more to read


@dataclass(frozen=True)
class LogRecord:
    line: int
    value: Any = None
    fault: str | None = None  # why there is no value


def records_in(path: Path, encoding: str) -> Iterator[LogRecord]:
    codec = codec_name(encoding)
    try:
        with reading(path), path.open(encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
            yield from _records(file, shown_path(path))
    except UnicodeError:
        raise MarkschemeError(
            f"{shown_path(path)} is not text in the encoding {encoding}. If it is compressed, unpack it. "
            "If not, name its encoding, such as --encoding gb18030 or --encoding utf-16."
        ) from None


def _records(file: TextIO, name: str) -> Iterator[LogRecord]:
    """JSON lines, unless the name ends in .json or the first value is printed over several lines."""
    head = file.read(_CHUNK)
    file.seek(0)
    is_document = name.lower().endswith(".json") or re.match(r"\s*(?:\[\s*\{|[\[{])[ \t]*\n", head)
    return _DocumentReader(file, name).records() if is_document else _lines(file)


def _lines(file: TextIO) -> Iterator[LogRecord]:
    for number, line in enumerate(iter(lambda: file.readline(limits.LINE_CHARS + 1), ""), 1):
        if len(line) > limits.LINE_CHARS and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = file.readline(_CHUNK)
            yield LogRecord(number, fault=f"the line is over the limit of {limits.LINE_CHARS:,} characters")
        elif text := line.removeprefix("\ufeff").strip():
            try:
                yield LogRecord(number, loads(text))
            except ValueError:
                yield LogRecord(number, fault="it is not valid JSON")


class _DocumentReader:
    """Reads values that follow one another, as a console exporter prints them, and the items of lists."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file = file
        self._name = name
        self._text = ""
        self._at = 0
        self._line = 1

    def records(self) -> Iterator[LogRecord]:
        while start := self._peek():
            if start != "[":
                yield self._record()
                continue
            self._advance(self._at + 1)
            messages: list[LogRecord] = []  # a list of messages is one conversation
            while self._peek() != "]":
                record = self._record()
                if messages or is_message(record.value):
                    messages.append(record)
                else:
                    yield record
            self._advance(self._at + 1)
            if messages:
                yield LogRecord(messages[0].line, [message.value for message in messages])

    def _peek(self) -> str:
        """The next character that is not space or a comma. Empty at the end of the file."""
        while True:
            gap = _GAP.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _record(self) -> LogRecord:
        while True:
            try:
                value, end = load_at(self._text, self._at)
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._at, error.pos)
                is_cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _LONGEST_TOKEN
                if not (is_cut and self._read_more()):
                    raise self._invalid(line, error.msg.removesuffix(" at")) from None
            except ValueError as error:
                raise self._invalid(self._line, str(error)) from None
            else:
                record = LogRecord(self._line, value)
                self._advance(end)
                return record

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Doubles what is held, so that a large value is parsed only a few times."""
        held = len(self._text) - self._at
        if held > limits.DOCUMENT_BYTES:
            raise MarkschemeError(
                f"{self._name}:{self._line}: this value is over the limit of {limits.DOCUMENT_BYTES:,} characters. "
                "Export the log as a list, or with one record a line."
            )
        more = self._file.read(max(_CHUNK, min(held, limits.DOCUMENT_BYTES + 1 - held)))
        self._text = self._text[self._at :] + more
        self._at = 0
        return bool(more)

    def _invalid(self, line: int, cause: str) -> MarkschemeError:
        return MarkschemeError(
            f"{self._name}:{line}: this is not valid JSON: {cause}. Fix it. Or, if the file has one record a line, "
            "name it .jsonl: broken lines are then skipped."
        )
