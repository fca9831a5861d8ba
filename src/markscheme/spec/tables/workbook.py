"""One sheet of an .xlsx workbook, read as the text that its cells hold."""

import datetime
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.settings import DataFile
from markscheme.core.text import listed
from markscheme.spec.files import reading, require_size, shown_path
from markscheme.spec.row import Row, Shape
from markscheme.spec.tables.grid import HEADER_WITHIN, Grid, Line

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


_CELL = re.compile(rb'<(?:\w{1,9}:)?c ([^<>]*?)\br="([A-Z]{1,3})(\d{1,9})"([^<>]*)(?<!/)>(?!</)')
_BARE_FORMULA = re.compile(rb"<f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>")


# What zipfile, the XML parser and a missing part raise.
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError, LookupError, UnicodeError)


class Fault(NamedTuple):
    """A cell that would load as empty although it is not."""

    row: int
    cell: str
    is_error: bool  # otherwise it is a formula that was never worked out


def check_workbook(archive: zipfile.ZipFile, name: str) -> dict[str, list[Fault]]:
    """Each sheet's faults. Refuses a workbook that is too big to load."""
    if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in archive.infolist()):
        raise zipfile.BadZipFile("a workbook is compressed in no other way")
    size = sum(part.file_size for part in archive.infolist())
    if size > limits.DOCUMENT_BYTES:
        raise MarkschemeError(
            f"{name} unzips to {size:,} bytes, and the limit is {limits.DOCUMENT_BYTES:,}. "
            "Save the sheet as CSV UTF-8, which can be of any size."
        )
    return {sheet: _faults(archive.read(part), f"{name}, sheet {sheet}") for sheet, part in _parts(archive).items()}


def _parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """From each sheet's name to the file in the archive that holds it."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    parts = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        for target in (targets.get(value) for key, value in sheet.items() if key.endswith("}id")):
            if target:
                parts[sheet.attrib["name"]] = "xl/" + target.removeprefix("/").removeprefix("xl/")
    return parts


def _faults(xml: bytes, where: str) -> list[Fault]:
    faults = []
    height = 0
    letters = set()
    for cell in _CELL.finditer(xml):
        row = int(cell[3])
        attributes = cell[1] + cell[4]
        height = max(height, row)
        letters.add(cell[2])
        is_error = b't="e"' in attributes
        if is_error or (_BARE_FORMULA.match(xml, cell.end()) and b't="str"' not in attributes):
            faults.append(Fault(row, f"{cell[2].decode()}{row}", is_error))
    last = max(letters, key=lambda column: (len(column), column), default=b"A")
    width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last)))
    # A sheet is loaded as a full rectangle, so one stray cell in the far corner would ask for all the memory there is.
    if height * width > limits.SHEET_CELLS:
        raise MarkschemeError(
            f"{where}: its cells reach column {last.decode()} and row {height:,}, past the limit of "
            f"{limits.SHEET_CELLS:,} "
            "cells. Delete any stray cells, or save the sheet as CSV UTF-8."
        )
    return faults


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
