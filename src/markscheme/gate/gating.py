"""What a rule is given: a run, its baseline if it has one, the resamples so far, and the way to test for a drop."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from markscheme.core.plan import LARGEST_DEFAULT_DETECT, Run
from markscheme.core.results import Reason, inconclusive
from markscheme.core.text import counted, listed
from markscheme.core.values import Case, Graded
from markscheme.gate.comparer import RunComparer, Side, shares
from markscheme.gate.outcomes import Values, attempt_values
from markscheme.gate.pairing import Paired
from markscheme.gate.preferences import PreferenceTally
from markscheme.gate.procedure import EPSILON, Decision, Question, decide, decide_unsampled
from markscheme.gate.resamples import NEW, OLD, Resamples
from markscheme.gate.score_table import ScoredRun, ScoreTable
from markscheme.stats import Floats, Ints

# Among a resample's values: whether it crossed a red line that a check finds, or one that a judge does.
RED_LINES = {False: "red line", True: "judged red line"}


@dataclass(frozen=True)
class Measured:
    """What is tested. `old` and `new` are as in a `Question`, for these rows of the candidate's table."""

    metric: str
    rows: Ints
    old: Floats
    new: Floats
    span: float = 1.0  # what a share of 1 is, in the metric's own unit
    tag: str | None = None
    worst: float | None = 0.0  # what a pending value could be at worst; None where there is no such value

    @property
    def name(self) -> str:
        return f"{self.metric} of the tag `{self.tag}`" if self.tag else self.metric


@dataclass(frozen=True)
class Tested:
    measured: Measured
    question: Question
    rows: Ints  # the candidate's row for each of the question's
    decision: Decision
    broke: list[str]
    fixed: list[str]
    pending: list[str]  # cases that could not be scored, and would fail the gate if they were lost

    @property
    def is_worse(self) -> bool:
        return self.decision.outcome == "worse"

    @property
    def is_ok(self) -> bool:
        return self.decision.outcome == "ok" and not self.pending


def counted_accepts(candidate: Run, baseline: Run | None) -> dict[str, str]:
    """The entries of `gate.accept` that count. Against an earlier version, those are the ones that it did not have."""
    earlier: dict[str, str] = {}
    if candidate.plan.since:
        earlier = candidate.plan.since.accepted
    elif baseline and baseline.id != candidate.id and (baseline.command or baseline.id) != candidate.command:
        is_earlier = baseline.id == candidate.baseline or baseline.variant == candidate.variant or not baseline.command
        earlier = baseline.plan.gate.accept if is_earlier else {}
    return {key: reason for key, reason in candidate.plan.gate.accept.items() if earlier.get(key) != reason}


def accepted_names(accepted: dict[str, str], kind: str) -> set[str]:
    """Of the entries such as `tag:NAME`."""
    return {key.removeprefix(f"{kind}:").strip() for key in accepted if key.startswith(f"{kind}:")}


