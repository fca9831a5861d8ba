"""The one procedure behind every rule: draw resamples until a drop is shown or ruled out.

`decide` looks at what has been drawn so far, and either decides or says what to draw next. It looks for a drop in two
ways. Single cases that fell are sampled again, which is cheap and finds one broken case among many. Rounds over all
cases find a drop that is spread thinly, and give the bound that `ok` rests on.

First attempts choose what to look at, and the baseline's may be older than the candidate's, so only resamples can show
a drop. The exception is a baseline that cannot be called, which is meant to be older. docs/gate.md has the method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np

from markscheme.stats import Flags, Floats, Ints
from markscheme.stats.significance import discoveries, one_sided_p, stratified_p

ROUNDS = 8  # the most that one command draws, unless an earlier one was left undecided
EPSILON = 1e-9

_SHOWN_AT = 0.004  # the level of each look at the rounds
_DOUBT_AT = 0.05  # with this much evidence of a drop, drawing goes on even if a large drop is ruled out
_UNCLEAR_AT = 0.025  # and with this much after the last round, the answer is not `ok`
_CHANCE_AT = 0.05  # the level at which a judge's losses outnumber its gains
_Z = 1.645  # a one-sided 95% bound
# The bound after no, one, and more rounds. Each look is another chance to miss a drop, so later ones are stricter.
_Z_BY_ROUNDS = (_Z, 1.75, 2.15)
_Z_NET = 2.5  # the margin by which real losses must exceed real gains
_ENOUGH_ROUNDS = 4  # to find the cases that were fixed

_STEPS = (1, 2, 3, 4, 5, 7, 10, 14, 20)  # how many resamples a single case has after each step
_FEWEST_TO_SHOW = 5
_FEW = 20  # so many cases are always followed one by one, which tells which of them broke
_CASES_AT = 0.07  # shared among all cases; the real rate is far lower, as a case must also fall at first
_NEARLY_ALWAYS = 0.9
_SMALLEST_FALL = 0.1  # of the range; smaller moves of one case count only in the rounds
_STEADY_ROUNDS = 2  # a system that repeats every result this often is taken to be deterministic
_STEADY_ALONE = 10  # the same, where only the candidate's changed cases can be sampled again


def past_the_threshold(question: "Question") -> bool:
    return question.mean(question.drops[:, :1]) > question.threshold + EPSILON


def beyond_chance(question: "Question") -> bool:
    return past_the_threshold(question) and question.first_p <= question.level


@dataclass(frozen=True)
class Question:
    """Is the candidate worse than the baseline, or than a bound?

    `old` and `new` have a row for each case that can differ, and a column for the first attempts and for each resample.
    Values are shares of the metric's range, higher is better, and NaN is what was not scored or not drawn.
    """

    old: Floats
    new: Floats
    drawn: Ints  # each case's resamples
    cases: int  # these, and the cases that are known to be equal
    replies: Ints  # the same for cases that share a model reply, and so are one draw
    groups: Ints  # the same for cases that are about one thing, so that a judge errs on them together
    detect: float
    tolerance: float = 0.0
    threshold: float = 0.0  # the tolerance where nothing can be sampled again
    fails_unsampled: Callable[["Question"], bool] = past_the_threshold  # and the test in that event
    tests: int = 1  # how many questions share the level
    is_bound: bool = False  # `old` is a constant
    judged: bool = False  # a judge gave the values, and repeats its errors
    # A case is sampled further while it falls in this share of its pairs. None where single cases mean nothing.
    follow_at: float | None = 0.6
    gains_offset: bool = True
    must_rule_out: bool = False  # `ok` needs the bound, even if the rounds run out or nothing fell
    baseline_most: int | None = None  # the resamples of a baseline that cannot be called
    rounds: int = ROUNDS
    # What an earlier job found, where its attempts are not replayed: cases that broke, or a drop over all cases.
    suspects: Flags | None = None
    suspected: bool = False

    @cached_property
    def drops(self) -> Floats:
        return self.old - self.new

    @property
    def level(self) -> float:
        return _SHOWN_AT / self.tests

    @property
    def level_for_cases(self) -> float:
        """Each noisy metric is another chance of a false alarm. A baseline's few spares cannot reach a lower level."""
        is_shared = not self.is_steady and self.baseline_most is None
        return _CASES_AT / self.tests if is_shared else _CASES_AT

    @property
    def limit(self) -> float:
        """The drop that `ok` rules out."""
        return self.detect / 2 if self.is_bound else max(self.detect, self.tolerance + self.detect / 2)

    @cached_property
    def rounds_drawn(self) -> int:
        return min(int(self.drawn.min()), self.most_rounds)

    @property
    def most_rounds(self) -> int:
        return self.rounds if self.baseline_most is None else self.baseline_most

    @cached_property
    def first_p(self) -> float:
        return self.p(self.drops[:, :1])

    @cached_property
    def is_steady(self) -> bool:
        """No case has given two different results on one side."""
        spreads = (np.fmax.reduce(side, axis=1) - np.fmin.reduce(side, axis=1) for side in (self.old, self.new))
        return not any((spread > EPSILON).any() for spread in spreads)

    def mean(self, drops: Floats) -> float:
        """The drop of the whole metric, by these columns."""
        return float(_row_means(drops).sum()) / self.cases

    def error(self, drops: Floats) -> float:
        """The standard error of that mean. With one column, real differences between cases count as noise."""
        sums = self._by_reply(drops)
        columns = sums.shape[1]
        if columns == 1:
            variance = float((sums**2).sum() - sums.sum() ** 2 / self.cases)
        else:
            variance = float(sums.var(axis=1, ddof=1).sum()) / columns
        return math.sqrt(max(0.0, variance)) / self.cases

    def upper_bound(self, drops: Floats) -> float:
        """A drop that came as whole cases falling would add noise of its own, though none has been seen yet."""
        least_error = math.sqrt(min(self.limit, 0.25) * len(drops) / drops.shape[1]) / self.cases
        z = _Z_BY_ROUNDS[min(self.rounds_drawn, len(_Z_BY_ROUNDS) - 1)]
        return self.mean(drops) + z * max(self.error(drops), least_error)

    def p(self, drops: Floats) -> float:
        if not self.is_bound:
            return one_sided_p(self._by_reply(drops).ravel())
        error = self.error(drops)
        return NormalDist().cdf(-self.mean(drops) / error) if error > EPSILON else 1.0

    def _by_reply(self, drops: Floats) -> Floats:
        sums = np.zeros((int(self.replies.max()) + 1, drops.shape[1]))
        np.add.at(sums, self.replies, np.nan_to_num(drops))
        return sums


