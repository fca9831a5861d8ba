"""`matrix`: one variant in the eval file that stands for every combination of some settings."""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import PurePath
from typing import Any

from markscheme.core import limits
from markscheme.core.jsontext import as_text
from markscheme.core.settings import REQUEST_SETTINGS, Invalid

SEPARATOR = "/"  # between a variant's name and the labels of its values
_LONGEST_LABEL = 40


def expand(name: str, data: Any) -> Iterator[tuple[str, Any]]:
    """Each variant's name and settings. Its `{file: ...}` values are not read yet."""
    if not isinstance(data, dict) or "matrix" not in data:
        yield name, data
        return
    matrix = data["matrix"]
    common = {key: value for key, value in data.items() if key != "matrix"}
    _check(matrix)
    choices = [
        [(str(key), value, label) for value, label in zip(values, _labels(str(key), values), strict=True)]
        for key, values in matrix.items()
    ]
    for combination in product(*choices):
        settings = common
        for key, value, _ in combination:
            settings = _with(settings, ["params", key] if key in REQUEST_SETTINGS else key.split("."), value)
        yield SEPARATOR.join([name, *(label for _, _, label in combination)]), settings


def _check(matrix: Any) -> None:
    if not isinstance(matrix, dict) or not matrix:
        raise Invalid(("matrix",), "it should give a list of values for each key, as in {temperature: [0, 1]}.")
    for key, values in matrix.items():
        if not isinstance(values, list) or not values:
            raise Invalid(("matrix", key), "it should be a list with at least one value.")
    count = math.prod(map(len, matrix.values()))
    if count > limits.MATRIX:
        raise Invalid(("matrix",), f"it stands for {count:,} variants; the limit is {limits.MATRIX:,}.")
    for key, values in matrix.items():
        for index, value in enumerate(values):
            if value in values[:index]:
                raise Invalid(("matrix", key, index), "this value is in the list twice.")


def _with(settings: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    key, *rest = path
    inner = settings.get(key)
    if rest:
        return settings | {key: _with(inner if isinstance(inner, dict) else {}, rest, value)}
    return settings | {key: inner | value if isinstance(inner, dict) and isinstance(value, dict) else value}


def _labels(key: str, values: list[Any]) -> list[str]:
    """Short names for a key's values. Where they have none that tell them apart, they are numbered."""
    short = key.rpartition(".")[2]
    labels = [_label(short, value) for value in values]
    if len(set(labels)) == len(labels) and all(re.fullmatch(rf"[\w.:=@-]{{1,{_LONGEST_LABEL}}}", x) for x in labels):
        return labels
    return [f"{short}{number}" for number in range(1, len(values) + 1)]


def _label(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return PurePath(value["file"]).stem if isinstance(value.get("file"), str) else ""
    if key == "model" and isinstance(value, str):
        return value.partition(":")[2].rpartition("/")[2]
    return f"{key}={as_text(value)}" if isinstance(value, str | int | float) else ""
