"""Draws the samples that `blame` asks for. Each version's are stored as a run, so that none is paid for twice."""

from collections.abc import Callable, Iterator, Mapping

from markscheme.core.jsontext import digest
from markscheme.core.text import counted
from markscheme.core.values import Record
from markscheme.execution.scheduler import Job, Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.explain.bisection import Draw, Finding, History, Samples, Version, find_causes
from markscheme.explain.blame import Signal
from markscheme.jobs.lifecycle import end_run
from markscheme.store import runs
from markscheme.store.labels import PROBES
from markscheme.store.records import records_of


def probe_eval(eval: str) -> str:
    """These runs are kept under a name of their own, apart from the eval's."""
    return eval + PROBES


class Prober:
    def __init__(
        self,
        scheduler: Scheduler,
        signals: Mapping[str, Signal],
        draft: Callable[[Version], VariantRun | None],
        compared: tuple[str, str],
    ) -> None:
        """`draft` gives None for a version that cannot run. `compared` has the ids of the two runs."""
        self._scheduler, self._signals, self._draft, self._compared = scheduler, signals, draft, compared
        self._runs: dict[Version, VariantRun | None] = {}

    @property
    def made(self) -> list[VariantRun]:
        return list(filter(None, self._runs.values()))

    async def search(self, history: History) -> dict[str, Finding]:
        rounds, drawn = find_causes(list(self._signals), history), None
        try:
            while True:
                try:
                    wanted = next(rounds) if drawn is None else rounds.send(drawn)
                except StopIteration as end:
                    return dict(end.value)
                drawn = await self._draw(wanted)
        finally:
            self._scheduler.engine.writer.flush()
            for variant_run in self.made:
                end_run(self._scheduler, variant_run, "finished")

    async def _draw(self, wanted: Mapping[str, list[Draw]]) -> dict[str, list[Samples]]:
        jobs = [list(self._jobs(case, draw)) for case, draws in wanted.items() for draw in draws]
        self._scheduler.begin(f"Searching {counted(len(self._signals), 'case')}", sum(map(len, jobs)))
        await self._scheduler.work(list(map(iter, jobs)))
        return {case: [self._read(case, draw) for draw in draws] for case, draws in wanted.items()}

    def _jobs(self, case: str, draw: Draw) -> Iterator[Job]:
        if draw.version not in self._runs:
            self._runs[draw.version] = (drafted := self._draft(draw.version)) and self._stored(drafted)
        if variant_run := self._runs[draw.version]:
            record = self._record(variant_run, case)
            yield from (Job(variant_run, record, sample) for sample in self._numbers(draw))

    def _read(self, case: str, draw: Draw) -> Samples:
        if not (variant_run := self._runs[draw.version]):
            return [None] * len(draw.samples)
        record, numbers = self._record(variant_run, case), self._numbers(draw)
        return [self._signals[case](record.case, item) for item in record.attempts if item.attempt.sample in numbers]

    def _numbers(self, draw: Draw) -> range:
        first = self._scheduler.suite.config.samples.n + 1
        return range(first + draw.samples.start, first + draw.samples.stop)

    def _record(self, variant_run: VariantRun, case: str) -> Record:
        return next(records_of(self._scheduler.db, variant_run.run, [case], resamples=True))

    def _stored(self, variant_run: VariantRun) -> VariantRun:
        db, suite, run = self._scheduler.db, self._scheduler.suite, variant_run.run
        id = digest([self._compared, run.suite, run.plan.model_dump(mode="json"), list(self._signals)])[:12]
        if same := next((item for item in self.made if item.run.id == id), None):
            return same
        if found := runs.get_run(db, id):
            variant_run.run = runs.update_run(db, found, status="running")
        else:
            positions = [position for position, case in enumerate(suite.ids) if case in self._signals]
            variant_run.run = run.model_copy(update={"id": id, "eval": probe_eval(run.eval), "total": len(positions)})
            with db.begin() as connection:
                runs.insert_run(connection, variant_run.run, positions)
        self._scheduler.engine.progress.runs.append(id)
        return variant_run
