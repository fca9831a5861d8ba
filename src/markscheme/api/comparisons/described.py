"""A stored run's result, or a comparison, with its reasons put into words."""

from markscheme.analysis.results import Comparison, RunResult
from markscheme.core.plan import Run
from markscheme.reports.sentences import described
from markscheme.store.database import Database
from markscheme.store.derived import load_comparison, load_summary


def run_result(db: Database, run: Run) -> RunResult:
    return described(load_summary(db, run))


def comparison_result(db: Database, baseline: Run, candidate: Run) -> Comparison:
    """Raises NotComparable."""
    return described(load_comparison(db, baseline, candidate))
