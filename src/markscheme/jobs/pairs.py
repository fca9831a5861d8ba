"""The pairs of two runs' answers for a `prefer` grader, and the judging of them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from markscheme.core.pairs import PairedAttempts, PairJudgment
from markscheme.core.resampling import Resampling
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.comparer import RunComparer
from markscheme.gate.outcomes import applies
from markscheme.gate.preferences import JudgedPair
from markscheme.graders.kinds import runs_users_code
from markscheme.store.database import Database
from markscheme.store.pairs import judge_of, pair_histories, save_pair_judgments
from markscheme.store.records import read_records, records_of
from markscheme.store.revisions import pages

_PAGE = 200


def judged_pairs(db: Database, comparer: RunComparer, grader: str, shuffled: bool = False) -> Iterator[JudgedPair]:
    """Every pair of the cases that the two runs share, with its judgments so far."""
    return _with_judgments(db, comparer, grader, _first_attempts(db, comparer, shuffled))


def resampled_pairs(
    db: Database, comparer: RunComparer, grader: str, record: Resampling, drawn: Mapping[str, tuple[int, int]]
) -> Iterator[JudgedPair]:
    """The same for these cases' resamples, case by case and in the order in which they were drawn."""
    return _with_judgments(db, comparer, grader, _resamples(db, comparer, record, drawn))


async def judge_pairs(
    scheduler: Scheduler, candidate: VariantRun, name: str, pairs: Iterator[JudgedPair], count: int
) -> None:
    """Asks the judge about those that have no judgment yet."""
    grader = scheduler.suite.config.graders[name]
    services = scheduler.context(candidate)
    unsaved: list[PairJudgment] = []

    async def judge(item: JudgedPair) -> None:
        known = item.judgment
        if item.needs_judge and (known is None or known.problem or scheduler.engine.options.fresh or asks_again):
            judgment = await grader.grader.grade_pair(grader.scope, item.attempts.pair, item.subject, services)
            unsaved.append(dataclasses.replace(judgment, author=item.judge))
            if len(unsaved) >= _PAGE:
                save_pair_judgments(scheduler.db, unsaved)
                unsaved.clear()

    asks_again = runs_users_code(grader)
    scheduler.begin(f"Comparing answers on {name}", count)
    try:
        await scheduler.each(pairs, judge)
    finally:
        save_pair_judgments(scheduler.db, unsaved)


def _with_judgments(
    db: Database, comparer: RunComparer, grader: str, pairs: Iterable[tuple[int, PairedAttempts]]
) -> Iterator[JudgedPair]:
    revision = comparer.plan.graders[grader]
    judge = judge_of(comparer.plan, grader)
    for page in pages(pairs, _PAGE):
        histories = pair_histories(db, comparer.candidate.run, grader, [attempts for _, attempts in page])
        for (row, attempts), history in zip(page, histories, strict=True):
            is_asked = applies(grader, attempts.case, comparer.plan)
            yield JudgedPair(row, attempts, attempts.pair.subject(revision), history, judge, is_asked)


def _first_attempts(db: Database, comparer: RunComparer, shuffled: bool) -> Iterator[tuple[int, PairedAttempts]]:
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


def _resamples(
    db: Database, comparer: RunComparer, record: Resampling, drawn: Mapping[str, tuple[int, int]]
) -> Iterator[tuple[int, PairedAttempts]]:
    """A baseline with no resamples at all is stood for by its first answer."""
    table = comparer.candidate.table
    rows = table.rows_of(drawn)
    rows = rows[comparer.pairing.partners[rows] >= 0]
    cases = table.names(rows)
    has_none = record.baseline_most == 0
    olds = records_of(db, comparer.baseline.run, cases, resamples=not has_none)
    news = records_of(db, comparer.candidate.run, cases, resamples=True)
    for row, old, new in zip(rows.tolist(), olds, news, strict=True):
        of_old, of_new = drawn[new.case.id]
        partners = old.attempts[:1] * of_new if has_none else old.attempts[:of_old]
        for before, after in zip(partners, new.attempts[:of_new], strict=False):
            yield row, PairedAttempts(new.case, before.attempt, after.attempt)
