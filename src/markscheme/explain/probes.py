"""Draws the samples that a search asks for. Each version's are stored as a run, so that none is paid for twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from markscheme.core.jsontext import digest
from markscheme.core.plan import Usage
from markscheme.core.results import Estimate
from markscheme.core.values import Case, Graded, Record
from markscheme.execution.engine import Engine
from markscheme.execution.scheduler import Job, Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.explain.cause_search import Changes, Draw, Samples, Version
from markscheme.jobs.lifecycle import end_run
from markscheme.spec.suite import Suite
from markscheme.store import runs
from markscheme.store.database import Database, now
from markscheme.store.records import read_records
from markscheme.store.revisions import cases_at, pages
from markscheme.store.runs import probe_eval

# Gives 1 for a good sample of a case, 0 for a bad one, and None for no result.
Signal = Callable[[Case, Graded], float | None]

# The gate chose the cases by its samples, so a search numbers its own from here. So does each further search.
SAMPLES_APART = 10_000


class Runnable(Changes, Protocol):
    most_open: int | None  # where each version needs its own copy and workers, how many may be open at once

    def open(self, version: Version) -> VariantRun | None:
        """None if it cannot run."""

    def close(self, version: Version) -> None: ...

    def label(self, version: Version) -> object:
        """JSON that tells it apart from every other version."""


class Mixtures:
    """What all changes that can be made in any combination have in common. A version is the set of those made."""

    are_separable = True
    samples_at_once = 1
    most_open: int | None = None

    def version(self, made: Sequence[object]) -> frozenset[object]:
        return frozenset(made)

    def close(self, version: Version) -> None:
        pass

    def label(self, version: Version) -> object:
        assert isinstance(version, frozenset)
        return sorted(version)


class Prober:
    """Use it in a `with` block, which ends its runs."""

    def __init__(
        self,
        db: Database,
        suite: Suite,
        engine: Engine,
        versions: Runnable,
        signals: Mapping[str, Signal],
        *,
        stands_on: object,
        stage: str,
        first_sample: int = SAMPLES_APART,
        keeps_examples: bool = False,
    ) -> None:
        """`stands_on` is JSON. A later command with the same value goes on with these runs."""
        self._db = db
        self._scheduler = Scheduler(db, suite, engine)
        self._versions = versions
        self._signals = signals
        self._stands_on = stands_on
        self._stage = stage
        self._first_sample = first_sample
        self._keeps_examples = keeps_examples
        self._open: dict[Version, VariantRun] = {}  # the one that was used longest ago first
        self._broken: set[Version] = set()
        self._resumed: set[str] = set()
        self._examples: dict[tuple[Version, str, float], Graded] = {}
        self._records: dict[str, Record] = {}
        for page in pages(at for at, case in enumerate(suite.ids) if case in signals):
            for position, (revision, case) in cases_at(db, suite.revision, page).items():
                self._records[case.id] = Record(position, revision, case, [])

    def __enter__(self) -> "Prober":
        return self

    def __exit__(self, *error: object) -> None:
        self._scheduler.engine.writer.flush()
        for version in list(self._open):
            self._close(version)

    def example(self, version: Version, case: str, value: float) -> Graded | None:
        """An attempt of this version that was good, for 1, or bad, for 0."""
        return self._examples.get((version, case, value))

    def case(self, id: str) -> Case:
        return self._records[id].case

    async def sample(self, draws: Sequence[Draw]) -> list[Samples]:
        results = []
        for draw, attempts in zip(draws, await self.attempts(draws), strict=True):
            values = [self._signals[draw.case](self.case(draw.case), graded) for graded in attempts]
            for value, graded in zip(values, attempts, strict=True):
                if value is not None and self._keeps_examples:
                    self._examples.setdefault((draw.version, draw.case, value), graded)
            results.append(values + [None] * (len(draw.samples) - len(values)))
        return results

    async def attempts(self, draws: Sequence[Draw]) -> list[list[Graded]]:
        by_version: dict[Version, list[Draw]] = {}
        for draw in draws:
            by_version.setdefault(draw.version, []).append(draw)
        self._scheduler.begin(self._stage, sum(len(draw.samples) for draw in draws))
        open_first = sorted(by_version, key=lambda version: version not in self._open)
        found: dict[Draw, list[Graded]] = {}
        for group in pages(open_first, self._versions.most_open or len(open_first)):
            opened = [(item, by_version[version]) for version, item in self.opened(group).items()]
            await self._scheduler.work([(job for item, own in opened for job in self._jobs(item, own))])
            for item, own in opened:
                records = self._stored(item, own)
                for draw in own:
                    attempts = records[draw.case].attempts
                    found[draw] = [graded for graded in attempts if graded.attempt.sample in self._numbers(draw)]
        return [found.get(draw, []) for draw in draws]

    def opened(self, versions: Sequence[Version]) -> dict[Version, VariantRun]:
        """Those of these versions that can run. Others are closed first, to make room."""
        most = self._versions.most_open
        others = [version for version in self._open if version not in versions]
        for version in others[: max(0, len(others) + len(versions) - most)] if most else ():
            self._close(version)
            # A scheduler remembers how to call each run, and this one's workers are gone.
            self._scheduler = Scheduler(self._db, self._scheduler.suite, self._scheduler.engine)
        for version in (item for item in versions if item not in self._broken):
            variant_run = self._open.pop(version, None) or self._start(version)
            if variant_run:
                self._open[version] = variant_run
            else:
                self._broken.add(version)
                self._versions.close(version)
        return {version: self._open[version] for version in versions if version in self._open}

    def _start(self, version: Version) -> VariantRun | None:
        drafted = self._versions.open(version)
        if drafted is None:
            return None
        run = drafted.run
        identity = [self._stands_on, self._versions.label(version), self._first_sample, list(self._records)]
        id = digest([identity, run.suite, run.plan.model_dump(mode="json", exclude={"options"})])[:12]
        found = runs.get_run(self._db, id)
        if found:
            run = runs.update_run(self._db, found, status="running")
            self._resumed.add(id)
        else:
            positions = sorted(record.position for record in self._records.values())
            own = {"id": id, "eval": probe_eval(run.eval), "total": len(positions), "status": "running"}
            run = run.model_copy(update=own | {"baseline": None, "command": None, "created_at": now()})
            with self._db.begin() as connection:
                runs.insert_run(connection, run, positions)
        self._scheduler.engine.progress.runs.append(id)
        return replace(drafted, run=run, notes=[])

    def _close(self, version: Version) -> None:
        end_run(self._scheduler, self._open.pop(version), "finished")
        self._versions.close(version)

    def _numbers(self, draw: Draw) -> range:
        return range(self._first_sample + draw.samples.start, self._first_sample + draw.samples.stop)

    def _jobs(self, variant_run: VariantRun, draws: list[Draw]) -> Iterator[Job]:
        records = self._stored(variant_run, draws) if variant_run.run.id in self._resumed else self._records
        for draw in draws:
            yield from (Job(variant_run, records[draw.case], sample) for sample in self._numbers(draw))

    def _stored(self, variant_run: VariantRun, draws: list[Draw]) -> dict[str, Record]:
        positions = sorted({self._records[draw.case].position for draw in draws})
        are_resamples = self._first_sample > variant_run.run.plan.samples.n
        records = read_records(self._db, variant_run.run, positions, resamples=are_resamples, brief=True)
        return {record.case.id: record for record in records}


def spent_by(engine: Engine) -> Usage:
    spent = engine.progress
    return Usage(calls=spent.calls, reused=spent.reused, failed=spent.failures, cost_usd=spent.cost_usd)


def scaled(estimate: Estimate, factor: float, note: str) -> Estimate:
    """For this many times the attempts."""
    models = [
        model.model_copy(
            update={
                "calls": round(model.calls * factor),
                "input_tokens": round(model.input_tokens * factor),
                "output_tokens": round(model.output_tokens * factor),
                "cost_usd": None if model.cost_usd is None else model.cost_usd * factor,
            }
        )
        for model in estimate.models
    ]
    return Estimate(
        attempts=round(estimate.attempts * factor),
        models=models,
        other_calls=round(estimate.other_calls * factor),
        notes=[*estimate.notes, note],
    )
