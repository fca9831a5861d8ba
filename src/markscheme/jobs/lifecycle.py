"""Starts, resumes and ends runs."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence

from markscheme.core.errors import Stop
from markscheme.core.plan import Plan, Run, Status
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.variant_run import VariantRun
from markscheme.models.model import RequestLimits
from markscheme.spec.suite import Suite
from markscheme.store import runs
from markscheme.store.calls import usage_of
from markscheme.store.database import Database, StoreError, now
from markscheme.store.records import read_records
from markscheme.store.revisions import save_suite


def store_suite(db: Database, suite: Suite) -> None:
    graders = {grader.revision: grader.definition for grader in suite.config.graders.values()}
    cases = ((case, {own.revision: own.definition for own in suite.reader.own_graders(case)}) for case in suite.cases())
    save_suite(db, suite.body, graders, cases)


def draft_run(suite: Suite, variant: str, plan: Plan, total: int) -> Run:
    return Run(
        id=secrets.token_hex(5),
        eval=suite.config.name,
        variant=variant,
        suite=suite.revision,
        created_at=now(),
        status="running",
        total=total,
        plan=plan,
    )


def resumable(db: Database, suite: Suite, draft: Run) -> Run | None:
    """The variant's latest run, if it is the same work. It may have finished while another variant had not."""
    for run in runs.list_runs(db, draft.eval, draft.variant, limit=1):
        if (
            run.suite == draft.suite
            and _work(run.plan) == _work(draft.plan)
            and run.status != "stopped_early"
            and not run.rejudged_from
            and list(runs.positions_in(db, run)) == suite.selected
            and not old_code_error(db, run)  # a missing package may have been installed since
        ):
            return run
    return None


def old_code_error(db: Database, run: Run) -> str | None:
    """What a variant from a revision or another folder raised, if every one of its attempts failed."""
    if not _is_from_elsewhere(run):
        return None
    error = None
    for record in read_records(db, run, brief=True):
        for attempt in (graded.attempt for graded in record.attempts):
            if not attempt.error or attempt.problem:
                return None
            error = error or attempt.traceback or attempt.error
    return error


def _is_from_elsewhere(run: Run) -> bool:
    return bool(run.plan.variant.keys() & {"ref", "root"})


def _work(plan: Plan) -> Plan:
    """Without what changes no result, since a slower pace or another key is how a stopped run is often fixed."""
    idle = () if "python" in plan.variant else (*RequestLimits.model_fields, "api_key_env")
    settings = plan.variant.get("http", plan.variant)
    plan = plan.model_copy(update={"options": None, "version": None})
    return plan.model_copy(update={"variant": {k: v for k, v in settings.items() if k not in idle}, "fresh": False})


def end_run(
    scheduler: Scheduler, variant_run: VariantRun, status: Status | None = None, positions: Sequence[int] | None = None
) -> None:
    """Record what the run has used so far, and its new status if it has one."""
    db = scheduler.db
    context = scheduler.context(variant_run)
    changes = {"usage": usage_of(db, context.run, context.reused), "notes": context.notes}
    variant_run.run = runs.update_run(
        db, variant_run.run, positions, **changes, **({"status": status} if status else {})
    )


@contextlib.contextmanager
def stopping(scheduler: Scheduler, variant_runs: Sequence[VariantRun]) -> Iterator[list[str]]:
    """As `ending`, and a Stop ends the work quietly. Yields a list for its reason."""
    reasons: list[str] = []
    with ending(scheduler, variant_runs):
        try:
            yield reasons
        except (Stop, StoreError) as stop:
            reasons.append(str(stop))


@contextlib.contextmanager
def ending(scheduler: Scheduler, variant_runs: Sequence[VariantRun]) -> Iterator[None]:
    """However the work ends, keep what was done and mark unfinished runs."""
    try:
        yield
    finally:
        with contextlib.suppress(StoreError):  # a full disk has been reported, and takes no more
            scheduler.engine.writer.flush()
            for variant_run in variant_runs:
                end_run(scheduler, variant_run, "stopped" if variant_run.run.status == "running" else None)
