"""Tables in a Markdown file. Text around them is passed over; a line that was meant as a row never is."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, nearest
from markscheme.core.settings import DataFile, Invalid
from markscheme.spec.files import read_text, shown_path
from markscheme.spec.row import CASES, Row, Shape, column_names
from markscheme.spec.tables.criteria_cell import NAMED_RULE, with_criteria
from markscheme.spec.tables.grid import Grid, Line
from markscheme.spec.tables.headings import CASE_HEADINGS, heading, is_criteria, without_note

_PIPE = re.compile(r"(?<!\\)\|")
_RULER = re.compile(r"[\s:|]*-[\s:|-]*")
_CODE_OR_BREAK = re.compile(r"(`[^`]*`)|<br ?/?>", re.IGNORECASE)
_CODE = re.compile(r"`([^`]+)`")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_NOTHING = ("-", "–", "—", "——")


def markdown_rows(path: Path, source: DataFile, shape: Shape) -> Iterator[Row]:
    name = shown_path(path)
    grid = Grid(name, source, shape)
    mapped = column_names(source, shape)
    tables = list(_tables(read_text(path, limits.DOCUMENT_BYTES, source.encoding), name))
    if not tables:
        raise MarkschemeError(f"{name} has no table. A table is a header row, a row like |---|---|, then the rows.")
    headers = [grid.titles([cell.strip("*`") for cell in table[0][1]], any_key=True) for table in tables]
    wanted = [_holds_rows(titles, table, shape, mapped) for titles, table in zip(headers, tables, strict=True)]
    for titles, (header, *body), holds_rows in zip(headers, tables, wanted, strict=True):
        if holds_rows or not any(wanted):  # with no likely table, the first one's header is what needs fixing
            keys = [next((k for k, v in mapped.items() if heading(v) == heading(t)), heading(t)) for t in titles]
            lines = (_plain(line, keys, name) for line in body if any(line[1]))
            for row in grid.rows_under((header[0], titles), lines):
                yield _with_criteria(row, titles) if shape is CASES else row


def _tables(text: str, name: str) -> Iterator[list[Line]]:
    """The parser finds the tables, but their cells are split here: it would drop a cell too many without a word."""
    from markdown_it import MarkdownIt

    lines = [line.lstrip("> \t").rstrip() for line in text.split("\n")]
    accounted: set[int] = set()
    for token in MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"]).parse(text):
        start, end = token.map or (0, 0)
        if token.type == "table_open":
            yield [(at + 1, _cells(lines[at])) for at in range(start, end) if at != start + 1]
        elif token.type == "fence" or (token.type == "html_block" and token.content.lstrip().startswith("<!--")):
            closed = "-->" in token.content if token.type != "fence" else lines[end - 1].startswith(token.markup)
            if not closed:
                raise MarkschemeError(f"{name}:{start + 1}: this block is never closed, so it hides all that follows.")
        else:
            continue
        accounted.update(range(start, end))
    for at, line in enumerate(lines):
        if (
            "|" in line
            and at not in accounted
            and (line[0] == "|" or NAMED_RULE.search(line) or _RULER.fullmatch(line))
        ):
            raise MarkschemeError(
                f"{name}:{at + 1}: this row is not part of a table. A table has a header, then a row like |---|---| "
                "with as many cells, then one row a line, with no blank line or comment between them."
            )


def _cells(line: str) -> list[str]:
    cells = _PIPE.split(line.removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _holds_rows(titles: list[str], table: list[Line], shape: Shape, mapped: dict[str, str]) -> bool:
    """A legend or a change log may stand beside the cases. A table with a typo in its header is not one of those."""
    telling = [heading(mapped.get(key, key)) for key in (*shape.required[1:], "expected", "must", "must_not", "states")]
    if any(is_criteria(title) or nearest(without_note(title), [*telling, "criteria"], cutoff=0.8) for title in titles):
        return True
    return any(NAMED_RULE.search(cell) for _, cells in table for cell in cells)


def _plain(line: Line, keys: list[str], name: str) -> Line:
    number, cells = line
    if len(cells) != len(keys):
        raise MarkschemeError(
            f"{name}:{number}: the header has {len(keys)} cells, but this row has {len(cells)}. Keep a row on one "
            "line, with <br> for a line break and \\| for a | inside a cell, and leave a blank line after the table."
        )
    return number, [_text(key, cell) for key, cell in zip(keys, cells, strict=True)]


def _text(key: str, cell: str) -> str:
    text = _CODE_OR_BREAK.sub(lambda found: found[1] or "\n", cell)
    if key in ("input", "answer"):
        return text
    if text in _NOTHING:
        return ""
    if key in ("id", "case", "tags", "group", "grader", "variant", "label"):
        return _CODE.sub(r"\1", _BOLD.sub(r"\1", text))
    code = _CODE.fullmatch(text)
    return code[1] if code and key in ("expected", "graders", "evidence", "trace") else text


def _with_criteria(row: Row, titles: list[str]) -> Row:
    """Of several columns that could hold the criteria, those with the most usual heading do."""
    bare = {without_note(title) for title in titles}
    chosen = next((name for name in ("criteria", *CASE_HEADINGS["criteria"]) if name in bare), None)
    try:
        data = with_criteria(row.data, [key for key in row.data if without_note(key) == chosen])
    except Invalid as invalid:
        raise row.error(invalid) from None
    return dataclasses.replace(row, data=data)