@dataclass(frozen=True)
class Decision:
    """Cases are given as rows of the question."""

    outcome: Literal["ok", "worse", "unclear"]
    # What showed the drop, or is to be drawn: single cases, rounds, the first attempts, or the threshold alone.
    basis: Literal["cases", "rounds", "first", "threshold"] = "rounds"
    wanted: dict[int, int] = field(default_factory=dict)  # the resamples that each case should have next
    drop: float = 0.0
    p: float | None = None  # None where there was no noise to test
    ruled_out: float | None = None
    broke: list[int] = field(default_factory=list)
    fixed: list[int] = field(default_factory=list)


def decide(question: Question) -> Decision:
    if not len(question.drawn):
        return Decision("ok", ruled_out=0.0)
    if question.baseline_most is not None and beyond_chance(question):
        return _at_first(question, "worse", "first")
    if question.baseline_most == 0:
        return _by_the_candidate_alone(question)
    if _mostly_unscored(question):
        return Decision("unclear")

    by_rounds = _by_rounds(question)
    by_cases = _by_cases(question)
    if by_cases.outcome == "worse":
        return by_cases
    suspects = len(by_cases.wanted)
    a_round_is_cheaper = suspects > max(_FEW, len(question.drawn) / _FEWEST_TO_SHOW) and question.first_p <= _SHOWN_AT
    if by_cases.wanted and not (a_round_is_cheaper and by_rounds.outcome != "ok"):
        return by_cases
    if by_rounds.outcome == "worse":
        return replace(by_rounds, broke=_fell_again(question))
    if by_rounds.outcome == "ok" and by_cases.outcome == "unclear":
        return by_cases
    return replace(by_rounds, broke=by_cases.broke, fixed=by_cases.fixed)


def decide_unsampled(question: Question) -> Decision:
    """For recorded answers, and wherever else nothing can be sampled again."""
    if not len(question.drawn):
        return Decision("ok", ruled_out=0.0)
    return _at_first(question, "worse" if question.fails_unsampled(question) else "ok", "threshold")


def _at_first(
    question: Question, outcome: Literal["ok", "worse", "unclear"], basis: Literal["first", "threshold"]
) -> Decision:
    first = question.drops[:, :1]
    ruled_out = max(question.threshold, question.upper_bound(first))
    return Decision(outcome, basis, drop=question.mean(first), p=question.first_p, ruled_out=ruled_out)


