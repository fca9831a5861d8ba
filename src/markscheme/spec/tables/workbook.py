"""One sheet of an .xlsx workbook, read as the text that its cells hold."""

import datetime
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import ParseError

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.settings import DataFile
from markscheme.core.text import listed
from markscheme.spec.files import reading, require_size, shown_path
from markscheme.spec.row import Row, Shape
from markscheme.spec.tables.grid import HEADER_WITHIN, Grid, Line
from markscheme.spec.tables.workbook_checks import Fault, check_workbook

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# What zipfile, the XML parser and a missing part raise.
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError, LookupError, UnicodeError)


def workbook_rows(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    name = shown_path(path)
    grid = Grid(name, source, shape)
    require_size(path, limits.DOCUMENT_BYTES)
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            faults = check_workbook(archive, name)
        with reading(path), CalamineWorkbook.from_path(path) as book:
            sheet = _choose(book, grid, source, name)
    except (CalamineError, *_DAMAGED):
        raise MarkschemeError(
            f"{name} is not an .xlsx workbook, or is damaged or has a password. Save it again as .xlsx or CSV UTF-8."
        ) from None
    if sheet is None:
        return
    header = _header(sheet, grid)
    if fault := next((fault for fault in faults.get(sheet.name, ()) if header and fault.row > header[0]), None):
        raise _explain(fault, name)
    yield from grid.rows(_lines(sheet))


def _choose(book: "CalamineWorkbook", grid: Grid, source: DataFile, name: str) -> "CalamineSheet | None":
    """The sheet that is named, or else the only visible one that has our columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if source.sheet is not None:
        if source.sheet not in (names := [sheet.name for sheet in sheets]):
            raise MarkschemeError(f"{name} has no sheet `{source.sheet}`. {suggest(source.sheet, names)}")
        return book.get_sheet_by_name(source.sheet)
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    first = None
    headers: dict[str, list[str]] = {}
    for sheet in map(book.get_sheet_by_name, visible):
        if header := _header(sheet, grid):
            first = first if headers else sheet
            headers[sheet.name] = header[1]
        elif first is None and sheet.start:
            first = sheet
    fitting = [title for title, cells in headers.items() if grid.has_own_headings(cells)] or list(headers)
    if len(fitting) > 1:
        raise MarkschemeError(
            f"{name} has several sheets that could be meant: {listed(fitting)}. "
            f"Name one: {{file: {source.file}, sheet: {fitting[0]}}}"
        )
    return book.get_sheet_by_name(fitting[0]) if first and fitting and first.name != fitting[0] else first


def _header(sheet: "CalamineSheet", grid: Grid) -> Line | None:
    filled = (line for line in _lines(sheet) if any(map(str.strip, line[1])))
    return next((line for line in itertools.islice(filled, HEADER_WITHIN) if grid.likeness(line[1])[0]), None)


def _lines(sheet: "CalamineSheet") -> Iterator[Line]:
    """A cell that is merged down over several rows counts for each of them."""
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        merges.setdefault(top, []).append((column, bottom))
    carried: dict[int, tuple[int, str]] = {}
    for index, values in enumerate(sheet.iter_rows()):
        cells = margin + [_text(value) for value in values]
        carried = {column: merge for column, merge in carried.items() if merge[0] >= index}
        if any(cells):
            for column, (_, text) in carried.items():
                cells[column] = text
        carried |= {column: (bottom, cells[column]) for column, bottom in merges.get(index, ()) if column < len(cells)}
        yield index + 1, cells


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # a spreadsheet's own precision: 3.0 is 3, and 0.1 + 0.2 is 0.3
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(value)


def _explain(fault: Fault, name: str) -> MarkschemeError:
    if fault.is_error:
        problem = "holds an error such as #N/A. Fix its formula, or format the cell as text if it is not one."
    else:
        problem = "holds a formula with no saved result. Open the workbook in a spreadsheet program and save it."
    return MarkschemeError(f"{name}:{fault.row}: the cell {fault.cell} {problem}")
