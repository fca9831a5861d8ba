"""Made-up systems whose true pass rates are known, put through the product's gate and its early stop."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from markscheme.core.plan import Gate, MetricSpec, Plan, Run, Samples
from markscheme.core.resamples import BaselineSource, Confirmation
from markscheme.core.results import Verdict
from markscheme.gate.compare import comparison
from markscheme.gate.confirm import USUAL_RESAMPLES
from markscheme.gate.early_stop import EarlyStop
from markscheme.gate.gate import RunComparer
from markscheme.gate.score_table import FAIL, PASS, Column, ScoredRun, ScoreTable
from markscheme.stats import Floats

Random = np.random.Generator
Systems = tuple[Floats, Floats]  # each case's chance of passing a check, under the baseline and the candidate

SPARES = 4
# How often a check follows the luck of the whole answer, and not its own.
_SHARED_LUCK = 0.7
# The runner acts on an early stop only once in this many cases.
_STRIDE = 40


def unchanged(random: Random, cases: int) -> Systems:
    chances = random.beta(4, 1, cases)
    return chances, chances.copy()


def unchanged_agent(random: Random, cases: int) -> Systems:
    """As noisy as GPT-4o on tau-bench's airline tasks: this Beta has its pass^1 of 0.42 and its pass^4 of 0.20."""
    chances = random.beta(0.53, 0.73, cases)
    return chances, chances.copy()


def three_broken(random: Random, cases: int) -> Systems:
    old, new = unchanged(random, cases)
    old[:3], new[:3] = 0.95, 0.05
    return old, new


def three_traded(random: Random, cases: int) -> Systems:
    """Three cases break and three are fixed, so the true rate stays as it was."""
    old, new = three_broken(random, cases)
    old[3:6], new[3:6] = 0.05, 0.95
    return old, new


def lowered(random: Random, cases: int, drop: float = 0.1) -> Systems:
    old, _ = unchanged(random, cases)
    return old, np.maximum(0, old - drop)


@cache
def plan_of(checks: int) -> Plan:
    measures = {f"check{number}": MetricSpec() for number in range(checks)}
    return Plan(variant={}, graders={}, judges={}, measures=measures, samples=Samples(), gate=Gate(tolerance=0.02))


def answers(random: Random, chances: Floats, checks: int, samples: int) -> dict[str, Floats]:
    """Each metric's values, with a row for each case and a column for each sample."""
    shape = (checks, len(chances), samples)
    luck = np.where(random.random(shape) < _SHARED_LUCK, random.random(shape[1:]), random.random(shape))
    passed = (luck < chances[:, None]).astype(float)
    return {"pass_rate": passed.min(axis=0), **dict(zip(plan_of(checks).measures, passed, strict=True))}


def scored_run(variant: str, values: dict[str, Floats], plan: Plan, tags: int = 0) -> ScoredRun:
    """Of the first sample of each case."""
    passes = values["pass_rate"][:, 0].astype(np.int64)
    table, everywhere = ScoreTable.blank(len(passes)), np.ones(len(passes), bool)
    table.ids = [str(row) for row in range(len(passes))]
    table.verdicts, table.passes, table.fails = np.where(passes, PASS, FAIL), passes, 1 - passes
    table.columns = {name: Column(column[:, 0], everywhere, everywhere) for name, column in values.items()}
    table.tags = {str(tag): rows for tag, rows in enumerate(np.array_split(table.positions, tags))} if tags else {}
    run = Run(
        id=variant, eval="", variant=variant, suite="", created_at="", status="finished", total=len(table), plan=plan
    )
    return ScoredRun(run, table)


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    plain: Verdict  # of the same two runs by the threshold alone, which is what 0.1.0 gave against a baseline file
    extra: float  # resamples drawn, per case of the suite and per side that is called


def gate(random: Random, systems: Systems, checks: int = 1, source: BaselineSource = "live", tags: int = 0) -> Trial:
    """Runs both variants once, then draws whatever resamples the gate asks for, as the runner does."""
    old, new = (answers(random, chances, checks, 1 + USUAL_RESAMPLES) for chances in systems)
    comparer = RunComparer(*(scored_run(*side, plan_of(checks), tags) for side in (("old", old), ("new", new))))
    of_the_baseline = {"spares": SPARES, "none": 0}.get(source, USUAL_RESAMPLES)
    confirmation, drawn = Confirmation(source=source), {}
    while (wanted := comparer.assess(confirmation).wanted) and max(wanted.values()) <= USUAL_RESAMPLES:
        drawn = drawn | {case: max(count, drawn.get(case, 0)) for case, count in wanted.items()}
        fresh = {
            case: {
                name: (
                    old[name][int(case), 1 : 1 + min(count, of_the_baseline)].tolist(),
                    new[name][int(case), 1 : 1 + count].tolist(),
                )
                for name in new
            }
            for case, count in drawn.items()
        }
        confirmation = Confirmation(source=source, resamples=max(drawn.values()), drawn=drawn, fresh=fresh)
    past = any(pair.drop > pair.tolerance(comparer.plan.gate) + 1e-9 for pair in comparer.core.values())
    verdict = comparison(comparer, confirmation).verdict
    return Trial(verdict, "regressed" if past else "ok", sum(drawn.values()) / len(systems[0]))


def stated_drop(random: Random, cases: int) -> Systems:
    """Spreads over every case the smallest drop that a comparison of this suite says it could have found."""
    chances, _ = unchanged(random, cases)
    old, new = (scored_run(side, answers(random, chances, 1, 1), plan_of(1)) for side in ("old", "new"))
    drop = comparison(RunComparer(old, new)).detectable_drop["pass_rate"]
    return chances, chances * max(0, 1 - drop / chances.mean())


def share_run(random: Random, systems: Systems) -> float:
    """The share of the cases that `--stop-early` pays for. They are drawn independently, so are shuffled already."""
    test, cases = EarlyStop(plan_of(1)), len(systems[0])
    old, new = (answers(random, chances, 1, 1)["pass_rate"][:, 0].tolist() for chances in systems)
    for seen, (before, after) in enumerate(zip(old, new, strict=True), 1):
        if test.add([({"pass_rate": before, "check0": before}, {"pass_rate": after, "check0": after})]):
            return min(cases, seen + -seen % _STRIDE) / cases
    return 1.0
