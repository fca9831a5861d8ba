"""Made-up systems put through the code behind `prefer`, `rank` and `blame`."""

from dataclasses import dataclass

import numpy as np

from benchmarks import simulation as sim
from markscheme.core.pairs import PairedAttempts, PairJudgment
from markscheme.core.results import Verdict
from markscheme.core.values import Attempt, Case
from markscheme.explain.bisection import Step, find_causes
from markscheme.explain.ranking import RankedRun, rank_runs
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating
from markscheme.gate.pairing import Pairing
from markscheme.gate.preferences import JudgedPair, PreferenceTally
from markscheme.gate.score_table import Column
from markscheme.stats import Floats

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


@dataclass(frozen=True)
class _Edits:
    """A version is the set of edits that it has."""

    count: int

    @property
    def versions(self) -> list[frozenset[int]]:
        return [frozenset(range(made)) for made in range(self.count + 1)]

    def steps_to(self, index: int) -> list[Step]:
        return [Step(index - 1, frozenset(), frozenset([index - 1]))]


def blame(random: sim.Random, chances: Floats, harmful: int | None, edits: int = 10) -> tuple[set[object], int]:
    """The edits named, and the calls made after the first answers. A harmful edit takes 5 cases from 0.95 to 0.05."""

    def passes(version: frozenset[int], case: int, count: int) -> list[float | None]:
        chance = chances[case] if harmful is None or case >= 5 else 0.05 if harmful in version else 0.95
        return (1.0 * (random.random(count) < chance)).tolist()

    history, calls = _Edits(edits), 0
    old, *_, new = history.versions
    search = find_causes([str(c) for c in range(len(chances)) if passes(old, c, 1) > passes(new, c, 1)], history)
    drawn = None
    while True:
        try:
            wanted = search.send(drawn)
        except StopIteration as end:
            return {finding.step.cause for finding in end.value.values() if finding.step}, calls
        drawn = {case: [passes(d.version, int(case), len(d.samples)) for d in draws] for case, draws in wanted.items()}
        calls += sum(len(samples) for sides in drawn.values() for samples in sides)
