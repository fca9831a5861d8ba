"""Finds the cases of a run that hold some text, without reading them into Python."""

import numpy as np
import sqlalchemy as sa

from markscheme.analysis.score_table import Ints
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.store.database import Database
from markscheme.store.schema import attempts, revisions


def answers_holding(db: Database, run: Run, text: str) -> Ints:
    """The positions of the cases with an answer that holds the text."""
    own = attempts.c.run == run.id, attempts.c.sample <= run.plan.samples.n
    return np.fromstring(
        _gathered(db, attempts.c.position, *own, _holds(db, attempts.c.answer, text)), np.int64, sep=" "
    )


def inputs_holding(db: Database, text: str) -> list[str]:
    """The revisions of the cases, of any suite, whose input holds the text.

    One pass over the table is several times quicker than looking up a suite's cases one by one.
    """
    body = revisions.c.body
    # At an escaped NUL SQLite ends the text, and PostgreSQL gives up; it does so at half a character too.
    if db.sqlite:
        given = sa.func.json_extract(sa.func.replace(body, r"\u0000", r"\ufffd"), "$.input")
    else:
        whole = sa.func.regexp_replace(body, r"\\u(0000|d[89a-f]..)", r"\\ufffd", "g")
        given = sa.func.json_extract_path_text(sa.cast(whole, sa.JSON), "input")
    # Only a body that holds the text somewhere is parsed. CASE fixes the order of the two tests.
    found = sa.case((_holds(db, body, dumps(text)[1:-1]), _holds(db, given, text)), else_=sa.false())
    return _gathered(db, revisions.c.id, revisions.c.kind == "case", found).split()


def _holds(db: Database, column: sa.ColumnElement[str], text: str) -> sa.ColumnElement[bool]:
    pattern = "%" + text.replace("/", "//").replace("%", "/%").replace("_", "/_") + "%"
    # SQLite's LIKE ignores the case of ASCII letters already, and its ILIKE would copy every text to do no more.
    return column.like(pattern, escape="/") if db.sqlite else column.ilike(pattern, escape="/")


def _gathered(db: Database, column: sa.ColumnElement[object], *where: sa.ColumnElement[bool]) -> str:
    """As one value, since a row for each match would cost more than the search."""
    query = sa.select(sa.func.aggregate_strings(sa.cast(column, sa.Text), " ")).where(*where)
    with db.begin() as connection:
        if db.sqlite:  # a third of a scan's time goes on copying pages, unless the file is mapped
            connection.exec_driver_sql(f"PRAGMA mmap_size = {1 << 30}")
        joined: str | None = connection.scalar(query)
    return joined or ""
