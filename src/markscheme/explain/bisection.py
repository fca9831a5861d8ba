"""Finds the step between two versions of a system at which a case broke, from noisy samples.

A search is a generator. It yields the samples that it needs and is sent their results, so the searches of all
cases share each round of calls, and nothing here calls anything. It has three stages:

1. Both ends are sampled, to drop the cases that only looked broken.
2. The versions are halved. At each, samples are drawn until one of the two ends' rates is far more likely.
3. The step that was found is tested on new samples. Only this test names a cause, so the search cannot guess.
"""

import math
from collections.abc import Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, Protocol, TypeVar

from markscheme.stats.significance import stratified_p

LEVEL = 0.05  # the chance of naming any cause that is none
_FIRST_LOOKS, _FIRST_LEVEL, _SMALLEST_DROP = (5, 10, 20), 0.05, 0.4
_ODDS, _MOST_AT_A_VERSION = 30, 24
_LAST_LOOKS = (6, 12, 24, 48)

T = TypeVar("T")
Version = Hashable
Samples = list[float | None]  # 1 for a good sample, 0 for a bad one, None where it could not be run or scored
Why = Literal["not_reproduced", "not_scored", "cannot_run", "no_single_cause"]


@dataclass(frozen=True)
class Draw:
    version: Version
    samples: range  # numbered from 0, after those of the first comparison


@dataclass(frozen=True)
class Step:
    """A possible cause, with the two versions that differ in it alone."""

    cause: Hashable
    before: Version
    after: Version


@dataclass(frozen=True)
class Finding:
    step: Step | None = None
    why: Why | None = None  # where there is no step
    good: tuple[int, int] = (0, 0)  # the good samples before and after the step
    samples: int = 0  # on each side
    between: Sequence[Version] = ()  # for `cannot_run`, the versions of which one broke the case


class History(Protocol):
    @property
    def versions(self) -> Sequence[Version]:
        """From the baseline to the candidate."""

    def steps_to(self, index: int) -> Sequence[Step]:
        """What may have broken a case that is first broken in this version, the narrowest first."""


Search = Generator[list[Draw], list[Samples], T]
Rounds = Generator[dict[str, list[Draw]], dict[str, list[Samples]], T]


def find_causes(cases: Sequence[str], history: History) -> Rounds[dict[str, Finding]]:
    searches = {case: _CaseSearch(history) for case in cases}
    dropped = yield from _together({case: search.reproduce() for case, search in searches.items()})
    broken = [case for case in cases if dropped[case] is None]
    found = yield from _together({case: searches[case].explain(LEVEL / len(broken)) for case in broken})
    return {case: found.get(case) or Finding(why=dropped[case]) for case in cases}


def typical_samples(steps: int) -> int:
    """About how many answers the search of one broken case takes."""
    return 2 * _FIRST_LOOKS[0] + math.ceil(2.5 * math.log2(max(1, steps))) + 3 * _LAST_LOOKS[0]


def _together(searches: Mapping[str, Search[T]]) -> Rounds[dict[str, T]]:
    results: dict[str, T] = {}
    drawn: dict[str, list[Samples]] = {}
    while True:
        wanted = {}
        for case in (case for case in searches if case not in results):
            try:
                wanted[case] = searches[case].send(drawn[case]) if case in drawn else next(searches[case])
            except StopIteration as end:
                results[case] = end.value
        if not wanted:
            return results
        drawn = yield wanted


class _CaseSearch:
    def __init__(self, history: History) -> None:
        self._history = history
        self._used = 0  # no sample number is used twice, since equal requests share a stored reply
        self._good = self._bad = 0.5  # the rates of good samples at the two ends

    def _draw(self, count: int, *versions: Version) -> Search[list[list[float]]]:
        samples, self._used = range(self._used, self._used + count), self._used + count
        drawn = yield [Draw(version, samples) for version in versions]
        return [[value for value in side if value is not None] for side in drawn]

    def _compare(
        self, before: Version, after: Version, looks: Sequence[int], level: float, least: float
    ) -> Search[tuple[bool, list[float], list[float]]]:
        """Whether `after` is worse, by at least `least` and beyond chance; and the samples of both."""
        old, new = list[float](), list[float]()
        for drawn, total in zip((0, *looks), looks, strict=False):
            more = yield from self._draw(total - drawn, before, after)
            old, new = old + more[0], new + more[1]
            if not (old and new) or (drop := fmean(old) - fmean(new)) < least / 2:
                break
            if drop >= least and stratified_p([(old, new)]) <= level:
                return True, old, new
        return False, old, new

    def reproduce(self) -> Search[Why | None]:
        first, *_, last = self._history.versions
        worse, old, new = yield from self._compare(first, last, _FIRST_LOOKS, _FIRST_LEVEL, _SMALLEST_DROP)
        self._good, self._bad = ((sum(side) + 1) / (len(side) + 2) for side in (old, new))
        return None if worse else "not_reproduced" if old and new else "not_scored"

    def explain(self, level: float) -> Search[Finding]:
        versions = self._history.versions
        good, bad, skipped = 0, len(versions) - 1, set[int]()
        while open_ := [at for at in range(good + 1, bad) if at not in skipped]:
            middle = open_[len(open_) // 2]
            if (is_good := (yield from self._is_good(versions[middle]))) is None:
                skipped.add(middle)
            else:
                good, bad = (middle, bad) if is_good else (good, middle)
        steps = self._history.steps_to(bad)
        for step in steps:
            each, least = level / len(steps) / len(_LAST_LOOKS), (self._good - self._bad) / 2
            worse, old, new = yield from self._compare(step.before, step.after, _LAST_LOOKS, each, least)
            if worse:
                return Finding(step, good=(int(sum(old)), int(sum(new))), samples=max(len(old), len(new)))
        if bad - good > 1:
            return Finding(why="cannot_run", between=versions[good + 1 : bad + 1])
        return Finding(why="no_single_cause")

    def _is_good(self, version: Version) -> Search[bool | None]:
        """Wald's sequential test between the rates of the two ends. None if the version gives no result."""
        for_good, for_bad = math.log(self._good / self._bad), math.log((1 - self._good) / (1 - self._bad))
        evidence, drawn = 0.0, 0
        while abs(evidence) < math.log(_ODDS) and drawn < _MOST_AT_A_VERSION:
            (values,) = yield from self._draw(2, version)
            if not values:
                return None
            evidence, drawn = evidence + sum(for_good if value else for_bad for value in values), drawn + 2
        return evidence > 0
