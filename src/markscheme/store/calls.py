"""Every request to a model, and what came of it."""

import base64
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from markscheme.core.jsontext import dumps
from markscheme.core.messages import content_digest
from markscheme.core.plan import Usage
from markscheme.core.text import scrub
from markscheme.models.types import SIMULATOR, Reply
from markscheme.store.database import Database, now
from markscheme.store.revisions import pages
from markscheme.store.schema import calls, reused_calls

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
    key: str, run: str, model: str, body: dict[str, Any], reply: Reply, reusable: bool, cost: float | None
) -> dict[str, Any]:
    fields = {name: value for name, value in vars(reply).items() if value is not None}
    return _row(key, run, model, body, reply, cost) | {"reply": dumps(fields), "error": None, "reusable": reusable}


def failure_row(
    key: str, run: str, model: str, body: dict[str, Any], error: str, billed: Reply | None, cost: float | None
) -> dict[str, Any]:
    """`billed` has the tokens that the try used or may have used, if any."""
    return _row(key, run, model, body, billed, cost) | {"reply": None, "error": scrub(error), "reusable": False}


def _row(
    key: str, run: str, model: str, body: dict[str, Any], billed: Reply | None, cost: float | None
) -> dict[str, Any]:
    request = dumps(body)
    return {
        "key": key,
        "run": run,
        "model": model,
        "created_at": now(),
        "request": dumps(_without_media(body)) if "base64" in request else request,
        "input_tokens": billed and billed.input_tokens,
        "output_tokens": billed and billed.output_tokens,
        "cost": cost,
        "purpose": None,
    }


def _without_media(value: Any, name: str = "") -> Any:
    """A request with the digest of each image or file in place of its bytes, in any provider's form."""
    match value:
        case {"type": "base64", "data": str(data)}:
            return {**value, "data": _digest_of(data) or data}
        case dict():
            return {key: _without_media(item, key) for key, item in value.items()}
        case list() | tuple():
            return [_without_media(item) for item in value]
        case str() if name in ("url", "image_url", "file_data") and value.startswith("data:"):
            head, found, data = value.partition(";base64,")
            return f"{head};{digest}" if found and (digest := _digest_of(data)) else value
    return value


def _digest_of(encoded: str) -> str | None:
    try:
        return content_digest(base64.b64decode(encoded))
    except ValueError:
        return None


def write(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_INSERT, rows)


def write_reuses(connection: sa.Connection, keys_by_run: Mapping[str, list[str]]) -> None:
    for run, keys in keys_by_run.items():
        connection.execute(reused_calls.insert(), {"run": run, "call_keys": " ".join(keys)})


def reusable_replies(db: Database, keys: Collection[str], only_runs: Collection[str] | None = None) -> dict[str, Reply]:
    """The newest reusable reply under each key that has one."""
    if not keys:
        return {}
    with db.begin() as connection:
        return replies_on(connection, keys, only_runs)


def replies_on(connection: sa.Connection, keys: Collection[str], only_runs: Collection[str] | None) -> dict[str, Reply]:
    found = sorted(tuple(row) for page in pages(keys) for row in connection.execute(_REUSABLE, {"keys": page}).all())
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
    simulator = _usage(db, 0, calls.c.run == run, calls.c.purpose == SIMULATOR)
    apart = {"simulator_calls": simulator.calls, "simulator_cost_usd": simulator.cost_usd}
    return _usage(db, reused, calls.c.run == run).model_copy(update=apart)


def _usage(db: Database, reused: int, *conditions: sa.ColumnElement[bool]) -> Usage:
    count, total, answered = sa.func.count, sa.func.sum, calls.c.error.is_(None)
    billed = answered | calls.c.input_tokens.is_not(None)
    query = sa.select(
        count(),
        count(calls.c.error),
        count().filter(billed & calls.c.cost.is_(None)),
        total(calls.c.input_tokens).filter(answered),
        total(calls.c.output_tokens).filter(answered),
        total(calls.c.cost),
    )
    ((tries, failed, unpriced, input_tokens, output_tokens, cost),) = db.rows(query.where(*conditions))
    return Usage(
        calls=tries - failed,
        reused=reused,
        failed=failed,
        input_tokens=int(input_tokens or 0),
        output_tokens=int(output_tokens or 0),
        cost_usd=None if unpriced else cost or 0.0,
    )


def typical_output_tokens(db: Database, model: str) -> int | None:
    answered = sa.select(calls.c.model, calls.c.output_tokens).where(calls.c.error.is_(None))
    recent = answered.order_by(calls.c.id.desc()).limit(2000).subquery()
    mean = db.scalar(sa.select(sa.func.avg(recent.c.output_tokens)).where(recent.c.model == model))
    return None if mean is None else round(mean)
