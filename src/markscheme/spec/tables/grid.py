"""From lines of text cells to rows: finds the header, and reads each cell as its column asks."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from markscheme.core.errors import MarkschemeError, nearest
from markscheme.core.jsontext import as_text, loads
from markscheme.core.settings import DataFile, Invalid
from markscheme.core.text import listed, shorten
from markscheme.spec.row import CASES, LABELS, Row, Shape, column_names, how_to_map
from markscheme.spec.tables.headings import CASE_HEADINGS, heading, without_note

_NAMES = ("id", "case", "group", "tags", "variant", "grader", "label")
_PROSE = ("reason", "reviewer")
_RULES = ("must", "must_not", "states")
_ALWAYS_JSON = ("graders", "evidence", "trace")

_WHOLE = re.compile(r"(0|-?[1-9]\d{0,30})(?:\.0)?", re.ASCII)
_DECIMAL = re.compile(r"-?\d{1,17}\.\d{1,20}", re.ASCII)
_DECIMAL_COMMA = re.compile(r"\d{1,17},(?!\d{3}$)\d{1,20}", re.ASCII)  # `1,200` could be either
_ROUNDED = re.compile(r"\d(?:\.\d+)?[Ee]\+\d\d", re.ASCII)
_MEANT_AS_JSON = re.compile(r"""[\[{][\s\[{]*["“'].*[\]}]""", re.DOTALL)
_TRUTH = {"true": True, "TRUE": True, "false": False, "FALSE": False}


Line = tuple[int, list[str]]  # its number in the file, and its cells

HEADER_WITHIN = 50  # lines that are not blank


def cell_value(key: str, cell: str) -> Any:
    """`cell` is not blank. Raises Invalid."""
    if key == "answer":
        return cell
    text = cell.strip()
    if key in _PROSE:
        return text
    if key == "completeness":
        return text.lower()
    if key == "latency_ms" and _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    value = _json(key, text)
    if key == "input":  # `[1, 2]` is something to ask about; only chat messages and objects are structure
        messages = isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value)
        return value if messages or isinstance(value, dict) else cell
    if value is not None and (key == "tags" or key not in _NAMES):
        return value
    if key in _NAMES:
        return _name(key, text)
    return text if key in _RULES else _scalar(text)


def _json(key: str, text: str) -> Any:
    if key not in _ALWAYS_JSON and not text.startswith(("[", "{")):
        return None
    try:
        return loads(text)
    except ValueError as error:
        if key in _ALWAYS_JSON or (key in ("expected", "tags", *_RULES) and _MEANT_AS_JSON.fullmatch(text)):
            raise Invalid(
                (key,), f'the cell is not valid JSON: {error}. JSON needs straight double quotes, as in ["a", "b"].'
            ) from None
        return None


def _name(key: str, text: str) -> str:
    if key in ("id", "case") and _ROUNDED.fullmatch(text):
        raise Invalid(
            (key,), f"a spreadsheet has rounded this id to {text}. Format the column as text and enter the ids again."
        )
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _scalar(text: str) -> Any:
    """A number only where nothing is lost by it: `007`, `1.10` and `1,5` stay text."""
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return _TRUTH.get(text, text)


class Grid:
    """Reads the tables of one file."""

    def __init__(self, name: str, source: DataFile, shape: Shape) -> None:
        self._name = name
        self._source = source
        self._shape = shape
        self._mapped = column_names(source, shape)
        self._headings = {key: heading(self._mapped.get(key, key)) for key in (*shape.keys, *self._mapped)}

    def has_own_headings(self, cells: list[str]) -> bool:
        """Whether the needed columns have our keys, or the names in `columns`, as their headings."""
        return {self._headings[key] for key in self._shape.required} <= set(map(heading, cells))

    def titles(self, cells: list[str], any_key: bool = False) -> list[str]:
        """The header, with the headings that people use turned into our keys.

        Beside `id` and `input`, a column such as `category` stays a field of the user's own, unless `any_key`.
        Criteria are found later, by what their cells hold.
        """
        titles = list(cells)
        names = [heading(cell) for cell in cells]
        others = CASE_HEADINGS if self._shape is CASES else {}
        any_key = any_key or not self.has_own_headings(cells)
        bare = [None if name in self._headings.values() else without_note(name) for name in names]
        for key in dict.fromkeys((*self._shape.keys, *others)):
            if key in names or key in self._mapped or key == "criteria":
                continue
            for name in (key, *(others.get(key, ()) if any_key else ())):
                if bare.count(name) == 1:
                    titles[bare.index(name)] = key
                    break
        return titles

    def likeness(self, cells: list[str]) -> tuple[bool, int, int]:
        """Orders lines by how like the header they are. The first part says whether this one will do."""
        found = set(map(heading, self.titles(cells))) - {""}
        complete = all(self._headings[key] in found for key in self._shape.required)
        return complete, len(found.intersection(self._headings.values())), len(found)

    def rows(self, lines: Iterable[Line]) -> Iterator[Row]:
        """Blank lines, and whatever stands above the header, are passed over."""
        filled = (line for line in lines if any(map(str.strip, line[1])))
        above = []
        for line in itertools.islice(filled, HEADER_WITHIN):
            if self.likeness(line[1])[0]:
                yield from self.rows_under(line, filled)
                return
            above.append(line)
        if above:
            number, cells = max(above, key=lambda line: self.likeness(line[1]))
            self._columns((number, self.titles(cells)))  # raises, naming what it lacks

    def rows_under(self, header: Line, lines: Iterable[Line]) -> Iterator[Row]:
        titles = header[1]
        columns = self._columns((header[0], self.titles(titles)))
        for number, cells in lines:
            if cells[1:] == titles[1:] and heading(cells[0]) == heading(titles[0]):
                continue  # files that were joined repeat their header
            where = f"{self._name}:{number}"
            try:
                _require_headings(cells, titles)
                data = self._data(cells, columns)
            except Invalid as invalid:
                raise MarkschemeError(f"{where}: {invalid}") from None
            typed = {key: cells[columns[key]].strip() for key, value in data.items() if isinstance(value, int)}
            texts = {key: text for key, text in typed.items() if text != as_text(data[key])}
            missing = tuple(key for key, index in columns.items() if index >= len(cells))
            yield Row(data, where, in_table=True, cell_texts=texts, missing=missing)

    def _columns(self, header: Line) -> dict[str, int]:
        number, cells = header
        places: dict[str, int] = {}
        for index, name in enumerate(map(heading, cells)):
            if name and places.setdefault(name, index) != index:
                if not self.likeness(cells)[0]:
                    continue  # what it lacks is the first thing to say
                raise MarkschemeError(
                    f"{self._name}:{number}: columns {places[name] + 1} and {index + 1} are both called "
                    f"`{cells[index].strip()}`. Rename or delete one."
                )
        for key in (*self._shape.required, *self._mapped):
            if self._headings[key] not in places:
                raise MarkschemeError(f"{self._name}:{number}: {self._no_column(key, cells)}")
        ours = {key: places[name] for key, name in self._headings.items() if name in places}
        others = {_field(cells[index]): index for index in places.values() if index not in ours.values()}
        return others | ours

    def _no_column(self, key: str, cells: list[str]) -> str:
        wanted = self._mapped.get(key, key)
        found = [shorten(cell, 30) for cell in cells if cell.strip()]
        problem = f"there is no column `{wanted}`; the header seems to be: {listed(found, 12)}."
        if self._shape is LABELS:  # these are named on the command line, where there is no `columns`
            return f"{problem} Labels need the headings {', '.join(LABELS.required)}."
        fix = how_to_map(self._source.file, key, nearest(wanted, found) or "YOUR_NAME")
        return f"{problem} Add that heading, or name the column that holds it: {fix}"

    def _data(self, cells: list[str], columns: dict[str, int]) -> dict[str, Any]:
        data = {}
        for key, index in columns.items():
            cell = cells[index] if index < len(cells) else ""
            if cell.strip():
                data[key] = cell_value(key, cell)
            elif key in self._shape.required and key == "answer" and index >= len(cells):
                raise Invalid((), "the row ends before its answer. Put text that has line breaks in double quotes.")
            elif key in self._shape.required and key in ("answer", "label"):
                data[key] = ""  # an empty answer is an answer, and a sheet of labels may be partly filled in
            elif key in self._shape.required:
                raise Invalid((), f"the `{self._mapped.get(key, key)}` cell is empty. Fill it in, or delete the row.")
        return data


def _field(cell: str) -> str:
    """A name for templates. One that is already written as a variable, such as `userName`, is kept."""
    name = cell.strip()
    return name if name.isidentifier() and name[0].islower() else heading(name)


def _require_headings(cells: list[str], titles: list[str]) -> None:
    for index, cell in enumerate(cells):
        if cell.strip() and (index >= len(titles) or not titles[index].strip()):
            if index == 0 and cell.strip().isdigit():
                continue  # the row numbers that data frames write
            raise Invalid(
                (),
                f"column {index + 1} holds “{shorten(cell, 40)}” but has no heading. Give it one; or, if this "
                "is the rest of the cell before it, put that cell in double quotes.",
            )
