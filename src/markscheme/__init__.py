"""Did your prompt, model or agent get worse, where, and how sure can you be?

The names here and in `markscheme.testing` are the public API. Each is imported at its first use, so that the
command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markscheme.analysis.results import Comparison, Estimate, Result, RunResult
    from markscheme.api.authoring import add, init, lint
    from markscheme.api.baselines import baseline, unpin
    from markscheme.api.blind import blind_queue, draw_sample
    from markscheme.api.calibrating import calibrate, calibrate_async
    from markscheme.api.history import diff, history
    from markscheme.api.judging import judge_prompt
    from markscheme.api.project import Project
    from markscheme.api.rejudging import rejudge, rejudge_async
    from markscheme.api.reporting import export, report
    from markscheme.api.results import compare, runs
    from markscheme.api.reviewing import review, review_file, review_queue
    from markscheme.api.running import dry_run, run, run_async
    from markscheme.core.errors import MarkschemeError, NotComparable, NotFound
    from markscheme.core.values import Attempt, Case

__version__ = "0.1.0"
__all__ = [
    "Attempt", "Case", "Comparison", "Estimate", "MarkschemeError", "NotComparable", "NotFound", "Project", "Result",
    "RunResult", "add", "baseline", "blind_queue", "calibrate", "calibrate_async", "compare", "diff", "draw_sample",
    "dry_run", "export", "history", "init", "judge_prompt", "lint", "rejudge", "rejudge_async", "report", "review",
    "review_file", "review_queue", "run", "run_async", "runs", "unpin",
]  # fmt: skip

_HOMES = {
    "analysis.results": "Comparison Estimate Result RunResult",
    "api.authoring": "add init lint",
    "api.baselines": "baseline unpin",
    "api.blind": "blind_queue draw_sample",
    "api.calibrating": "calibrate calibrate_async",
    "api.history": "diff history",
    "api.judging": "judge_prompt",
    "api.project": "Project",
    "api.rejudging": "rejudge rejudge_async",
    "api.reporting": "export report",
    "api.results": "compare runs",
    "api.reviewing": "review review_file review_queue",
    "api.running": "dry_run run run_async",
    "core.errors": "MarkschemeError NotComparable NotFound",
    "core.values": "Attempt Case",
}

if not TYPE_CHECKING:  # or a type checker would let any misspelt name pass

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"markscheme.{home}"), name)
        raise AttributeError(f"module 'markscheme' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
