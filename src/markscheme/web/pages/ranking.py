"""The ranking, with quality plotted against cost."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from markscheme.core.errors import MarkschemeError
from markscheme.explain.ranking import rank_stored, rankable_metrics
from markscheme.reports.ranking import described
from markscheme.web.dependencies import Runs, View
from markscheme.web.responses import render_page
from markscheme.web.views.ranking import runs_to_rank
from markscheme.web.views.run_choice import runs_to_offer

router = APIRouter()


@router.get("/ranking")
def ranking_page(view: View, run: Runs, metric: str | None = None, within: float | None = None) -> HTMLResponse:
    chosen = runs_to_rank(view, run)
    try:
        ranking, problem = described(rank_stored(view.db, chosen, metric or None, within)), None
    except MarkschemeError as error:  # the page stays, so that other runs or another metric can be chosen
        ranking, problem = None, str(error)
    return render_page(
        view,
        "ranking.html",
        ranking=ranking,
        problem=problem,
        metrics=rankable_metrics(view.db, chosen[-1]) if chosen else [],
        within=within,
        runs=chosen,
        offered=runs_to_offer(view, chosen),
        named=run,
    )
