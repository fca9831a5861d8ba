"""The pairs of answers of two runs, with what judges and people made of them."""

from collections.abc import Iterator

import numpy as np

from markscheme.core.pairs import PairedAttempts
from markscheme.gate.gate import RunComparer
from markscheme.gate.outcomes import applies
from markscheme.gate.preferences import JudgedPair
from markscheme.store.database import Database
from markscheme.store.pairs import judge_of, pair_histories
from markscheme.store.records import read_records
from markscheme.store.revisions import pages

_PAIRS_PER_PAGE = 200


def judged_pairs(db: Database, comparer: RunComparer, grader: str, shuffled: bool = False) -> Iterator[JudgedPair]:
    """Every pair of the cases that the two runs share, with its judgments so far."""
    revision, judge = comparer.plan.graders[grader], judge_of(comparer.plan, grader)
    for page in pages(_paired_attempts(db, comparer, shuffled), _PAIRS_PER_PAGE):
        histories = pair_histories(db, comparer.candidate.run, grader, [attempts for _, attempts in page])
        for (row, attempts), history in zip(page, histories, strict=True):
            is_asked = applies(grader, attempts.case, comparer.plan)
            yield JudgedPair(row, attempts, attempts.pair.subject(revision), history, judge, is_asked)


def _paired_attempts(db: Database, comparer: RunComparer, shuffled: bool) -> Iterator[tuple[int, PairedAttempts]]:
    runs = comparer.baseline.run, comparer.candidate.run
    count = len(comparer.pairing.rows)
    order = np.random.default_rng(0).permutation(count) if shuffled else np.arange(count)
    olds, news = (
        read_records(db, run, table.positions[rows[order]].tolist(), brief=True)
        for run, (table, rows) in zip(runs, comparer.sides, strict=True)
    )
    for row, old, new in zip(comparer.pairing.rows[order].tolist(), olds, news, strict=True):
        partners = {graded.attempt.sample: graded.attempt for graded in old.attempts}
        for attempt in (graded.attempt for graded in new.attempts if graded.attempt.sample in partners):
            yield row, PairedAttempts(new.case, partners[attempt.sample], attempt)
