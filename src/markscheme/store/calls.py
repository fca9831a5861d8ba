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
from markscheme.models.request import SIMULATOR, Reply
from markscheme.store.database import Database, now
from markscheme.store.requests import RequestWriter, whole_requests
from markscheme.store.revisions import pages
from markscheme.store.schema import calls, reused_calls

# Two purposes of rows that are no calls to a model.
FUNCTION = "function"  # a `python:` model, whose own calls have their rows
REPORTED = "reported"  # a cost that a variant gave. Under a call's key, it is the price that this call lacked.

_INSERT = calls.insert()
_REUSABLE = (
    sa.select(calls.c.id, calls.c.key, calls.c.run, calls.c.created_at, calls.c.reply)
    .where(calls.c.key.in_(sa.bindparam("keys", expanding=True)))
    .where(calls.c.reusable)
)


@dataclass(frozen=True)
class StoredReply:
    reply: Reply
    run: str  # that paid for it
    at: str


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


def reported_cost_row(key: str, run: str, answered_by: str, cost: float | None) -> dict[str, Any]:
    """With no cost, it says that the run spent an unknown amount."""
    return _row(key, run, answered_by, {}, None, cost) | {
        "reply": None,
        "error": None,
        "reusable": False,
        "purpose": REPORTED,
    }


def _row(
    key: str, run: str, model: str, body: dict[str, Any], billed: Reply | None, cost: float | None
) -> dict[str, Any]:
    request = dumps(body)
    return {
        "key": key,
        "run": run,
        "model": model,
        "created_at": now(),
        "request": dumps(_without_media(body)) if "base64" in request or "inlineData" in request else request,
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
        case {"inlineData": {"data": str(data)} as inline}:
            return {**value, "inlineData": {**inline, "data": _digest_of(data) or data}}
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


def write(db: Database, connection: sa.Connection, requests: RequestWriter, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_INSERT, requests.move_parts(db, connection, rows))


def write_reuses(connection: sa.Connection, keys_by_run: Mapping[str, list[str]]) -> None:
    for run, keys in keys_by_run.items():
        connection.execute(reused_calls.insert(), {"run": run, "call_keys": " ".join(keys)})


def reusable_replies(
    db: Database, keys: Collection[str], only_runs: Collection[str] | None = None
) -> dict[str, StoredReply]:
    """The newest reusable reply under each key that has one."""
    if not keys:
        return {}
    with db.begin() as connection:
        return replies_on(connection, keys, only_runs)


def replies_on(
    connection: sa.Connection, keys: Collection[str], only_runs: Collection[str] | None
) -> dict[str, StoredReply]:
    found = sorted(tuple(row) for page in pages(keys) for row in connection.execute(_REUSABLE, {"keys": page}).all())
    newest = {key: (run, at, reply) for _, key, run, at, reply in found if only_runs is None or run in only_runs}
    return {key: StoredReply(Reply(**json.loads(reply)), run, at) for key, (run, at, reply) in newest.items()}


def calls_under(db: Database, key: str) -> list[StoredCall]:
    """Every try of one request, oldest first."""
    columns = (calls.c[name] for name in ("model", "created_at", "reply", "error", "request"))
    rows = db.rows(sa.select(*columns).where(calls.c.key == key, _is_not(REPORTED)).order_by(calls.c.id))
    requests = whole_requests(db, [row.request for row in rows])
    return [
        StoredCall(model, created_at, request, Reply(**json.loads(reply)) if reply else None, error)
        for (model, created_at, reply, error, _), request in zip(rows, requests, strict=True)
    ]


def requests_under(db: Database, keys: Collection[str]) -> dict[str, dict[str, Any]]:
    """The body that was sent, for each of these keys that the store has."""
    stored: dict[str, str] = {}
    for page in pages(keys):
        query = sa.select(calls.c.key, calls.c.request).where(calls.c.key.in_(page), _is_not(REPORTED))
        stored.update(db.rows(query.order_by(calls.c.id)))
    return dict(zip(stored, whole_requests(db, list(stored.values())), strict=True))


def _is_not(*purposes: str) -> sa.ColumnElement[bool]:
    return calls.c.purpose.is_(None) | calls.c.purpose.not_in(purposes)


def usage_of(db: Database, run: str, reused: int) -> Usage:
    """Summed from the rows, so that it is right however often the run was killed and resumed."""
    simulator = _usage(db, run, 0, calls.c.purpose == SIMULATOR)
    apart = {"simulator_calls": simulator.calls, "simulator_cost_usd": simulator.cost_usd}
    return _usage(db, run, reused).model_copy(update=apart)


def _usage(db: Database, run: str, reused: int, *conditions: sa.ColumnElement[bool]) -> Usage:
    count = sa.func.count
    total = sa.func.sum
    answered = calls.c.error.is_(None)
    is_call = _is_not(FUNCTION, REPORTED)
    billed = answered | calls.c.input_tokens.is_not(None)
    reported = calls.alias()
    priced_later = sa.select(reported.c.key).where(
        reported.c.run == run, reported.c.purpose == REPORTED, reported.c.cost.is_not(None)
    )
    query = sa.select(
        count().filter(is_call, answered),
        count(calls.c.error),
        count().filter(billed, calls.c.cost.is_(None), calls.c.key.not_in(priced_later)),
        total(calls.c.input_tokens).filter(answered),
        total(calls.c.output_tokens).filter(answered),
        total(calls.c.cost),
    )
    ((made, failed, unpriced, input_tokens, output_tokens, cost),) = db.rows(
        query.where(calls.c.run == run, *conditions)
    )
    return Usage(
        calls=made,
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
