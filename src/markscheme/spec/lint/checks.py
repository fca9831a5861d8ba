"""Advice on checks whose settings are valid, but let through what they were meant to stop."""

import contextlib

from markscheme.core.templates import TemplateError, evaluate
from markscheme.core.values import Case
from markscheme.graders import NamedGrader
from markscheme.graders.checks.wording import Contains
from markscheme.spec.field_use import comparison_in
from markscheme.spec.lint.rule import Advice


def forbids_only_all(named: NamedGrader, case: Case | None = None) -> Advice | None:
    """Without a case, only a list in the grader itself is seen."""
    check = comparison_in(named.grader)
    if not isinstance(check, Contains) or not check.negate or check.match == "any":
        return None
    value = check.value
    if value is None and case:
        with contextlib.suppress(TemplateError):
            value = evaluate(check.value_from, case.variables())
    if not isinstance(value, list) or len(value) < 2:
        return None
    return Advice(
        "forbids-only-all",
        f"It fails only an answer that contains all {len(value)} values. An answer with some of them passes.",
        "To forbid each of them, add `match: any`.",
    )
