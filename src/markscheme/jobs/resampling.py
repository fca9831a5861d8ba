"""Draws the resamples that the gate asks for, and the spare samples that a baseline file keeps for that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import dumps
from markscheme.core.plan import Run
from markscheme.core.resampling import Resampling
from markscheme.core.results import Reason, verdict_of
from markscheme.core.secrets import MARK
from markscheme.core.text import counted
from markscheme.execution.scheduler import Job, Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.gating import Gating
from markscheme.gate.procedure import ROUNDS
from markscheme.gate.resamples import NEW, OLD, Resamples
from markscheme.gate.rules import apply_rules
from markscheme.jobs.pairs import judge_pairs, resampled_pairs
from markscheme.jobs.stored_results import load_gating, read_resamples
from markscheme.models.model import Model
from markscheme.store.database import Database
from markscheme.store.records import records_of
from markscheme.store.runs import latest_resampling, save_resampling
from markscheme.variants import Variant, read_variant

_MOST_ROUNDS = 8 * ROUNDS


def stored_variant(run: Run, trusted: Iterable[Model], root: Path) -> Variant | None:
    """An earlier run's variant, if it can be called as it was then. Only a hosted model can: code may change."""
    try:
        variant = read_variant(run.plan.variant)
        if not variant.callable_later or MARK in dumps(run.plan.variant):  # it was stored without a key that it sends
            return None
        variant.prepare(root)
        for model in variant.models():
            model.check()
    except MarkschemeError:
        return None
    return variant if uses_known_servers(variant, trusted) else None


def uses_known_servers(variant: Variant, trusted: Iterable[Model]) -> bool:
    """A baseline file must not be able to send a key to an address of its own choosing."""
    servers = {(model.provider, model.base_url, model.api_key_env) for model in trusted}
    return {(m.provider, m.base_url, m.api_key_env) for m in variant.models() if m.base_url or m.api_key_env} <= servers


async def draw_spares(scheduler: Scheduler, variant_run: VariantRun) -> None:
    run = variant_run.run
    if run.plan.spares:
        scheduler.begin("Drawing spare samples", run.total * run.plan.spares)
        await scheduler.work([scheduler.jobs(variant_run, None, run.plan.spares)])


@dataclass
class Resampler:
    """Samples one candidate again, with its baseline if it has one, until the gate wants no more."""

    scheduler: Scheduler
    baseline: VariantRun | None
    candidate: VariantRun
    is_stored: bool  # the baseline is an earlier command's run

    def __post_init__(self) -> None:
        """The record is stored at once, so that a job that is stopped before its rounds is known to lack them."""
        self._record = _first_record(self.scheduler.db, self.candidate.run)
        if self.baseline and not self.baseline.can_resample:
            self._record = self._record.model_copy(update={"baseline_most": self.baseline.run.plan.spares})
        self._save(self._record)

    async def run(self) -> None:
        if self.baseline and self.is_stored:
            self.scheduler.charge(self.baseline, to=self.candidate)
        record, reasons = await self._draw(self._record)
        if self.is_stored and record.baseline_most is None and verdict_of(reasons) != "regressed":
            # Today's model answered for both sides. If it has got worse, only the stored answers can show that.
            alone, reasons = await self._draw(self._record.model_copy(update={"baseline_most": 0}))
            record = alone if verdict_of(reasons) == "regressed" else record
        self._save(record)

    async def _draw(self, record: Resampling) -> tuple[Resampling, list[Reason]]:
        db = self.scheduler.db
        first = load_gating(db, self.baseline.run if self.baseline else None, self.candidate.run, None)
        resamples = Resamples(record, len(first.table))
        while True:
            gating = first.anew(resamples)
            reasons = apply_rules(gating)
            if not any(gating.wanted):
                return _finished(resamples.record, gating, reasons), reasons
            drawn = _with_wanted(resamples.record.drawn, gating)
            await self._work(gating, drawn)
            read_resamples(db, gating, resamples, drawn)
            resamples.record = resamples.record.model_copy(update={"drawn": resamples.record.drawn | drawn})
            self._save(resamples.record)

    async def _work(self, gating: Gating, drawn: Mapping[str, tuple[int, int]]) -> None:
        assert gating.resamples
        before = gating.resamples.record.drawn
        sides = {NEW: self.candidate}
        if self.baseline and gating.resamples.record.baseline_most is None:
            sides[OLD] = self.baseline
        numbers = {
            side: {case: range(before.get(case, (0, 0))[side], counts[side]) for case, counts in drawn.items()}
            for side in sorted(sides)
        }
        attempts = sum(len(item) for of_side in numbers.values() for item in of_side.values())
        self.scheduler.begin(f"Resampling {counted(len(drawn), 'case')}", attempts)
        await self.scheduler.work([self._jobs(sides[side], of_side) for side, of_side in numbers.items()])
        for name in gating.plan.preferences if gating.comparer else ():
            assert gating.comparer
            pairs = resampled_pairs(self.scheduler.db, gating.comparer, name, gating.resamples.record, drawn)
            await judge_pairs(self.scheduler, self.candidate, name, pairs, attempts // len(sides))

    def _jobs(self, side: VariantRun, numbers: Mapping[str, range]) -> Iterator[Job]:
        first = side.run.plan.samples.n + 1
        for record in records_of(self.scheduler.db, side.run, list(numbers), resamples=True):
            yield from (Job(side, record, first + number) for number in numbers[record.case.id])

    def _save(self, record: Resampling) -> None:
        save_resampling(self.scheduler.db, (self.baseline or self.candidate).run, self.candidate.run, record)


def _first_record(db: Database, run: Run) -> Resampling:
    """Running a failed job again is no second chance.

    Stored replies give it the same evidence again, and where that decided nothing it may draw more rounds. Code whose
    calls are not seen answers anew, and what it calls may have been fixed. So its old attempts are not held against it,
    but what the same version failed on is sampled in full, however well the first attempts go.
    """
    found = latest_resampling(db, run)
    if found is None:
        return Resampling(rounds=ROUNDS)
    before, earlier = found
    rounds = min(_MOST_ROUNDS, earlier.rounds + ROUNDS * earlier.undecided)
    if _system(before) != _system(run):
        return Resampling(rounds=rounds)
    if not earlier.finished:
        return Resampling(rounds=rounds, suspects=earlier.suspects, suspected=earlier.suspected)
    return Resampling(rounds=rounds, suspects=earlier.broke, suspected=earlier.spread)


def _system(run: Run) -> object:
    return run.plan.variant, run.plan.version and run.plan.version.id


def _with_wanted(drawn: Mapping[str, tuple[int, int]], gating: Gating) -> dict[str, tuple[int, int]]:
    """The new counts of the cases that are to have more."""
    counts = {}
    wanted = gating.wanted
    for row in sorted(wanted[NEW]):
        case = gating.table.ids[row]
        old, new = drawn.get(case, (0, 0))
        counts[case] = max(old, wanted[OLD].get(row, 0)), max(new, wanted[NEW][row])
    return counts


def _finished(record: Resampling, gating: Gating, reasons: list[Reason]) -> Resampling:
    worse = [tested for tested in gating.tested if tested.is_worse]
    undecided = any(reason.code == "undecided" for reason in reasons)
    spread = undecided or any(not tested.broke for tested in worse)
    broke = list(dict.fromkeys(case for tested in worse for case in tested.broke))
    return record.model_copy(update={"finished": True, "broke": broke, "spread": spread, "undecided": undecided})
