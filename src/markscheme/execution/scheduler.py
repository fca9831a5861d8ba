"""Answers and grades attempts. Whatever a run already holds is left alone, which is all that resuming is."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import TypeVar

from markscheme.core.errors import Pending, Stop
from markscheme.core.tasks import gather
from markscheme.core.values import Attempt, Case, Graded, Judgment, Record
from markscheme.execution.attempts import Attempts, stale_sides
from markscheme.execution.calls import ANY_AGE, Reuse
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


@dataclass
class _Side:
    """One job, while it is being done."""

    job: Job
    case: Case
    graded: Graded | None
    needs_answer: bool
    attempts: Attempts | None  # None where nothing is called
    reuse: Reuse = ANY_AGE
    held_back: Rows = field(default_factory=list)


def _side_by_side(streams: Sequence[Iterator[Job]]) -> Iterator[list[Job]]:
    """The streams' next jobs, in groups of one case and sample."""
    for jobs in zip_longest(*streams):
        groups: dict[tuple[str, int], list[Job]] = {}
        for job in filter(None, jobs):
            groups.setdefault((job.record.case.id, job.sample), []).append(job)
        yield from groups.values()


class Scheduler:
    def __init__(self, db: Database, suite: Suite, engine: Engine) -> None:
        self.db = db
        self.suite = suite
        self.engine = engine
        self._has_judges = any(grader.judge for grader in suite.config.graders.values())
        self._attempts: dict[str, Attempts] = {}
        self._contexts: dict[str, RunContext] = {}

    def context(self, variant_run: VariantRun) -> RunContext:
        """What the run's variant and graders call models through. It counts the run's calls and keeps its notes."""
        run = variant_run.run.id
        if run not in self._contexts:
            self._contexts[run] = RunContext(self.engine, run, variant_run.notes)
        return self._contexts[run]

    def charge(self, variant_run: VariantRun, to: VariantRun) -> None:
        """Count one run's further calls with another's, since a stored run's usage is final."""
        self._contexts[variant_run.run.id] = self.context(to)

    def begin(self, stage: str, attempts: int) -> None:
        progress = self.engine.progress
        progress.stage = stage
        progress.done = 0
        progress.total = attempts
        self.engine.report(at_once=True)

    def jobs(self, variant_run: VariantRun, positions: Iterable[int] | None, resamples: int = 0) -> Iterator[Job]:
        n = variant_run.run.plan.samples.n
        samples = range(n + 1, n + resamples + 1) if resamples else range(1, n + 1)
        for record in read_records(self.db, variant_run.run, positions, resamples=bool(resamples), brief=True):
            yield from (Job(variant_run, record, sample) for sample in samples)

    async def work(self, streams: Sequence[Iterator[Job]]) -> None:
        """Takes from the streams in turn. The sides of one case run at the same time, so they are measured alike."""
        await self.each(_side_by_side(streams), self._do, weight=len)

    async def each(
        self, queue: Iterator[T], do: Callable[[T], Awaitable[None]], weight: Callable[[T], int] = lambda item: 1
    ) -> None:
        """Does several at once, and counts each towards the stage's progress."""
        calls = self.engine.calls

        async def worker() -> None:
            try:
                for item in queue:
                    calls.check_not_stopped()
                    await do(item)
                    self.engine.progress.done += weight(item)
                    self.engine.report()
                    await asyncio.sleep(0)  # checks alone never wait, and Ctrl-C must get through
            except Stop as stop:
                calls.stop(stop)
                await calls.finish()
                raise

        # More workers than slots, so that a slot is not left idle while its worker grades or looks up.
        await gather([worker() for _ in range(max(32, 2 * self.engine.options.concurrency))])
        await self.engine.writer.commit()
        self.engine.report(at_once=True)

    async def _do(self, jobs: list[Job]) -> None:
        sides = [self._side(job) for job in jobs]
        if jobs[0].record.position % 2:  # so that neither side is always the first to start
            sides.reverse()
        compared = {job.variant_run.run.baseline for job in jobs} & {job.variant_run.run.id for job in jobs}
        called = [side for side in sides if side.needs_answer and side.attempts]
        for side in called:
            assert side.attempts
            side.reuse = side.attempts.reuse_beside_baseline if compared else side.attempts.reuse_alone

        for side in sides:
            if side.needs_answer and not side.attempts:
                await self._read_recorded(side)
        if called:
            await gather([self._answer(side) for side in called])
        if compared and len(called) > 1:
            stale = stale_sides(
                [side.graded.attempt for side in called if side.graded], [side.reuse for side in called]
            )
            for position, reuse in stale.items():
                called[position].reuse = reuse
                await self.engine.writer.commit()  # one transaction cannot write a row twice
                await self._answer(called[position])

        if self._has_judges or jobs[0].record.case.graders:
            await gather([self._grade_side(side) for side in sides])
        else:
            for side in sides:
                await self._grade_side(side)
        await self.engine.writer.commit_later()

    def _side(self, job: Job) -> _Side:
        variant_run = job.variant_run
        attempts = self._attempts_of(variant_run)
        graded = next((item for item in job.record.attempts if item.attempt.sample == job.sample), None)
        can_answer = bool(attempts or variant_run.recorded)
        needs_answer = can_answer and (graded is None or bool(graded.attempt.problem))
        return _Side(job, self.suite.reader.as_typed(job.record.case), graded, needs_answer, attempts)

    def _attempts_of(self, variant_run: VariantRun) -> Attempts | None:
        if variant_run.recorded or not variant_run.variant:
            return None
        attempts = self._attempts.get(variant_run.run.id)
        if attempts is None or attempts.variant_run is not variant_run:
            attempts = Attempts(variant_run, self.context(variant_run), self.suite)
            self._attempts[variant_run.run.id] = attempts
        return attempts

    async def _read_recorded(self, side: _Side) -> None:
        variant_run = side.job.variant_run
        assert variant_run.recorded
        try:
            attempt = await variant_run.recorded(side.case, side.job.sample, self.context(variant_run))
        except Pending as pending:
            attempt = Attempt("", side.job.sample, error=str(pending), problem=pending.problem)
        self._keep(side, attempt)

    async def _answer(self, side: _Side) -> None:
        variant = side.job.variant_run.variant
        assert side.attempts and variant
        attempt = await side.attempts.make(side.case, side.job.sample, side.reuse)
        self._keep(side, attempt)
        if not variant.answers_are_kept and not attempt.requests:  # it could not be had again for nothing
            await self.engine.writer.commit()

    def _keep(self, side: _Side, attempt: Attempt) -> None:
        side.graded = Graded(attempt, [])
        row = attempt_row(side.job.variant_run.run.id, side.job.record.position, attempt)
        # Stored without its judgments, an attempt that has lost a key could never be graded as it was given.
        side.held_back = [row] if holds_a_key(row) else []
        if not side.held_back:
            self.engine.writer.attempts.append(row)

    async def _grade_side(self, side: _Side) -> None:
        job = side.job
        writer = self.engine.writer
        context = self.context(job.variant_run)
        if side.graded and not side.graded.attempt.problem:
            judgments = await self._grade(side.case, side.graded, context)
            if side.held_back:
                check = partial(self._check, side.case, context)
                judgments = await marking_leaks(side.graded.attempt, judgments, check)
            run = job.variant_run.run.id
            writer.judgments += (judgment_row(run, job.record.position, job.sample, item) for item in judgments)
        writer.attempts += side.held_back
        if side.graded and side.graded.attempt.workspace:
            await self.engine.workspaces.remove(side.graded.attempt.workspace["id"])

    async def _check(self, case: Case, services: Services, attempt: Attempt) -> list[Judgment]:
        checks = (grader for grader in self.suite.graders_for(case) if not grader.judge)
        return [item for check in checks for item in await check.grade(Subject(case, attempt), services)]

    async def _grade(self, case: Case, graded: Graded, services: Services) -> list[Judgment]:
        subject = Subject(case, graded.attempt)
        known = graded.counting()
        due = [grader for grader in self.suite.graders_for(case) if not known or _is_open(grader, known)]
        judged = [grade_by_majority(grader, subject, services) for grader in due if grader.judge]
        by_judges = iter(await gather(judged) if judged else [])
        judgments = []
        for grader in due:
            judgments += next(by_judges) if grader.judge else await grader.grade(subject, services)
        return judgments


def _is_open(grader: NamedGrader, known: Mapping[str, Judgment]) -> bool:
    judgments = (known.get(name) for name in grader.measures)
    return any(item is None or (item.outcome == "pending" and item.problem != "needs_review") for item in judgments)
