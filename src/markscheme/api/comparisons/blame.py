"""`blame`: which edit or commit broke each case."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from markscheme.api.blocking import blocking
from markscheme.api.comparisons.blame_versions import Commits, Mixtures, Steps
from markscheme.api.comparisons.results import two_runs, write_report
from markscheme.api.comparisons.run import checked
from markscheme.api.comparisons.setup import Names, as_list, set_up
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, Stop
from markscheme.core.plan import Run, Usage
from markscheme.core.results import Estimate
from markscheme.execution.engine import Engine, Options
from markscheme.execution.estimate import estimate
from markscheme.execution.progress import OnProgress
from markscheme.execution.scheduler import Scheduler
from markscheme.execution.versions.version import Versions
from markscheme.explain.bisection import Finding, typical_samples
from markscheme.explain.blame import Blame, Cause, Unexplained, signal_of
from markscheme.explain.probes import Prober
from markscheme.jobs.execute import execute
from markscheme.jobs.git_baseline import GIT
from markscheme.jobs.job import ComparisonJob, JobRequest
from markscheme.jobs.lifecycle import resumable, store_suite
from markscheme.jobs.results import load_comparison
from markscheme.reports.blame import blame_markdown
from markscheme.spec.suite import load_suite
from markscheme.store.database import Database
from markscheme.store.records import records_of


@dataclass
class _Search:
    """One candidate against its baseline."""

    old: Run
    new: Run
    versions: Steps
    findings: dict[str, Finding] = field(default_factory=dict)


async def blame_async(
    a: str | None = None,
    b: str | None = None,
    *,
    baseline: str | None = None,
    variants: Names = (),
    project: ProjectLike = None,
    concurrency: int = 8,
    budget: float | None = None,
    progress: OnProgress | None = None,
) -> Blame:
    """Find the edit between variants or runs `a` and `b`, or the commit since `baseline`, that broke each case.

    `baseline` is `git:REF`. The two sides are run first, unless their latest runs are of today's files.
    """
    workspace, options = open_project(project), checked(Options(concurrency, budget=budget, progress=progress))
    with ExitStack() as files:
        job, searches = _plan(workspace, files, a, b, baseline, variants)
        db, stopped = workspace.store, None
        async with Engine(db, workspace.root, options, job.models, job.suite.config.prices) as engine:
            if job.lineups:
                stopped = await execute(db, engine, job)
                pairs = [(old, new) for old, new in job.gated if old]
                for search, (old, new) in zip(searches, pairs, strict=True):
                    search.old, search.new = old, new
            store_suite(db, job.suite)
            try:
                for search in () if stopped else searches:
                    await _search(Scheduler(db, job.suite, engine), search)
            except Stop as stop:
                stopped = str(stop)
    spent = engine.progress
    result = Blame(
        eval=job.suite.config.name,
        baseline=baseline or searches[0].old.variant,
        candidates=[search.new.variant for search in searches],
        searched=len(searches[0].versions.history.versions) - 1 - bool(baseline),
        causes=sorted((cause for search in searches for cause in _causes(search)), key=lambda cause: -len(cause.cases)),
        unexplained=[item for search in searches for item in _unexplained(search)],
        usage=Usage(calls=spent.calls, reused=spent.reused, failed=spent.failures, cost_usd=spent.cost_usd),
        stopped=stopped,
    )
    path = write_report(workspace, f"blame-{searches[-1].new.id}", blame_markdown(result))
    return result.model_copy(update={"report": path})


async def blame_dry_run_async(
    a: str | None = None,
    b: str | None = None,
    *,
    baseline: str | None = None,
    variants: Names = (),
    project: ProjectLike = None,
) -> Estimate:
    """About what `blame` would ask of models. Nothing is called."""
    workspace = open_project(project)
    with ExitStack() as files:
        job, searches = _plan(workspace, files, a, b, baseline, variants)
        db, suite = workspace.store if workspace.has_store else None, job.suite
        each = typical_samples(len(searches[0].versions.history.versions) - 1)
        drafts = {item.run.id: db and resumable(db, suite, item.run) for item in job.to_run}
        if not db or not all(run and run.status == "finished" for run in drafts.values()):
            first = await estimate(suite, job.to_run, db, fresh=False)
            note = f"This is the first comparison. The search adds about {each} answers for each lost case."
            return first.model_copy(update={"notes": [*first.notes, note]})
        lost = {
            case for s in searches for case in _lost(db, drafts.get(s.old.id) or s.old, drafts.get(s.new.id) or s.new)
        }
        chosen = dataclasses.replace(suite, selected=[at for at, case in enumerate(suite.ids) if case in lost])
        candidate = searches[0].versions.draft(searches[0].versions.history.versions[-1])
        result = await estimate(
            chosen, [candidate] if candidate else [], db, True, max(0, each - suite.config.samples.n)
        )
    note = f"This is {each} answers for each lost case. A noisy case takes more, and stored answers are reused."
    return result.model_copy(update={"notes": [*result.notes, note]})


blame = blocking(blame_async)
blame_dry_run = blocking(blame_dry_run_async)


def _plan(
    workspace: Workspace, files: ExitStack, a: str | None, b: str | None, baseline: str | None, variants: Names
) -> tuple[ComparisonJob, list[_Search]]:
    """Refuses what it can before anything is called. The searches' runs may not be stored yet."""

    if baseline and baseline.startswith(GIT) and not (a or b):
        job = set_up(workspace, files, JobRequest(as_list(variants), baseline=baseline, resume="quietly"))
        pairs = [(lineup.baseline, lineup.candidates[0]) for lineup in job.lineups if lineup.baseline]
        if not pairs or not all(side.can_resample for pair in pairs for side in pair):
            raise MarkschemeError(
                f"`blame` needs a variant that existed at {baseline} and can be called. Choose one with `--variant`."
            )
        ref = baseline.removeprefix(GIT)
        return job, [
            _Search(old.run, new.run, Commits(job.suite, job.versions, new.run.variant, ref)) for old, new in pairs
        ]
    if baseline or variants or not (a and b) or a == b:
        raise MarkschemeError("Name two variants or runs, as in `blame old new`, or give `--baseline git:REF` alone.")
    config = workspace.config()
    stored = [a not in config.variants or b not in config.variants, b not in config.variants]
    if stored[1]:
        job, (old, new) = (
            ComparisonJob(load_suite(config), [], files.enter_context(Versions(config.root))),
            two_runs(workspace, a, b),
        )
    else:
        job = set_up(workspace, files, JobRequest([b] if stored[0] else [a, b], baseline=a, resume="quietly"))
        named, new = job.gated[0]
        assert named, "one was named"
        old = named
    return job, [_Search(old, new, Mixtures(job.suite, job.versions, (old, new), stored))]


