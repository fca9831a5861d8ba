"""Finds the cases in which a reader would see some text: in the id, the input, an answer or a conversation.

The database finds the exact matches, and the rows that have the words in order. A pattern then checks the stored text
of those rows, since parsing each trace would take seconds on a large run.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from markscheme.api.comparisons.case_listing import CaseListing
from markscheme.core.jsontext import dumps
from markscheme.core.text import CJK
from markscheme.gate.score_table import ScoredRun
from markscheme.stats import Flags, Ints
from markscheme.store.database import Database
from markscheme.store.revisions import bodies, pages
from markscheme.store.text_scan import AttemptMatches, InputMatches, attempt_texts, search_attempts, search_inputs

_WORD = re.compile(rf"[^\W_{CJK}]+")
# What a reader does not see between two words: spaces, JSON's escapes, and Markdown's marks and addresses.
_GAP = r"(?:\]\([^()\s]{0,500}\)|\\[nrt]|[\s\\*_`~|#>\[\]])"
_MOST_GAP = 40
_NOT_A_KEY = r'(?!\w{0,40}":)'  # of the stored JSON. JSON inside a message has its quotes escaped, and is searched.


class _Searched:
    """The text in each form in which it may be stored."""

    def __init__(self, text: str) -> None:
        parts = re.findall(rf"{_WORD.pattern}|\S", text.lower())
        pattern = _plain_or_escaped(parts[0])
        for before, part in pairwise(parts):
            fewest = 1 if _WORD.match(before) and _WORD.match(part) else 0
            wanted = _plain_or_escaped(part)
            # A gap ends where the next part begins. It is never tried again, which keeps a failed match quick.
            pattern += f"(?:{_GAP}){{{fewest}}}+(?:(?!{wanted}){_GAP}){{0,{_MOST_GAP}}}+{wanted}"
        self._in_text = re.compile(pattern)
        self._in_json = re.compile(pattern + _NOT_A_KEY)
        self._has_case = text.lower() != text.upper()

    def is_in(self, text: str) -> bool:
        return bool(self._in_text.search(text.lower() if self._has_case else text))

    def is_in_json(self, text: str) -> bool:
        return bool(self._in_json.search(text.lower() if self._has_case else text))


def _plain_or_escaped(part: str) -> str:
    """JSON may write a character as an escape, and JSON inside JSON doubles the backslash."""
    pattern = ""
    for character in part:
        if character.isascii():
            pattern += re.escape(character)
        else:
            escaped = json.dumps(character)[1:-1].replace("\\", r"\\\\?")
            pattern += f"(?:{re.escape(character)}|{escaped})"
    return pattern


def matching(db: Database, listing: CaseListing, text: str) -> Flags:
    table = listing.table
    baseline = listing.baseline
    searched = _Searched(text)
    folded = text.lower()
    with ThreadPoolExecutor() as pool:  # the database does the work, so these run side by side
        new = pool.submit(search_attempts, db, listing.run, text)
        inputs = pool.submit(search_inputs, db, text)
        flags = np.array([folded in id.lower() for id in table.ids], bool)
        old = search_attempts(db, baseline.run, text) if baseline else None
    flags |= np.isin(table.positions, new.result().exact)
    if baseline and old:
        flags |= listing.from_baseline(np.isin(baseline.table.positions, old.exact))
    flags[_in_inputs(db, listing, inputs.result(), np.flatnonzero(~flags), searched)] = True
    flags |= _in_attempts(db, ScoredRun(listing.run, table), new.result(), np.flatnonzero(~flags), searched)
    if baseline and old:
        rest = listing.partners[~flags]
        flags |= listing.from_baseline(_in_attempts(db, baseline, old, rest[rest >= 0], searched))
    return flags


def _in_inputs(db: Database, listing: CaseListing, found: InputMatches, rows: Ints, searched: _Searched) -> Ints:
    if not found.exact and not found.possible:
        return rows[:0]
    revisions = [revision.decode() for revision in listing.table.revisions[rows].tolist()]
    matches = set(found.exact)
    for page in pages(set(found.possible).intersection(revisions)):
        matches |= {id for id, case in bodies(db, page).items() if searched.is_in_json(dumps(case["input"]))}
    return np.compress([revision in matches for revision in revisions], rows)


def _in_attempts(db: Database, run: ScoredRun, found: AttemptMatches, rows: Ints, searched: _Searched) -> Flags:
    positions = np.intersect1d(found.possible, run.table.positions[rows]).tolist()
    matches = [
        position
        for position, answer, trace in attempt_texts(db, run.run, positions)
        if searched.is_in(answer) or (trace and searched.is_in_json(trace))
    ]
    return np.isin(run.table.positions, matches)
