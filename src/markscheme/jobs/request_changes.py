"""What differs between the requests that two runs sent to models."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from markscheme.core.plan import Run
from markscheme.core.results import RequestChanges, RequestDifference, ServedChange
from markscheme.core.values import CallRecord
from markscheme.models.request_diff import Difference, request_differences
from markscheme.store.calls import requests_under
from markscheme.store.database import Database
from markscheme.store.records import calls_side_by_side

_MOST_EXPLAINED = 200  # cases whose requests are read. The others are only counted.
_MOST_DIFFERENCES = 8


@dataclass(frozen=True)
class _FirstCalls:
    """Of one case: each side's first call that the other did not make."""

    case: str
    old: CallRecord | None
    new: CallRecord | None
    passages: str  # the evidence of both sides


def request_changes(db: Database, baseline: Run, candidate: Run) -> RequestChanges | None:
    """From each case's first sample. None if no case has calls that were seen on both sides."""
    seen = 0
    differing = 0
    explained: list[_FirstCalls] = []
    served: tuple[dict[str, set[str]], dict[str, set[str]]] = ({}, {})
    for case, old, new, evidence in calls_side_by_side(db, baseline, candidate):
        seen += 1
        for names, calls in zip(served, (old, new), strict=True):
            for call in calls:
                if call["served"]:
                    names.setdefault(call["model"], set()).add(call["served"])
        first_old = _first_not_in(old, new)
        first_new = _first_not_in(new, old)
        if first_old or first_new:
            differing += 1
            if len(explained) < _MOST_EXPLAINED:
                passages = "\n".join(item["text"] for text in evidence for item in json.loads(text))
                explained.append(_FirstCalls(case, first_old, first_new, passages))
    if not seen:
        return None
    changes = [
        ServedChange(model=model, baseline=sorted(served[0][model]), candidate=sorted(names))
        for model, names in served[1].items()
        if served[0].get(model, names) != names
    ]
    differences = _grouped(list(_differences(db, explained)))
    return RequestChanges(
        seen=seen, differing=differing, explained=len(explained), differences=differences, served=changes
    )


def _identity(call: CallRecord) -> str:
    return call.get("request", call["key"])


def _first_not_in(calls: list[CallRecord], others: list[CallRecord]) -> CallRecord | None:
    left = Counter(map(_identity, others))
    for call in calls:
        left[_identity(call)] -= 1
        if left[_identity(call)] < 0:
            return call
    return None


def _differences(db: Database, cases: list[_FirstCalls]) -> Iterator[tuple[str, Difference]]:
    bodies = requests_under(db, {call["key"] for item in cases for call in (item.old, item.new) if call})
    for item in cases:
        if not item.old or not item.new:
            sign, call = ("+", item.new) if item.new else ("-", item.old)
            assert call
            yield item.case, Difference("call", "the number of calls", (f"{sign} a call to {call['model']}",))
        elif item.old["key"] in bodies and item.new["key"] in bodies:  # a baseline file holds no requests
            for difference in request_differences(bodies[item.old["key"]], bodies[item.new["key"]]):
                if difference.kind in ("prompt", "message") and _are_passages(difference.lines, item.passages):
                    difference = replace(difference, kind="passage", where="a retrieved passage")
                yield item.case, difference


def _are_passages(lines: tuple[str, ...], passages: str) -> bool:
    """A prompt may put a number or a title before each passage, so the end of each line is looked for."""
    texts = [line[2:].strip("… ") for line in lines if line[0] in "+-" and line[2:].strip()]
    return bool(passages and texts) and all(text[len(text) // 2 :] in passages for text in texts)


def _grouped(found: list[tuple[str, Difference]]) -> list[RequestDifference]:
    """One for each place in the request, with its most common diff."""
    by_place: dict[str, list[tuple[str, Difference]]] = {}
    for case, difference in found:
        by_place.setdefault(difference.where, []).append((case, difference))
    groups = []
    for where, members in sorted(by_place.items(), key=lambda item: -len(item[1]))[:_MOST_DIFFERENCES]:
        ((commonest, count),) = Counter(difference for _, difference in members).most_common(1)
        groups.append(
            RequestDifference(
                kind=commonest.kind,
                where=where,
                cases=len(members),
                example=next(case for case, difference in members if difference == commonest),
                lines=list(commonest.lines),
                varies=2 * count <= len(members),
            )
        )
    return groups
