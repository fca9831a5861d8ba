"""A run's attempts as JSON lines, or as CSV for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from markscheme.core.jsontext import as_text
from markscheme.core.media import without_media
from markscheme.core.plan import Run
from markscheme.core.values import Judgment, Record
from markscheme.gate.outcomes import attempt_verdict

_OF_ATTEMPT = (
    "completeness", "evidence", "trace", "final_state", "diff", "reasoning", "latency_ms", "tokens", "cost", "error",
    "problem", "ended", "calls",
)  # fmt: skip
_COLUMNS = ("case", "sample", "tags", "input", "expected", "answer", "verdict", "error")
_OF_JUDGMENT = ("verdict", "score", "reason")


def attempt_lines(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in records:
        case = record.case
        for graded in record.attempts:
            attempt = graded.attempt
            counting = graded.counting()
            machine = graded.counting(people=False)
            yield {
                "case": case.id,
                "sample": attempt.sample,
                "answer": attempt.answer,
                "verdict": attempt_verdict(attempt, counting.values()),
                "judgments": {name: _judgment(item, machine.get(name)) for name, item in sorted(counting.items())},
                "input": case.input,
                "expected": case.expected,
                "tags": list(case.tags),
                **{key: value for key in _OF_ATTEMPT if (value := getattr(attempt, key)) is not None},
            }


def _judgment(item: Judgment, machine: Judgment | None = None) -> dict[str, Any]:
    keys = ("verdict", "score", "reason", "problem", "outcome", "source", "revision")
    extras = {key: value for key in ("red_line", "method", "reviewer", "detail") if (value := getattr(item, key))}
    overruled = {"overrules": _judgment(machine)} if machine and machine is not item else {}
    return {key: getattr(item, key) for key in keys} | extras | overruled


def flat_row(run: Run, line: dict[str, Any]) -> dict[str, Any]:
    """For a DataFrame. A grader's score is under its name, or under `NAME score` if another column has that name."""
    row = {"variant": run.variant, **{key: line.get(key) for key in (*_COLUMNS, "latency_ms", "tokens", "cost")}}
    row |= {"run": run.id, **line}
    for name, judgment in line["judgments"].items():
        row[f"{name} score" if name in (*_COLUMNS, *_OF_ATTEMPT, "variant", "run", "judgments") else name] = judgment[
            "score"
        ]
    return row


def csv_lines(lines: Iterable[dict[str, Any]], graders: Sequence[str]) -> Iterator[str]:
    """Columns for each eval-level grader; a case's own share one, since each case may have others."""
    yield "\ufeff"  # without it Excel reads Chinese in the system's own encoding
    yield _line([*_COLUMNS, *(f"{name} {key}" for name in graders for key in _OF_JUDGMENT), "criteria"])
    for line in lines:
        judgments = line["judgments"]
        shown = line | {"tags": ", ".join(line["tags"]), "input": without_media(line["input"])}
        cells = [shown.get(key) for key in _COLUMNS]
        cells += [judgments.get(name, {}).get(key) for name in graders for key in _OF_JUDGMENT]
        own = ((name, item) for name, item in judgments.items() if name not in graders)
        yield _line([*cells, "\n".join(f"{name}: {j['verdict'] or j['score']}. {j['reason']}" for name, j in own)])


def _line(values: Iterable[Any]) -> str:
    out = io.StringIO()
    # Text is always quoted, so that a reader which splits on semicolons cannot start a new cell inside it.
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return out.getvalue()


def _cell(value: Any) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = "" if value is None else as_text(value)
    formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{text}" if formula else text