def _by_rounds(question: Question) -> Decision:
    """Every case has the same weight here, so resamples that only some cases have are left out."""
    rounds = question.rounds_drawn
    everything = question.drops[:, : rounds + 1]
    first_can_show = question.is_bound or question.baseline_most is not None
    evidence = everything if first_can_show or not rounds else everything[:, 1:]
    drop = question.mean(evidence)
    p = question.p(evidence)
    is_past = drop > question.tolerance + EPSILON

    if rounds >= _STEADY_ROUNDS and question.is_steady:
        if is_past and outnumber_gains(question, _row_means(evidence)):
            return Decision("worse", drop=drop)
        return Decision("ok", drop=drop, ruled_out=max(question.limit, question.upper_bound(everything) * is_past))
    is_real = is_past and outnumber_gains(question, _row_means(evidence))
    surely_past = drop - _Z * question.error(evidence) > question.tolerance
    if rounds and p <= question.level and surely_past and is_real:
        return Decision("worse", drop=drop, p=p)

    # First attempts help to rule a drop out, unless they show one: the baseline's may be from another day.
    trusted = evidence if question.first_p <= _SHOWN_AT else everything
    bound = question.upper_bound(trusted)
    is_ruled_out = bound < question.limit
    ok = Decision("ok", drop=drop, p=p, ruled_out=max(question.limit, bound))
    in_doubt = question.suspected or (is_past and (question.is_bound or p <= _DOUBT_AT))
    # A small suite may never reach the bound. Its `ok` then states the larger drop that it did rule out.
    no_sign = not (everything > EPSILON).any() or (rounds >= _STEADY_ROUNDS and question.mean(everything) < EPSILON)
    if not in_doubt and (is_ruled_out or (no_sign and not question.must_rule_out)):
        return ok
    if rounds < question.most_rounds:
        return _another_round(question)
    still_in_doubt = is_real and (question.is_bound or min(p, question.p(trusted)) <= _UNCLEAR_AT / question.tests)
    if still_in_doubt or ((question.must_rule_out or question.suspected) and not is_ruled_out):
        return Decision("unclear", drop=drop, p=p)
    return ok


def _another_round(question: Question) -> Decision:
    count = question.rounds_drawn + 1
    return Decision("unclear", wanted=dict.fromkeys(np.flatnonzero(question.drawn < count).tolist(), count))


def _by_cases(question: Question) -> Decision:
    if question.follow_at is None:
        return Decision("ok")
    broke, wanted = _follow(question, question.old, question.new, question.suspects)
    if not broke:
        return Decision("unclear" if wanted or _stays_down_unproven(question) else "ok", "cases", wanted)
    fixed: list[int] = []
    if question.gains_offset:
        fixed, wanted_for_gains = _follow(question, question.new, question.old, None)
        wanted |= wanted_for_gains

    drops = np.zeros(len(question.drawn))
    moved = [*broke, *fixed]
    drops[moved] = _row_means(question.old[moved, 1:]) - _row_means(question.new[moved, 1:])
    unsettled = [row for row in wanted if _row_means(question.drops[[row]])[0] < 0]
    if unsettled or not _is_a_net_loss(question, drops, moved):
        return Decision("unclear" if wanted else "ok", "cases", wanted, broke=broke, fixed=fixed)
    # A case that was fixed may have shown no change at first. Rounds give it another chance to.
    may_hide_gains = question.gains_offset and (bool(fixed) or question.judged) and not question.is_steady
    if may_hide_gains and question.rounds_drawn < min(_ENOUGH_ROUNDS, question.most_rounds):
        return _another_round(question)
    p = stratified_p([_resamples(question.old[row], question.new[row]) for row in _one_of_each_reply(question, broke)])
    return Decision("worse", "cases", drop=float(drops.sum()) / question.cases, p=p, broke=broke, fixed=fixed)


def _follow(question: Question, high: Floats, low: Floats, suspects: Flags | None) -> tuple[list[int], dict[int, int]]:
    """The cases that resamples show to be lower in `low`, and the resamples wanted of those that may be."""
    assert question.follow_at is not None
    differences = _with_the_mean_where_spent(high, question.drawn) - _with_the_mean_where_spent(low, question.drawn)
    falls = np.sign(differences) * (np.abs(differences) >= _SMALLEST_FALL - EPSILON)
    # One tie is forgiven at the start, so that a broken case is not lost to a single lucky answer.
    needed = np.where(question.drawn > 1, question.follow_at, min(0.5, question.follow_at))
    keeps_falling = _row_means(falls) >= needed - EPSILON
    keeps_falling &= (falls[:, 0] > 0) | (np.nansum(falls, axis=1) > 1)  # one fall among resamples is no lead
    if suspects is not None:
        keeps_falling |= suspects & (question.drawn < _FEWEST_TO_SHOW)
    followed = np.flatnonzero(keeps_falling).tolist()

    tested = _one_of_each_reply(question, [row for row in followed if question.drawn[row] >= _FEWEST_TO_SHOW])
    p_values = [stratified_p([_resamples(high[row], low[row])]) for row in tested]
    # Rare falls, as over a red line, are so few that the level is shared among them alone.
    family = 1 + 2 * int((falls > 0).any(axis=1).sum()) if question.follow_at < 0.5 else len(question.drawn)
    level = question.level_for_cases * len(tested) / family
    shown_replies = {question.replies[tested[at]] for at in discoveries(p_values, level)}
    shown = [row for row in followed if question.replies[row] in shown_replies]
    undecided = (row for row in followed if question.replies[row] not in shown_replies)
    return shown, {row: _next_step(question.drawn[row]) for row in undecided if question.drawn[row] < _STEPS[-1]}


