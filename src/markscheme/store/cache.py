"""Keeps what was worked out from stored rows, in the store or in memory, until it changes. It is safe to empty."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import sqlalchemy as sa

from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.store.database import Database, StoreError
from markscheme.store.pairs import pair_judgments_state
from markscheme.store.records import count_attempts
from markscheme.store.schema import cache, draws, judgments, resamplings, runs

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


def status_of(db: Database, run: Run) -> tuple[str, int]:
    """As it is stored now, with how often it has changed."""
    ((status, updates),) = db.rows(sa.select(runs.c.status, runs.c.updates).where(runs.c.id == run.id))
    return status, updates


def state_of(db: Database, run: Run) -> str:
    """Changes with the run's answers, and with their judgments by checks and judges."""
    status, updates = status_of(db, run)
    state = [run.total, updates]
    if status == "running":  # or was killed, and will stay as it is
        state += [count_attempts(db, run), db.scalar(sa.select(sa.func.count()).where(judgments.c.run == run.id))]
    return digest(state)


def state_around(db: Database, run: Run) -> str:
    """Changes with the other inputs of a result: resamples, judgments of pairs, and blind samples."""
    records = db.rows(sa.select(resamplings.c.body).where(resamplings.c.candidate == run.id))
    drawn = db.scalar(sa.select(sa.func.count()).select_from(draws))
    return digest([sorted(body for (body,) in records), drawn, pair_judgments_state(db)])


class Recent(Generic[T]):
    """The values that were last asked for. Each is built again when its state changes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._held: OrderedDict[Hashable, tuple[object, T]] = OrderedDict()

    def get(self, key: Hashable, state: object, build: Callable[[], T]) -> T:
        held = self._held.get(key)
        if held is None or held[0] != state:
            held = state, build()
        with self._lock:
            self._held[key] = held
            self._held.move_to_end(key)
            if len(self._held) > self._size:
                self._held.popitem(last=False)
        return held[1]
