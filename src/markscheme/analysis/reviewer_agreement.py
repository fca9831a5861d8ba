"""How well people agree with each other: Krippendorff's alpha."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from markscheme.core.results import Statistic
from markscheme.stats import Floats

_DRAWS = 1000
LabelsOfAnswer = tuple[str, Sequence[Hashable]]  # a case's id, and each reviewer's label of one answer to it


def people_alpha(answers: Sequence[LabelsOfAnswer], scale: bool) -> Statistic | None:
    """Nominal alpha for verdicts, and interval alpha for numbers on a scale.

    None where no answer has two labels, or where all of those labels are the same.
    """
    shared = [(case, labels) for case, labels in answers if len(labels) > 1]
    values = sorted({label for _, labels in shared for label in labels}, key=str)
    if len(values) < 2:
        return None
    points = np.array(values, dtype=float) if scale else None
    distances = 1 - np.eye(len(values)) if points is None else np.subtract.outer(points, points) ** 2

    def totals(labels: Sequence[Hashable]) -> Floats:
        """The disagreement among one answer's labels, then how often each value was given."""
        counts = np.bincount([values.index(label) for label in labels], minlength=len(values))
        return np.append(counts @ distances @ counts / (len(labels) - 1), counts)

    def alpha(sums: Floats) -> Floats:
        observed, counts = sums[:, 0], sums[:, 1:]
        result: Floats = 1 - (counts.sum(axis=1) - 1) * observed / ((counts @ distances) * counts).sum(axis=1)
        return result

    by_case: dict[str, Floats] = {}
    for case, labels in shared:
        by_case[case] = by_case.get(case, 0) + totals(labels)
    value = float(alpha(np.array(list(by_case.values())).sum(axis=0, keepdims=True))[0])

    # A Bayesian bootstrap over cases. Half an answer is added for each pair of the two values that are furthest
    # apart, so that the interval of perfect agreement has a width.
    ends = [values[index] for index in np.unravel_index(distances.argmax(), distances.shape)]
    patterns = sorted(Counter(tuple(sums) for sums in by_case.values()).items())
    rows = np.array([*(sums for sums, _ in patterns), *(totals([one, other]) for one in ends for other in ends)])
    weights = np.random.default_rng(0).gamma([*(count for _, count in patterns), *[0.5] * 4], size=(_DRAWS, len(rows)))
    low, high = np.quantile(alpha(weights @ rows), [0.025, 0.975])
    return Statistic(value=value, ci=(max(-1.0, min(float(low), value)), min(1.0, max(float(high), value))))
