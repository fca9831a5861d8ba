"""An eval as a pytest test."""

import io
from typing import Any

from markscheme.api.comparisons.run import run
from markscheme.api.project import ProjectLike
from markscheme.core.results import Result
from markscheme.reports.terminal import Screen, show_result

__all__ = ["assert_no_regression"]


def assert_no_regression(eval: Result | ProjectLike = None, **options: Any) -> Result:
    """Run an eval, or take a result, and fail with the comparison's table unless the verdict is `ok`.

    `options` are those of `markscheme.run`. An inconclusive result fails too: it has not shown that all is well.
    """
    __tracebackhide__ = True
    result = eval if isinstance(eval, Result) else run(eval, **options)
    if result.verdict != "ok":
        shown = io.StringIO()
        show_result(Screen(shown), result)
        raise AssertionError(f"{result.verdict}: {result.stopped or _reason(result)}\n\n{shown.getvalue()}")
    return result


def _reason(result: Result) -> str:
    return next(item.summary for item in result.gated if item.verdict == result.verdict)
