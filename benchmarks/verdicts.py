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

    @property
    def missed(self) -> bool:
        return (self.least is not None and self.value < self.least) or (
            self.most is not None and self.value > self.most
        )

    def __str__(self) -> str:
        bounds = ((">=", self.least), ("<=", self.most))
        target = "".join(f"{sign} {bound:{self.form}}" for sign, bound in bounds if bound is not None)
        line = f"{self.situation:<44}{self.measured:<34}{self.value:>7{self.form}}  {target}"
        return f"{line}  MISSED" if self.missed else line.rstrip()


BASELINES = {"live": "Live", "spares": "4 spares", "none": "No spares"}


def _share(runs: list[sim.Trial], verdict: str) -> float:
    return np.mean([run.verdict == verdict for run in runs])


def _extra(situation: str, runs: list[sim.Trial], most: float) -> Row:
    return Row(situation, "extra samples a case and side", np.mean([run.extra for run in runs]), most=most, form=".2f")


def _no_change(situation: str, runs: list[sim.Trial], source: str, checks: int = 1) -> Iterator[Row]:
    plain_ok = np.mean([run.plain == "ok" for run in runs])
    yield Row(situation, "regressed", _share(runs, "regressed"), most=0.05 if source == "none" else 0.03)
    yield Row(situation, "ok", _share(runs, "ok"), least={"live": 0.93, "spares": 0.9, "none": plain_ok - 0.02}[source])
    yield _extra(situation, runs, 1.5 if checks == 1 else 3.5)
    if source == "none":
        yield Row(situation, "ok by the threshold, as in 0.1.0", plain_ok)


def false_alarms(random: sim.Random, trials: int) -> Iterator[Row]:
    for source, checks, cases in product(BASELINES, (1, 5), (16, 50, 200)):
        runs = [sim.gate(random, sim.unchanged(random, cases), checks, source) for _ in range(trials)]
        situation = f"{BASELINES[source]}: no change, {cases} cases" + (", 5 metrics" if checks > 1 else "")
        yield from _no_change(situation, runs, source, checks)


def agents_and_tags(random: sim.Random, trials: int) -> Iterator[Row]:
    for source, name in BASELINES.items():
        runs = [sim.gate(random, sim.unchanged_agent(random, 50), source=source) for _ in range(trials)]
        yield from _no_change(f"{name}: no change, an agent, 50 cases", runs, source)
    runs = [sim.gate(random, sim.unchanged(random, 200), tags=10) for _ in range(trials)]
    yield from _no_change("Live: no change, 200 cases, 10 tags", runs, "live")
    runs = [sim.gate(random, sim.three_traded(random, 16)) for _ in range(trials)]
    yield Row("Live: 3 of 16 break and 3 are fixed", "regressed", _share(runs, "regressed"), most=0.05)
    yield Row("Live: 3 of 16 break and 3 are fixed", "ok", _share(runs, "ok"))


def real_drops(random: sim.Random, trials: int) -> Iterator[Row]:
    for source, checks in product(BASELINES, (1, 5)):
        runs = [sim.gate(random, sim.three_broken(random, 16), checks, source) for _ in range(2 * trials)]
        situation = f"{BASELINES[source]}: 3 of 16 break" + (", 5 metrics" if checks > 1 else "")
        yield Row(situation, "regressed", _share(runs, "regressed"), least={"live": 0.93, "spares": 0.85}.get(source))
        yield Row(situation, "ok", _share(runs, "ok"), most=0.15 if source == "none" else None)
        if (source, checks) == ("live", 1):
            yield _extra(situation, runs, 3)
    for source, name in BASELINES.items():
        runs = [sim.gate(random, sim.lowered(random, 200), source=source) for _ in range(trials)]
        situation = f"{name}: a 10-point drop, 200 cases"
        yield Row(situation, "regressed", _share(runs, "regressed"), least=0.9 if source == "live" else None)
        yield Row(situation, "ok", _share(runs, "ok"), most=0.05 if source == "none" else None)
    for cases in (16, 200):
        runs = [sim.gate(random, sim.stated_drop(random, cases)) for _ in range(trials)]
        yield Row(f"Live: the stated smallest drop, {cases} cases", "regressed", _share(runs, "regressed"), least=0.8)


def early_stops(random: sim.Random, trials: int) -> Iterator[Row]:
    shares = [sim.share_run(random, sim.lowered(random, 2000)) for _ in range(trials)]
    yield Row("--stop-early, 2,000 cases, a 10-point drop", "median share of cases run", np.median(shares), most=0.2)
    for change, drop in (("no change", 0.0), ("a 2-point drop", 0.02)):
        stops = [sim.share_run(random, sim.lowered(random, 2000, drop)) < 1 for _ in range(trials // 2)]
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
        yield Row(
            f"Long-tailed latency, {cases} cases", "coverage of a mean", intervals.long_tail(random, 2 * trials, cases)
        )


def corrections(random: sim.Random, trials: int) -> Iterator[Row]:
    for difference in (False, True):
        situation = f"A judge right 85% of the time, {'a delta' if difference else 'one rate'}"
        held, raw, saved = intervals.corrected(random, 4 * trials, difference)
        yield Row(situation, "corrected coverage", held, least=0.92)
        yield Row(situation, "uncorrected coverage", raw)
        yield Row(situation, "narrower than the labels alone", saved, least=0.15)


def preferences(random: sim.Random, trials: int) -> Iterator[Row]:
    for cases in (16, 50, 200):
        share = np.mean([choices.preference(random, cases, 0.4, 0.4) == "regressed" for _ in range(trials)])
        yield Row(f"prefer: two equal systems, {cases} cases", "regressed", share, most=0.05)
    share = np.mean([choices.preference(random, 100, 0.25, 0.55) == "regressed" for _ in range(trials)])
    yield Row("prefer: 25% won and 55% lost, 100 cases", "regressed", share)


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


def blames(random: sim.Random, trials: int) -> Iterator[Row]:
    harmful = random.integers(10, size=trials).tolist()
    named, calls = zip(*(choices.blame(random, sim.unchanged(random, 50)[0], edit) for edit in harmful), strict=True)
    situation, results = "blame: 1 edit of 10 breaks 5 of 50 cases", list(zip(harmful, named, strict=True))
    yield Row(situation, "names it", np.mean([edit in found for edit, found in results]), least=0.95)
    yield Row(situation, "names another", np.mean([bool(found - {edit}) for edit, found in results]), most=0.05)
    yield Row(situation, "calls", np.mean(calls), most=400, form=".0f")
    for kind, systems in (("50 cases", sim.unchanged), ("an agent, 50 cases", sim.unchanged_agent)):
        wrong = np.mean([bool(choices.blame(random, systems(random, 50)[0], None)[0]) for _ in range(trials)])
        yield Row(f"blame: no harmful edit, {kind}", "names one", wrong, most=0.05)


PARTS = (false_alarms, agents_and_tags, real_drops, early_stops, coverages, corrections, preferences, rankings, blames)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=1000, help="for most situations; fewer are quicker and noisier")
    options = parser.parse_args(arguments)
    if options.trials < 2 or options.seed < 0:
        parser.error("--trials must be at least 2, and --seed at least 0")
    print(f"{'Situation':<44}{'Measured':<34}{'Result':>7}  Target")
    missed = 0
    for part in PARTS:
        for row in part(np.random.default_rng(options.seed), options.trials):
            print(row, flush=True)
            missed += row.missed
    print(f"Targets missed: {missed}.")
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
