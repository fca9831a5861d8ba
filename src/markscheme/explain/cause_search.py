"""Finds the changes that break each case, from noisy samples. `blame` and `audit --prompt` both use it.

A change is an edit, a commit, or the removal of an instruction. The search has two stages:

1. Each case is sampled with the first so many changes made. After each sample, Bayes' rule gives the chance that each
   change is the first to break it, and the next sample is taken where it will tell most.
2. Each change that this points to is tested by itself, on new samples. Only this test names a cause, so the search
   cannot guess. The cases of one change are tested together, which takes fewer samples than testing each alone.

Nothing here calls a model: samples come from the `Sampler` that is passed in.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, Protocol

import numpy as np

from markscheme.stats import Floats
from markscheme.stats.significance import stratified_p

LEVEL = 0.05  # the chance of naming any cause that is none. Each of the two searches of a case has half.
# What a case's own samples must reach for it to be listed under a cause. An audit lists many more cases.
BLAME_CASE_LEVEL = 0.02
AUDIT_CASE_LEVEL = 0.21

# The chances of a good sample that a case may have, and how common each is taken to be.
_RATES = {0.99: 4.0, 0.9: 3.0, 0.75: 2.0, 0.55: 1.0, 0.3: 0.6, 0.05: 1.0}
_BROKEN_RATES = {0.01: 3.0, 0.12: 2.0, 0.35: 0.7}
_SMALLEST_DROP = 0.4
_ODDS_OF_ANOTHER = 0.3  # that a case has a further cause, before any sample. Of a first one, the odds are even.
_SURE_OF_A_CHANGE = 0.85
_SURE_OF_NONE = 0.985
_SURE_OF_NO_OTHER = 0.94
_MOST_SAMPLES = 30  # in one pass of the first stage over one case
_LOOKS = (3, 5, 8, 13, 22)  # samples on each side, in the second stage

Change = Hashable
Version = Hashable
Samples = list[float | None]  # 1 for a good sample, 0 for a bad one, None where it could not be run or scored
Why = Literal["not_reproduced", "not_scored", "cannot_run", "no_single_cause"]


@dataclass(frozen=True)
class Draw:
    case: str
    version: Version
    samples: range  # numbered from 0


Sampler = Callable[[Sequence[Draw]], Awaitable[list[Samples]]]


@dataclass(frozen=True)
class Step:
    """A possible cause, with the two versions that differ in it alone."""

    cause: Hashable
    before: Version
    after: Version


class Changes(Protocol):
    # Whether later changes can be made without earlier ones. Only then can a case's second cause be found.
    are_separable: bool
    samples_at_once: int  # more than 1 where it takes long to start a version

    def version(self, made: Sequence[Change]) -> Version:
        """The system with these changes made."""

    def steps(self, change: Change) -> Sequence[Step]:
        """What to test where this change seems to break a case, the narrowest first."""


@dataclass(frozen=True)
class StepSamples:
    """The second stage's samples of one case."""

    before: list[float]
    after: list[float]

    def __str__(self) -> str:
        return " → ".join(f"{sum(side):.0f}/{len(side)}" for side in (self.before, self.after))

    @property
    def drop(self) -> float:
        return fmean(self.before) - fmean(self.after) if self.before and self.after else 0.0

    @property
    def p(self) -> float:
        return stratified_p([(self.before, self.after)])


@dataclass
class Findings:
    causes: dict[Step, dict[str, StepSamples]] = field(default_factory=dict)  # with the cases that each broke
    unexplained: dict[str, Why] = field(default_factory=dict)
    among: dict[str, Sequence[Change]] = field(default_factory=dict)  # for `cannot_run`: one of these broke the case


def typical_samples(changes: int) -> int:
    """About how many answers the search takes for a case that one change breaks."""
    return 12 + math.ceil(2.5 * math.log2(changes + 1))


