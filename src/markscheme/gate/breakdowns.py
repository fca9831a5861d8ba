"""What a grader's score is made of: the classes expected and given, or the fields that were right."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from markscheme.core.plan import Plan
from markscheme.core.results import ClassResult, FieldResult
from markscheme.core.values import Record
from markscheme.stats import Ints
from markscheme.stats.aggregations import Labelled, class_counts

OTHER = "(other)"
_MOST_UNEXPECTED = 5  # classes that no case expects, shown by name


@dataclass
class Classes:
    """One grader's classes, as indexes into `names`."""

    names: dict[str, int]
    expected: Ints
    given: Ints

    def add(self, row: int, sample: int, detail: Mapping[str, Any]) -> None:
        self.expected[row] = self.names.setdefault(detail["expected"], len(self.names))
        self.given[row, sample - 1] = self.names.setdefault(detail["given"], len(self.names))

    def of(self, rows: Ints, like: "Classes | None" = None) -> Labelled:
        """With `like`, a class has the index that it has there."""
        if like is None:
            return Labelled(self.expected[rows], self.given[rows])
        codes = np.array([*(like.names.get(name, len(like.names) + at) for name, at in self.names.items()), -1])
        return Labelled(codes[self.expected[rows]], codes[self.given[rows]])

    def results(self) -> dict[str, ClassResult]:
        """For each class that a case expects."""
        rows, samples = np.nonzero(self.given >= 0)
        if not len(rows):
            return {}
        names = list(self.names)
        expected = self.expected[rows]
        given = self.given[rows, samples]
        right, wanted, said = class_counts(expected, given, np.ones(len(rows)))
        unexpected = Counter(given[wanted[given] == 0].tolist())
        named = {*np.flatnonzero(wanted).tolist(), *(code for code, _ in unexpected.most_common(_MOST_UNEXPECTED))}
        confusion: dict[int, Counter[str]] = {}
        for (was, now), count in Counter(zip(expected.tolist(), given.tolist(), strict=True)).items():
            confusion.setdefault(was, Counter())[names[now] if now in named else OTHER] += count
        return {
            names[code]: ClassResult(
                support=int(wanted[code]),
                precision=right[code] / said[code] if said[code] else None,
                recall=right[code] / wanted[code],
                f1=2 * right[code] / (wanted[code] + said[code]),
                given=dict(confusion[code].most_common()),
            )
            for code in sorted(confusion, key=names.__getitem__)
        }


@dataclass
class Breakdowns:
    classes: dict[str, Classes] = field(default_factory=dict)  # by grader
    fields: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # by grader and field: right, and total

    def add(self, row: int, record: Record, total: int, plan: Plan) -> None:
        """The record must have been read with its judgments' details."""
        for graded in record.attempts:
            for name, judgment in graded.counting(people=False).items():
                kind = plan.measures[name].breakdown if name in plan.measures and judgment.score is not None else None
                if kind == "classes":
                    if name not in self.classes:
                        self.classes[name] = Classes({}, np.full(total, -1), np.full((total, plan.samples.n), -1))
                    self.classes[name].add(row, graded.attempt.sample, judgment.detail)
                elif kind == "fields":
                    for key, right in judgment.detail.get("fields", {}).items():
                        counts = self.fields.setdefault(name, {}).setdefault(key, [0, 0])
                        counts[0] = counts[0] + right
                        counts[1] = counts[1] + 1

    def field_results(self) -> dict[str, dict[str, FieldResult]]:
        """Each grader's fields, least accurate first."""
        return {
            name: {
                key: FieldResult(accuracy=right / total, right=right, total=total)
                for key, (right, total) in sorted(fields.items(), key=lambda item: item[1][0] / item[1][1])
            }
            for name, fields in self.fields.items()
        }
