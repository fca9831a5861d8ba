"""Confusion matrices and the accuracy of each field, as tables."""

from collections.abc import Iterator, Mapping

from markscheme.core.results import ClassResult, Comparison, FieldResult, Result, RunResult
from markscheme.core.text import shorten
from markscheme.reports.tables import Table, TableRow, sides

_MOST_COLUMNS = 8  # with more classes, each row names the class that it is most often taken for


def breakdown_tables(result: Result, item: Comparison | RunResult, most: int) -> Iterator[Table]:
    """Of the run, or of a comparison's candidate."""
    runs = {run.id: run for run in result.runs}
    new = runs[item.candidate_run] if isinstance(item, Comparison) else item
    for grader, classes in new.classes.items():
        yield confusion_table(grader, classes, most)
    for grader, fields in new.fields.items():
        if isinstance(item, Comparison):
            columns = dict(zip(sides(item), (runs[item.baseline_run].fields.get(grader, {}), fields), strict=True))
        else:
            columns = {item.variant: fields}
        yield fields_table(grader, columns, most)


def confusion_table(grader: str, classes: Mapping[str, ClassResult], most: int) -> Table:
    given = list(dict.fromkeys([*classes, *(name for item in classes.values() for name in item.given)]))
    shown = dict(classes if len(classes) <= most else sorted(classes.items(), key=lambda item: item[1].f1)[:most])
    rows = []
    for name, item in shown.items():
        if len(given) <= _MOST_COLUMNS:
            cells = [f"{item.given[other]:,}" if other in item.given else "·" for other in given]
        else:
            wrong = [f"{_name(other)} ({count:,})" for other, count in item.given.items() if other != name]
            cells = [f"{item.support:,}", wrong[0] if wrong else ""]
        precision = "none given" if item.precision is None else f"{item.precision:.3f}"
        rows.append(TableRow([_name(name), *cells, precision, f"{item.recall:.3f}", f"{item.f1:.3f}"]))
    middle, align = (list(map(_name, given)), "r" * len(given))
    if len(given) > _MOST_COLUMNS:
        middle, align = ["cases", "most often taken for"], "rl"
    return Table([f"{grader}: expected ↓, given →", *middle, "precision", "recall", "F1"], f"l{align}rrr", rows)


def fields_table(grader: str, columns: Mapping[str, Mapping[str, FieldResult]], most: int) -> Table:
    """The last of `columns` sets the fields and their order."""
    last = list(columns.values())[-1]
    rows = [
        TableRow(
            [
                name,
                *(f"{side[name].accuracy:.3f}" if name in side else "" for side in columns.values()),
                f"{last[name].right:,}/{last[name].total:,}",
            ]
        )
        for name in list(last)[:most]
    ]
    return Table([f"{grader}: field", *columns, "right"], "l" + "r" * (len(columns) + 1), rows)


def _name(name: str) -> str:
    return shorten(name, 24) or "(none)"