class Search:
    """`findings` holds what has been shown so far, also where the sampler raises."""

    def __init__(self, changes: Changes, sample: Sampler, case_level: float) -> None:
        """A case is listed under a cause once its own samples reach `case_level`, in a one-sided test."""
        self.findings = Findings()
        self._changes = changes
        self._sample = sample
        self._case_level = case_level
        self._used: Counter[str] = Counter()

    async def run(self, candidates: Mapping[str, Sequence[Change]]) -> Findings:
        """`candidates` has, for each case, the changes that may break it, in order."""
        suspects: dict[Change, list[str]] = {}
        await self._search(candidates, suspects)
        # Noise may have pointed to a neighbour of the real cause, so those cases are searched once more.
        missed = [case for case, why in self.findings.unexplained.items() if why == "no_single_cause"]
        await self._search({case: candidates[case] for case in missed}, suspects)
        return self.findings

    async def _search(self, candidates: Mapping[str, Sequence[Change]], suspects: dict[Change, list[str]]) -> None:
        locators = [_Locator(case, changes) for case, changes in candidates.items() if changes]
        while unfinished := [locator for locator in locators if not locator.is_finished]:
            await self._locate(unfinished, suspects)
        tests: dict[Change, tuple[Sequence[Step], list[str]]] = {}
        for locator in locators:
            for change in locator.suspected:
                tests.setdefault(change, (self._changes.steps(change), []))[1].append(locator.case)
        await self.test(tests)

        explained = {case for cases in self.findings.causes.values() for case in cases}
        for locator in locators:
            if locator.case in explained:
                self.findings.unexplained.pop(locator.case, None)
                continue
            self.findings.unexplained[locator.case] = locator.why
            if locator.why == "cannot_run":
                self.findings.among[locator.case] = locator.among

    async def _locate(self, locators: list["_Locator"], suspects: dict[Change, list[str]]) -> None:
        """One round of the first stage."""
        cuts = [locator.best_cut(suspects) for locator in locators]
        draws = []
        for locator, cut in zip(locators, cuts, strict=True):
            version = self._changes.version(locator.changes[:cut])
            draws.append(Draw(locator.case, version, self._numbers(locator.case, self._changes.samples_at_once)))
        for locator, cut, samples in zip(locators, cuts, await self._sample(draws), strict=True):
            locator.add(cut, samples)
            for change in locator.conclude(suspects, self._changes.are_separable):
                suspects.setdefault(change, []).append(locator.case)

    async def test(self, suspects: Mapping[Change, tuple[Sequence[Step], Sequence[str]]]) -> None:
        """The second stage. Each step of a change is tried on those of its cases that no earlier one explained."""
        count = sum(len(steps) for steps, _ in suspects.values())
        tests = [_StepTest(steps, cases) for steps, cases in suspects.values() if steps]
        while tests:
            wanted = [(test, case) for test in tests for case in test.open_cases]
            draws = []
            for test, case in wanted:
                numbers = self._numbers(case, test.samples_wanted(case))
                draws += [Draw(case, test.step.before, numbers), Draw(case, test.step.after, numbers)]
            drawn = await self._sample(draws)
            for (test, case), before, after in zip(wanted, drawn[::2], drawn[1::2], strict=True):
                test.add(case, before, after)

            following = []
            for test in tests:
                shown = test.conclude(LEVEL / 2 / count / len(_LOOKS), self._case_level)
                if shown:
                    self.findings.causes.setdefault(test.step, {}).update(shown)
                rest = [case for case in test.evidence if case not in shown]
                if test.open_cases:
                    following.append(test)
                elif rest and test.wider_steps:
                    following.append(_StepTest(test.wider_steps, rest))
            tests = following

    def _numbers(self, case: str, count: int) -> range:
        """Equal requests with one sample number share a stored reply, so only a new number is new evidence."""
        self._used[case] += count
        return range(self._used[case] - count, self._used[case])


def _rate_pairs() -> tuple[Floats, Floats, Floats]:
    """Each pair of rates that a case may have before and after the change that breaks it, and its weight."""
    pairs = [
        (good, bad, good_weight * bad_weight)
        for good, good_weight in _RATES.items()
        for bad, bad_weight in _BROKEN_RATES.items()
        if good - bad >= _SMALLEST_DROP - 1e-9
    ]
    good, bad, weights = np.array(pairs).T
    return good, bad, weights / weights.sum()


_GOOD, _BAD, _PAIR_WEIGHTS = _rate_pairs()
_STEADY = np.array(list(_RATES))
_STEADY_WEIGHTS = np.array(list(_RATES.values())) / sum(_RATES.values())


