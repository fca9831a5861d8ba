"""Made-up systems put through the code behind `audit --prompt`, `blame` and `history`.

Run it as `python -m benchmarks.explanations`. It ends with status 1 if a target is missed.
"""

import argparse
import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from markscheme.explain.cause_search import AUDIT_CASE_LEVEL, BLAME_CASE_LEVEL, Change, Draw, Samples, Search, Step
from markscheme.stats import Floats
from markscheme.stats.slide import largest_slide

Random = np.random.Generator
Row = tuple[str, str, float, bool]  # the situation, what was measured, the result, and whether it meets its target

CASES = 50
INSTRUCTIONS = 20


@dataclass
class _Separate:
    """A version is the set of changes that it has."""

    are_separable: bool = True
    samples_at_once: int = 1

    def version(self, made: Sequence[Change]) -> frozenset[Change]:
        return frozenset(made)

    def steps(self, change: Change) -> list[Step]:
        return [Step(change, frozenset(), frozenset([change]))]


@dataclass(frozen=True)
class System:
    good: Floats  # each case's chance of passing
    bad: float  # that of a case that is broken
    broken_by: list[set[int]]  # for each case

    def passes(self, random: Random, case: int, version: object, count: int) -> Samples:
        assert isinstance(version, frozenset)
        chance = self.bad if self.broken_by[case] & version else self.good[case]
        return [float(value < chance) for value in random.random(count)]


def searched(
    random: Random, system: System, cases: Sequence[int], changes: int, case_level: float
) -> tuple[dict[object, set[int]], int]:
    """The causes that are named, with their cases; and the answers that it took."""
    answers = 0

    async def sample(draws: Sequence[Draw]) -> list[Samples]:
        nonlocal answers
        answers += sum(len(draw.samples) for draw in draws)
        return [system.passes(random, int(draw.case), draw.version, len(draw.samples)) for draw in draws]

    search = Search(_Separate(), sample, case_level)
    findings = asyncio.run(search.run({str(case): range(changes) for case in cases}))
    return {step.cause: set(map(int, found)) for step, found in findings.causes.items()}, answers


def few_cases_each(random: Random) -> System:
    """10 instructions matter, each to 1 to 4 cases. The other cases pass by Beta(4, 1)."""
    broken_by: list[set[int]] = [set() for _ in range(CASES)]
    good = random.beta(4, 1, CASES)
    for instruction in random.choice(INSTRUCTIONS, 10, replace=False).tolist():
        for case in random.choice(CASES, random.integers(1, 5), replace=False):
            broken_by[case].add(instruction)
            good[case] = 0.9
    return System(good, 0.1, broken_by)


def one_case_each(random: Random) -> System:
    """10 instructions matter, each to one case."""
    needed = [{instruction} for instruction in random.choice(INSTRUCTIONS, 10, replace=False).tolist()]
    return System(np.full(CASES, 0.9), 0.1, [*needed, *(set() for _ in range(CASES - 10))])


def one_weak_case_each(random: Random) -> System:
    """The same, but a case falls only from 0.85 to 0.2. This shows where the search begins to miss."""
    return System(np.full(CASES, 0.85), 0.2, one_case_each(random).broken_by)


def every_case(random: Random) -> System:
    """Every case needs one of 12 instructions, and passes by Beta(4, 1)."""
    matter = random.choice(INSTRUCTIONS, 12, replace=False).tolist()
    return System(random.beta(4, 1, CASES), 0.05, [{matter[case % 12]} for case in range(CASES)])


