"""Chooses the rows and columns of a `label` check's confusion matrix."""

from collections.abc import Mapping
from dataclasses import dataclass

from markscheme.core.results import ClassResult

_MOST_COLUMNS, _MOST_ROWS, _MOST_MISTAKES = 12, 30, 3


@dataclass(frozen=True)
class ConfusionRow:
    name: str
    result: ClassResult
    baseline: ClassResult | None
    earlier_counts: dict[str, int]  # the baseline's count in each cell where it differs
    mistakes: list[tuple[str, int]]  # the wrong classes that were given most often


@dataclass(frozen=True)
class Confusion:
    columns: list[str]  # empty where there are too many classes for a grid
    rows: list[ConfusionRow]  # with no grid, the lowest F1 first


def confusion(classes: Mapping[str, ClassResult], baseline: Mapping[str, ClassResult]) -> Confusion:
    given = list(dict.fromkeys([*classes, *(name for item in classes.values() for name in item.given)]))
    is_grid = len(given) <= _MOST_COLUMNS
    names = list(classes) if is_grid else sorted(classes, key=lambda name: classes[name].f1)[:_MOST_ROWS]
    return Confusion(given if is_grid else [], [_row(name, classes, baseline.get(name)) for name in names])


def _row(name: str, classes: Mapping[str, ClassResult], before: ClassResult | None) -> ConfusionRow:
    result, earlier = classes[name], {}
    if before and before.support == result.support:  # counts of different numbers of answers cannot be compared
        counts = {other: before.given.get(other, 0) for other in classes}
        earlier = {other: count for other, count in counts.items() if count != result.given.get(other, 0)}
    mistakes = [(other, count) for other, count in result.given.items() if other != name]
    return ConfusionRow(name, result, before, earlier, mistakes[:_MOST_MISTAKES])
