"""A metric or one case over time, on one branch."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice, pairwise, takewhile

import numpy as np
from pydantic import Field

from markscheme.core.errors import not_found
from markscheme.core.plan import Run
from markscheme.core.results import Metric, Value
from markscheme.core.values import Outcome, Record
from markscheme.gate.outcomes import case_result
from markscheme.jobs.stored_results import load_scored, load_summary
from markscheme.stats import Floats, Ints
from markscheme.stats.slide import largest_slide
from markscheme.store import revisions
from markscheme.store.database import Database
from markscheme.store.records import read_records, records_of
from markscheme.store.runs import DatedRun, own_runs, positions_in

MOST_POINTS = 60  # of each variant
_CASES_FOR_MODELS = 20  # the served models are read from this many cases of a run


class HistoryPoint(Value):
    run: str
    variant: str
    commit: str | None
    branch: str | None
    dirty: bool = Field(description="There were uncommitted changes.")
    time: str = Field(description="When its answers were given, also if it was graded again later.")
    value: float | None = Field(description="None if nothing was scored.")
    metric: Metric | None = Field(description="For the whole suite: the value with its interval and coverage.")
    outcome: Outcome | None = Field(description="For one case: its verdict.")
    regraded: bool = Field(description="The graders or judges differ from those of the variant's point before.")
    edited: bool = Field(description="So do the cases, or the one case.")
    served: dict[str, list[str]] = Field(description="For each model that was asked for, those that answered.")


class FailingSince(Value):
    variant: str
    first_failing: HistoryPoint
    last_passing: HistoryPoint | None
    runs: int = Field(description="How many in a row have failed.")
    failed_before: int = Field(description="Runs that failed before the last passing one. With any, it may be flaky.")


class Slide(Value):
    """The newest point is worse than the best earlier stretch, by more than chance."""

    variant: str
    first: HistoryPoint = Field(description="This and `last` are the ends of that stretch.")
    last: HistoryPoint
    newest: HistoryPoint
    before: float = Field(description="This and `after` are over the cases that both have.")
    after: float
    p: float
    cases: list[str] = Field(description="Those that fell, the largest fall first.")


class ModelChange(Value):
    variant: str
    point: HistoryPoint = Field(description="The first that the new model answered.")
    model: str
    before: list[str]
    after: list[str]
    same_code: bool


class History(Value):
    """What `history` gives for a metric or a case."""

    eval: str | None
    branch: str | None = Field(description="None for all branches.")
    branches: list[str]
    metric: str | None = Field(description="None if no grader has scored anything.")
    metrics: list[str] = Field(description="Those that could be asked for.")
    case: str | None
    points: list[HistoryPoint] = Field(description="Oldest first.")
    failing_since: list[FailingSince]
    slides: list[Slide]
    model_changes: list[ModelChange]


def read_history(
    db: Database,
    eval: str | None,
    *,
    metric: str | None = None,
    case: str | None = None,
    variant: str | None = None,
    branch: str | None = None,
) -> History:
    """With no `branch`, the runs of all."""
    everything = finished_runs(db, eval)
    branches = list(dict.fromkeys(filter(None, (_branch(item) for item in everything))))
    if branch is not None and branch not in branches:
        raise not_found("branch", branch, branches)
    variants = list(dict.fromkeys(item.run.variant for item in everything))
    if variant is not None and variant not in variants:
        raise not_found("variant", variant, variants)

    on_branch = [item for item in everything if branch in (None, _branch(item))]
    series = [_comparable(on_branch, name) for name in variants if variant in (None, name)]
    series = [runs for runs in series if runs]
    names, metric = metric_choice(db, [runs[-1].run for runs in series], metric)
    if series and metric and metric not in names:
        raise not_found("metric", metric, names)

    by_variant = [(runs, _points(db, runs, metric, case)) for runs in series]
    by_variant = [(runs, points) for runs, points in by_variant if points]
    if series and case is not None and not by_variant:
        raise not_found("case", case, list(revisions.members(db, series[0][-1].run.suite)))
    slides = [_slide(db, runs, points, metric) for runs, points in by_variant if metric and case is None]
    return History(
        eval=eval,
        branch=branch,
        branches=branches,
        metric=metric,
        metrics=names,
        case=case,
        points=sorted((point for _, points in reversed(by_variant) for point in points), key=lambda point: point.time),
        failing_since=list(filter(None, (_failing_since(points) for _, points in by_variant))),
        slides=list(filter(None, slides)),
        model_changes=[change for runs, points in by_variant for change in _model_changes(runs, points)],
    )


def finished_runs(db: Database, eval: str | None) -> list[DatedRun]:
    return [item for item in own_runs(db, eval) if item.run.status == "finished"]


def _branch(item: DatedRun) -> str | None:
    version = item.source.plan.version
    return version.branch if version else None


def default_branch(db: Database, eval: str | None, checked_out: str | None) -> str | None:
    """The one that is checked out if it has runs, or else that of the latest run."""
    branches = [_branch(item) for item in finished_runs(db, eval)]
    return checked_out if checked_out and checked_out in branches else next(iter(branches), None)


def metric_choice(db: Database, runs: Sequence[Run], asked: str | None) -> tuple[list[str], str | None]:
    """The metrics that these runs have, the graders' first; and the one to show."""
    measured = [(run, name) for run in runs for name in load_summary(db, run).metrics]
    graded = [name for run, name in measured if name in ("pass_rate", "criteria_met") or name in run.plan.measures]
    names = list(dict.fromkeys([*graded, *(name for _, name in measured)]))
    # Never `error_rate` by default: its 0.000 for a run that is wholly pending would read like a score.
    return names, asked or next(iter(graded), None)