class _Locator:
    """The first stage for one case. A cut is how many of `changes` are made, counted from the first."""

    def __init__(self, case: str, changes: Sequence[Change]) -> None:
        self.case = case
        self.is_finished = False
        self.why: Why = "not_reproduced"  # if no cause is shown in the end
        self.among: Sequence[Change] = ()
        self.suspected: list[Change] = []
        self._odds = 1.0
        self._sure_of_none = _SURE_OF_NONE
        self._begin(changes, passes=0.0, fails=0.0)

    def _begin(self, changes: Sequence[Change], passes: float, fails: float) -> None:
        self.changes = changes
        self._passes = np.zeros(len(changes) + 1)  # by cut, as are the next two
        self._fails = np.zeros(len(changes) + 1)
        self._unscored = np.zeros(len(changes) + 1)
        self._passes[0] = passes
        self._fails[0] = fails
        self._drawn = 0

    def add(self, cut: int, samples: Samples) -> None:
        self._passes[cut] += samples.count(1)
        self._fails[cut] += samples.count(0)
        self._unscored[cut] += samples.count(None)
        self._drawn += len(samples)

    @property
    def _usable_cuts(self) -> list[int]:
        return np.flatnonzero((self._unscored < 2) | (self._passes + self._fails > 0)).tolist()

    def _posterior(self, suspects: Mapping[Change, list[str]]) -> tuple[Floats, Floats]:
        """The chances that each change is the first to break it, by pair of rates; and that none does, by rate."""
        passes = np.cumsum(self._passes)[:-1, None]
        fails = np.cumsum(self._fails)[:-1, None]
        all_passes = self._passes.sum()
        all_fails = self._fails.sum()
        broken = _log_likelihood(_GOOD, passes, fails) + _log_likelihood(_BAD, all_passes - passes, all_fails - fails)
        steady = _log_likelihood(_STEADY, all_passes, all_fails)

        # A change that breaks other cases is more likely to break this one.
        weights = np.array([1 + len(suspects.get(change, ())) / 2 for change in self.changes])
        broken = np.exp(broken) * _PAIR_WEIGHTS * (self._odds * weights / weights.sum())[:, None]
        steady = np.exp(steady) * _STEADY_WEIGHTS
        total = broken.sum() + steady.sum()
        return broken / total, steady / total

    def best_cut(self, suspects: Mapping[Change, list[str]]) -> int:
        """The one whose next sample tells most about which change it is, if any."""
        broken, steady = self._posterior(suspects)
        chances = broken.sum(axis=1) + 1e-300
        good = broken @ _GOOD / chances
        bad = broken @ _BAD / chances
        none = steady.sum() + 1e-300
        rate = steady @ _STEADY / none

        def by_cut(if_made: Floats, if_not_made: Floats) -> Floats:
            sums: Floats = np.concatenate([[0], np.cumsum(chances * (if_made - if_not_made))]) + chances @ if_not_made
            return sums

        passing = by_cut(bad, good) + none * rate
        information = _entropy(passing) - by_cut(_entropy(bad), _entropy(good)) - none * _entropy(rate)
        return max(self._usable_cuts, key=lambda cut: information[cut])

    def conclude(self, suspects: Mapping[Change, list[str]], goes_on: bool) -> Sequence[Change]:
        """The changes to test, once the samples point to some. With `goes_on`, those after them are searched next."""
        cuts = self._usable_cuts
        if len(cuts) < 2 or cuts[0] != 0 or cuts[-1] != len(self.changes):
            self.is_finished = True
            self.why = "not_scored" if self.why == "not_reproduced" else self.why
            return ()
        broken, steady = self._posterior(suspects)
        # Changes with no usable cut between them cannot be told apart.
        chances = np.add.reduceat(broken.sum(axis=1), cuts[:-1])
        best = int(chances.argmax())
        is_out_of_samples = self._drawn >= _MOST_SAMPLES
        if chances[best] < _SURE_OF_A_CHANGE and not (is_out_of_samples and chances[best] > steady.sum()):
            self.is_finished = is_out_of_samples or steady.sum() >= self._sure_of_none
            return ()

        start, stop = cuts[best : best + 2]
        self.among = self.changes[start:stop]
        self.suspected += self.among
        self.why = "cannot_run" if len(self.among) > 1 else "no_single_cause"
        self.is_finished = not goes_on or stop == len(self.changes)
        if not self.is_finished:  # the samples before it all show how the case does when it is not broken
            self._odds = _ODDS_OF_ANOTHER
            self._sure_of_none = _SURE_OF_NO_OTHER
            self._begin(self.changes[stop:], self._passes[: start + 1].sum(), self._fails[: start + 1].sum())
        return self.among


def _log_likelihood(rates: Floats, passes: Floats | float, fails: Floats | float) -> Floats:
    return passes * np.log(rates) + fails * np.log(1 - rates)


def _entropy(rates: Floats) -> Floats:
    clipped = np.clip(rates, 1e-9, 1 - 1e-9)
    return -_log_likelihood(clipped, clipped, 1 - clipped)


class _StepTest:
    """The second stage for one step."""

    def __init__(self, steps: Sequence[Step], cases: Sequence[str]) -> None:
        self.step, *self.wider_steps = steps
        self.evidence = {case: StepSamples([], []) for case in cases}
        self.open_cases = list(cases)
        self._looks = dict.fromkeys(cases, 0)

    def samples_wanted(self, case: str) -> int:
        look = self._looks[case]
        return _LOOKS[look] - (_LOOKS[look - 1] if look else 0)

    def add(self, case: str, before: Samples, after: Samples) -> None:
        self.evidence[case].before.extend(value for value in before if value is not None)
        self.evidence[case].after.extend(value for value in after if value is not None)
        self._looks[case] += 1

    def conclude(self, level: float, case_level: float) -> dict[str, StepSamples]:
        """The cases that it is shown to break so far. It also sets `open_cases`."""
        # Cases that were given up stay in the test. Leaving them out would keep only the lucky ones.
        is_shown = stratified_p([(item.before, item.after) for item in self.evidence.values()]) <= level
        dropped = {case: item for case, item in self.evidence.items() if item.drop > 0.3 and item.p <= case_level}
        hopeful = [case for case in self.evidence if self._is_hopeful(case)]
        self.open_cases = [case for case in hopeful if not (is_shown and case in dropped)]
        return dropped if is_shown else {}

    def _is_hopeful(self, case: str) -> bool:
        evidence = self.evidence[case]
        look = self._looks[case]
        if look == len(_LOOKS) or not (evidence.before and evidence.after):
            return False
        if look == 1:  # so few samples cannot show that nothing changed, unless all are good
            return 0 in evidence.before + evidence.after
        return evidence.drop > (0 if look == 2 else _SMALLEST_DROP / 2)
