"""Copies a run's answers into a new run of today's suite, with each judgment that still stands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product, takewhile

from markscheme.core.errors import MarkschemeError
from markscheme.core.plan import Plan, Run, Samples
from markscheme.core.reasoning import reasoning_spans
from markscheme.core.text import counted, listed
from markscheme.core.values import Case, Judgment, Record
from markscheme.execution.redaction import needs_the_key
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.second_opinions import grade_by_majority
from markscheme.execution.variant_run import VariantRun
from markscheme.gate.comparable import grading_differences
from markscheme.graders import Subject
from markscheme.graders.kinds import runs_users_code
from markscheme.jobs.lifecycle import draft_run, end_run, ending
from markscheme.jobs.stored_results import load_summary
from markscheme.jobs.suite_edits import suite_edits
from markscheme.store import records, runs
from markscheme.store.database import Database
from markscheme.store.revisions import cases_at, members, pages

_PAGE = 200


@dataclass
class _Match:
    positions: dict[int, int] = field(default_factory=dict)  # the old position, by today's
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def copy_for_rejudging(scheduler: Scheduler, old: Run) -> VariantRun:
    match = _match(scheduler, old)
    if not match.positions:
        raise MarkschemeError(f"None of today's cases has an answer in the run {old.id}. Use `markscheme run`.")
    copy = _copy(scheduler, old, match, _draft(scheduler, old, match, scheduler.engine.options.fresh))
    for ids, why in ((match.changed, "whose input has changed"), (match.removed, "no longer in the suite")):
        if ids:
            scheduler.context(copy).note(f"Left out: {counted(len(ids), 'case')} {why} ({listed(ids)}).")
    return copy


def regraded_baseline(scheduler: Scheduler, baseline: Run, candidate: Run) -> VariantRun:
    """A stored baseline, or a copy under today's graders if it was graded differently. That may still need grading."""
    db = scheduler.db
    changes = list(grading_differences(baseline.plan, candidate.plan))
    if baseline.plan.checks != candidate.plan.checks or (baseline.plan.case_scales or {}) != candidate.plan.case_scales:
        changes.append("markscheme's own checks have changed")
    if edited := suite_edits(db, baseline, candidate).graded:
        changes.append(f"what the graders read of {counted(len(edited), 'case')} has changed")
    if not changes or not (match := _match(scheduler, baseline)).positions:
        return VariantRun(baseline)
    draft = _draft_as_baseline(scheduler, baseline, match)
    for run in runs.copies_of(db, baseline):
        if (run.suite, run.plan) == (draft.suite, draft.plan) and _is_current(scheduler, run):
            return VariantRun(run)
    return _noted_copy(scheduler, baseline, match, draft, listed(changes, 3))


async def copy_if_code_grades_otherwise(
    scheduler: Scheduler, baseline: Run, candidate: VariantRun
) -> VariantRun | None:
    """Runs the user's grading code on a stored baseline's answers. Its data may have changed, whatever its source."""
    suite = scheduler.suite
    if not suite.runs_users_code or baseline.status == "running":  # such a copy is about to be graded
        return None
    db = scheduler.db
    services = scheduler.context(candidate)  # a stored run's usage is final
    today = set(members(db, suite.revision).values())
    changed: dict[str, None] = {}

    async def grade(record: Record) -> None:
        case = suite.reader.as_typed(record.case)
        for grader, graded in product(filter(runs_users_code, suite.graders_for(case)), record.attempts):
            stored = graded.counting(people=False)
            for item in await grade_by_majority(grader, Subject(case, graded.attempt), services) if stored else ():
                was = stored.get(item.grader)
                if not was or (was.outcome, was.score, was.red_line) != (item.outcome, item.score, item.red_line):
                    changed[item.grader] = None

    scheduler.begin("Checking the baseline's grades", baseline.total)
    stored = (
        item for page in pages(runs.positions_in(db, baseline)) for item in records.with_spares(db, baseline, page)
    )
    await scheduler.each(takewhile(lambda _: not changed, (item for item in stored if item.revision in today)), grade)
    if not changed:
        return None
    source = (runs.get_run(db, baseline.rejudged_from or "") if baseline.plan.regraded else None) or baseline
    match = _match(scheduler, source)
    why = f"`{next(iter(changed))}` now gives other results"
    return _noted_copy(scheduler, source, match, _draft_as_baseline(scheduler, source, match), why)


def _draft_as_baseline(scheduler: Scheduler, source: Run, match: _Match) -> Run:
    """It has its source's date, version and gate, since it stands for the same answers to the same change."""
    draft = _draft(scheduler, source, match, fresh=False)
    plan = draft.plan.model_copy(update={"regraded": True, "gate": source.plan.gate, "version": source.plan.version})
    return draft.model_copy(update={"created_at": source.created_at, "plan": plan})


def _noted_copy(scheduler: Scheduler, source: Run, match: _Match, draft: Run, why: str) -> VariantRun:
    copy = _copy(scheduler, source, match, draft)
    scheduler.context(copy).note(f"The baseline's stored answers were graded again, as {why}.")
    return copy


def _is_current(scheduler: Scheduler, copy: Run) -> bool:
    db = scheduler.db
    if copy.status != "finished":
        return False
    return not load_summary(db, copy).problems.keys() & {"server_unavailable", "unreadable_reply", "check_failed"}


