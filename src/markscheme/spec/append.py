"""Adds cases to the end of the eval's JSONL file, and leaves every other byte as it is."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import loads
from markscheme.core.settings import DataFile, Invalid
from markscheme.core.values import Case
from markscheme.spec.cases import CaseReader
from markscheme.spec.config import Config
from markscheme.spec.files import codec_name
from markscheme.spec.row import CASES, Row, column_names, renamed
from markscheme.spec.rows import JSONL
from markscheme.spec.suite import check_own_fields, check_variants
from markscheme.spec.writing import FileChanges

_LISTS = ("tags", "graders", "must", "must_not", "states")


def append_cases(changes: FileChanges, config: Config, new: Sequence[dict[str, Any]]) -> list[Case]:
    """Checks each case as a run would. Nothing is written unless all pass."""
    source = _jsonl_source(config)
    path = config.root / source.file
    names = column_names(source, CASES)
    codec = codec_name(source.encoding)
    reader = CaseReader(config)
    places = {case.id: row.where for case, row in reader.cases()} if path.exists() else {}
    cases = []
    lines = []
    for data in new:
        where = "The new case" if len(new) == 1 else f"The new case `{data.get('id')}`"
        given = {key: value for key, value in renamed(data, names).items() if value is not None}
        given = {key: value for key, value in given.items() if value or key not in _LISTS}
        unused = next(f"case-{n}" for n in itertools.count(len(places) + 1) if f"case-{n}" not in places)
        written = {names.get(key, key): value for key, value in ({"id": unused} | given).items()}
        try:
            line = json_line(written, codec)
            row = Row(renamed(loads(line), names), where)
        except (TypeError, ValueError, RecursionError) as error:
            raise MarkschemeError(f"{where} cannot be written as JSON: {error}.") from None
        if len(line) > limits.LINE_CHARS:
            raise MarkschemeError(f"{where} is over the limit of {limits.LINE_CHARS:,} characters.")
        try:
            case = reader.case(row.data)
        except Invalid as invalid:
            raise row.error(invalid) from None
        if case.id in places:
            raise MarkschemeError(f"The id `{case.id}` is already used at {places[case.id]}. Choose another.")
        check_own_fields(reader, case, row)
        check_variants(config, config.variants, case, row)
        places[case.id] = "another new case"
        cases.append(case)
        lines.append(line)
    changes.append_lines(path, lines, codec)
    return cases


def _jsonl_source(config: Config) -> DataFile:
    if isinstance(config.cases, DataFile) and Path(config.cases.file).suffix.lower() in JSONL:
        return config.cases
    place = config.cases.file if isinstance(config.cases, DataFile) else "the eval file itself"
    raise MarkschemeError(
        f"{config.document.where(('cases',))}: a case can be added only to a .jsonl file, and these cases are in "
        f"{place}. Add it there in your editor, or move the cases to a .jsonl file."
    )


def json_line(data: dict[str, Any], codec: str) -> str:
    line = json.dumps(data, ensure_ascii=False, allow_nan=False)
    try:
        line.encode(codec)
    except UnicodeError:
        return json.dumps(data)  # JSON's escapes hold what the file's encoding cannot
    return line