class Gating:
    def __init__(
        self,
        candidate: ScoredRun,
        comparer: RunComparer | None = None,
        resamples: Resamples | None = None,
        tallies: Sequence[PreferenceTally] = (),
    ) -> None:
        """With no `resamples`, nothing can be sampled again."""
        self.run = candidate.run
        self.table = candidate.table
        self.plan = candidate.run.plan
        self.settings = self.plan.gate
        self.comparer = comparer
        self.tallies = tallies
        self.stopped = resamples.record if resamples and resamples.record.stopped_on else None
        self.resamples = None if self.stopped else resamples
        self.accepted = counted_accepts(self.run, comparer.baseline.run if comparer else None)
        self.accepted_metrics = accepted_names(self.accepted, "metric")
        self.tested: list[Tested] = []
        self.is_settled = False  # no further sample could change the verdict
        self._asked: list[tuple[Tested, int]] = []  # those that want resamples, each with the attempts in one

    def anew(self, resamples: Resamples) -> "Gating":
        """The same runs with these resamples, and nothing tested yet."""
        return Gating(ScoredRun(self.run, self.table), self.comparer, resamples, self.tallies)

    def values_of(self, case: Case, graded: Graded) -> Values:
        """What the rules read of one resample."""
        values = attempt_values(case, graded, self.plan)
        values = {name: values[name] for name in ("error_rate", *self.plan.core) if name in values}
        judgments = [item for item in graded.counting().values() if self.is_gated(item.grader)]
        crossed = [item for item in judgments if item.red_line]
        unchecked = not judgments or any(j.outcome == "pending" and j.grader in self.plan.red_lines for j in judgments)
        for by_judge, key in RED_LINES.items():
            found = any((item.source != "check") == by_judge for item in crossed)
            values[key] = None if unchecked and not found else float(found)
        return values | {f"{RED_LINES[False]}: {item.grader}": 1.0 for item in crossed}

    @property
    def wanted(self) -> tuple[dict[int, int], dict[int, int]]:
        """The resamples that cases should have next, by side and row. Single cases come first: they may decide."""
        old: dict[int, int] = {}
        new: dict[int, int] = {}
        follows_cases = any(tested.decision.basis == "cases" for tested, _ in self._asked)
        for tested, attempts_each in () if self.is_settled else self._asked:
            assert self.resamples
            if follows_cases and tested.decision.basis != "cases" and not tested.question.is_bound:
                continue
            for at, count in tested.decision.wanted.items():
                row = int(tested.rows[at])
                new[row] = max(new.get(row, 0), count * attempts_each)
                if not tested.question.is_bound:
                    old[row] = max(old.get(row, 0), self.resamples.of_the_baseline(count))
        return old, new

    @cached_property
    def own_rows(self) -> Ints:
        return self.table.rows_without(self.plan.since.kept_cases if self.plan.since else ())

    @cached_property
    def accepted_rows(self) -> Ints:
        cases = set(self.accepted)
        if since := self.plan.since:
            cases |= {kept for kept, today in since.kept_cases.items() if today in cases}
        tagged = (rows for tag, rows in self.table.tags.items() if tag in accepted_names(self.accepted, "tag"))
        return np.unique(np.concatenate([self.table.rows_of(cases), *tagged]))

    @property
    def sides(self) -> Sequence[Side]:
        return self.comparer.sides if self.comparer else [(self.table, self.own_rows)]

    def is_gated(self, metric: str) -> bool:
        """An accepted grader takes `pass_rate` with it. The other graders are still gated, each by its own metric."""
        today = self.plan.since.kept_metrics.get(metric) if self.plan.since else None
        if {metric, today} & self.accepted_metrics:
            return False
        deciding = {*self.plan.measures, "criteria_met", "error_rate"}
        return metric not in ("pass_rate", "pass^k") or not deciding & self.accepted_metrics

    def measure(self, pair: Paired, tag: str | None = None) -> Measured:
        """One metric on both sides, over the cases that it applies to."""
        assert self.comparer
        rows = pair.applicable
        name = pair.measure.per_attempt or pair.name
        old = self.with_resamples(OLD, name, rows, self._first(self.comparer.baseline.table, pair, self.partners(rows)))
        new = self.with_resamples(NEW, name, rows, self._first(self.table, pair, rows))
        # With no upper end there is no range, so the baseline's own value stands in for it.
        span = pair.measure.span or abs(pair.values[0]) or abs(pair.values[1]) or 1.0
        measure = pair.measure.model_copy(update={"direction": "higher" if pair.sign > 0 else "lower"})
        worst = 0.0 if pair.measure.span else None
        return Measured(pair.name, rows, shares(old, measure, span), shares(new, measure, span), span, tag, worst)

    def _first(self, table: ScoreTable, pair: Paired, rows: Ints) -> Floats:
        """A resample is one attempt, so beside resamples a case stands at its share of passes, not at k of n."""
        values = table.column(pair.name, rows).with_gaps()
        if not self.resamples or pair.name not in ("pass_rate", "pass^k"):
            return values
        return np.where(
            np.isnan(values), np.nan, table.passes[rows] / np.maximum(1, table.passes[rows] + table.fails[rows])
        )

    def partners(self, rows: Ints) -> Ints:
        assert self.comparer
        partners: Ints = self.comparer.pairing.partners[rows]
        return partners

    def with_resamples(self, side: int, name: str, rows: Ints, first: Floats) -> Floats:
        return np.column_stack([first, self.resamples.of(side, name, rows)]) if self.resamples else first[:, None]

    def test(self, measured: Measured, attempts_each: int = 1, **traits: Any) -> Tested:
        """Puts one question to the procedure, and notes the resamples that it wants. `traits` are a `Question`'s.

        This is the one place that asks whether missing data could change an answer. A drop counts only if it would
        stand in an outage's best case, and `ok` only if it would stand were the pending values at their worst.
        """
        old = measured.old
        new = measured.new
        scored = ~np.isnan(old[:, 0] - new[:, 0])
        is_short = scored.sum() < self.settings.coverage_needed * len(scored)
        if is_short and measured.metric in ("pass_rate", "pass^k"):
            # One failed check decides a case, but a pass needs every judgment. So an outage leaves mostly failures.
            old = _filled(old[:, :1], 0.0, old[:, 1:])
            new = _filled(new[:, :1], 1.0, new[:, 1:])
        tested = self._ask(measured, old, new, attempts_each, traits)

        newly_pending = np.isnan(measured.new[:, 0]) & ~np.isnan(measured.old[:, 0])
        at_risk = newly_pending & ~np.isin(measured.rows, self.accepted_rows)
        allows_pending = self.settings.min_coverage is not None and scored.any()
        if tested.is_ok and measured.worst is not None and at_risk.any() and not (allows_pending or is_short):
            at_worst = self._ask(measured, measured.old, measured.new, attempts_each, traits, measured.worst)
            if at_worst.decision.outcome != "ok":
                tested = replace(tested, pending=self.table.names(measured.rows[at_risk]))
        elif tested.is_ok and len(scored) and not scored.any() and measured.tag:
            tested = replace(tested, pending=self.table.names(measured.rows))  # the suite's coverage may not show it
        self.tested.append(tested)
        return tested

    def doubts(self, tested: Tested, claim: str) -> Iterator[Reason]:
        """Why a test is neither `ok` nor failed. `claim` is what may be so, as in `pass_rate may have got worse`."""
        about = {"metric": tested.measured.metric, "tag": tested.measured.tag}
        if tested.pending:
            what = f"{counted(len(tested.pending), 'case')} could not be scored on {tested.measured.name}"
            fix = "Fix the cause and run again, or set `gate.min_coverage` to allow pending cases."
            said = f"{what}, and would fail the gate if lost: {listed(tested.pending)}."
            yield inconclusive("missing", said, fix, cases=tested.pending, **about)
        elif tested.decision.outcome == "unclear":
            yield inconclusive("undecided", f"{claim}, and {self._why_undecided(tested)}", self._next_step(), **about)

    def _why_undecided(self, tested: Tested) -> str:
        assert self.resamples
        if tested.decision.wanted:
            return "the resamples that would show it were not all drawn."
        if tested.question.baseline_most == 0:
            return "that could be noise: the candidate's results vary, and the baseline cannot be sampled again."
        return f"{counted(int(tested.question.drawn.max()), 'resample')} neither showed that nor ruled it out."

    def _next_step(self) -> str:
        assert self.resamples
        record = self.resamples.record
        if not record.finished:
            return "To go on: `markscheme run --resume`."
        if record.baseline_most is None or not self.comparer:
            return "Run again to draw more."
        variant = self.comparer.baseline.run.variant
        return (
            "Compare with the old code (`markscheme run --baseline git:main`), or save the old version with more spare "
            f"samples: `markscheme run --variant {variant} --save-baseline FILE --spares 10`."
        )

    def _ask(
        self,
        measured: Measured,
        old: Floats,
        new: Floats,
        attempts_each: int,
        traits: dict[str, Any],
        pending_as: float | None = None,
    ) -> Tested:
        """Over all the cases, and again without those whose gains make up for nothing. The worse answer stands."""
        rows = measured.rows
        is_bound = traits.get("is_bound", False)
        drawn = np.zeros(len(rows), np.int64)
        if self.resamples:
            drawn = self.resamples.drawn[NEW, rows] // attempts_each if is_bound else self.resamples.pairs(rows)
        was_drawn = np.arange(new.shape[1]) <= drawn[:, None]
        if pending_as is not None:
            old = np.where(np.isnan(old), pending_as, old)
            new = np.where(np.isnan(new), pending_as, new)
        of_baseline = new.shape[1] if is_bound or not self.resamples else self.resamples.of_the_baseline(new.shape[1])
        old = np.where(was_drawn & (np.arange(new.shape[1]) <= of_baseline), old, np.nan)
        new = np.where(was_drawn, new, np.nan)

        counts = ~np.isnan(old[:, 0] - new[:, 0])
        is_open = counts & ~np.isin(rows, self.accepted_rows)
        choices = [is_open]
        if self.comparer and not is_bound:
            is_open &= ~(self.comparer.same_replies[rows] & (np.abs(old[:, 0] - new[:, 0]) < EPSILON))
            if (is_open & self.comparer.gains_nothing[rows] & (new[:, 0] > old[:, 0])).any():
                choices.append(is_open & ~self.comparer.gains_nothing[rows])
        answers = []
        for chosen in choices:
            cases = int(counts.sum() - is_open.sum() + chosen.sum())
            question = self._question(rows[chosen], old[chosen], new[chosen], drawn[chosen], cases, traits)
            answers.append(self._answer(measured, question, rows[chosen], attempts_each))
        return min(answers, key=lambda tested: ("worse", "unclear", "ok").index(tested.decision.outcome))

    def _question(
        self, rows: Ints, old: Floats, new: Floats, drawn: Ints, cases: int, traits: dict[str, Any]
    ) -> Question:
        groups, replies = (
            self.comparer.pairing.dependence if self.comparer else (self.table.clusters, self.table.replies)
        )
        detect = self.settings.detect or min(LARGEST_DEFAULT_DETECT, max(0.02, 1 / math.sqrt(cases or 1)))
        given: dict[str, Any] = {"detect": detect, "must_rule_out": self.settings.detect is not None} | traits
        if self.resamples:
            record = self.resamples.record
            # Replies that were seen are replayed, so there the earlier job's evidence comes back by itself.
            unseen = self.table.identities[rows] == b""
            given["suspects"] = unseen & np.isin(rows, self.table.rows_of(record.suspects))
            given["suspected"] = record.suspected and bool(unseen.any())
            given["rounds"] = record.rounds
            given["baseline_most"] = None if traits.get("is_bound") else record.baseline_most
        draws = np.unique(replies[rows], return_inverse=True)[1]
        return Question(old, new, drawn, cases, draws, groups[rows], **given)

    def _answer(self, measured: Measured, question: Question, rows: Ints, attempts_each: int) -> Tested:
        decision = decide(question) if self.resamples else decide_unsampled(question)
        if decision.wanted and self._labels_came_later(rows):
            decision = decide_unsampled(question)
        broke = self.table.names(rows[decision.broke])
        tested = Tested(measured, question, rows, decision, broke, self.table.names(rows[decision.fixed]), [])
        if decision.wanted:
            self._asked.append((tested, attempts_each))
        return tested

    def _labels_came_later(self, rows: Ints) -> bool:
        """People changed results after the job had ended, and a person's verdict cannot be sampled again."""
        if not self.resamples or not self.resamples.record.finished:
            return False
        in_baseline = self.comparer and np.isin(self.partners(rows), list(self.comparer.baseline.table.reviewed)).any()
        return bool(in_baseline or np.isin(rows, list(self.table.reviewed)).any())


def _filled(first: Floats, value: float, resamples: Floats) -> Floats:
    return np.column_stack([np.where(np.isnan(first), value, first), resamples])