async def finish_regrading(scheduler: Scheduler, baseline: VariantRun) -> None:
    if baseline.run.status == "running":
        with ending(scheduler, [baseline]):
            await grade_copy(scheduler, baseline, "Grading the baseline again")


async def grade_copy(scheduler: Scheduler, copy: VariantRun, stage: str, finished: bool = True) -> None:
    """`finished` says that its source was."""
    plan = copy.run.plan
    scheduler.begin(stage, copy.run.total * (plan.samples.n + plan.spares))
    await scheduler.work([scheduler.jobs(copy, None), *([scheduler.jobs(copy, None, plan.spares)] * bool(plan.spares))])
    end_run(scheduler, copy, "finished" if finished else "stopped")


def _draft(scheduler: Scheduler, old: Run, match: _Match, fresh: bool) -> Run:
    plan = scheduler.suite.plan(old.plan.variant, old.plan.system, fresh)
    kept = {name: getattr(old.plan, name) for name in ("spares", "conversation", "version", "partial")}
    plan = plan.model_copy(update=kept)
    if plan.samples.n != old.plan.samples.n:
        plan = plan.model_copy(update={"samples": Samples(n=old.plan.samples.n, k=old.plan.samples.k)})
    run = draft_run(scheduler.suite, old.variant, plan, len(match.positions))
    return run.model_copy(update={"rejudged_from": old.id})


def _copy(scheduler: Scheduler, old: Run, match: _Match, run: Run) -> VariantRun:
    db = scheduler.db
    plan = run.plan
    with db.begin() as connection:
        runs.insert_run(connection, run, sorted(match.positions))
    scheduler.engine.progress.runs.append(run.id)
    for page in pages(sorted(match.positions), _PAGE):
        today = cases_at(db, run.suite, page)
        attempts = []
        judgments = []
        stored = records.with_spares(db, old, [match.positions[at] for at in page])
        for position, record in zip(page, stored, strict=True):
            case = today[position][1]
            asked = {name for grader in scheduler.suite.graders_for(case) for name in grader.measures}
            standing = set() if plan.fresh else set(_unchanged(scheduler, old.plan, plan, record, case))
            for graded in record.attempts:
                attempts.append(records.attempt_row(run.id, position, graded.attempt))
                earlier = graded.counting(people=False).values()
                kept = [item for item in earlier if _stands(item, standing) and not needs_the_key(item)]
                if old.plan.checks != plan.checks and reasoning_spans(graded.attempt.answer):
                    kept = []  # its judges may have been shown the reasoning as part of the answer
                kept += [item for item in earlier if needs_the_key(item) and item.grader in asked]
                judgments += [records.judgment_row(run.id, position, graded.attempt.sample, item) for item in kept]
        with db.begin() as connection:
            records.write(db, connection, attempts, judgments)
    return VariantRun(run)


def _match(scheduler: Scheduler, old: Run) -> _Match:
    """An answer stands only for the question that it was given to."""
    db = scheduler.db
    suite = scheduler.suite
    match = _Match()
    place = {id: position for position, id in enumerate(suite.ids)}
    asked = old.plan.system.reads
    for page in pages(runs.positions_in(db, old)):
        before = {at: case for at, (_, case) in sorted(cases_at(db, old.suite, page).items())}
        match.removed += [case.id for case in before.values() if case.id not in place]
        shared = {at: place[case.id] for at, case in before.items() if case.id in place}
        today = cases_at(db, suite.revision, list(shared.values())) if shared else {}
        for at, position in shared.items():
            was = before[at].variables()
            now = today[position][1].variables()
            if all(was.get(name) == now.get(name) for name in asked or {*was, *now} - {"tags", "group"}):
                match.positions[position] = at
            else:
                match.changed.append(before[at].id)
    return match


def _unchanged(scheduler: Scheduler, old: Plan, new: Plan, record: Record, case: Case) -> Iterator[str]:
    """The judgments of this case that today's judges would be asked for in the very same way."""
    if record.case.variables() != case.variables():
        return
    for grader in scheduler.suite.graders_for(case):
        name = grader.scope.name
        if name in new.graders:
            same = old.graders.get(name) == new.graders[name] and old.judges.get(name) == new.judges.get(name)
        else:
            same = record.case.graders.get(name) == case.graders[name] and _own_judges(old) == _own_judges(new)
        if same and not runs_users_code(grader):
            yield from grader.measures


def _own_judges(plan: Plan) -> Mapping[str, object]:
    return {name: judge for name, judge in plan.judges.items() if name not in plan.graders}


def _stands(judgment: Judgment, standing: set[str]) -> bool:
    """Checks cost nothing, so they are always worked out again. A red line stands only if a majority found it."""
    unconfirmed = judgment.red_line and "opinions" not in judgment.detail
    return judgment.grader in standing and judgment.source == "model" and judgment.problem is None and not unconfirmed


def move_pin(db: Database, variant_run: VariantRun) -> None:
    pinned = runs.pinned(db, variant_run.run.eval)
    source = runs.get_run(db, variant_run.run.rejudged_from or "")
    while pinned and source and source.id != pinned.id:
        source = runs.get_run(db, source.rejudged_from or "")
    if not pinned or not source:
        return
    if "server_unavailable" in load_summary(db, variant_run.run).problems:
        variant_run.notes.append(f"The baseline is still {pinned.id}, since a server was down. Rejudge it again.")
    else:
        runs.pin(db, pinned.eval, variant_run.run)
        variant_run.notes.append(f"This run is now the pinned baseline, in place of {pinned.id}.")
