"""Scans the store for the cases that hold some text, or may hold it once they are formatted."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.core.text import CJK
from markscheme.stats import Ints
from markscheme.store.database import Database
from markscheme.store.revisions import at_positions, pages
from markscheme.store.schema import attempts, revisions

_WORD = re.compile(rf"[{CJK}]|[^\W_{CJK}]+")
_MOST_WORDS = 16


class AttemptMatches(NamedTuple):
    """Positions of cases."""

    exact: Ints  # an answer holds the text as it is
    possible: Ints  # an answer or a trace holds its words in order


class InputMatches(NamedTuple):
    """Revisions of cases, of any suite."""

    exact: list[str]
    possible: list[str]


def search_attempts(db: Database, run: Run, text: str) -> AttemptMatches:
    answer = attempts.c.answer
    position = attempts.c.position
    found = sa.or_(_has_words(db, answer, text), _has_words(db, attempts.c.trace, text))
    signed = sa.case((_like(db, answer, [text]), position), else_=-1 - position)
    numbers = np.fromstring(_joined(db, signed, *_own(run), found), np.int64, sep=" ")
    return AttemptMatches(numbers[numbers >= 0], -1 - numbers[numbers < 0])


def search_inputs(db: Database, text: str) -> InputMatches:
    """One pass over the table is several times quicker than looking up a suite's cases one by one."""
    body = revisions.c.body
    id = revisions.c.id
    # At an escaped NUL SQLite ends the text, and PostgreSQL fails; it fails at a lone surrogate too.
    if db.sqlite:
        given = sa.func.json_extract(sa.func.replace(body, r"\u0000", r"\ufffd"), "$.input")
    else:
        whole = sa.func.regexp_replace(body, r"(?<!\\)\\u(0000|d[89a-f]..)", r"\\ufffd", "g")
        given = sa.func.json_extract_path_text(sa.cast(whole, sa.JSON), "input")
    exact = sa.and_(_like(db, body, ['"input":"']), _like(db, given, [text]))
    found = sa.case((exact, id), (_has_words(db, given, text), "?" + id))
    ids = _joined(db, found, revisions.c.kind == "case", _has_words(db, body, text)).split()
    return InputMatches([id for id in ids if id[0] != "?"], [id[1:] for id in ids if id[0] == "?"])


def attempt_texts(db: Database, run: Run, positions: Sequence[int]) -> Iterator[tuple[int, bytes, bytes | None]]:
    """Each attempt's position, answer and stored trace. As UTF-8, since decoding would cost more than searching."""
    texts = [
        sa.cast(column, sa.LargeBinary) if db.sqlite else sa.func.convert_to(column, "UTF8", type_=sa.LargeBinary)
        for column in (attempts.c.answer, attempts.c.trace)
    ]
    query = sa.select(attempts.c.position, *texts).where(*_own(run))
    for page in pages(positions):
        yield from db.rows(query.where(at_positions(attempts.c.position, page)))


def _own(run: Run) -> tuple[sa.ColumnElement[bool], ...]:
    return attempts.c.run == run.id, attempts.c.sample <= run.plan.samples.n


def _has_words(db: Database, column: sa.ColumnElement[str], text: str) -> sa.ColumnElement[bool]:
    """The words in order with anything between them, as they are or as JSON escapes them."""
    words = _WORD.findall(text)[:_MOST_WORDS]
    forms = [words or [text], words or [dumps(text)[1:-1]], _escaped(words or [text])]
    return sa.or_(*(_like(db, column, form) for form in dict.fromkeys(map(tuple, forms))))


def _escaped(words: list[str]) -> list[str]:
    """Split at each escape, since JSON inside JSON doubles the backslashes."""
    return [part for word in words for part in re.split(r"(?=\\)", json.dumps(word)[1:-1]) if part]


def _like(db: Database, column: sa.ColumnElement[str], parts: Sequence[str]) -> sa.ColumnElement[bool]:
    pattern = "%" + "".join(re.sub("[/%_]", r"/\g<0>", part) + "%" for part in parts)
    # SQLite's LIKE ignores the case of ASCII letters already, and its ILIKE would copy every text to do no more.
    return column.like(pattern, escape="/") if db.sqlite else column.ilike(pattern, escape="/")


def _joined(db: Database, column: sa.ColumnElement[Any], *where: sa.ColumnElement[bool]) -> str:
    """As one value, since a row for each match would cost more than the search."""
    query = sa.select(sa.func.aggregate_strings(sa.cast(column, sa.Text), " ")).where(*where)
    with db.begin() as connection:
        if db.sqlite:  # copying pages takes a third of a scan's time, unless the file is mapped
            connection.exec_driver_sql(f"PRAGMA mmap_size = {1 << 30}")
        joined: str | None = connection.scalar(query)
    return joined or ""
