"""Two answers to one question, and the judgments of which is better."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from markscheme.core.jsontext import digest
from markscheme.core.reasoning import split_reasoning
from markscheme.core.values import Attempt, Case, Source

Winner = Literal["first", "second", "tie"]
PairOutcome = Literal["win", "tie", "loss"]  # for the candidate
OUTCOMES: tuple[PairOutcome, ...] = ("win", "tie", "loss")


@dataclass(frozen=True)
class Pair:
    """The answers are in alphabetical order, so a pair is the same whichever variant gave which."""

    question: Any
    first: str
    second: str

    def subject(self, revision: str) -> str:
        """The address of one `prefer` rule's question about this pair."""
        return digest([self.question, self.first, self.second, revision])

    def outcome(self, winner: Winner, answer: str) -> PairOutcome:
        """For the side that gave this one of the two answers."""
        return "tie" if winner == "tie" else "win" if getattr(self, winner) == answer else "loss"

    def winner(self, outcome: str, answer: str) -> Winner:
        return "tie" if outcome == "tie" else "first" if self.outcome("first", answer) == outcome else "second"


@dataclass(frozen=True)
class PairJudgment:
    subject: str
    winner: Winner | None  # None where it is pending, or where a label was withdrawn
    reason: str = ""
    problem: str | None = None
    position: Literal["a", "b"] | None = None  # the position that the judge picked in both orders, if it did
    source: Source = "model"
    author: str = ""  # the digest of the judge, or the reviewer's name
    detail: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PairedAttempts:
    """The baseline's and the candidate's attempts with the same case and sample number."""

    case: Case
    baseline: Attempt
    candidate: Attempt

    @property
    def answers(self) -> tuple[str, str]:
        """Without their reasoning."""
        return split_reasoning(self.baseline.answer)[0], split_reasoning(self.candidate.answer)[0]

    @property
    def pair(self) -> Pair:
        return Pair(self.case.input, *sorted(self.answers))

    @property
    def problem(self) -> str | None:
        return self.baseline.problem or self.candidate.problem

    @property
    def outcome_without_judge(self) -> PairOutcome | None:
        """An error loses to an answer, and identical answers tie."""
        if bool(self.baseline.error) != bool(self.candidate.error):
            return "loss" if self.candidate.error else "win"
        old, new = self.answers
        return "tie" if old.strip() == new.strip() else None

    def outcome(self, winner: Winner) -> PairOutcome:
        return self.pair.outcome(winner, self.answers[1])

    def winner(self, outcome: PairOutcome) -> Winner:
        return self.pair.winner(outcome, self.answers[1])


def judges_judgment(history: Sequence[PairJudgment], judge: str) -> PairJudgment | None:
    """This judge's newest judgment. `history` is oldest first."""
    return next((item for item in reversed(history) if item.source == "model" and item.author == judge), None)


def peoples_labels(history: Sequence[PairJudgment]) -> dict[str, Winner]:
    """Each reviewer's newest label."""
    newest = {item.author: item.winner for item in history if item.source == "human"}
    return {author: winner for author, winner in newest.items() if winner}


def peoples_winner(history: Sequence[PairJudgment]) -> Winner | None:
    """By majority. Reviewers who are evenly split make it a tie."""
    ranked = Counter(peoples_labels(history).values()).most_common(2)
    if not ranked:
        return None
    return ranked[0][0] if len(ranked) == 1 or ranked[0][1] > ranked[1][1] else "tie"
