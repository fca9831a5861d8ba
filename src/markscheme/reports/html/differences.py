"""Marks the words in which two texts differ."""

import re
from itertools import groupby

from markscheme.core.text import CJK

Pieces = list[tuple[str, bool]]  # the whole text in order, each piece with whether the other text lacks it

_TOKEN = re.compile(rf"[^\W{CJK}]+|\s+|.", re.DOTALL)
_MOST_TOKENS = 12_000  # the table takes a bit for each pair of tokens
_SHORTEST_MATCH = 3


def differences(before: str, after: str) -> tuple[Pieces, Pieces]:
    old = _TOKEN.findall(before)
    new = _TOKEN.findall(after)
    old_changed = [True] * len(old)
    new_changed = [True] * len(new)
    head, tail = _shared_ends(old, new)
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    pairs = [(n, n) for n in range(head)] + [(-n - 1, -n - 1) for n in range(tail)]
    if max(map(len, middles)) <= _MOST_TOKENS:
        pairs += [(head + i, head + j) for i, j in _without_short_matches(_common(*middles), middles[0])]
    for i, j in pairs:
        old_changed[i] = new_changed[j] = False
    return _pieces(old, old_changed), _pieces(new, new_changed)


def _shared_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    return head, next((n for n in range(shorter - head) if old[-n - 1] != new[-n - 1]), shorter - head)


def _common(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """A longest common subsequence of all but the spaces, with each row of the usual table held in one integer.

    difflib takes seconds over long texts in which a few tokens recur, as they do in Chinese.
    """
    places: dict[str, int] = {}
    for j, token in enumerate(new):
        if not token.isspace():
            places[token] = places.get(token, 0) | 1 << j
    ones = (1 << len(new)) - 1
    rows = [ones]  # bit j is clear where the subsequence grows by taking in new[j]
    for token in old:
        matched = rows[-1] & places.get(token, 0)
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & ones)
    pairs = []
    i = len(old)
    j = len(new)
    while i and j:
        if rows[i] >> (j - 1) & 1:
            j -= 1
        elif not rows[i - 1] >> (j - 1) & 1:
            i -= 1
        else:
            i -= 1
            j -= 1
            pairs.append((i, j))
    return _with_spaces(pairs[::-1], old, new)


def _with_spaces(pairs: list[tuple[int, int]], old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """A space beside a shared word is shared too, if it is the same on both sides."""
    found = []
    last = (-1, -1)
    for i, j in pairs:
        for a, b in ((i - 1, j - 1), (i, j), (i + 1, j + 1)):
            inside = last[0] < a < len(old) and last[1] < b < len(new)
            if inside and old[a] == new[b] and (a == i or old[a].isspace()):
                last = (a, b)
                found.append(last)
    return found


def _without_short_matches(pairs: list[tuple[int, int]], old: list[str]) -> list[tuple[int, int]]:
    """A lone `the` or comma in the middle of a rewrite is shared by chance, and only splits the marks."""
    kept = []
    for _, group in groupby(enumerate(pairs), lambda item: (item[1][0] - item[0], item[1][1] - item[0])):
        stretch = [pair for _, pair in group]
        words = [old[i] for i, _ in stretch if not old[i].isspace()]
        if len(words) > 1 or len("".join(words)) > _SHORTEST_MATCH:
            kept += stretch
    return kept


def _pieces(tokens: list[str], changed: list[bool]) -> Pieces:
    runs = groupby(zip(tokens, changed, strict=True), lambda item: item[1])
    return [("".join(token for token, _ in run), flag) for flag, run in runs]
