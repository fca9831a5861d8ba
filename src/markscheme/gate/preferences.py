"""From the judgments of pairs to wins, ties and losses."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from markscheme.core.pairs import PairedAttempts, PairJudgment, PairOutcome, judges_judgment, peoples_winner
from markscheme.core.plan import MetricSpec
from markscheme.core.results import PreferenceResult
from markscheme.core.text import counted
from markscheme.gate.comparer import RunComparer
from markscheme.gate.pairing import Paired
from markscheme.stats import Floats, Ints

POSITION_LIMIT = 0.8
_FEWEST_FOR_POSITION = 5  # fewer pairs say nothing about a judge
_COLUMN = {"win": 0, "tie": 1, "loss": 2}


@dataclass(frozen=True)
class JudgedPair:
    row: int  # of the candidate's table
    attempts: PairedAttempts
    subject: str
    history: Sequence[PairJudgment]
    judge: str
    applies: bool = True  # the grader's `when` is true for the case

    @property
    def needs_judge(self) -> bool:
        return self.applies and not self.attempts.problem and self.attempts.outcome_without_judge is None

    @property
    def judgment(self) -> PairJudgment | None:
        return judges_judgment(self.history, self.judge) if self.needs_judge else None

    @property
    def outcome(self) -> PairOutcome | None:
        """None where it is pending. People outrank the judge."""
        if not self.needs_judge:
            return None if self.attempts.problem or not self.applies else self.attempts.outcome_without_judge
        winner = peoples_winner(self.history) or (self.judgment.winner if self.judgment else None)
        return winner and self.attempts.outcome(winner)

    @property
    def win_rate(self) -> float | None:
        return None if self.outcome is None else 1 - _COLUMN[self.outcome] / 2


class PreferenceTally:
    """One `prefer` grader over the cases that two runs share."""

    def __init__(self, comparer: RunComparer, name: str, pairs: Iterable[JudgedPair]) -> None:
        self.name = name
        self.unjudged = 0
        self._comparer = comparer
        self._counts = np.zeros((len(comparer.candidate.table), 3), np.int64)
        self._lengths = np.zeros(2, np.int64)
        self._positions = Counter[str | None]()
        left_out = set()
        for pair in pairs:
            if not pair.applies:
                left_out.add(pair.row)
            if outcome := pair.outcome:
                self._counts[pair.row, _COLUMN[outcome]] += 1
                self._lengths += [len(answer) for answer in pair.attempts.answers]
            elif pair.needs_judge:
                self.unjudged += 1
            judgment = pair.judgment
            if judgment and judgment.winner and not peoples_winner(pair.history):
                self._positions[judgment.position] += 1
        self.rows = comparer.pairing.rows[~np.isin(comparer.pairing.rows, list(left_out))]  # those that it applies to

    def win_rates(self, rows: Ints) -> Floats:
        """A tie counts half. NaN for a case with no decided pair."""
        wins, ties, _ = self._counts[rows].T
        decided = self._counts[rows].sum(axis=1)
        return np.where(decided > 0, (wins + ties / 2) / np.maximum(decided, 1), np.nan)

    def position_bias(self) -> str | None:
        """What the judge picked, if it mostly kept to one position."""
        judged = self._positions.total()
        for side, word in (("a", "first"), ("b", "second")):
            picked = self._positions[side]
            if judged >= _FEWEST_FOR_POSITION and picked > POSITION_LIMIT * judged:
                return f"{word} answer in both orders for {picked:,} of {counted(judged, 'pair')}"
        return None

    def result(self) -> PreferenceResult:
        """Whether it regressed is the rule's to say."""
        wins, ties, losses = self._counts.sum(axis=0).tolist()
        decided = wins + ties + losses
        total = len(self.rows) * self._comparer.plan.samples.n
        counts = {"wins": wins, "ties": ties, "losses": losses, "pending": total - decided}
        if not decided:
            return PreferenceResult(**counts)
        pair = self._paired()
        judged = self._positions.total()
        return PreferenceResult(
            **counts,
            win_rate=(1 + pair.delta) / 2,
            ci=((1 + pair.ci[0]) / 2, (1 + pair.ci[1]) / 2),
            p=pair.p,
            baseline_length=self._lengths[0] / decided,
            candidate_length=self._lengths[1] / decided,
            same_position=max(self._positions["a"], self._positions["b"]) / judged if judged else None,
            lost=self._comparer.candidate.table.names(pair.rows[pair.differences < 0]),
        )

    def _paired(self) -> Paired:
        """Each case's share of losses stands as `before` and its share of wins as `after`."""
        rows = np.flatnonzero(self._counts.sum(axis=1))
        wins, _, losses = (self._counts[rows] / self._counts[rows].sum(axis=1, keepdims=True)).T
        clusters, replies = self._comparer.pairing.dependence
        return Paired(self.name, MetricSpec(), rows, losses, wins, clusters[rows], replies[rows], self.rows)
