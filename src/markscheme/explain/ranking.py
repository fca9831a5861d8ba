"""Orders variants, and picks the cheapest that is shown to be nearly as good as the best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import NormalDist

import numpy as np
from pydantic import Field

from markscheme.core.errors import MarkschemeError, not_found
from markscheme.core.plan import Direction, MetricSpec, Run
from markscheme.core.results import Reason, Value, inconclusive, noted
from markscheme.gate.pairing import Pairing
from markscheme.gate.score_table import ScoredRun, joined, shared_clusters
from markscheme.jobs.stored_results import load_comparer, load_summary
from markscheme.stats import Floats, Ints
from markscheme.stats.intervals import by_cluster, difference_interval, mean_interval
from markscheme.store.database import Database
from markscheme.store.records import latency_percentile
from markscheme.store.runs import made_with, own_runs

LEVEL = 0.05  # the chance of picking a variant that is really further below the best than allowed
_POWER_Z = 0.84  # an estimate of the cases needed aims to decide four times in five


class Ranked(Value):
    variant: str
    run: str
    value: float
    ci: tuple[float, float]
    cost_usd: float | None = Field(description="Of its answers to the ranked cases, without judges. None if unknown.")
    p95_latency_ms: float | None
    frontier: bool = Field(description="No other variant beats it on both quality and cost.")
    within: bool = Field(description="It is shown to be within the margin of the best.")
    red_lines: int = Field(description="The cases on which it crossed a red line. With any, it is not picked.")


class Ranking(Value):
    """What `rank` gives."""

    eval: str
    metric: str
    direction: Direction
    within: float
    cases: int = Field(description="The cases that every variant was scored on.")
    ranking: list[Ranked] = Field(description="Best first.")
    pick: str | None
    cases_needed: int | None = Field(description="About how many cases would decide for a cheaper variant, or for any.")
    summary: str = ""
    findings: list[str] = Field([])
    reasons: list[Reason]


@dataclass(frozen=True)
class RankedRun:
    """A run's input to the ranking."""

    scored: ScoredRun
    pairing: Pairing  # of it, as the baseline, with the first run
    p95_latency_ms: float | None


class _Margins:
    """Tests, for each variant, that no other is better by more than the margin."""

    def __init__(self, values: Floats, measure: MetricSpec, clusters: Ints | None, within: float) -> None:
        self._values = values
        self._measure = measure
        self._clusters = clusters
        self._within = within
        self.quality: Floats = values.mean(axis=1) * (-1 if measure.direction == "lower" else 1)
        self.order: list[int] = np.argsort(-self.quality, kind="stable").tolist()
        self.contenders = [at for at in self.order if self.quality.max() - self.quality[at] <= within + 1e-12]
        # A variant that is outside the margin looks to be inside it at most half of the time. So the correction
        # needs to count only those that look so, each twice.
        self._tail = LEVEL / min(len(values), 2 * len(self.contenders))

    def is_shown(self, at: int) -> bool:
        others = (other for other in self.order if other != at)
        return at in self.contenders and all(self._most_ahead(other, at) <= self._within + 1e-12 for other in others)

    def _most_ahead(self, other: int, at: int) -> float:
        low, high = difference_interval(
            self._values[at], self._values[other], self._measure, self._clusters, self._tail
        )
        return -low if self._measure.direction == "lower" else high

    def cases_needed(self, at: int) -> int | None:
        """If the differences stayed as they are. None if no number of cases would then do."""
        z = NormalDist().inv_cdf(1 - self._tail)
        cases = self._values.shape[1]
        needed = 1.1 * cases
        for other in (other for other in self.order if other != at):
            room = self._within - (self.quality[other] - self.quality[at])
            if room <= 1e-12:
                return None
            differences = self._values[other] - self._values[at]
            variance = float((by_cluster(differences - differences.mean(), self._clusters)[0] ** 2).sum()) / cases
            # Even where no case differs, it takes this many to rule out a rare large difference.
            without_spread = z * z * (self._measure.span or 0) / room
            needed = max(needed, variance * ((z + _POWER_Z) / room) ** 2, without_spread)
        unit = 10 ** max(0, math.floor(math.log10(needed)) - 1)
        return int(math.ceil(needed / unit) * unit)


