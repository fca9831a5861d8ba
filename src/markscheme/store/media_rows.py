"""Keeps each image and PDF once, under its digest, however many cases and traces hold it."""

import json
import re
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from markscheme.core.jsontext import digest
from markscheme.store.database import Database
from markscheme.store.schema import revisions

_MARK = ";base64,"
_INLINE = re.compile(rf"{_MARK}([A-Za-z0-9+/=]{{64,}})")
_STORED = re.compile(rf"{_MARK}media:([0-9a-f]{{24}})")


def move_media(db: Database, connection: sa.Connection, rows: Iterable[dict[str, Any]], column: str) -> None:
    """In each row's JSON text, puts a reference in place of the data of a `data:` URL, and stores that data."""
    media: dict[str, str] = {}

    def reference(match: re.Match[str]) -> str:
        media[id := digest(match[1])] = match[1]
        return f"{_MARK}media:{id}"

    for row in rows:
        if row[column] and _MARK in row[column]:
            row[column] = _INLINE.sub(reference, row[column])
    if media:
        connection.execute(
            db.insert(revisions), [{"id": id, "kind": "media", "body": f'"{media[id]}"'} for id in sorted(media)]
        )


def load_with_media(db: Database | sa.Connection, text: str) -> Any:
    """The JSON value as it was before `move_media`."""

    def data(match: re.Match[str]) -> str:
        body = db.scalar(sa.select(revisions.c.body).where(revisions.c.id == match[1], revisions.c.kind == "media"))
        return _MARK + str(body).strip('"') if body else match[0]

    return json.loads(_STORED.sub(data, text) if _MARK in text else text)


def media_named_in(text: str) -> list[str]:
    return _STORED.findall(text)
