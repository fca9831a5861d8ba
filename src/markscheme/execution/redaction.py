"""Takes known keys out of rows as they are stored. Every report is made from the store, so none can show a key.

An attempt is graded before this, so that a check for leaks sees what the variant gave.
"""

import dataclasses
import json
from collections.abc import Awaitable, Callable
from typing import Any

from markscheme.core.jsontext import dumps
from markscheme.core.secrets import knows_any, redact
from markscheme.core.values import Attempt, Judgment
from markscheme.store.records import Rows

_TEXT_COLUMNS = ("answer", "error", "reason")
_JSON_COLUMNS = ("evidence", "trace", "details", "detail", "request", "reply")
_GRADED_FIELDS = ("answer", "evidence", "trace", "final_state", "reasoning")
_MARKED = "needs_the_key"


def redact_rows(rows: Rows) -> Rows:
    for row in rows:
        for column in _with_keys(row):
            text = row[column]
            row[column] = redact(text) if column in _TEXT_COLUMNS else dumps(_redacted(json.loads(text)))
            if column == "reply":  # if it were used again, it would be graded without the key
                row["reusable"] = False
    return rows


def holds_a_key(row: dict[str, Any]) -> bool:
    return bool(_with_keys(row))


def _with_keys(row: dict[str, Any]) -> list[str]:
    columns = (*_TEXT_COLUMNS, *_JSON_COLUMNS) if knows_any() else ()
    return [column for column in columns if (text := row.get(column)) and redact(text) != text]


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


async def marking_leaks(
    attempt: Attempt, judgments: list[Judgment], check: Callable[[Attempt], Awaitable[list[Judgment]]]
) -> list[Judgment]:
    """Marks each judgment that the stored attempt might not get: a check's that differs, and a judge's failure."""
    stored = dataclasses.replace(attempt, **{name: _redacted(getattr(attempt, name)) for name in _GRADED_FIELDS})
    again = {item.grader: (item.outcome, item.score) for item in await check(stored)}

    def differs(item: Judgment) -> bool:
        return again[item.grader] != (item.outcome, item.score) if item.grader in again else item.outcome == "fail"

    return [
        dataclasses.replace(item, detail={**item.detail, _MARKED: True}) if differs(item) else item
        for item in judgments
    ]


def needs_the_key(judgment: Judgment) -> bool:
    """Such a judgment is kept when the attempt is graded again."""
    return _MARKED in judgment.detail
