"""Any program, in any language."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import as_text, loads
from markscheme.core.settings import Invalid
from markscheme.core.values import Attempt, Case
from markscheme.models.services import Argv, Program, Services
from markscheme.usercode import running_version
from markscheme.variants.answer_records import AnswerRecord
from markscheme.variants.base import OwnCode, Session, failed, make_attempt


class CommandVariant(OwnCode):
    """A program that reads the input on standard input, and writes the answer, or an answer record as JSON."""

    runs_commands: ClassVar[bool] = True

    command: Argv = Field(description="The program and its arguments, as a list. No shell reads them.")

    @property
    def answered_by(self) -> str:
        return " ".join(self.command)

    def prepare(self, root: Path) -> None:
        super().prepare(root)
        version = running_version()
        path = (version.environment() if version else os.environ).get("PATH")
        program = self.command[0]
        is_path = "/" in program
        may_be_in_workspace = is_path and self.has_workspace and not (root / program).exists()
        found = shutil.which(root / program) if is_path else shutil.which(program, path=path)
        if not found and not may_be_in_workspace:
            raise Invalid(("command",), _not_found(program, root))

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        return await self._run(case.input, sample, services)

    async def reply(self, session: Session, services: Services) -> Attempt:
        return await self._run([message.to_json() for message in session.messages], session.sample, services)

    async def _run(self, given: Any, sample: int, services: Services) -> Attempt:
        result = await services.run_program(Program(self.command, as_text(given), self.timeout))
        name = self.answered_by
        if result.not_started:
            raise MarkschemeError(result.not_started)
        if result.is_too_long:
            return failed(f"`{name}` wrote more than the limit of {limits.REPLY_BYTES:,} bytes.", sample)
        if result.timed_out:
            return failed(f"`{name}` did not end within {self.timeout:g} s. {result.ending}".strip(), sample)
        if result.status:
            error = f"`{name}` ended with status {result.status}. {result.ending}".strip()
            return failed(error, sample, result.latency_ms, result.stderr or None)

        record = _record_in(result.stdout)
        if record is None:
            return make_attempt(result.stdout.rstrip("\r\n"), sample, latency_ms=result.latency_ms)
        try:
            return AnswerRecord.from_log(record, services.note).attempt(sample, result.latency_ms)
        except Invalid as invalid:
            return failed(f"`{name}` wrote an answer record that cannot be used: {invalid}", sample, result.latency_ms)


def _record_in(output: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError):
        value = loads(output)
        if isinstance(value, dict) and "answer" in value:
            return value
    return None


def _not_found(program: str, root: Path) -> str:
    if (root / program).is_file():
        return f"`{program}` is a file, but cannot be run. Put its interpreter first, as in [python3, {program}]."
    if " " in program:
        return f"there is no program `{program}`. Write each argument as an item of its own: [node, agent.mjs]"
    return f"there is no program `{program}`. Install it, or give its path from the eval's folder."
