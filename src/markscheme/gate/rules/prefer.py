"""A `prefer` grader may not prefer the baseline's answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markscheme.core.figures import p_value
from markscheme.core.results import Reason, inconclusive, noted, regressed
from markscheme.core.text import counted
from markscheme.gate.gating import Gating, Measured
from markscheme.gate.preferences import PreferenceTally
from markscheme.gate.procedure import Question, outnumber_gains
from markscheme.gate.resamples import NEW

ORDER = 30


def check(gating: Gating) -> Iterator[Reason]:
    for tally in gating.tallies:
        if gating.is_gated(tally.name):
            yield from _check(gating, tally)


def _check(gating: Gating, tally: PreferenceTally) -> Iterator[Reason]:
    assert gating.comparer
    name = tally.name
    result = tally.result()
    if bias := tally.position_bias():
        said = f"The judge of `{name}` picked the {bias}, so its verdicts say little about the answers."
        yield inconclusive("preference", said, "Use a stronger judge, or make the rule more specific.", grader=name)
        return

    rows = tally.rows
    new = gating.with_resamples(NEW, name, rows, tally.win_rates(rows))
    measured = Measured(name, rows, np.full(new.shape, 0.5), new)
    tolerance = gating.settings.tolerance or 0.0
    traits: dict[str, Any] = {
        "tolerance": tolerance,
        "threshold": tolerance,
        "tests": len(gating.tallies),
        "follow_at": None,
    }
    tested = gating.test(measured, judged=True, fails_unsampled=_loses_more_than_chance, **traits)

    pairs = f"{counted(result.wins, 'pair')} won, {result.ties:,} tied and {result.losses:,} lost"
    total = result.wins + result.ties + result.losses + result.pending
    decision = tested.decision
    if tested.is_worse:
        sure = "with the same results every time" if decision.p is None else p_value(decision.p)
        if decision.basis == "rounds":
            rounds = counted(tested.question.rounds_drawn, "round")
            pairs += f", and a win rate of {0.5 - decision.drop:.2f} in {rounds} of resamples"
        yield regressed(
            "preference", f"The baseline's answers are preferred on `{name}`: {pairs} ({sure}).", grader=name
        )
    elif tested.pending or result.pending > (1 - gating.settings.coverage_needed) * total + 1e-9:
        command = f"markscheme rejudge {gating.run.id} --baseline {gating.comparer.baseline.run.id}"
        cause = f"To judge them: `{command}`." if tally.unjudged else "One side has no answer."
        said = f"{result.pending:,} of {counted(total, 'pair')} have no verdict on `{name}`. {cause}"
        yield inconclusive("missing", said, grader=name)
    elif not tested.is_ok:
        yield from gating.doubts(tested, f"The baseline's answers may be preferred on `{name}` ({pairs})")
    elif result.wins > result.losses and result.p is not None and result.p < 0.05 / len(gating.tallies):
        said = f"The candidate's answers are preferred on `{name}`, by more than chance can explain: {pairs}"
        yield noted("preference", f"{said} ({p_value(result.p)}).", grader=name)
    elif result.p is not None:
        yield noted("preference", f"Neither side is shown to be preferred on `{name}`: {pairs}.", grader=name)


def _loses_more_than_chance(question: Question) -> bool:
    drops = question.drops[:, :1]
    return question.mean(drops) > question.threshold and outnumber_gains(question, drops[:, 0])
