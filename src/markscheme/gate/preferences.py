"""From the judgments of pairs to wins, ties and losses, and to what they mean for the verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from markscheme.core.pairs import PairedAttempts, PairJudgment, PairOutcome, judges_judgment, peoples_winner
from markscheme.core.plan import MetricSpec
from markscheme.core.results import Preference, Reason, inconclusive, noted, regressed
from markscheme.gate.coverage import Coverage
from markscheme.gate.gate import RunComparer
from markscheme.gate.pairing import Paired

LEVEL = 0.05  # two-sided, shared among the `prefer` graders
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


class PreferenceTally:
    """One `prefer` grader over the cases that two runs share."""

    def __init__(self, comparer: RunComparer, name: str, pairs: Iterable[JudgedPair]) -> None:
        self._comparer, self.name, self._samples = comparer, name, comparer.plan.samples.n
        self._counts = np.zeros((len(comparer.candidate.table), 3), np.int64)
        self._lengths = np.zeros(2, np.int64)
        self._positions, self._unjudged = Counter[str | None](), 0
        left_out = set()
        for pair in pairs:
            if not pair.applies:
                left_out.add(pair.row)
            if outcome := pair.outcome:
                self._counts[pair.row, _COLUMN[outcome]] += 1
                self._lengths += [len(answer) for answer in pair.attempts.answers]
            elif pair.needs_judge:
                self._unjudged += 1
            if (judgment := pair.judgment) and judgment.winner and not peoples_winner(pair.history):
                self._positions[judgment.position] += 1
        self._rows = comparer.pairing.rows[~np.isin(comparer.pairing.rows, list(left_out))]
        self._total = len(self._rows) * self._samples
        self._decided = int(self._counts.sum())

    def _paired(self, pending_are_lost: bool = False) -> Paired:
        """Each case's share of losses stands as `before` and its share of wins as `after`."""
        counts, shared = self._counts.copy(), self._rows
        if pending_are_lost:
            counts[shared, _COLUMN["loss"]] += self._samples - counts[shared].sum(axis=1)
        rows = np.flatnonzero(counts.sum(axis=1))
        wins, _, losses = (counts[rows] / counts[rows].sum(axis=1, keepdims=True)).T
        clusters, replies = self._comparer.pairing.dependence
        return Paired(self.name, MetricSpec(), rows, losses, wins, clusters[rows], replies[rows], shared)

    def _is_beyond_chance(self, pair: Paired) -> bool:
        return pair.p < LEVEL / len(self._comparer.plan.preferences)

    def _loses(self, pair: Paired) -> bool:
        gated = pair.without_changes_in(self._comparer.candidate.table.rows_of(self._comparer.plan.gate.accept))
        return gated.delta < 0 and self._is_beyond_chance(gated)

    def result(self) -> Preference:
        wins, ties, losses = self._counts.sum(axis=0).tolist()
        counts = {"wins": wins, "ties": ties, "losses": losses, "pending": self._total - self._decided}
        if not self._decided:
            return Preference(**counts)
        pair, judged = self._paired(), self._positions.total()
        return Preference(
            **counts,
            win_rate=(1 + pair.delta) / 2,
            ci=((1 + pair.ci[0]) / 2, (1 + pair.ci[1]) / 2),
            p=pair.p,
            regressed=self._loses(pair) and not self._favoured_position(),
            baseline_length=self._lengths[0] / self._decided,
            candidate_length=self._lengths[1] / self._decided,
            same_position=max(self._positions["a"], self._positions["b"]) / judged if judged else None,
            lost=self._comparer.candidate.table.names(pair.rows[pair.differences < 0]),
        )

    def _favoured_position(self) -> str | None:
        judged = self._positions.total()
        favoured = (side for side in "ab" if self._positions[side] > POSITION_LIMIT * judged)
        return next(favoured, None) if judged >= _FEWEST_FOR_POSITION else None

    def reasons(self, result: Preference) -> Iterator[Reason]:
        about = result.model_dump(include={"wins", "ties", "losses", "p", "win_rate"}) | {"grader": self.name}
        if position := self._favoured_position():
            picked, judged = self._positions[position], self._positions.total()
            yield inconclusive("position_bias", grader=self.name, position=position, picked=picked, judged=judged)
        elif result.regressed:
            yield regressed("preference_lost", **about)
        elif result.pending and self._pending_matter():
            runs = {"baseline": self._comparer.baseline.run.id, "candidate": self._comparer.candidate.run.id}
            counts = {"pending": result.pending, "total": self._total, "unjudged": self._unjudged}
            yield inconclusive("pairs_pending", grader=self.name, **counts, **runs)
        elif self._decided:
            won = result.wins > result.losses and self._is_beyond_chance(self._paired())
            yield noted("preference_won" if won else "preference_even", **about)

    def _pending_matter(self) -> bool:
        plan = self._comparer.plan
        if Coverage(self.name, self._decided, self._total).shortfall(plan):
            return True
        return plan.gate.min_coverage is None and self._loses(self._paired(pending_are_lost=True))