def _stays_down_unproven(question: Question) -> bool:
    """A case has nearly always been worse, and the baseline has too few spares to show that it broke."""
    worst = np.fmin.reduce(question.old, axis=1)[:, None]
    falls = (worst - question.new >= _SMALLEST_FALL).sum(axis=1)
    stuck = (question.drawn >= _STEPS[-1]) & (falls >= _NEARLY_ALWAYS * (question.drawn + 1))
    return bool(stuck.sum() / question.cases > question.tolerance + EPSILON)


def _is_a_net_loss(question: Question, drops: Floats, moved: list[int]) -> bool:
    variance = 0.0
    for row in moved:
        sides = _resamples(question.old[row], question.new[row])
        variance += sum(float(np.var(side, ddof=1)) / len(side) for side in sides if len(side) > 1)
    z = _Z_NET if (drops < 0).any() else _Z if question.tolerance else 0.0
    margin = z * math.sqrt(variance)
    is_past = (drops.sum() - margin) / question.cases > question.tolerance + EPSILON
    return bool(is_past) and outnumber_gains(question, drops)


def outnumber_gains(question: Question, drops: Floats) -> bool:
    """A judge's errors fall both ways and repeat, so each case counts once, however often it was sampled."""
    if not question.judged or (question.follow_at is not None and not (drops < -EPSILON).any()):
        return True
    return one_sided_p(drops, question.groups) <= _CHANCE_AT


def _by_the_candidate_alone(question: Question) -> Decision:
    """If the candidate's results vary, the baseline's one result may have been luck, and nothing can show it."""
    first = np.nan_to_num(question.drops[:, 0])
    drops = first if question.gains_offset else np.maximum(first, 0)
    if drops.sum() / question.cases <= question.tolerance + EPSILON or not outnumber_gains(question, drops):
        return _at_first(question, "ok", "first")
    changed = np.flatnonzero(np.abs(first) > EPSILON)
    if not question.is_steady or _mostly_unscored(question):
        return _at_first(question, "unclear", "first")
    if short := changed[question.drawn[changed] < _STEADY_ALONE].tolist():
        return Decision("unclear", "cases", {row: _next_step(question.drawn[row]) for row in short})
    broke = np.flatnonzero(drops > EPSILON).tolist()
    fixed = np.flatnonzero(drops < -EPSILON).tolist()
    return Decision("worse", "cases", drop=float(drops.sum()) / question.cases, broke=broke, fixed=fixed)


def _fell_again(question: Question) -> list[int]:
    """The cases that were worse at first and in every resample."""
    falls = (question.drops > EPSILON).sum(axis=1)
    pairs = (~np.isnan(question.drops)).sum(axis=1)
    return [] if question.is_bound else np.flatnonzero((falls == pairs) & (pairs > 1)).tolist()


def _mostly_unscored(question: Question) -> bool:
    """As in an outage. Drawing more would not help."""
    scored = int((~np.isnan(question.new[:, 1:])).sum())
    if question.baseline_most is None:
        scored = int((~np.isnan(question.drops[:, 1:])).sum())
    return bool(question.drawn.max() > 1 and 2 * scored < question.drawn.sum())


def _with_the_mean_where_spent(side: Floats, drawn: Ints) -> Floats:
    """A baseline whose spares have run out stands at its usual value."""
    was_drawn = np.arange(side.shape[1]) <= drawn[:, None]
    return np.where(np.isnan(side) & was_drawn, _row_means(side, empty=np.nan)[:, None], side)


def _one_of_each_reply(question: Question, rows: list[int]) -> list[int]:
    return list({int(question.replies[row]): row for row in rows}.values())


def _resamples(high: Floats, low: Floats) -> tuple[list[float], list[float]]:
    return high[1:][~np.isnan(high[1:])].tolist(), low[1:][~np.isnan(low[1:])].tolist()


def _next_step(drawn: int) -> int:
    return next(step for step in _STEPS if step > drawn)


def _row_means(values: Floats, empty: float = 0.0) -> Floats:
    counts = (~np.isnan(values)).sum(axis=1)
    return np.where(counts > 0, np.nansum(values, axis=1) / np.maximum(counts, 1), empty)
