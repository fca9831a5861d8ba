"""Finds the cases in which a reader would see some text: in the id, the input, an answer or a conversation."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from markscheme.api.comparisons.cases import CaseListing
from markscheme.core.text import CJK
from markscheme.gate.score_table import ScoredRun
from markscheme.reports.html.reading import indented, messages_of, pretty
from markscheme.stats import Flags, Ints
from markscheme.store.database import Database
from markscheme.store.revisions import bodies, pages
from markscheme.store.search import AttemptMatches, InputMatches, answers_and_traces, search_attempts, search_inputs

# Rendering each answer would take minutes on a large run, so Markdown's own characters are only removed.
_MARKUP = re.compile(r"\]\([^()\s]*\)|[*`~|#\[\]]+|(?<![^\W_])_+|_+(?![^\W_])|^ *(?:>+|[-+] )", re.MULTILINE)
_HAS_MARKUP = re.compile(r"[-*`~|#\[_>+]")


def matching(db: Database, listing: CaseListing, text: str) -> Flags:
    """The database finds the exact matches, and the few possible ones that are then checked here."""
    table, baseline, pattern, folded = listing.table, listing.baseline, _pattern(text), text.lower()
    with ThreadPoolExecutor() as pool:  # the database does the work, so these run side by side
        new, inputs = (
            pool.submit(search_attempts, db, listing.run, text),
            pool.submit(search_inputs, db, text),
        )
        flags = np.array([folded in id.lower() for id in table.ids], bool)
        old = search_attempts(db, baseline.run, text) if baseline else None
    flags |= np.isin(table.positions, new.result().exact)
    if baseline and old:
        flags |= listing.from_baseline(np.isin(baseline.table.positions, old.exact))
    flags[_in_inputs(db, listing, inputs.result(), ~flags, pattern)] = True
    flags |= _in_attempts(db, ScoredRun(listing.run, table), new.result(), np.flatnonzero(~flags), pattern)
    if baseline and old:
        rest = listing.partners[~flags]
        flags |= listing.from_baseline(_in_attempts(db, baseline, old, rest[rest >= 0], pattern))
    return flags


def _pattern(text: str) -> re.Pattern[str]:
    """Any space matches any other. Next to punctuation or a Chinese character, a space is optional."""
    parts = re.findall(rf"[^\W{CJK}]+|\S", text)
    is_word = [bool(re.match(rf"[^\W{CJK}]", part)) for part in parts]
    gaps = ["", *(r"\s+" if a and b else r"\s*" for a, b in pairwise(is_word))]
    return re.compile("".join(gap + re.escape(part) for gap, part in zip(gaps, parts, strict=False)), re.IGNORECASE)


def _in_inputs(db: Database, listing: CaseListing, found: InputMatches, among: Flags, pattern: re.Pattern[str]) -> Ints:
    rows = np.flatnonzero(among)
    if not found.exact and not found.possible:
        return rows[:0]
    revisions = [revision.decode() for revision in listing.table.revisions[rows].tolist()]
    matches = set(found.exact)
    for page in pages(set(found.possible).intersection(revisions)):
        matches |= {id for id, case in bodies(db, page).items() if _shows(case["input"], pattern)}
    return np.compress([revision in matches for revision in revisions], rows)


def _in_attempts(db: Database, run: ScoredRun, found: AttemptMatches, rows: Ints, pattern: re.Pattern[str]) -> Flags:
    positions = np.intersect1d(found.possible, run.table.positions[rows]).tolist()
    matches = [
        position
        for position, answer, trace in answers_and_traces(db, run.run, positions)
        if _shows(answer, pattern) or (trace and _shows(trace, pattern, trace=True))
    ]
    return np.isin(run.table.positions, matches)


def _shows(value: Any, pattern: re.Pattern[str], trace: bool = False) -> bool:
    return any(pattern.search(text) for text in _visible(value, trace))


def _visible(value: Any, trace: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        if (as_json := indented(value)) is not None:
            yield from _json_forms(as_json)
        elif _HAS_MARKUP.search(value):
            yield _MARKUP.sub("", value)
    elif messages := messages_of(value, trace):
        for message in messages:
            yield from _visible(message.text)
            for call in message.tool_calls:
                yield call.name
                yield from _visible(call.arguments or "")
    else:
        yield from _json_forms(pretty(value))


def _json_forms(text: str) -> Iterator[str]:
    yield text
    if "\\" in text:  # also with its line breaks and quotes as characters
        yield re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], text)
