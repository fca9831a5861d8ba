"""Answers and grades attempts. Whatever a run already holds is left alone, which is all that resuming is."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import TypeVar

from markscheme.core.errors import Pending
from markscheme.core.tasks import gather
from markscheme.core.values import Attempt, Case, Graded, Judgment, Record
from markscheme.execution.engine import Engine, RunContext
from markscheme.execution.redaction import holds_a_key, marking_leaks
from markscheme.execution.second_opinions import grade_by_majority
from markscheme.execution.variant_run import VariantRun
from markscheme.graders import NamedGrader, Subject
from markscheme.models.services import Services
from markscheme.spec.suite import Suite
from markscheme.store.database import Database
from markscheme.store.records import Rows, attempt_row, judgment_row, read_records

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    variant_run: VariantRun
    record: Record
    sample: int


class Scheduler:
    def __init__(self, db: Database, suite: Suite, engine: Engine) -> None:
        self.db, self.suite, self.engine = db, suite, engine
        self._measures = suite.config.measures
        self._contexts: dict[str, RunContext] = {}
        self._answered = 0

    def context(self, variant_run: VariantRun) -> RunContext:
        """What the run's variant and graders call models through. It counts the run's calls and keeps its notes."""
        run = variant_run.run.id
        if run not in self._contexts:
            self._contexts[run] = RunContext(self.engine, run, variant_run.notes)
        return self._contexts[run]

    def charge(self, variant_run: VariantRun, to: VariantRun) -> None:
        """Count one run's further calls with another's, since a stored run's usage is final."""
        self._contexts[variant_run.run.id] = self.context(to)

    @property
    def new_answers(self) -> int:
        """Grows whenever something is called, and not when a stored answer or call is reused."""
        return self._answered + self.engine.progress.calls

    def begin(self, stage: str, attempts: int) -> None:
        progress = self.engine.progress
        progress.stage, progress.done, progress.total = stage, 0, attempts
        self.engine.report(at_once=True)

    def jobs(self, variant_run: VariantRun, positions: Iterable[int] | None, resamples: int = 0) -> Iterator[Job]:
        n = variant_run.run.plan.samples.n
        samples = range(n + 1, n + resamples + 1) if resamples else range(1, n + 1)
        for record in read_records(self.db, variant_run.run, positions, resamples=bool(resamples), brief=True):
            yield from (Job(variant_run, record, sample) for sample in samples)

    async def work(self, streams: Sequence[Iterator[Job]]) -> None:
        """Takes from the streams in turn, so that a slow hour slows every variant alike."""
        await self.each((job for jobs in zip_longest(*streams) for job in jobs if job), self._do)

    async def each(self, queue: Iterator[T], do: Callable[[T], Awaitable[None]]) -> None:
        """Does several at once, and counts each towards the stage's progress."""

        async def worker() -> None:
            for item in queue:
                await do(item)
                self.engine.progress.done += 1
                self.engine.report()
                await asyncio.sleep(0)  # checks alone never wait, and Ctrl-C must get through

        # More workers than slots, so that a slot is not left idle while its worker grades or looks up.
        await gather([worker() for _ in range(max(32, 2 * self.engine.options.concurrency))])
        await self.engine.writer.commit()
        self.engine.report(at_once=True)

    async def _do(self, job: Job) -> None:
        variant_run, case, writer = job.variant_run, self.suite.reader.as_typed(job.record.case), self.engine.writer
        context, place = self.context(variant_run), (variant_run.run.id, job.record.position)
        graded = next((item for item in job.record.attempts if item.attempt.sample == job.sample), None)
        held_back: Rows = []
        answer = variant_run.answerer(self.suite.config.conversation)
        if answer and (graded is None or graded.attempt.problem):
            try:
                attempt = await answer(case, job.sample, context)
            except Pending as pending:
                attempt = Attempt("", job.sample, error=str(pending), problem=pending.problem)
            graded, row = Graded(attempt, []), attempt_row(*place, attempt)
            # Stored without its judgments, an attempt that has lost a key could never be graded as it was given.
            (held_back if holds_a_key(row) else writer.attempts).append(row)
            if variant_run.variant and not variant_run.variant.answers_are_kept:
                self._answered += 1
                await writer.commit()
        if graded and not graded.attempt.problem:
            judgments = await self._grade(case, graded, context)
            if held_back:
                judgments = await marking_leaks(graded.attempt, judgments, partial(self._check, case, context))
            writer.judgments += (judgment_row(*place, job.sample, judgment) for judgment in judgments)
        writer.attempts += held_back
        await writer.commit_later()

    async def _check(self, case: Case, services: Services, attempt: Attempt) -> list[Judgment]:
        checks = (grader for grader in self.suite.graders_for(case) if not grader.judge)
        return [item for check in checks for item in await check.grade(Subject(case, attempt), services)]

    async def _grade(self, case: Case, graded: Graded, services: Services) -> list[Judgment]:
        subject, known = Subject(case, graded.attempt), graded.counting()
        due = [grader for grader in self.suite.graders_for(case) if not known or _is_open(grader, known)]
        judged = [grade_by_majority(grader, subject, services) for grader in due if grader.judge]
        by_judges = iter(await gather(judged) if judged else [])
        judgments = []
        for grader in due:
            judgments += next(by_judges) if grader.judge else await grader.grade(subject, services)
        for item in judgments if case.graders else ():
            if item.outcome is None and item.score is not None and item.grader not in self._measures:
                services.note("A case's own grader gives a score and has no `pass_at`, so it gates nothing.")
        return judgments


def _is_open(grader: NamedGrader, known: Mapping[str, Judgment]) -> bool:
    judgments = (known.get(name) for name in grader.measures)
    return any(item is None or (item.outcome == "pending" and item.problem != "needs_review") for item in judgments)
