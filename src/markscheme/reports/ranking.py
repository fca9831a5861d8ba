"""A ranking as a table, and on a terminal."""

from markscheme.core.figures import dollars, figure
from markscheme.core.text import counted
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
