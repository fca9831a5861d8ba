import copy
import numbers
from typing import Any, Literal

import numpy as np
from pydantic import Field

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.jsontext import digest
from markscheme.core.plan import MetricSpec
from markscheme.core.settings import Invalid
from markscheme.core.text import clipped
from markscheme.graders.base import ANY_FIELD, Scope, Subject
from markscheme.graders.checks.base import Check, CheckResult
from markscheme.models.services import Services
from markscheme.usercode import FunctionCall, FunctionName, require_function, source_of


class Python(Check):
    """Your function takes the case and the attempt. It returns a bool, a number from 0 to 1, or `(result, reason)`."""

    check: Literal["python"]
    value: FunctionName = Field(description="`module:function`.")
    pass_at: float | None = Field(None, ge=0, le=1, description="The lowest number that passes.")
    timeout: float = Field(60, gt=0, description="Seconds allowed for one call.")

    @property
    def names_read(self) -> set[str]:
        return {ANY_FIELD}

    def prepare(self, scope: Scope) -> None:
        try:
            require_function(scope.root, self.value)
        except MarkschemeError as error:
            raise Invalid(("value",), str(error)) from None

    def definition(self, scope: Scope) -> dict[str, Any]:
        return self.written() | {"code": digest(source_of(scope.root, self.value))}

    def measures(self, name: str) -> dict[str, MetricSpec]:
        return {name: MetricSpec(direction="lower" if self.negate and self.pass_at is not None else "higher")}

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        # Copies, so that a function which changes its arguments cannot change another grader's result.
        args = copy.deepcopy((subject.case, subject.attempt))
        returned = await services.invoke(FunctionCall(self.value, args, self.timeout))
        result = returned.value
        reason = ""
        if returned.error:
            raise Pending("check_failed", f"`{self.value}` failed: {returned.error}")
        if isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], str | None):
            reason = clipped(result[1] or "")
            result = result[0]
        if isinstance(result, bool | np.bool_):
            reason = reason or f"`{self.value}` returned {result}."
            return CheckResult(bool(result) if self.pass_at is None else float(result), reason)
        if not isinstance(result, numbers.Real) or not 0 <= float(result) <= 1:
            raise Pending("check_failed", f"`{self.value}` returned {result!r:.60}, not a bool or a number in 0..1.")
        if self.red_line and self.pass_at is None:
            raise Pending("check_failed", f"`{self.value}` returned a number, so it needs `pass_at` to decide.")
        return CheckResult(float(result), reason or f"`{self.value}` returned {float(result):g}.")
