"""Can the verdict be trusted? Measures it in simulation, and exits 1 if a target is missed.

Run it as `python -m benchmarks.verdicts`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from benchmarks import simulation as sim
from benchmarks import simulation_choices as choices
from benchmarks import simulation_intervals as intervals

SIZES = (16, 50, 500)


@dataclass(frozen=True)
class Row:
    """A figure with no target is there to be compared with, or to show a limit."""

    situation: str
    measured: str
    value: float
    least: float | None = None
    most: float | None = None
    form: str = ".1%"
    known_miss: bool = False  # no gate can meet it without passing real losses; docs/statistics.md says why

    @property
    def missed(self) -> bool:
        return (self.least is not None and self.value < self.least) or (
            self.most is not None and self.value > self.most
        )

    def __str__(self) -> str:
        bounds = ((">=", self.least), ("<=", self.most))
        target = "".join(f"{sign} {bound:{self.form}}" for sign, bound in bounds if bound is not None)
        line = f"{self.situation:<44}{self.measured:<34}{self.value:>7{self.form}}  {target}"
        return f"{line}  MISSED{' (known)' * self.known_miss}" if self.missed else line.rstrip()


GATE_SIZES = (16, 50, 200)


def _populations() -> dict[str, sim.Chances]:
    """The real chances are used where the public data is beside the repository."""
    return {"Beta": sim.beta} | ({"tau": sim.tau} if sim.TAU.exists() else {})


def _share(runs: list[sim.Trial], verdict: str) -> float:
    return np.mean([run.verdict == verdict for run in runs])


def _no_change(situation: str, runs: list[sim.Trial], most_attempts: float | None = None) -> Iterator[Row]:
    yield Row(situation, "regressed", _share(runs, "regressed"), most=0.02 if most_attempts else 0.03)
    yield Row(situation, "ok", _share(runs, "ok"), least=0.95 if most_attempts else 0.93)
    attempts = np.mean([run.attempts for run in runs])
    yield Row(situation, "attempts a case and side", attempts, most=most_attempts, form=".2f")


def false_alarms(random: sim.Random, trials: int) -> Iterator[Row]:
    for name, chances in _populations().items():
        for cases, most in zip(GATE_SIZES, (4.5, 3, 2), strict=True):
            runs = [sim.gate(random, sim.unchanged(random, cases, chances)) for _ in range(trials)]
            yield from _no_change(f"{name}: no change, {cases} cases", runs, most)
        for cases in GATE_SIZES:
            runs = [sim.gate(random, sim.unchanged(random, cases, chances), different=0.2) for _ in range(trials // 2)]
            paid = np.mean([run.paid for run in runs])
            yield Row(f"{name}: a fifth differs, {cases} cases", "paid attempts a case", paid, most=0.5, form=".2f")


def real_drops(random: sim.Random, trials: int) -> Iterator[Row]:
    for name, chances in _populations().items():
        for count, cases, least in ((3, 16, 0.97), (1, 50, 0.8), (1, 200, 0.7)):
            runs = [sim.gate(random, sim.broken(random, cases, count, chances)) for _ in range(trials // 2)]
            yield Row(f"{name}: {count} of {cases} break", "regressed", _share(runs, "regressed"), least=least)
        for cases, least, most in ((50, None, 0.15), (200, 0.98, None)):
            runs = [sim.gate(random, sim.lowered(random, cases, 0.1, chances)) for _ in range(trials)]
            yield Row(f"{name}: a 10-point drop, {cases} cases", "regressed", _share(runs, "regressed"), least=least)
            yield Row(f"{name}: a 10-point drop, {cases} cases", "ok", _share(runs, "ok"), most=most)
    runs = [sim.gate(random, sim.broken(random, 16, 3, fixed=3)) for _ in range(trials // 2)]
    yield Row("3 of 16 break and 3 are fixed", "regressed", _share(runs, "regressed"), most=0.05)


def red_lines(random: sim.Random, trials: int) -> Iterator[Row]:
    situations = [(cases, 0.01, 0.01, None, 0.03) for cases in GATE_SIZES]
    for cases, old, new, least, most in (*situations, (120, 0.1, 0.1, None, 0.03), (120, 0, 0.04, 0.9, None)):
        systems = np.full(cases, 1.0 - old), np.full(cases, 1.0 - new)
        runs = [sim.gate(random, systems, kind="red line") for _ in range(trials // 2)]
        situation = f"A red line, {old:.0%} then {new:.0%}, {cases} cases"
        yield Row(situation, "regressed", _share(runs, "regressed"), least, most)


def judge_errors(random: sim.Random, trials: int) -> Iterator[Row]:
    for (name, chances), cases in product(_populations().items(), GATE_SIZES):
        runs = [sim.gate(random, sim.misjudged(random, cases, chances), kind="judge") for _ in range(trials // 2)]
        situation = f"{name}: a judge errs on 8%, {cases} cases"
        yield Row(situation, "regressed", _share(runs, "regressed"), most=0.08, known_miss=cases == 16)
    runs = [sim.gate(random, sim.misjudged(random, 50, noisy=True), kind="judge") for _ in range(trials // 2)]
    yield Row("The same on a noisy system, 50 cases", "regressed", _share(runs, "regressed"))


def other_setups(random: sim.Random, trials: int) -> Iterator[Row]:
    trials //= 2
    for name, cases, setup in (
        ("5 metrics", 50, {"checks": 5}),
        ("10 tags", 200, {"tags": 10}),
        ("4 spares", 50, {"spares": 4}),
    ):
        runs = [sim.gate(random, sim.unchanged(random, cases), **setup) for _ in range(trials)]
        yield from _no_change(f"{name}: no change, {cases} cases", runs)
    runs = [sim.gate(random, sim.broken(random, 16, 3), spares=4) for _ in range(trials)]
    yield Row("4 spares: 3 of 16 break", "regressed", _share(runs, "regressed"), least=0.85)
    runs = [sim.gate(random, sim.unchanged(random, 50), spares=0) for _ in range(trials)]
    yield Row("No spares: no change, 50 cases", "regressed", _share(runs, "regressed"), most=0.05)
    yield Row("No spares: no change, 50 cases", "ok", _share(runs, "ok"))
    runs = [sim.gate(random, sim.broken(random, 16, 3), spares=0) for _ in range(trials)]
    yield Row("No spares: 3 of 16 break", "ok", _share(runs, "ok"), most=0.15)
    for rate, verdict, most in ((0.82, "regressed", 0.02), (0.7, "ok", 0.05)):
        suites = (sim.beta(random, 50) for _ in range(trials))
        verdicts = [sim.bound(random, 1 - (1 - each) * (1 - rate) / (1 - each.mean()), 0.8) for each in suites]
        yield Row(f"min: 0.8 on a system at {rate}, 50 cases", verdict, verdicts.count(verdict) / trials, most=most)


def early_stops(random: sim.Random, trials: int) -> Iterator[Row]:
    shares = [sim.share_run(random, sim.shifted(random, 2000)) for _ in range(trials)]
    yield Row("--stop-early, 2,000 cases, a 10-point drop", "median share of cases run", np.median(shares), most=0.2)
    for change, drop in (("no change", 0.0), ("a 2-point drop", 0.02)):
        stops = [sim.share_run(random, sim.shifted(random, 2000, drop)) < 1 for _ in range(trials // 2)]
        yield Row(f"--stop-early, 2,000 cases, {change}", "false stops", np.mean(stops), most=0.05)


def coverages(random: sim.Random, trials: int) -> Iterator[Row]:
    """Each figure is the lowest of all the sizes and rates tried."""
    exact = min(intervals.rate_coverage(cases, rate / 100) for cases in SIZES for rate in range(50, 96, 5))
    yield Row("Passes and fails", "lowest coverage of a rate", exact, least=0.92)
    dip = min(intervals.rate_coverage(16, rate / 1000) for rate in range(500, 951, 5))
    yield Row("Passes and fails, rates in steps of 0.005", "lowest coverage of a rate", dip)
    kinds = {
        "Passes and fails": {"draw": intervals.passes},
        "Three samples averaged": {"draw": intervals.mean_of_three},
        "Scores from 1 to 5": {"draw": intervals.stars, "measure": intervals.STARS},
        "Groups of 1 to 7 cases": {"draw": intervals.passes, "grouped": True},
    }
    for situation, kind in kinds.items():
        grid = product(SIZES, (0.5, 0.8, 0.95))
        mean, *deltas = np.min([intervals.coverage(random, 2 * trials, *cell, **kind) for cell in grid], axis=0)
        if situation != "Passes and fails":  # worked out exactly above
            yield Row(situation, "lowest coverage of a mean", mean, least=0.92)
        yield Row(situation, "lowest coverage of a delta", min(deltas), least=0.92)
    for cases in SIZES:
        held = intervals.long_tail(random, 2 * trials, cases)
        yield Row(f"Long-tailed latency, {cases} cases", "coverage of a mean", held, least=0.92)


def corrections(random: sim.Random, trials: int) -> Iterator[Row]:
    for difference in (False, True):
        situation = f"A judge right 85% of the time, {'a delta' if difference else 'one rate'}"
        held, raw, saved = intervals.corrected(random, 4 * trials, difference)
        yield Row(situation, "corrected coverage", held, least=0.92)
        yield Row(situation, "uncorrected coverage", raw)
        yield Row(situation, "narrower than the labels alone", saved, least=0.15)


def preferences(random: sim.Random, trials: int) -> Iterator[Row]:
    for cases, steady in product(GATE_SIZES, (False, True)):
        verdicts = [choices.preference(random, cases, 0.4, 0.4, steady) for _ in range(trials // 2)]
        situation = f"prefer: equal {'steady' if steady else 'noisy'} systems, {cases} cases"
        yield Row(situation, "regressed", verdicts.count("regressed") / len(verdicts), most=0.05)
    verdicts = [choices.preference(random, 16, 0.25, 0.75) for _ in range(trials // 2)]
    yield Row("prefer: 25% won and 75% lost, 16 cases", "regressed", verdicts.count("regressed") / len(verdicts), 0.9)


def rankings(random: sim.Random, trials: int) -> Iterator[Row]:
    """The bad variants are the cheapest, and only just outside the margin."""
    for bad, best, within in ((7, 0.8, 0.1), (4, 0.8, 0.1), (1, 0.8, 0.1), (7, 0.95, 0.05), (7, 0.6, 0.02)):
        picks = [
            choices.pick(random, [best - within - 0.001] * bad + [best] * (8 - bad), within) for _ in range(trials)
        ]
        wrong = np.mean([pick is not None and pick < bad for pick in picks])
        yield Row(f"rank: {bad} of 8 just over {within} below {best}", "picks a bad one", wrong, most=0.05)
    for bad, name in (([0.6] * 6, "two at 0.8, six at 0.6"), ([0.699, *[0.5] * 6], "one at 0.8, one at 0.699")):
        picks = [choices.pick(random, bad + [0.8] * (8 - len(bad)), 0.1) for _ in range(trials)]
        yield Row(f"rank: {name}", "picks a bad one", np.mean([pick in range(len(bad)) for pick in picks]), most=0.05)
        if len(bad) == 6:
            yield Row(f"rank: {name}", "picks the cheaper good one", np.mean([pick == 6 for pick in picks]), least=0.55)


PARTS = (
    *(false_alarms, real_drops, red_lines, judge_errors, other_setups, preferences),
    *(early_stops, coverages, corrections, rankings),
)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=1000, help="for most situations; fewer are quicker and noisier")
    parser.add_argument("--part", action="append", choices=[part.__name__ for part in PARTS], help="the default is all")
    options = parser.parse_args(arguments)
    if options.trials < 2 or options.seed < 0:
        parser.error("--trials must be at least 2, and --seed at least 0")
    print(f"{'Situation':<44}{'Measured':<34}{'Result':>7}  Target")
    missed = 0
    for part in (part for part in PARTS if not options.part or part.__name__ in options.part):
        for row in part(np.random.default_rng(options.seed), options.trials):
            print(row, flush=True)
            missed += row.missed and not row.known_miss
    print(f"Targets missed, apart from the known ones: {missed}.")
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
