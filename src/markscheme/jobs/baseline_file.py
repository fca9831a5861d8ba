"""A run as one JSONL file: a heading line, then a line for each case of its suite.

Cases that the run left out are written too, since the suite's revision is the digest of them all.
What differs between two runs of an unchanged system is kept out of the cases' lines, so that saving again gives a
small diff: the run's id and date are in the heading, and before each block of cases comes one line with the latencies
and model calls of its attempts.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import digest, dumps, loads
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.core.values import Attempt, CallRecord, Case, Graded, Judgment, Record, WorkspaceRecord
from markscheme.spec.files import open_text, shown_path
from markscheme.spec.writing import writing
from markscheme.store import records, revisions, runs
from markscheme.store.database import Database
from markscheme.store.labels import adopt_judgments
from markscheme.store.migrations.old_plans import converted_plan

FORMAT = 3
_PAGE = 200
_BLOCK = 1000  # cases after each line of `_Varying`


class _Heading(Value):
    markscheme_baseline: int
    run: Run
    suite: dict[str, Any]
    graders: dict[str, dict[str, Any]]


class _JudgedAttempt(Value):
    attempt: Attempt
    judgments: list[Judgment]


class _Varying(Value):
    """The fields of an attempt that differ from run to run. Each list has an item for each attempt of the block."""

    latency_ms: list[float | None]
    calls: list[list[CallRecord] | None] = Field([])
    requests: list[str | None] = Field([])
    workspace: list[WorkspaceRecord | None] = Field([])


_VARYING_FIELDS = tuple(_Varying.model_fields)


class _Line(Value):
    model_config = ConfigDict(allow_inf_nan=False)
    case: dict[str, Any]
    attempts: list[_JudgedAttempt] | None = None  # None for a case that is not in the run


def write_baseline(db: Database, run: Run, path: Path) -> None:
    heading = {
        "markscheme_baseline": FORMAT,
        "run": run.model_dump(mode="json", exclude={"baseline", "command"}),
        "suite": revisions.bodies(db, [run.suite])[run.suite],
        "graders": revisions.bodies(db, run.plan.graders.values()),
    }
    inside = set(runs.positions_in(db, run))
    with writing(path) as file:
        file.write(dumps(heading) + "\n")
        for block in revisions.pages(range(revisions.count_members(db, run.suite)), _BLOCK):
            lines = []
            varying: dict[str, list[Any]] = {name: [] for name in _VARYING_FIELDS}
            for page in revisions.pages(block, _PAGE):
                cases = revisions.cases_at(db, run.suite, page)
                found = {
                    item.position: item for item in records.with_spares(db, run, [at for at in page if at in inside])
                }
                lines += [dumps(_line(cases[at][1], found.get(at))) + "\n" for at in page]
                attempts = [graded.attempt for record in found.values() for graded in record.attempts]
                for name, values in varying.items():
                    values += [getattr(attempt, name) for attempt in attempts]
            file.writelines([dumps(varying) + "\n", *lines])


def _line(case: Case, record: Record | None) -> dict[str, Any]:
    line: dict[str, Any] = {"case": case.to_json()}
    if record:
        line["attempts"] = [
            {
                "attempt": _set_fields(graded.attempt, without=(*_VARYING_FIELDS, "traceback")),
                "judgments": list(map(_set_fields, graded.history)),
            }
            for graded in record.attempts
        ]
    return line


def _set_fields(value: Attempt | Judgment, without: tuple[str, ...] = ()) -> dict[str, Any]:
    fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value) if field.name not in without)
    return {field.name: item for field, item in fields if item != field.default and item != {}}


def read_baseline(db: Database, path: Path) -> Run:
    """Take the file's run into the store. Reading it again adds only what the store lacks, such as new labels."""
    heading = _heading(path)
    hasher = hashlib.sha256()
    positions = []
    for position, (case, attempts) in enumerate(_lines(path)):
        hasher.update(case.revision.encode())
        positions += [] if attempts is None else [position]
    run = heading.run
    whole = heading.suite.get("cases") == hasher.hexdigest() and digest(heading.suite) == run.suite
    if not whole or len(positions) != run.total or any(digest(body) != id for id, body in heading.graders.items()):
        raise _damaged(path, "it has been edited, merged or cut short")

    revisions.save_suite(db, heading.suite, heading.graders, ((case, {}) for case, _ in _lines(path)))
    stored = runs.get_run(db, run.id)
    if not stored:
        with db.begin() as connection:
            runs.insert_run(connection, stored := run.model_copy(update={"status": "running"}), positions)
    answered = ((at, attempts) for at, (_, attempts) in enumerate(_lines(path)) if attempts is not None)
    for page in revisions.pages(answered, _PAGE):
        attempt_rows: records.Rows = []
        judgment_rows: records.Rows = []
        labelled = []
        for (_, attempts), record in zip(page, records.with_spares(db, run, [at for at, _ in page]), strict=True):
            _add_missing(run, record, attempts, attempt_rows, judgment_rows)
            labelled += [(record.case, item.attempt, item.judgments) for item in attempts]
        adopt_judgments(db, run, labelled)
        if attempt_rows or judgment_rows:
            stored = stored if stored.status == "running" else runs.update_run(db, stored, status="running")
            with db.begin() as connection:
                records.write(db, connection, attempt_rows, judgment_rows)
    return stored if stored.status == run.status else runs.update_run(db, stored, status=run.status)


