import math
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.settings import Invalid, Prose
from markscheme.core.text import shorten
from markscheme.core.values import Judgment
from markscheme.graders.base import ANY_FIELD, Scope, Subject, outcome_of
from markscheme.graders.checks.base import MissingValue, ValueCheck, shown
from markscheme.graders.javascript_engine import Thrown, check_code, output_of, run_code
from markscheme.models.services import Services


class Javascript(ValueCheck):
    """Your code sees `output` and `context.vars`, and returns a bool, a number or `{pass, score, reason}`."""

    check: Literal["javascript"]
    value: Prose = Field(description="An expression, or statements with `return`.")
    pass_at: float | None = Field(None, description="The lowest number that passes. The default is any above 0.")
    config: dict[str, Any] = Field({}, description="What the code sees as `context.config`.")

    @property
    def names_read(self) -> set[str]:
        return {ANY_FIELD}

    def prepare(self, scope: Scope) -> None:
        try:
            check_code(self.value)
        except ValueError as error:
            raise Invalid(("value",), str(error)) from None

    async def grade(self, scope: Scope, subject: Subject, services: Services) -> list[Judgment]:
        try:
            output = output_of(subject.attempt) if self.of == "answer" else self.found(subject)
            passed, score, reason = self._read(await run_code(self.value, output, subject.case, self.config))
        except MissingValue as missing:
            passed = False
            score = 0.0
            reason = str(missing)
        except Thrown as error:
            passed = False
            score = 0.0
            reason = f"The code threw {error}"
        # A metric runs from 0 to 1, and higher is better. A weighted mean takes the number as it was returned.
        outcome = outcome_of(passed)
        bounded = float(passed) if self.negate else min(1.0, max(0.0, score))
        detail = {} if bounded == score else {"returned_score": score}
        red_line = self.red_line and not passed
        return [Judgment(scope.name, outcome, outcome, bounded, reason, red_line=red_line, detail=detail)]

    def _read(self, result: Any) -> tuple[bool, float, str]:
        reason = f"`{shorten(self.value, 80)}` returned {shown(result)}."
        if isinstance(result, bool):
            return result != self.negate, self.score(result), reason
        if _is_number(result):
            held = result > 0 if self.pass_at is None else result >= self.pass_at
            return held != self.negate, float(result), reason
        if isinstance(result, dict) and isinstance(result.get("pass"), bool):
            passed = result["pass"] != self.negate
            score = result["score"] if _is_number(result.get("score")) else passed
            return passed, float(score), shorten(str(result.get("reason") or reason), 500)
        if result is None and "return" not in self.value and ("\n" in self.value.strip() and ";" in self.value):
            raise Pending("check_failed", "The JavaScript has several statements and no `return`. Add one.")
        # Such as the null of `output.match(…)`, or the undefined of a field that the answer lacks.
        return False, 0.0, f"{reason} That is not a bool, a number or {{pass, score, reason}}."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
