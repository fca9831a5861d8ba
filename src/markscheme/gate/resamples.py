"""The values of the resamples that a job has drawn so far."""

from collections.abc import Sequence

import numpy as np

from markscheme.core.resampling import Resampling
from markscheme.gate.outcomes import Values
from markscheme.stats import Floats, Ints

OLD = 0
NEW = 1


class Resamples:
    """Rows are those of the candidate's table, on both sides."""

    def __init__(self, record: Resampling, cases: int) -> None:
        self.record = record
        self.drawn: Ints = np.zeros((2, cases), np.int64)
        self._values: dict[tuple[int, str], Floats] = {}

    def put(self, side: int, row: int, resamples: Sequence[Values]) -> None:
        """All of one case's resamples on one side."""
        self.drawn[side, row] = len(resamples)
        for name in {name for values in resamples for name in values}:
            self.put_metric(side, name, row, [values.get(name) for values in resamples])

    def put_metric(self, side: int, name: str, row: int, values: Sequence[float | None]) -> None:
        matrix = self._values.get((side, name), np.zeros((self.drawn.shape[1], 0)))
        self._values[side, name] = matrix = _widened(matrix, len(values))
        matrix[row, : len(values)] = [np.nan if value is None else value for value in values]

    def of(self, side: int, name: str, rows: Ints) -> Floats:
        """A column for each resample, with NaN where it was not drawn or not scored."""
        matrix = self._values.get((side, name))
        return _widened(np.zeros((len(rows), 0)) if matrix is None else matrix[rows], int(self.drawn.max()))

    def pairs(self, rows: Ints) -> Ints:
        """How many resamples each case has on both sides. A baseline whose spares have run out holds nothing back."""
        old, new = self.drawn[:, rows]
        most = self.record.baseline_most
        both: Ints = np.minimum(old, new)
        return both if most is None else np.where(old >= most, new, both)

    def of_the_baseline(self, wanted: int) -> int:
        """How many of these resamples the baseline can give."""
        return wanted if self.record.baseline_most is None else min(wanted, self.record.baseline_most)


def _widened(matrix: Floats, columns: int) -> Floats:
    missing = columns - matrix.shape[1]
    return np.hstack([matrix, np.full((len(matrix), missing), np.nan)]) if missing > 0 else matrix
