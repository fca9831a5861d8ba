"""CSV and TSV, read a line at a time."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import DataFile
from markscheme.spec.files import read_lines, shown_path
from markscheme.spec.row import ANSWERS, Row, Shape
from markscheme.spec.tables.grid import HEADER_WITHIN, Grid, Line

_SEPARATORS = ",;\t|"


def delimited_rows(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    # The csv module has one limit for the whole process, and its default is less than one long document.
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARS))
    name = shown_path(path)
    lines = read_lines(path, source.encoding, allow_nul=shape is ANSWERS)
    grid = Grid(name, source, shape)
    head = list(itertools.islice(lines, 2 * HEADER_WITHIN))
    separator, header = _header(head, grid)
    # Only a file that has spaces after the separators of its header is taken to have them everywhere.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    yield from grid.rows(_records(itertools.chain(head, lines), separator, spaced, name))


def _header(head: list[str], grid: Grid) -> tuple[str, list[str]]:
    """The separator is the one that yields the columns we need, so the text in the cells cannot mislead."""
    best: tuple[tuple[bool, int, int], str, list[str]] = (False, 0, 0), ",", []
    for line, separator in itertools.product(head, _SEPARATORS):
        cells = line[:100_000].split(separator)
        likeness = grid.likeness([cell.strip().strip('"') for cell in cells])
        if likeness > best[0]:
            best = likeness, separator, cells
        if likeness[0]:
            break
    return best[1:]


def _records(lines: Iterable[str], separator: str, spaced: bool, name: str) -> Iterator[Line]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            problem = f"a cell is over the limit of {limits.LINE_CHARS:,} characters, or its quote is never closed."
        else:
            problem = (
                "a cell that begins with a double quote does not end with one. "
                'Put the whole cell in quotes and double those inside it: "She said ""no""."'
            )
        raise MarkschemeError(f"{name}:{start}: {problem}") from None
