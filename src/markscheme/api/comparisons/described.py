"""A stored run's result, or a comparison, with its reasons put into words."""

from markscheme.core.plan import Run
from markscheme.core.results import Comparison, RunResult
from markscheme.jobs.results import load_comparison, load_summary
from markscheme.reports.sentences import described
from markscheme.store.database import Database


def run_result(db: Database, run: Run) -> RunResult:
    return described(load_summary(db, run))


def comparison_result(db: Database, baseline: Run, candidate: Run) -> Comparison:
    """Raises NotComparable."""
    return described(load_comparison(db, baseline, candidate))
