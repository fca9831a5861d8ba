"""People's labels of the baseline's answers alone may not hide a drop that the judge sees."""

from collections.abc import Iterator

import numpy as np

from markscheme.core.results import Reason, inconclusive
from markscheme.core.text import counted, listed
from markscheme.gate.comparer import RunComparer, shares
from markscheme.gate.gating import Gating, Tested
from markscheme.gate.procedure import EPSILON

ORDER = 25  # after the metrics, whose tests it reads


def check(gating: Gating) -> Iterator[Reason]:
    comparer = gating.comparer
    if not comparer or not comparer.baseline.table.reviewed:
        return
    for tested in gating.tested:
        is_a_metric = tested.measured.metric in comparer.pairs and not tested.question.is_bound
        if is_a_metric and tested.is_ok and (cases := _hidden(gating, comparer, tested)):
            said = f"People marked down or disagree about the baseline's answers to {counted(len(cases), 'case')}"
            yield inconclusive(
                "missing",
                f"{said}, which hides the judge's drop in {tested.measured.name}.",
                f"Review the answers to {listed(cases)}: `markscheme review {gating.run.id} --case {cases[0]}`.",
                cases=cases,
            )
            return


def _hidden(gating: Gating, comparer: RunComparer, tested: Tested) -> list[str]:
    """The cases that fell by the judge's values of the baseline, if with those the drop is past the tolerance."""
    measured = tested.measured
    reviewed = comparer.baseline.table.reviewed
    reviews = (reviewed.get(row) for row in gating.partners(measured.rows).tolist())
    judged = np.array([review.judged.get(measured.metric) if review else None for review in reviews], dtype=float)
    by_the_judge = shares(judged, gating.plan.metrics[measured.metric]) - measured.new[:, 0]
    seen = np.nan_to_num(measured.old[:, 0] - measured.new[:, 0])
    is_one_sided = comparer.gains_nothing[measured.rows] & ~np.isin(measured.rows, gating.accepted_rows)
    is_hidden = is_one_sided & (by_the_judge > np.maximum(seen, 0) + EPSILON)
    drop = max(0.0, tested.decision.drop) + (by_the_judge - seen)[is_hidden].sum() / max(1, len(measured.rows))
    allowed = tested.question.threshold if tested.decision.basis == "threshold" else tested.question.tolerance
    return gating.table.names(measured.rows[is_hidden]) if drop > allowed + EPSILON else []