def _comparable(newest_first: list[DatedRun], variant: str) -> list[DatedRun]:
    """Oldest first. A run of one tag or a few cases is left out, unless the variant is never run on more."""
    own = [item for item in newest_first if item.run.variant == variant]
    whole = [item for item in own if item.has_all_cases]
    return (whole or own)[:MOST_POINTS][::-1]


def _points(db: Database, runs: list[DatedRun], metric: str | None, case: str | None) -> list[HistoryPoint]:
    points = []
    earlier: tuple[object, str] | None = None
    for item in runs:
        run = item.run
        measured = None
        outcome = None
        if case is None:
            records = list(read_records(db, run, _first_positions(db, run), brief=True))
            measured = load_summary(db, run).metrics.get(metric or "")
            value = measured.value if measured else None
            revision = revisions.bodies(db, [run.suite])[run.suite]["cases"]
        else:
            records = list(records_of(db, run, [case] if case.isprintable() else []))
            if not records or case in _deleted_cases(run):
                continue
            result = case_result(records[0], run.plan)
            value = result.values.get(metric or "")
            outcome = result.verdict
            revision = records[0].revision
        version = item.source.plan.version
        points.append(
            HistoryPoint(
                run=run.id,
                variant=run.variant,
                commit=version.commit if version else None,
                branch=_branch(item),
                dirty=bool(version and version.dirty),
                time=item.source.created_at,
                value=value,
                metric=measured,
                outcome=outcome,
                regraded=earlier is not None and earlier[0] != grading_of(run),
                edited=earlier is not None and earlier[1] != revision,
                served=_served(records),
            )
        )
        earlier = (grading_of(run), revision)
    return points


def _deleted_cases(run: Run) -> Collection[str]:
    """A run against a revision also has the cases that its change deleted."""
    return run.plan.since.kept_cases if run.plan.since else ()


def grading_of(run: Run) -> object:
    return run.plan.graders, run.plan.judges


def _first_positions(db: Database, run: Run) -> list[int]:
    return list(islice(positions_in(db, run), _CASES_FOR_MODELS))


def _served(records: list[Record]) -> dict[str, list[str]]:
    served: dict[str, set[str]] = {}
    for graded in (graded for record in records for graded in record.attempts):
        for call in graded.attempt.calls or ():
            if call["served"]:
                served.setdefault(call["model"], set()).add(call["served"])
    return {model: sorted(names) for model, names in served.items()}


def _failing_since(points: list[HistoryPoint]) -> FailingSince | None:
    decided = [point for point in points if point.outcome in ("pass", "fail")]
    failing = list(takewhile(lambda point: point.outcome == "fail", reversed(decided)))
    if not failing:
        return None
    earlier = decided[: -len(failing)]
    first_pass = next((at for at, point in enumerate(earlier) if point.outcome == "pass"), 0)
    return FailingSince(
        variant=failing[0].variant,
        first_failing=failing[-1],
        last_passing=earlier[-1] if earlier else None,
        runs=len(failing),
        failed_before=sum(point.outcome == "fail" for point in earlier[first_pass:]),
    )


def _model_changes(runs: list[DatedRun], points: list[HistoryPoint]) -> Iterator[ModelChange]:
    plans = {item.run.id: item.source.plan for item in runs}
    for before, after in pairwise(point for point in points if point.served):
        old = plans[before.run]
        new = plans[after.run]
        same_files = old.version is not None and new.version is not None and old.version.id == new.version.id
        same_code = old.variant == new.variant and (same_files or old.system == new.system)
        for model, served in after.served.items():
            if model in before.served and set(served) - set(before.served[model]):
                yield ModelChange(
                    variant=after.variant,
                    point=after,
                    model=model,
                    before=before.served[model],
                    after=served,
                    same_code=same_code,
                )


def _slide(db: Database, runs: list[DatedRun], points: list[HistoryPoint], metric: str) -> Slide | None:
    """Only runs that measured the metric as the newest did are compared, on the cases that are as they were then."""
    newest = runs[-1].run
    measure = newest.plan.metrics.get(metric)
    if not measure or measure.direction == "shown" or measure.aggregation != "mean":
        return None
    alike = [at for at, item in enumerate(runs) if _measuring(item.run, metric) == _measuring(newest, metric)]
    if len(alike) < 2:
        return None
    ids, clusters, values = _case_values(db, [runs[at].run for at in alike], metric)
    sign = -1 if measure.direction == "lower" else 1
    drop = largest_slide(sign * values, clusters)
    if drop is None:
        return None
    return Slide(
        variant=newest.variant,
        first=points[alike[drop.start]],
        last=points[alike[drop.stop - 1]],
        newest=points[-1],
        before=sign * drop.before,
        after=sign * drop.after,
        p=drop.p,
        cases=[ids[row] for row in drop.rows],
    )


def _measuring(run: Run, metric: str) -> object:
    plan = run.plan
    if metric in plan.graders:
        return plan.graders[metric], plan.judges.get(metric)
    return grading_of(run), plan.samples


def _case_values(db: Database, runs: list[Run], metric: str) -> tuple[list[str], Ints, Floats]:
    """The last run's cases and clusters, and a column of values for each run."""
    newest = load_scored(db, runs[-1]).table
    row_of = {revision: row for row, revision in enumerate(newest.revisions.tolist())}
    values = np.full((len(newest), len(runs)), np.nan)
    for at, run in enumerate(runs):
        table = load_scored(db, run).table
        column = table.column(metric, np.arange(len(table)))
        rows = np.array([row_of.get(revision, -1) for revision in table.revisions.tolist()], np.int64)
        known = (rows >= 0) & column.scored
        values[rows[known], at] = column.values[known]
    values[newest.rows_of(_deleted_cases(runs[-1]))] = np.nan
    return newest.ids, newest.clusters, values
