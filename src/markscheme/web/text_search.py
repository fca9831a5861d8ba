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
_GAP = r"(?:\]\([^()\s]{0,500}\)|\\[nrt]|\xe3\x80\x80|\xc2\xa0|[\s\\*_`~|#>\[\]])"
_MOST_GAP = 40
_NOT_A_KEY = r'(?!\w{0,40}":)'  # of the stored JSON. JSON inside a message has its quotes escaped, and is searched.


class _Searched:
    """Looks for the text in UTF-8, which is several times quicker to lower and to scan than a string."""

    def __init__(self, text: str, ending: str = "") -> None:
        self._plain = _pattern(text, ending, with_escapes=False)
        self._escaped = None if text.isascii() else _pattern(text, ending, with_escapes=True)

    def is_in(self, stored: bytes) -> bool:
        lowered = stored.lower()
        pattern = self._escaped if self._escaped and b"\\u" in lowered else self._plain
        return bool(pattern.search(lowered))


def _pattern(text: str, ending: str, with_escapes: bool) -> re.Pattern[bytes]:
    parts = re.findall(rf"{_WORD.pattern}|\S", text)
    forms = ["".join(_forms_of(character, with_escapes) for character in part) for part in parts]
    pattern = forms[0]
    for (before, part), wanted in zip(pairwise(parts), forms[1:], strict=True):
        if _WORD.match(before) and _WORD.match(part):
            pattern += _GAP
        # A gap ends where the next part begins. It is never tried again, which keeps a failed match quick.
        pattern += f"(?:(?!{wanted}){_GAP}){{0,{_MOST_GAP}}}+{wanted}"
    return re.compile((pattern + ending).encode())


def _forms_of(character: str, with_escapes: bool) -> str:
    """JSON may write a character as an escape, and JSON inside JSON doubles the backslash."""
    if character.isascii():
        return re.escape(character.lower())
    forms = sorted({character, character.lower(), character.upper()})
    if with_escapes:
        forms += [json.dumps(form)[1:-1].replace("\\", r"\\\\?") for form in forms]
    return forms[0] if len(forms) == 1 else f"(?:{'|'.join(forms)})"


def matching(db: Database, listing: CaseListing, text: str) -> Flags:
    table = listing.table
    baseline = listing.baseline
    folded = text.lower()
    with ThreadPoolExecutor() as pool:  # the database does the work, so these run side by side
        new = pool.submit(search_attempts, db, listing.run, text)
        inputs = pool.submit(search_inputs, db, text)
        flags = np.array([folded in id.lower() for id in table.ids], bool)
        old = search_attempts(db, baseline.run, text) if baseline else None
    flags |= np.isin(table.positions, new.result().exact)
    if baseline and old:
        flags |= listing.from_baseline(np.isin(baseline.table.positions, old.exact))
    flags[_in_inputs(db, listing, inputs.result(), np.flatnonzero(~flags), text)] = True
    flags |= _in_attempts(db, ScoredRun(listing.run, table), new.result(), np.flatnonzero(~flags), text)
    if baseline and old:
        rest = listing.partners[~flags]
        flags |= listing.from_baseline(_in_attempts(db, baseline, old, rest[rest >= 0], text))
    return flags


def _in_inputs(db: Database, listing: CaseListing, found: InputMatches, rows: Ints, text: str) -> Ints:
    if not found.exact and not found.possible:
        return rows[:0]
    revisions = [revision.decode() for revision in listing.table.revisions[rows].tolist()]
    matches = set(found.exact)
    in_json = _Searched(text, _NOT_A_KEY)
    for page in pages(set(found.possible).intersection(revisions)):
        matches |= {id for id, case in bodies(db, page).items() if in_json.is_in(dumps(case["input"]).encode())}
    return np.compress([revision in matches for revision in revisions], rows)


def _in_attempts(db: Database, run: ScoredRun, found: AttemptMatches, rows: Ints, text: str) -> Flags:
    in_text = _Searched(text)
    in_json = _Searched(text, _NOT_A_KEY)
    positions = np.intersect1d(found.possible, run.table.positions[rows]).tolist()
    matches = [
        position
        for position, answer, trace in attempt_texts(db, run.run, positions)
        if in_text.is_in(answer) or (trace and in_json.is_in(trace))
    ]
    return np.isin(run.table.positions, matches)
