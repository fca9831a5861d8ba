"""What follows from a key in an answer. The store takes it out (see `store/schema.py`), and reports are made from that.

An attempt is graded before it is stored, so that a check for leaks sees what the variant gave.
"""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

from markscheme.core.secrets import holds_a_secret, redact_value
from markscheme.core.values import Attempt, Judgment
from markscheme.store.records import Rows

_ATTEMPT_COLUMNS = ("answer", "error", "evidence", "trace", "details")
_GRADED_FIELDS = ("answer", "evidence", "trace", "final_state", "reasoning")
_MARKED = "needs_the_key"


def mark_unusable(rows: Rows) -> Rows:
    """A reply that holds a key is not used again, since it would then be graded without the key."""
    for row in rows:
        if row.get("reply") and holds_a_secret(row["reply"]):
            row["reusable"] = False
    return rows


def holds_a_key(row: dict[str, Any]) -> bool:
    return any(holds_a_secret(row.get(column) or "") for column in _ATTEMPT_COLUMNS)


async def marking_leaks(
    attempt: Attempt, judgments: list[Judgment], check: Callable[[Attempt], Awaitable[list[Judgment]]]
) -> list[Judgment]:
    """Marks each judgment that the stored attempt might not get: a check's that differs, and a judge's failure."""
    stored = dataclasses.replace(attempt, **{name: redact_value(getattr(attempt, name)) for name in _GRADED_FIELDS})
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
