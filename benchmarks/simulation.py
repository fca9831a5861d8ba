"""Made-up systems whose true pass rates are known, put through the product's gate and its early stop."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from markscheme.analysis.compare import RunComparer
from markscheme.analysis.confirm import Confirmation
from markscheme.analysis.results import Comparison
from markscheme.analysis.score_table import FAIL, PASS, Column, Floats, ScoredRun, ScoreTable
from markscheme.analysis.sequential import EarlyStop
from markscheme.core.plan import Gate, MetricSpec, Plan, Run, Samples

Random = np.random.Generator
Systems = tuple[Floats, Floats]  # each case's chance of passing a check, under the baseline and the candidate

# How often a check follows the luck of the whole answer, and not its own.
_SHARED_LUCK = 0.7
# The runner acts on an early stop only once in this many cases.
_STRIDE = 40


def unchanged(random: Random, cases: int) -> Systems:
    chances = random.beta(4, 1, cases)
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
def plan_of(checks: int, confirm: bool = True) -> Plan:
    measures = {f"check{number}": MetricSpec() for number in range(checks)}
    gate = Gate(tolerance=0.02, confirm=confirm)
    return Plan(variant={}, graders={}, judges={}, measures=measures, samples=Samples(), gate=gate)


def answers(random: Random, chances: Floats, checks: int, samples: int) -> dict[str, Floats]:
    """Each metric's values, with a row for each case and a column for each sample."""
    shape = (checks, len(chances), samples)
    luck = np.where(random.random(shape) < _SHARED_LUCK, random.random(shape[1:]), random.random(shape))
    passed = (luck < chances[:, None]).astype(float)
    return {"pass_rate": passed.min(axis=0), **dict(zip(plan_of(checks).measures, passed, strict=True))}


def scored_run(variant: str, values: dict[str, Floats], plan: Plan) -> ScoredRun:
    passes = values["pass_rate"][:, 0].astype(np.int64)
    rows, everywhere = np.arange(len(passes)), np.ones(len(passes), bool)
    table = ScoreTable(
        ids=[str(row) for row in range(len(rows))],
        positions=rows,
        revisions=np.zeros(len(rows), "S24"),
        clusters=rows,
        verdicts=np.where(passes, PASS, FAIL),
        passes=passes,
        fails=1 - passes,
        columns={name: Column(column[:, 0], everywhere, everywhere) for name, column in values.items()},
    )
    run = Run(
        id=variant, eval="", variant=variant, suite="", created_at="", status="finished", total=len(rows), plan=plan
    )
    return ScoredRun(run, table)


@dataclass(frozen=True)
class Trial:
    comparison: Comparison
    plain: Comparison  # of the same two runs, with `confirm: false`
    extra: float  # fresh samples drawn, per case of the suite and per variant


def gate(random: Random, systems: Systems, checks: int = 1) -> Trial:
    """Runs both variants once, then draws whatever fresh samples the gate asks for, as the runner does."""
    first = [answers(random, chances, checks, 1) for chances in systems]
    comparer, plain = (
        RunComparer(scored_run("old", first[0], plan), scored_run("new", first[1], plan))
        for plan in (plan_of(checks), plan_of(checks, confirm=False))
    )
    confirmation, drawn = None, {}
    while (assessment := comparer.assess(confirmation)).wanted:
        cases, retries = assessment.wanted, assessment.next_retries
        more = retries - (confirmation.retries if confirmation else 0)  # a later look keeps the earlier samples
        for side, chances in enumerate(systems):
            for name, values in answers(random, chances[[int(case) for case in cases]], checks, more).items():
                for case, samples in zip(cases, values.tolist(), strict=True):
                    drawn.setdefault(case, {}).setdefault(name, ([], []))[side].extend(samples)
        confirmation = Confirmation(retries=retries, fresh=drawn)
    extra = confirmation.retries * len(drawn) / len(systems[0]) if confirmation else 0.0
    return Trial(comparer.result(confirmation), plain.result(), extra)


def stated_drop(random: Random, cases: int) -> Systems:
    """Spreads over every case the smallest drop that a comparison of this suite says it could have found."""
    chances, _ = unchanged(random, cases)
    old, new = (scored_run(side, answers(random, chances, 1, 1), plan_of(1)) for side in ("old", "new"))
    drop = RunComparer(old, new).result().detectable_drop["pass_rate"]
    return chances, chances * max(0, 1 - drop / chances.mean())


def share_run(random: Random, systems: Systems) -> float:
    """The share of the cases that `--stop-early` pays for. They are drawn independently, so are shuffled already."""
    test, cases = EarlyStop(plan_of(1)), len(systems[0])
    old, new = (answers(random, chances, 1, 1)["pass_rate"][:, 0].tolist() for chances in systems)
    for seen, (before, after) in enumerate(zip(old, new, strict=True), 1):
        if test.add([({"pass_rate": before, "check0": before}, {"pass_rate": after, "check0": after})]):
            return min(cases, seen + -seen % _STRIDE) / cases
    return 1.0
