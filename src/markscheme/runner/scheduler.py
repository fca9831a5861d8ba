"""Answers and grades attempts. Whatever a run already holds is left alone, which is all that resuming is."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from markscheme.core.errors import Pending
from markscheme.core.plan import Run
from markscheme.core.tasks import gather
from markscheme.core.values import Attempt, Case, Graded, Judgment, Record, review_subject
from markscheme.graders import NamedGrader, Subject
from markscheme.llm.services import Services
from markscheme.runner.engine import Engine, RunContext
from markscheme.store.database import Database
from markscheme.store.records import attempt_row, judgment_row, read_records, records_of
from markscheme.store.reviews import reviewed_positions, reviews_by_subject
from markscheme.suite.suite import Suite

Answerer = Callable[[Case, int, Services], Awaitable[Attempt]]


@dataclass
class VariantRun:
    """A run that is being worked on."""

    run: Run
    context: RunContext
    answer: Answerer | None  # None where only its stored answers are to be graded
    costly: bool = False  # its answers are neither stored calls nor in a file, so each is committed at once
    repeatable: bool = False  # it can be sampled again


@dataclass(frozen=True)
class Job:
    variant_run: VariantRun
    record: Record
    sample: int


class Scheduler:
    def __init__(self, db: Database, suite: Suite, engine: Engine) -> None:
        self.db, self.suite, self.engine = db, suite, engine
        self._measures = suite.config.measures
        self._reviews: Mapping[str, Judgment] = reviews_by_subject(db)

    def begin(self, stage: str, attempts: int) -> None:
        progress = self.engine.progress
        progress.stage, progress.done, progress.total = stage, 0, attempts
        self.engine.report(at_once=True)

    def jobs(self, variant_run: VariantRun, positions: Iterable[int] | None, retries: int = 0) -> Iterator[Job]:
        n = variant_run.run.plan.samples.n
        samples = range(n + 1, n + retries + 1) if retries else range(1, n + 1)
        for record in read_records(self.db, variant_run.run, positions, retries=bool(retries), brief=True):
            yield from (Job(variant_run, record, sample) for sample in samples)

    async def work(self, streams: Sequence[Iterator[Job]]) -> None:
        """Takes from the streams in turn, so that a slow hour slows every variant alike."""
        queue = (job for jobs in zip(*streams, strict=True) for job in jobs)

        async def worker() -> None:
            for job in queue:
                await self._do(job)
                self.engine.progress.done += 1
                self.engine.report()
                await asyncio.sleep(0)  # checks alone never wait, and Ctrl-C must get through

        # More workers than slots, so that a slot is not left idle while its worker grades or looks up.
        await gather([worker() for _ in range(max(32, 2 * self.engine.options.concurrency))])
        await self.engine.writer.commit()
        self.engine.report(at_once=True)

    async def _do(self, job: Job) -> None:
        variant_run, case, writer = job.variant_run, job.record.case, self.engine.writer
        graded = next((item for item in job.record.attempts if item.attempt.sample == job.sample), None)
        if variant_run.answer and (graded is None or graded.attempt.problem):
            try:
                attempt = await variant_run.answer(case, job.sample, variant_run.context)
            except Pending as pending:
                attempt = Attempt("", job.sample, error=str(pending), problem=pending.problem)
            graded = Graded(attempt, [])
            writer.attempts.append(attempt_row(variant_run.run.id, job.record.position, attempt))
            if variant_run.costly:
                await writer.commit()
        if graded and not graded.attempt.problem:
            for judgment in await self._grade(case, graded, variant_run.context):
                writer.judgments.append(judgment_row(variant_run.run.id, job.record.position, job.sample, judgment))
        await writer.commit_later()

    async def _grade(self, case: Case, graded: Graded, services: Services) -> list[Judgment]:
        subject, known = Subject(case, graded.attempt), graded.counting()
        due = [grader for grader in self.suite.graders_for(case) if not known or _is_open(grader, known)]
        judged = [grader.grade(subject, services) for grader in due if grader.judge]
        by_judges = iter(await gather(judged) if judged else [])
        judgments = []
        for grader in due:
            judgments += next(by_judges) if grader.judge else await grader.grade(subject, services)
        for item in judgments if case.graders else ():
            if item.outcome is None and item.score is not None and item.grader not in self._measures:
                services.note("A case's own grader gives a score and has no `pass_at`, so it gates nothing.")
        return judgments + self.earlier_reviews(subject, judgments) if self._reviews else judgments

    async def share_reviews(self, run: Run, baseline: Run) -> None:
        """Where a stored baseline gave an answer that a person has since judged, or it would look like a change."""
        reviewed = [record.case.id for record in read_records(self.db, run, reviewed_positions(self.db, run))]
        for record in records_of(self.db, baseline, reviewed):
            for graded in record.attempts:
                judged, counting = list(graded.counting(people=False).values()), graded.counting()
                for review in self.earlier_reviews(Subject(record.case, graded.attempt), judged):
                    if counting[review.grader].source != "human" or counting[review.grader].score != review.score:
                        row = judgment_row(baseline.id, record.position, graded.attempt.sample, review)
                        self.engine.writer.judgments.append(row)
        await self.engine.writer.commit()

    def earlier_reviews(self, subject: Subject, judgments: list[Judgment]) -> list[Judgment]:
        """A person who has judged this very answer by this very rule is not asked again."""
        subjects = (review_subject(subject.case, subject.attempt, item.grader, item.revision) for item in judgments)
        return [
            dataclasses.replace(review, detail={"at": review.detail.get("at"), "carried": True})
            for key in subjects
            if (review := self._reviews.get(key))
        ]


def _is_open(grader: NamedGrader, known: Mapping[str, Judgment]) -> bool:
    judgments = (known.get(name) for name in grader.measures)
    return any(item is None or (item.outcome == "pending" and item.problem != "needs_review") for item in judgments)
