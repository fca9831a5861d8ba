"""Keeps one comment on a pull request, through GitHub's REST API."""

import json
import os
import urllib.request
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote

_PER_PAGE = 100


def update_comment(token: str, number: int, name: str, text: str) -> None:
    """Raises OSError if GitHub cannot be reached or refuses."""
    issues, marker = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues", f"<!-- markscheme:{quote(name)} -->\n"
    marked = (item for item in _comments(token, f"{issues}/{number}/comments") if item["body"].startswith(marker))
    if ours := next((item for item in marked if _is_ours(token, item)), None):
        _send(token, "PATCH", f"{issues}/comments/{ours['id']}", {"body": marker + text})
    else:
        _send(token, "POST", f"{issues}/{number}/comments", {"body": marker + text})


def _comments(token: str, path: str) -> Iterator[dict[str, Any]]:
    for page in count(1):
        yield from (found := _send(token, "GET", f"{path}?per_page={_PER_PAGE}&page={page}"))
        if len(found) < _PER_PAGE:
            return


def _is_ours(token: str, comment: dict[str, Any]) -> bool:
    """Anyone can post the marker, and could then edit the result in their own comment."""
    author = comment.get("user") or {}
    try:
        return author.get("type") != "User" or author.get("login") == _send(token, "GET", "/user")["login"]
    except HTTPError:  # a workflow's own token belongs to no user
        return False


def _send(token: str, method: str, path: str, body: dict[str, str] | None = None) -> Any:
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(os.environ["GITHUB_API_URL"] + path, data, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.load(reply)
