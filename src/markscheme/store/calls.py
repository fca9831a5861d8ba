"""Every request to a model, and what came of it."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from markscheme.core.jsontext import dumps
from markscheme.core.plan import Usage
from markscheme.core.text import scrub
from markscheme.llm.types import Reply
from markscheme.store.database import Database, now
from markscheme.store.revisions import pages
from markscheme.store.schema import calls

_INSERT = calls.insert()
_REUSABLE = (
    sa.select(calls.c.id, calls.c.key, calls.c.run, calls.c.reply)
    .where(calls.c.key.in_(sa.bindparam("keys", expanding=True)))
    .where(calls.c.reusable)
)


@dataclass(frozen=True)
class StoredCall:
    model: str
    created_at: str
    request: dict[str, Any]
    reply: Reply | None
    error: str | None


def call_row(
    key: str,
    run: str,
    model: str,
    body: dict[str, Any],
    result: Reply | str,
    reusable: bool = False,
    cost: float | None = None,
) -> dict[str, Any]:
    """`result` is the reply, or the error."""
    reply = result if isinstance(result, Reply) else None
    return {
        "key": key,
        "run": run,
        "model": model,
        "created_at": now(),
        "request": dumps(body),
        "reply": reply and dumps({name: value for name, value in vars(reply).items() if value is not None}),
        "error": scrub(result) if isinstance(result, str) else None,
        "reusable": reusable,
        "input_tokens": reply and reply.input_tokens,
        "output_tokens": reply and reply.output_tokens,
        "cost": cost,
    }


def write(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_INSERT, rows)


def reusable_replies(db: Database, keys: Collection[str], only_runs: Collection[str] | None = None) -> dict[str, Reply]:
    """The newest reusable reply under each key that has one."""
    found = sorted(tuple(row) for page in pages(keys) for row in db.rows(_REUSABLE, {"keys": page}))
    newest = {key: reply for _, key, run, reply in found if only_runs is None or run in only_runs}
    return {key: Reply(**json.loads(reply)) for key, reply in newest.items()}


def calls_under(db: Database, key: str) -> list[StoredCall]:
    """Every try of one request, oldest first."""
    columns = (calls.c[name] for name in ("model", "created_at", "request", "reply", "error"))
    return [
        StoredCall(model, created_at, json.loads(request), Reply(**json.loads(reply)) if reply else None, error)
        for model, created_at, request, reply, error in db.rows(
            sa.select(*columns).where(calls.c.key == key).order_by(calls.c.id)
        )
    ]


def usage_of(db: Database, run: str, reused: int) -> Usage:
    """Summed from the rows, so that it is right however often the run was killed and resumed."""
    count, total = sa.func.count, sa.func.sum
    sums = (total(calls.c[name]) for name in ("input_tokens", "output_tokens", "cost"))
    query = sa.select(count(), count(calls.c.error), count(calls.c.cost), *sums).where(calls.c.run == run)
    ((tries, failed, priced, input_tokens, output_tokens, cost),) = db.rows(query)
    return Usage(
        calls=tries - failed,
        reused=reused,
        failed=failed,
        input_tokens=int(input_tokens or 0),
        output_tokens=int(output_tokens or 0),
        cost_usd=(cost or 0.0) if priced == tries - failed else None,
    )


def typical_output_tokens(db: Database, model: str) -> int | None:
    recent = sa.select(calls.c.model, calls.c.output_tokens).order_by(calls.c.id.desc()).limit(2000).subquery()
    mean = db.scalar(sa.select(sa.func.avg(recent.c.output_tokens)).where(recent.c.model == model))
    return None if mean is None else round(mean)
