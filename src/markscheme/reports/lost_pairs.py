"""The pairs of one case in which the baseline's answer was preferred."""

from collections.abc import Iterator

from markscheme.core.pairs import PairedAttempts
from markscheme.core.plan import Run
from markscheme.core.values import Graded, Record
from markscheme.gate.preferences import JudgedPair
from markscheme.store.database import Database
from markscheme.store.pairs import judge_of, pair_histories


def lost_pairs(
    db: Database, run: Run, before: Record, record: Record
) -> Iterator[tuple[Graded, Graded, list[tuple[str, str]]]]:
    """The baseline's attempt, the candidate's, and the grader that preferred the first with its reason."""
    plan = run.plan
    for old, new in zip(before.attempts, record.attempts, strict=False):
        attempts = PairedAttempts(record.case, old.attempt, new.attempt)
        for name in plan.preferences:
            subject = attempts.pair.subject(plan.graders[name])
            pair = JudgedPair(0, attempts, subject, pair_histories(db, run, name, [attempts])[0], judge_of(plan, name))
            if pair.outcome == "loss":
                said = pair.judgment.reason if pair.judgment and pair.judgment.winner == attempts.winner("loss") else ""
                shown_as = "a" if attempts.winner("loss") == "first" else "b"
                judged = f" The judge saw it as answer {shown_as}: {said}" if said else ""
                yield old, new, [(name, f"The baseline's answer is preferred.{judged}")]