def _add_missing(
    run: Run, record: Record, attempts: list[_JudgedAttempt], attempt_rows: records.Rows, judgment_rows: records.Rows
) -> None:
    known = {graded.attempt.sample: graded for graded in record.attempts}
    for item in attempts:
        sample = item.attempt.sample
        graded = known.get(sample, Graded(Attempt("", problem="absent"), []))
        if graded.attempt.problem and graded.attempt != item.attempt:
            attempt_rows.append(records.attempt_row(run.id, record.position, item.attempt))
        new = [judgment for judgment in item.judgments if judgment.source != "human" and judgment not in graded.history]
        judgment_rows += [records.judgment_row(run.id, record.position, sample, judgment) for judgment in new]


def _texts(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())


def _heading(path: Path) -> _Heading:
    _, text = next(_texts(path), (1, ""))
    try:
        data = loads(text)
        if data["markscheme_baseline"] > FORMAT:
            raise MarkschemeError(f"{shown_path(path)} was written by a newer markscheme. Upgrade to read it.")
    except (ValueError, LookupError, TypeError):
        raise MarkschemeError(
            f"{shown_path(path)} is not a baseline file. Write one with `markscheme run --save-baseline FILE`. "
            "A file of labels goes after --labels."
        ) from None
    try:
        data["run"]["plan"] = converted_plan(data["run"]["plan"])
        return _Heading.model_validate(data)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _damaged(path, "its first line cannot be read") from None


def _lines(path: Path) -> Iterator[tuple[Case, list[_JudgedAttempt] | None]]:
    texts = _texts(path)
    next(texts)
    varying: dict[str, Iterator[Any]] = {}
    for number, text in texts:
        try:
            if "latency_ms" in (data := loads(text)):
                varying = {name: iter(values) for name, values in _Varying.model_validate(data)}
                continue
            line = _Line.model_validate(data)
            case = Case.from_json(line.case)
        except (ValueError, LookupError, TypeError):
            raise _damaged(path, f"line {number} cannot be read") from None
        yield case, line.attempts and [_completed(item, varying) for item in line.attempts]


def _completed(item: _JudgedAttempt, varying: dict[str, Iterator[Any]]) -> _JudgedAttempt:
    """With the next value of each varying field. Format 1 has no such line, and has the latency in the attempt."""
    fields: dict[str, Any] = {name: next(values, None) for name, values in varying.items()}
    return item.model_copy(update={"attempt": dataclasses.replace(item.attempt, **fields)})


def _damaged(path: Path, how: str) -> MarkschemeError:
    return MarkschemeError(
        f"The baseline file {shown_path(path)} is damaged: {how}. Write it again with `markscheme run --save-baseline`."
    )
