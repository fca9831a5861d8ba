from typing import Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.settings import Invalid, Prose
from markscheme.graders.base import Scope, Subject
from markscheme.graders.checks.base import Check, CheckResult
from markscheme.models.services import Argv, Program, Services


class Command(Check):
    """A program ends with status 0. It runs in a copy of the attempt's workspace, with the answer on standard input."""

    check: Literal["command"]
    value: Argv = Field(description="The program and its arguments, as a list. No shell reads them.")
    files: Prose | None = Field(None, description="A folder, such as hidden tests, that is copied in first.")
    timeout: float = Field(300, gt=0, description="Seconds after which the check fails.")

    def hidden_folders(self, scope: Scope) -> list[str]:
        return [self.files] if self.files else []

    def prepare(self, scope: Scope) -> None:
        if self.files and not (scope.root / self.files).is_dir():
            raise Invalid(("files",), f"there is no folder {self.files} beside the eval file.")

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        attempt = subject.attempt
        result = await services.run_program(Program(self.value, attempt.answer, self.timeout, attempt, self.files))
        name = " ".join(self.value)
        if result.not_started:
            raise Pending("check_failed", result.not_started)
        if result.is_too_long:
            raise Pending("check_failed", f"`{name}` wrote more than the limit, and was ended.")
        if result.timed_out:  # the attempt's code may be what hangs
            return CheckResult(False, f"`{name}` did not end within {self.timeout:g} s.")
        return CheckResult(result.status == 0, f"`{name}` ended with status {result.status}. {result.ending}".strip())
