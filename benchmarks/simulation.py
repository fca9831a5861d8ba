"""Made-up systems whose true pass rates are known, put through the product's gate and its early stop."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from markscheme.core.plan import Gate, MetricSpec, Plan, Run, Samples, System
from markscheme.core.resampling import Resampling
from markscheme.core.results import Verdict, verdict_of
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import RED_LINES, Gating
from markscheme.gate.procedure import ROUNDS
from markscheme.gate.resamples import NEW, OLD, Resamples
from markscheme.gate.rules import apply_rules
from markscheme.gate.score_table import FAIL, PASS, Column, ScoredRun, ScoreTable
from markscheme.gate.sequential import EarlyStop
from markscheme.stats import Floats

Random = np.random.Generator
Systems = tuple[Floats, Floats]  # each case's chance of passing a check, under the baseline and the candidate

Chances = Callable[[Random, int], Floats]  # draws so many cases' chances of passing

TAU = Path(__file__).parents[2] / "shared" / "data" / "tau-airline.jsonl"
MOST_SAMPLES = 21  # of one case, in one command
# How often a check follows the luck of the whole answer, and not its own.
_SHARED_LUCK = 0.7
# The runner acts on an early stop only once in this many cases.
_STRIDE = 40


def beta(random: Random, cases: int) -> Floats:
    return random.beta(4, 1, cases)


def tau(random: Random, cases: int) -> Floats:
    """Tasks drawn from tau-bench's 50 airline tasks, each with the share of GPT-4o's four trials that passed."""
    return random.choice(_tau_chances(), cases)


@cache
def _tau_chances() -> list[float]:
    rewards: dict[str, list[float]] = {}
    for row in map(json.loads, TAU.read_text("utf-8").splitlines()):
        rewards.setdefault(row["id"], []).append(row["reward"])
    return [float(np.mean(each)) for each in rewards.values()]


def unchanged(random: Random, cases: int, chances: Chances = beta) -> Systems:
    old = chances(random, cases)
    return old, old.copy()


def broken(random: Random, cases: int, count: int, chances: Chances = beta, fixed: int = 0) -> Systems:
    old, new = unchanged(random, cases, chances)
    old[:count] = new[count : count + fixed] = 0.95
    new[:count] = old[count : count + fixed] = 0.05
    return old, new


def lowered(random: Random, cases: int, drop: float = 0.1, chances: Chances = beta) -> Systems:
    """Every case loses the same share of its chance, so that the rate falls by exactly this much."""
    old = chances(random, cases)
    return old, old * (1 - drop / old.mean())


def shifted(random: Random, cases: int, drop: float = 0.1) -> Systems:
    old = beta(random, cases)
    return old, np.maximum(0, old - drop)


def misjudged(random: Random, cases: int, chances: Chances = beta, noisy: bool = False) -> Systems:
    """A harmless rewording, and a judge that is steadily wrong about 8% of each side's answers."""
    true = chances(random, cases)
    if not noisy:
        true = (random.random(cases) < true).astype(float)
    old, new = (np.where(random.random(cases) < 0.08, 1 - true, true) for _ in range(2))
    return old, new


@cache
def plan_of(checks: int, minimum: float | None = None) -> Plan:
    measures = {f"check{number}": MetricSpec() for number in range(checks)}
    gate = Gate() if minimum is None else Gate(metrics={"pass_rate": {"min": minimum}})
    system = System(answered_by="a simulation", reads=None, can_resample=True)
    return Plan(variant={}, system=system, graders={}, judges={}, measures=measures, samples=Samples(), gate=gate)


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
    attempts: float  # of the candidate, for each case
    paid: float  # of both sides, for each case, if the store has the baseline's first attempts and nothing else


def gate(
    random: Random,
    systems: Systems,
    checks: int = 1,
    spares: int | None = None,
    tags: int = 0,
    different: float = 1.0,
    kind: str = "check",
) -> Trial:
    """Runs both variants once, then draws whatever the gate asks for.

    With `spares` the baseline is a file. `different` is the share of the cases whose requests differ. `kind` is
    `check`, `judge` or `red line`.
    """
    cases = len(systems[0])
    reached = round(different * cases)
    old, new = (answers(random, chances, checks, MOST_SAMPLES) for chances in systems)
    for name in new:
        new[name][reached:] = old[name][reached:]
    runs = [scored_run(name, values, plan_of(checks), tags) for name, values in (("old", old), ("new", new))]
    for run, values in zip(runs, (old, new), strict=True):
        run.table.identities[:reached] = run.run.id
        run.table.identities[reached:] = "the same"
        run.table.judged = set(values) if kind == "judge" else set()
        if kind == "red line":
            run.table.red_lines["check0"] = run.table.fails
            values[RED_LINES[False]] = 1 - values["pass_rate"]
            values[RED_LINES[True]] = np.zeros_like(values["pass_rate"])
    verdict, resamples = decide(Gating(runs[NEW], RunComparer(*runs)), (old, new), spares)
    return Trial(verdict, 1 + resamples.drawn[NEW].sum() / cases, (reached + resamples.drawn.sum()) / cases)


def bound(random: Random, chances: Floats, minimum: float) -> Verdict:
    values = answers(random, chances, 1, MOST_SAMPLES)
    return decide(Gating(scored_run("new", values, plan_of(1, minimum))), (values, values))[0]


def decide(
    first: Gating, samples: tuple[dict[str, Floats], dict[str, Floats]], spares: int | None = None
) -> tuple[Verdict, Resamples]:
    """The job's loop, with the samples made beforehand."""
    resamples = Resamples(Resampling(rounds=ROUNDS, baseline_most=spares), len(first.table))
    while True:
        gating = first.anew(resamples)
        reasons = apply_rules(gating)
        sides = gating.wanted
        if not any(sides):
            return verdict_of(reasons), resamples
        for side in (OLD, NEW):
            for row, wanted in sides[side].items():
                count = resamples.drawn[side, row] = max(wanted, resamples.drawn[side, row])
                for name, values in samples[side].items():
                    resamples.put_metric(side, name, row, values[row, 1 : count + 1].tolist())


def share_run(random: Random, systems: Systems) -> float:
    """The share of the cases that `--stop-early` pays for. They are drawn independently, so are shuffled already."""
    test, cases = EarlyStop(plan_of(1)), len(systems[0])
    old, new = (answers(random, chances, 1, 1)["pass_rate"][:, 0].tolist() for chances in systems)
    for seen, (before, after) in enumerate(zip(old, new, strict=True), 1):
        if test.add([({"pass_rate": before, "check0": before}, {"pass_rate": after, "check0": after})]):
            return min(cases, seen + -seen % _STRIDE) / cases
    return 1.0
