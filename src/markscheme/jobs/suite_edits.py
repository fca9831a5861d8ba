"""How the cases have changed since a baseline was run, and whether that matters to a comparison."""

import json
import re
from collections.abc import Iterable
from typing import Any

from markscheme.core.jsontext import digest
from markscheme.core.plan import Run
from markscheme.gate.comparer import SuiteEdits
from markscheme.store import revisions, runs
from markscheme.store.database import Database

_NO_GRADER_READS = {"tags", "group"}  # unless its settings name them


def suite_edits(db: Database, baseline: Run, candidate: Run) -> SuiteEdits:
    """The candidate need not be stored yet, but its suite must be."""
    # A copy that `run` regraded has today's suite, so its source shows what changed.
    source = (runs.get_run(db, baseline.rejudged_from or "") if baseline.plan.regraded else None) or baseline
    if source.suite == candidate.suite and source.total == revisions.count_members(db, source.suite):
        return SuiteEdits(cases=source.total)
    old = revisions.members(db, source.suite)
    new = revisions.members(db, candidate.suite)
    ids = list(old)
    answered = {ids[position] for position in runs.positions_in(db, source)}
    edits = SuiteEdits(cases=source.total, deleted=[case for case in ids if case in answered and case not in new])
    if not source.rejudged_from:  # `rejudge` keeps only the cases that have an answer
        edits.skipped.extend(case for case in new if case in old and case not in answered)

    shown = min(source, candidate, key=lambda run: run.created_at).plan.system.reads
    shared = list(revisions.bodies(db, candidate.plan.graders.values()).values())
    for page in revisions.pages(case for case in new if case in answered and old[case] != new[case]):
        bodies = revisions.bodies(db, [side[case] for case in page for side in (old, new)])
        for case in page:
            was = bodies[old[case]]
            now = bodies[new[case]]
            changed = {key for key in {*was, *now} if digest(was.get(key)) != digest(now.get(key))}
            if changed & set(changed - _NO_GRADER_READS - {"graders"} if shown is None else shown):
                edits.asked.append(case)
            elif source is baseline and _graders_read(changed, [*shared, *now.get("graders", {}).values()]):
                edits.graded.append(case)
    return edits


def _graders_read(fields: set[str], definitions: Iterable[dict[str, Any]]) -> bool:
    """A grader reads the fields that its settings name. The user's own code may read any."""
    text = json.dumps(list(definitions), ensure_ascii=False).replace("\\n", " ")
    runs_code = re.search(r'"code": |"check": "(python|javascript)"', text)
    named = (field for field in fields if re.search(rf"(?<!\w){re.escape(field)}(?!\w)", text))
    return bool(fields & {"input", "expected", "graders"} or any(named) or (runs_code and fields - _NO_GRADER_READS))
