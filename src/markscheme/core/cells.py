"""Table cells such as `3.0` and `TRUE`, whose value would be printed differently from what was typed."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from markscheme.core.values import Case


class Cell(int):
    """It computes and compares as its value, and prints as its text."""

    value: int  # or a bool, which cannot be subclassed
    text: str

    @classmethod
    def of(cls, value: int, text: str) -> "Cell":
        cell = cls(value)
        cell.value = value
        cell.text = text
        return cell

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class TableCase(Case):
    """A case with such cells. Their text is not part of its revision, so it pairs with the runs of any version."""

    cell_texts: Mapping[str, str] = field(default_factory=dict)

    def variables(self) -> dict[str, Any]:
        names = super().variables()
        return names | {key: Cell.of(names[key], text) for key, text in self.cell_texts.items()}

    def to_json(self) -> dict[str, Any]:
        return {key: value.value if isinstance(value, Cell) else value for key, value in super().to_json().items()}


def with_cell_texts(case: Case, texts: Mapping[str, str]) -> Case:
    values = case.to_json() if texts else {}
    texts = {key: text for key, text in texts.items() if isinstance(values.get(key), int)}
    if not texts:
        return case
    return TableCase(**{item.name: getattr(case, item.name) for item in dataclasses.fields(Case)}, cell_texts=texts)
