"""What to show for two runs that were graded differently."""

import contextlib
from itertools import product

from markscheme.core.errors import MarkschemeError, NotComparable
from markscheme.core.plan import Run
from markscheme.gate.comparable import require_comparable
from markscheme.store.run_queries import regraded_copies
from markscheme.web.views.project_view import ProjectView


def regraded_pair(view: ProjectView, run: Run, baseline: Run) -> tuple[Run, Run] | None:
    """The same answers on the same sides, from regraded copies that can be compared. None if there are none."""
    runs, baselines = ([side, *regraded_copies(view.db, side)] for side in (run, baseline))
    for candidate, against in list(product(runs, baselines))[1:]:
        with contextlib.suppress(NotComparable):
            require_comparable(against, candidate)
            if candidate.id != against.id:
                return candidate, against
    return None


def runs_to_regrade(view: ProjectView, run: Run, baseline: Run) -> list[Run]:
    """The sides that have no copy under today's graders. Both, where the graders' wording does not tell."""
    if run.plan.samples.n != baseline.plan.samples.n:  # only a new run can change that
        return []
    try:
        today = {name: grader.revision for name, grader in view.workspace.config().graders.items()}
    except MarkschemeError:
        return []
    outdated = [
        side
        for side in (baseline, run)
        if not any(copy.plan.graders == today for copy in (side, *regraded_copies(view.db, side)))
    ]
    return outdated or [baseline, run]
