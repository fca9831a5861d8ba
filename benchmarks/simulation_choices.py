"""Made-up systems put through the code behind `prefer` and `rank`."""

import numpy as np

from benchmarks import simulation as sim
from markscheme.core.pairs import PairedAttempts, PairJudgment
from markscheme.core.results import Verdict
from markscheme.core.values import Attempt, Case
from markscheme.explain.ranking import RankedRun, rank_runs
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating
from markscheme.gate.pairing import Pairing
from markscheme.gate.preferences import JudgedPair, PreferenceTally
from markscheme.gate.score_table import Column

_ATTEMPTS = PairedAttempts(Case("", ""), Attempt("old"), Attempt("young"))


def preference(random: sim.Random, cases: int, win: float, loss: float, steady: bool = False) -> Verdict:
    """Each pair is won, lost or tied with these chances. If `steady`, a case's resamples repeat its first pair."""
    plan = sim.plan_of(0).model_copy(update={"preferences": ["better"]})
    passed = {"pass_rate": np.ones((cases, sim.MOST_SAMPLES))}
    comparer = RunComparer(sim.scored_run("old", passed, plan), sim.scored_run("new", passed, plan))
    rates = random.choice([1, 0, 0.5], (cases, sim.MOST_SAMPLES), p=[win, loss, 1 - win - loss])
    if steady:
        rates[:] = rates[:, :1]
    winners = [{1: "second", 0: "first", 0.5: "tie"}[rate] for rate in rates[:, 0]]
    pairs = (JudgedPair(row, _ATTEMPTS, "", [PairJudgment("", winner)], "") for row, winner in enumerate(winners))
    gating = Gating(comparer.candidate, comparer, None, [PreferenceTally(comparer, "better", pairs)])
    return sim.decide(gating, (passed, passed | {"better": rates}))[0]


def pick(random: sim.Random, rates: list[float], within: float, cases: int = 200) -> int | None:
    """The index of the variant that is picked. They are listed from the cheapest, and pass independently."""
    runs, everywhere = [], np.ones(cases, bool)
    for index, rate in enumerate(rates):
        run = sim.scored_run(str(index), {"pass_rate": 1.0 * (random.random((cases, 1)) < rate)}, sim.plan_of(0))
        run.table.columns["avg_cost_usd"] = Column(np.full(cases, index + 1.0), everywhere, everywhere)
        runs.append(run)
    picked = rank_runs([RankedRun(run, Pairing(run.table, runs[0].table), None) for run in runs], "pass_rate", within)
    return None if picked.pick is None else int(picked.pick)