def one_for_all(random: Random) -> System:
    """Every case needs one instruction, such as the answer's format. 8 others matter to 2 cases each."""
    shared, *others = random.choice(INSTRUCTIONS, 9, replace=False).tolist()
    needs = [{shared, others[case // 2]} if case < 16 else {shared} for case in range(CASES)]
    return System(np.full(CASES, 0.9), 0.05, needs)


def audits(random: Random, trials: int, make: Callable[[Random], System]) -> dict[str, float]:
    found, others, cases_found, cases_right, answers = [], [], [], [], []
    for _ in range(trials):
        system = make(random)
        named, used = searched(random, system, range(CASES), INSTRUCTIONS, AUDIT_CASE_LEVEL)
        matter = set.union(*system.broken_by)
        found += [instruction in named for instruction in matter]
        others += [instruction in named for instruction in set(range(INSTRUCTIONS)) - matter]
        cases_found += [case in named.get(item, ()) for case, own in enumerate(system.broken_by) for item in own]
        cases_right += [item in system.broken_by[case] for item, cases in named.items() for case in cases]
        answers.append(CASES + used)  # with the first run
    figures = {"found": found, "others": others, "cases": cases_found, "right": cases_right, "answers": answers}
    return {name: float(np.mean(values)) for name, values in figures.items()}


def blamed(random: Random, harmful: int | None, edits: int = 10) -> tuple[set[object], int]:
    """The edits named, and the answers after the first. A harmful edit takes 5 cases from 0.95 to 0.05."""
    good = random.beta(4, 1, CASES)
    broken_by: list[set[int]] = [set() for _ in range(CASES)]
    if harmful is not None:
        good[:5] = 0.95
        broken_by[:5] = [{harmful}] * 5
    system = System(good, 0.05, broken_by)
    ends = frozenset(), frozenset(range(edits))
    lost = [case for case in range(CASES) if [system.passes(random, case, end, 1) for end in ends] == [[1], [0]]]
    named, answers = searched(random, system, lost, edits, BLAME_CASE_LEVEL)
    return set(named), answers


def slides(random: Random, chances: Floats, drop: float, redrawn: float, points: int = 20) -> bool:
    """Whether a slide is reported. At each point a share of the cases gets a new reply, and the rest keep theirs."""
    values = np.zeros((len(chances), points))
    for point in range(points):
        fallen = max(0.0, (point - points / 2 + 1) / (points / 2))  # it falls over the second half
        new = random.random(len(chances)) < chances * (1 - drop * fallen / chances.mean())
        is_new = random.random(len(chances)) < redrawn if point else np.ones(len(chances), bool)
        values[:, point] = np.where(is_new, new, values[:, point - 1])
    return largest_slide(values) is not None


def rows(random: Random, trials: int) -> Iterator[Row]:
    for make in (few_cases_each, one_case_each, every_case, one_for_all, one_weak_case_each):
        figures = audits(random, max(2, trials // 10), make)
        situation = f"audit --prompt: {make.__name__.replace('_', ' ')}"
        yield (
            situation,
            "finds those that matter",
            figures["found"],
            figures["found"] >= 0.9 or make is one_weak_case_each,
        )
        yield situation, "names the others", figures["others"], figures["others"] <= 0.05
        yield situation, "lists a case that needs it", figures["cases"], True
        yield situation, "a listed case needs it", figures["right"], figures["right"] >= 0.95
        yield situation, "answers", figures["answers"], figures["answers"] < INSTRUCTIONS * CASES * 3 / 2

    harmful = random.integers(10, size=trials).tolist()
    results = [(edit, *blamed(random, edit)) for edit in harmful]
    situation = "blame: 1 edit of 10 breaks 5 of 50 cases"
    right = float(np.mean([edit in named for edit, named, _ in results]))
    wrong = float(np.mean([bool(named - {edit}) for edit, named, _ in results]))
    answers = float(np.mean([used for *_, used in results]))
    yield situation, "names it", right, right >= 0.95
    yield situation, "names another", wrong, wrong <= 0.05
    yield situation, "answers", answers, answers <= 400
    wrong = float(np.mean([bool(blamed(random, None)[0]) for _ in range(trials)]))
    yield "blame: no harmful edit", "names one", wrong, wrong <= 0.05

    for name, shape in (("easy", (4, 1)), ("hard", (1, 3))):
        for cases, redrawn in ((16, 1), (50, 1), (200, 1), (50, 0.2)):
            share = float(np.mean([slides(random, random.beta(*shape, cases), 0, redrawn) for _ in range(trials)]))
            yield f"history: steady, {cases} {name}, {redrawn:.0%} redrawn", "reports a slide", share, share <= 0.05
    for cases, drop in ((50, 0.2), (200, 0.1)):
        share = float(np.mean([slides(random, random.beta(4, 1, cases), drop, 1) for _ in range(trials)]))
        yield f"history: {drop:.0%} lost over 10 runs, {cases} cases", "reports a slide", share, True


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=500, help="an audit is tried a tenth as often")
    options = parser.parse_args(arguments)
    missed = 0
    for situation, measured, result, is_met in rows(np.random.default_rng(options.seed), options.trials):
        shown = f"{result:.0f}" if measured == "answers" else f"{result:.1%}"
        print(f"{situation:<48}{measured:<28}{shown:>7}  {'' if is_met else 'missed'}", flush=True)
        missed += not is_met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
