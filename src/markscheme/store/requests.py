"""Keeps a long request in parts, each stored once. So a conversation takes space for its length, not for its square.

A list of messages is a chain: each link holds one message and the id of the link before it. Any other long field, such
as the tools or the system prompt, is a chain of one link.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from markscheme.core.jsontext import dumps
from markscheme.models.shapes import CONVERSATION_FIELDS
from markscheme.store.database import Database
from markscheme.store.revisions import pages
from markscheme.store.schema import revisions

KIND = "request part"
_SHORTEST_REQUEST = 1500  # characters. A shorter one is stored as it is.
_SHORTEST_FIELD = 200
_LIST = "(list in parts)"
_VALUE = "(value in parts)"
_REFERENCE = re.compile(r'"\((?:list|value) in parts\)":"([0-9a-f]{24})"')
_MOST_KNOWN = 200_000


class RequestWriter:
    """Remembers which parts it has stored, so that each call writes only its new messages."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def move_parts(self, db: Database, connection: sa.Connection, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Stores the parts, and gives the rows with references in their place."""
        new: dict[str, str] = {}
        moved = [row | {"request": self._with_references(row["request"], new)} for row in rows]
        if new:
            parts = [{"id": id, "kind": KIND, "body": new[id]} for id in sorted(new)]
            connection.execute(db.insert(revisions), parts)
            if len(self._known) > _MOST_KNOWN:
                self._known.clear()
            self._known.update(new)
        return moved

    def forget(self) -> None:
        """A transaction failed, so some of the parts may not be there."""
        self._known.clear()

    def _with_references(self, request: str, new: dict[str, str]) -> str:
        if len(request) < _SHORTEST_REQUEST:
            return request
        body = json.loads(request)
        for name, value in body.items():
            if name in CONVERSATION_FIELDS and isinstance(value, list) and value:
                body[name] = {_LIST: self._chain(map(dumps, value), new)}
            elif isinstance(value, str | list | dict):
                text = dumps(value)
                if len(text) >= _SHORTEST_FIELD:
                    body[name] = {_VALUE: self._chain([text], new)}
        return dumps(body)

    def _chain(self, texts: Iterable[str], new: dict[str, str]) -> str:
        id = ""
        for text in texts:
            link = f'["{id}",{text}]'
            id = hashlib.sha256(link.encode()).hexdigest()[:24]
            if id not in self._known:
                new[id] = link
        return id


def whole_requests(db: Database, stored: list[str]) -> list[dict[str, Any]]:
    """The bodies as they were sent. The links of all are read together."""
    with db.begin() as connection:
        links = dict(_links(connection, {id for text in stored for id in _REFERENCE.findall(text)}))
    return [{name: _whole(value, links) for name, value in json.loads(text).items()} for text in stored]


def _whole(value: Any, links: dict[str, str]) -> Any:
    if not isinstance(value, dict) or len(value) != 1 or not value.keys() & {_LIST, _VALUE}:
        return value
    (id,) = value.values()
    items = []
    while id in links:
        id, item = json.loads(links[id])
        items.append(item)
    return items[0] if _VALUE in value and items else items[::-1]


def parts_used(connection: sa.Connection, stored: Iterable[str]) -> set[str]:
    return {id for id, _ in _links(connection, {id for text in stored for id in _REFERENCE.findall(text)})}


def _links(connection: sa.Connection, last: set[str]) -> Iterator[tuple[str, str]]:
    """Each link of the chains that end in these."""
    seen: set[str] = set()
    while last:
        seen |= last
        earlier = set()
        for page in pages(last):
            query = sa.select(revisions.c.id, revisions.c.body).where(
                revisions.c.id.in_(page), revisions.c.kind == KIND
            )
            for id, link in connection.execute(query):
                earlier.add(link[2 : link.index('"', 2)])
                yield id, link
        last = earlier - seen - {""}
