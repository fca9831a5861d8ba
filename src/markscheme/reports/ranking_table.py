"""A ranking as a table, and on a terminal."""

from collections.abc import Callable
from types import SimpleNamespace as Data

from markscheme.core.figures import amount, dollars, figure, percent
from markscheme.core.plan import MetricSpec
from markscheme.core.text import counted, listed
from markscheme.explain.ranking import Ranked, Ranking
from markscheme.reports.tables import Table, TableRow, interval
from markscheme.reports.terminal import Screen, badge, text

FRONTIER_NOTE = "* No other variant beats it on both quality and cost."


def ranking_table(ranking: Ranking) -> Table:
    rows = [_row(ranking, item) for item in ranking.ranking]
    return Table(["variant", ranking.metric, "95% interval", "cost", "p95 latency", ""], "lrrrrl", rows)


def _row(ranking: Ranking, item: Ranked) -> TableRow:
    latency = "unknown" if item.p95_latency_ms is None else f"{figure('avg_latency_ms', item.p95_latency_ms)} ms"
    name = item.variant + " *" * item.frontier
    cells = [
        name,
        figure(ranking.metric, item.value),
        interval(ranking.metric, item.ci),
        dollars(item.cost_usd),
        latency,
    ]
    if item.variant == ranking.pick:
        return TableRow([*cells, "pick"], "good")
    if item.red_lines:
        return TableRow([*cells, "crossed a red line"], "bad")
    return TableRow([*cells, "good enough" if item.within else ""])


def show_ranking(screen: Screen, ranking: Ranking) -> None:
    screen.line(text(ranking.eval, "bold"), text(f"  {counted(ranking.cases, 'case')}", "dim"))
    screen.table(ranking_table(ranking))
    screen.line(text(FRONTIER_NOTE, "dim"))
    screen.line()
    screen.line(
        badge("pick", "good") if ranking.pick else badge("no pick", "doubt"), "  ", text(ranking.summary, "bold")
    )
    for finding in ranking.findings:
        screen.line(finding, indent=2)


def described(ranking: Ranking) -> Ranking:
    """With its reasons put into words."""
    summary, *findings = (_WORDING[reason.code](Data(**reason.data)) for reason in ranking.reasons)
    return ranking.model_copy(update={"summary": summary, "findings": findings})


def _amount(data: Data, size: float) -> str:
    return amount(data.metric, size, MetricSpec(low=data.range[0], high=data.range[1]))


def _picked(data: Data) -> str:
    best = "the best" if data.pick == data.best else f"the best ({data.best})"
    return f"{data.pick} is the cheapest variant that is shown to be within {_amount(data, data.delta)} of {best}."


_WORDING: dict[str, Callable[[Data], str]] = {
    "picked": _picked,
    "rank_undecided": lambda d: (
        f"{counted(d.cases, 'case')} cannot show that any variant is within {_amount(d, d.delta)} of the best "
        f"{d.metric}. Add cases, or allow a wider margin with `--within`."
    ),
    "rank_unpriced": lambda d: (
        f"Shown to be within {_amount(d, d.delta)} of the best, but not picked, as the cost is unknown: "
        f"{listed(d.variants)}. Give a model its `price`, or return `cost_usd` with each answer."
    ),
    "rank_more_cases": lambda d: (
        f"{d.variant} {'is cheaper and ' * d.cheaper}may be good enough. About {d.more:,} cases would show it."
    ),
    "rank_red_lines": lambda d: f"Not picked, for crossing a red line: {listed(d.variants)}.",
    "rank_coverage": lambda d: (
        f"Only {d.scored:,} of {counted(d.total, 'case')} have a {d.metric} in every run, and a pick needs "
        f"{percent(d.needed)}. Run the variants on the same cases."
    ),
}