def latest_to_rank(db: Database, eval: str | None) -> dict[str, Run]:
    """By variant, oldest first: the run with its latest answers. One of all cases comes before a later one of a few."""
    latest: dict[str, Run] = {}
    for item in sorted(own_runs(db, eval), key=lambda item: not item.has_all_cases):
        latest.setdefault(item.run.variant, item.run)
    return dict(reversed(latest.items()))


def rank_stored(db: Database, runs: list[Run], metric: str | None, within: float | None) -> Ranking:
    if within is not None and not (math.isfinite(within) and within >= 0):
        raise MarkschemeError("`--within` should be 0 or more, in the metric's own unit: 0.05 is 5 points of a rate.")
    if len(runs) < 2:
        raise MarkschemeError("`rank` needs runs of at least two variants. Make them with `markscheme run`.")
    for run in runs:
        if run.status != "finished":
            raise MarkschemeError(
                f"The run {run.id} of `{run.variant}` did not finish, so it cannot be ranked. "
                f"Run it whole: markscheme run --variant {run.variant} --resume"
            )
    runs = sorted(runs, key=lambda run: run.created_at, reverse=True)  # the newest run's cases and gate count
    metric = _metric(db, runs[0], metric)
    span = runs[0].plan.metrics[metric].span
    if within is not None and span and within > span:
        raise MarkschemeError(f"`--within {within:g}` is more than the whole range of {metric}, which is {span:g}.")
    comparers = [load_comparer(db, run, runs[0]) for run in runs]
    inputs = [
        RankedRun(item.baseline, item.pairing, latency_percentile(db, item.baseline.run, 95)) for item in comparers
    ]
    return rank_runs(inputs, metric, within)


def ranking_beside(db: Database, run: Run) -> Ranking | None:
    """For a report: of the variants that were run with this one, if there is more to say than the comparison does."""
    together = made_with(db, run)
    if len(together) < 2 or any(item.plan.since for item in together):
        return None
    try:
        ranking = rank_stored(db, together, None, None)
    except MarkschemeError:
        return None
    return ranking if len(together) > 2 or all(item.cost_usd for item in ranking.ranking) else None


def rankable_metrics(db: Database, run: Run) -> list[str]:
    specs = run.plan.metrics
    measured = load_summary(db, run).metrics
    return [key for key in measured if specs[key].direction != "shown" and specs[key].aggregation == "mean"]


def _metric(db: Database, run: Run, name: str | None) -> str:
    measured = load_summary(db, run).metrics
    usable = rankable_metrics(db, run)
    name = name or next((key for key in usable if measured[key].core), None)
    if name is None:
        raise MarkschemeError(f"No grader gives a metric to rank by. Choose one with `--metric`: {', '.join(usable)}.")
    if name in measured and name not in usable:
        raise MarkschemeError(f"`rank` cannot order by {name}. Choose from: {', '.join(usable)}.")
    if name not in usable:
        raise not_found("metric", name, usable)
    return name


