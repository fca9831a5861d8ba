"""A look inside a workbook before it is loaded, for what the loader would not tell us."""

import re
import zipfile
from typing import NamedTuple
from xml.etree import ElementTree

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError

_CELL = re.compile(rb'<(?:\w{1,9}:)?c ([^<>]*?)\br="([A-Z]{1,3})(\d{1,9})"([^<>]*)(?<!/)>(?!</)')
_BARE_FORMULA = re.compile(rb"<f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>")


class Fault(NamedTuple):
    """A cell that would load as empty although it is not."""

    row: int
    cell: str
    is_error: bool  # otherwise it is a formula that was never worked out


def check_workbook(archive: zipfile.ZipFile, name: str) -> dict[str, list[Fault]]:
    """Each sheet's faults. Refuses a workbook that is too big to load."""
    if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in archive.infolist()):
        raise zipfile.BadZipFile("a workbook is compressed in no other way")
    if (size := sum(part.file_size for part in archive.infolist())) > limits.DOCUMENT_BYTES:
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
    height, letters = 0, set()
    for cell in _CELL.finditer(xml):
        row, attributes = int(cell[3]), cell[1] + cell[4]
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
