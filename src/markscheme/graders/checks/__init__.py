"""Checks: deterministic graders. A new kind is one file and one line of this table."""

from typing import Any

from markscheme.core.errors import suggest
from markscheme.core.settings import Invalid
from markscheme.graders.checks.base import Check
from markscheme.graders.checks.completeness import Completeness
from markscheme.graders.checks.contains import Contains
from markscheme.graders.checks.equals import Equals
from markscheme.graders.checks.json_schema import JsonSchema
from markscheme.graders.checks.length import Length
from markscheme.graders.checks.number import Number
from markscheme.graders.checks.python import Python
from markscheme.graders.checks.refusal import Refusal
from markscheme.graders.checks.regex import Regex
from markscheme.graders.checks.sets import Set, SetF1
from markscheme.graders.checks.trace import Steps, ToolCalls

CHECKS: dict[str, type[Check]] = {
    "equals": Equals,
    "contains": Contains,
    "regex": Regex,
    "number": Number,
    "length": Length,
    "set": Set,
    "set_f1": SetF1,
    "json_schema": JsonSchema,
    "refusal": Refusal,
    "completeness": Completeness,
    "tool_calls": ToolCalls,
    "steps": Steps,
    "python": Python,
}


def read_check(data: dict[str, Any]) -> Check:
    kind = str(data["check"])
    if kind not in CHECKS:
        raise Invalid(("check",), f"`{kind}` is not a check. {suggest(kind, CHECKS)}")
    return CHECKS[kind].read(data)