def rank_runs(runs: Sequence[RankedRun], metric: str, within: float | None = None) -> Ranking:
    """Its `summary` and `findings` are empty. The default margin is the gate's tolerance."""
    first = runs[0].scored
    measure = first.run.plan.metrics[metric]
    rows = _shared_rows(runs, metric)
    own_rows = [run.pairing.partners[rows] for run in runs]
    values = np.array([run.scored.table.column(metric, own).values for run, own in zip(runs, own_rows, strict=True)])
    clusters = shared_clusters(reduce(joined, (run.pairing.dependence[0] for run in runs))[rows], rows)
    if within is None:
        within = first.run.plan.gate.threshold(metric, measure.span or float(np.abs(values.mean(axis=1)).min()))
    margins = _Margins(values, measure, clusters, within)
    costs = [_cost(run.scored, own) for run, own in zip(runs, own_rows, strict=True)]
    ranked = {
        at: Ranked(
            variant=runs[at].scored.run.variant,
            run=runs[at].scored.run.id,
            value=float(values[at].mean()),
            ci=mean_interval(values[at], measure, clusters),
            cost_usd=costs[at],
            p95_latency_ms=runs[at].p95_latency_ms,
            frontier=not _is_beaten(at, margins.quality, costs),
            within=margins.is_shown(at),
            red_lines=int(runs[at].scored.table.crossed().sum()),
        )
        for at in margins.order
    }
    about = {"metric": metric, "delta": within, "range": [measure.low, measure.high], "cases": len(rows)}
    reasons = list(_choice(ranked, margins, about))
    total = _most_cases(runs, metric)
    needed = first.run.plan.gate.coverage_needed
    if len(rows) < needed * total:
        reasons = [inconclusive("rank_coverage", metric=metric, scored=len(rows), total=total, needed=needed)]
    return Ranking(
        eval=first.run.eval,
        metric=metric,
        direction=measure.direction,
        within=within,
        cases=len(rows),
        ranking=list(ranked.values()),
        pick=reasons[0].data.get("pick"),
        cases_needed=next((item.data["more"] for item in reasons if "more" in item.data), None),
        reasons=reasons,
    )


def _shared_rows(runs: Sequence[RankedRun], metric: str) -> Ints:
    """The first run's rows of the cases that every run was scored on."""
    rows = np.arange(len(runs[0].scored.table))
    for run in runs:
        rows = rows[run.pairing.partners[rows] >= 0]
        rows = rows[run.scored.table.column(metric, run.pairing.partners[rows]).scored]
        if not len(rows):
            raise MarkschemeError(
                f"The run {run.scored.run.id} of `{run.scored.run.variant}` has no case with a {metric} in common "
                "with the other runs. Run the variants on the same cases, or choose another `--metric`."
            )
    return rows


def _most_cases(runs: Sequence[RankedRun], metric: str) -> int:
    return max(int(run.scored.table.columns[metric].applies.sum()) for run in runs)


def _cost(scored: ScoredRun, rows: Ints) -> float | None:
    """Unknown unless every case that was answered without an error has a cost."""
    column = scored.table.column("avg_cost_usd", rows)
    if not column.scored.any() or not (column.scored | (scored.table.errors[rows] > 0)).all():
        return None
    return float(column.values[column.scored].sum()) * scored.run.plan.samples.n


def _is_beaten(at: int, quality: Floats, costs: Sequence[float | None]) -> bool:
    """An unknown cost counts as higher than every known one."""
    points = [
        (-round(float(q), 12), math.inf if cost is None else cost) for q, cost in zip(quality, costs, strict=True)
    ]
    own = points[at]
    return any(other != own and other[0] <= own[0] and other[1] <= own[1] for other in points)


def _choice(ranked: dict[int, Ranked], margins: _Margins, about: dict[str, object]) -> Iterator[Reason]:
    """The first reason names the pick, if there is one."""
    safe = {at: ranked[at] for at in margins.contenders if not ranked[at].red_lines}
    by_cost = sorted(safe, key=lambda at: math.inf if (cost := safe[at].cost_usd) is None else cost)
    pick = next((at for at in by_cost if safe[at].within and safe[at].cost_usd is not None), None)
    unpriced = [item.variant for item in safe.values() if item.within and item.cost_usd is None]
    if pick is not None:
        yield noted("picked", pick=ranked[pick].variant, best=ranked[margins.order[0]].variant, **about)
    elif not unpriced:
        yield inconclusive("rank_undecided", **about)
    if unpriced:
        yield (inconclusive if pick is None else noted)("rank_unpriced", variants=unpriced, **about)
    undecided = [at for at in by_cost[: None if pick is None else by_cost.index(pick)] if not safe[at].within]
    estimates = {at: more for at in undecided if (more := margins.cases_needed(at))}
    if estimates:
        soonest = min(estimates, key=estimates.__getitem__)
        yield noted("rank_more_cases", variant=safe[soonest].variant, more=estimates[soonest], cheaper=pick is not None)
    crossing = [item.variant for item in ranked.values() if item.red_lines]
    if crossing:
        yield noted("rank_red_lines", variants=crossing)
