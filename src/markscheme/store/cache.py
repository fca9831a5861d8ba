"""Keeps what was worked out from stored rows, until its stamp changes. It is safe to empty."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from markscheme.store.database import Database, StoreError
from markscheme.store.schema import cache

T = TypeVar("T")


def cached(
    db: Database,
    name: str,
    stamp: str,
    build: Callable[[], T],
    encode: Callable[[T], bytes],
    decode: Callable[[bytes], T],
) -> T:
    body = load_cached(db, name, stamp)
    if body:
        return decode(body)
    value = build()
    save_cached(db, name, stamp, encode(value))
    return value


def load_cached(db: Database, name: str, stamp: str) -> bytes | None:
    body: bytes | None = db.scalar(sa.select(cache.c.body).where(cache.c.name == name, cache.c.stamp == stamp))
    return body


def save_cached(db: Database, name: str, stamp: str, body: bytes) -> None:
    with contextlib.suppress(StoreError), db.begin() as connection:  # a full or read-only store can still be read
        connection.execute(db.insert(cache, replace=True), {"name": name, "stamp": stamp, "body": body})