def _lost(db: Database, old: Run, new: Run) -> list[str]:
    comparison = load_comparison(db, old, new)
    return [case for case in comparison.lost_cases if case not in comparison.accepted]


async def _search(scheduler: Scheduler, search: _Search) -> None:
    db, old, new, today = scheduler.db, search.old, search.new, set(scheduler.suite.ids)
    lost = _lost(db, old, new)
    before = {record.case.id: record for record in records_of(db, old, lost)}
    signals = {
        id: signal
        for record in records_of(db, new, lost)
        if (id := record.case.id) in before and id in today and (signal := signal_of(before[id], record, new.plan))
    }
    found = await Prober(scheduler, signals, search.versions.draft, (old.id, new.id)).search(search.versions.history)
    search.findings = {case: found.get(case) or Finding(why="not_scored") for case in lost}


def _causes(search: _Search) -> Iterator[Cause]:
    evidence: dict[object, dict[str, str]] = {}
    for case, found in search.findings.items():
        if found.step:
            evidence.setdefault(found.step.cause, {})[case] = " → ".join(f"{n}/{found.samples}" for n in found.good)
    for cause, cases in evidence.items():
        yield Cause(variant=search.new.variant, cases=list(cases), evidence=cases, **search.versions.describe(cause))


def _unexplained(search: _Search) -> Iterator[Unexplained]:
    for case, found in search.findings.items():
        if found.why:
            commits = [version for version in found.between if isinstance(version, str)]
            yield Unexplained(variant=search.new.variant, case=case, why=found.why, commits=commits)
