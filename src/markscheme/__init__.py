"""Did your prompt, model or agent get worse, where, and how sure can you be?

The names here, in `markscheme.testing` and in `markscheme.plugins` are the public API. Each is imported at its first
use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markscheme.api.comparisons.baselines import baseline, prune, unpin
    from markscheme.api.comparisons.reports import export, report
    from markscheme.api.comparisons.results import compare, runs
    from markscheme.api.comparisons.run import dry_run, rejudge, rejudge_async, run, run_async
    from markscheme.api.evals.authoring import add, diff, init, lint
    from markscheme.api.explain import (
        audit,
        audit_prompt,
        audit_prompt_async,
        audit_prompt_dry_run,
        blame,
        blame_async,
        blame_dry_run,
        history,
        rank,
    )
    from markscheme.api.importing import import_logs, import_promptfoo
    from markscheme.api.judge_prompt import judge_prompt
    from markscheme.api.labelling import (
        accept_drafts,
        align,
        align_async,
        blind_queue,
        calibrate,
        calibrate_async,
        discover,
        discover_async,
        draw_sample,
        generate,
        generate_async,
        review,
        review_file,
        review_queue,
        save_labels,
    )
    from markscheme.api.project import Project
    from markscheme.core.errors import MarkschemeError, NotComparable, NotFound
    from markscheme.core.results import Comparison, Estimate, Result, RunResult
    from markscheme.core.values import Attempt, Case
    from markscheme.explain.audit import Audit
    from markscheme.explain.blame import Blame
    from markscheme.explain.history import History
    from markscheme.explain.prompt_audit import PromptAudit
    from markscheme.explain.ranking import Ranking
    from markscheme.spec.python_eval import Eval

__version__ = "0.3.0"
__all__ = [
    "Attempt",
    "Audit",
    "Blame",
    "Case",
    "Comparison",
    "Estimate",
    "Eval",
    "History",
    "MarkschemeError",
    "NotComparable",
    "NotFound",
    "Project",
    "PromptAudit",
    "Ranking",
    "Result",
    "RunResult",
    "accept_drafts",
    "add",
    "align",
    "align_async",
    "audit",
    "audit_prompt",
    "audit_prompt_async",
    "audit_prompt_dry_run",
    "baseline",
    "blame",
    "blame_async",
    "blame_dry_run",
    "blind_queue",
    "calibrate",
    "calibrate_async",
    "compare",
    "diff",
    "discover",
    "discover_async",
    "draw_sample",
    "dry_run",
    "export",
    "generate",
    "generate_async",
    "history",
    "import_logs",
    "import_promptfoo",
    "init",
    "judge_prompt",
    "lint",
    "prune",
    "rank",
    "rejudge",
    "rejudge_async",
    "report",
    "review",
    "review_file",
    "review_queue",
    "run",
    "run_async",
    "runs",
    "save_labels",
    "unpin",
]  # fmt: skip

_HOMES = {
    "core.results": "Comparison Estimate Result RunResult",
    "api.evals.authoring": "add diff init lint",
    "api.comparisons.baselines": "baseline prune unpin",
    "api.labelling": "align align_async blind_queue calibrate calibrate_async draw_sample review review_file "
    "review_queue save_labels accept_drafts discover discover_async generate generate_async",
    "api.importing": "import_logs import_promptfoo",
    "api.judge_prompt": "judge_prompt",
    "explain.blame": "Blame",
    "api.explain": "audit audit_prompt audit_prompt_async audit_prompt_dry_run blame blame_async blame_dry_run "
    "history rank",
    "explain.audit": "Audit",
    "explain.history": "History",
    "explain.prompt_audit": "PromptAudit",
    "api.project": "Project",
    "explain.ranking": "Ranking",
    "api.comparisons.reports": "export report",
    "api.comparisons.results": "compare runs",
    "api.comparisons.run": "dry_run rejudge rejudge_async run run_async",
    "core.errors": "MarkschemeError NotComparable NotFound",
    "core.values": "Attempt Case",
    "spec.python_eval": "Eval",
}

if not TYPE_CHECKING:  # or a type checker would let any misspelt name pass

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"markscheme.{home}"), name)
        raise AttributeError(f"module 'markscheme' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
