"""The user's own Python function."""

import copy
from pathlib import Path

from pydantic import Field
from pydantic_core import PydanticSerializationError

from markscheme.core.errors import MarkschemeError
from markscheme.core.settings import Invalid
from markscheme.core.values import Attempt, Case
from markscheme.models.services import Services
from markscheme.usercode import FunctionCall, FunctionName, FunctionResult, require_function
from markscheme.variants.answer_records import NotAnAnswer, returned_record
from markscheme.variants.base import OwnCode, Session, failed, make_attempt


class PythonVariant(OwnCode):
    """A function, sync or async, that takes the case's input and returns text or an answer record."""

    python: FunctionName = Field(description="`module:function`, looked for beside the eval file.")

    @property
    def answered_by(self) -> str:
        return self.python

    @property
    def functions(self) -> list[str]:
        return [self.python]

    def prepare(self, root: Path) -> None:
        super().prepare(root)
        try:
            require_function(root, self.python)
        except MarkschemeError as error:
            raise Invalid(("python",), str(error)) from None

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        call = FunctionCall(self.python, (copy.deepcopy(case.input),), self.timeout, gives_answer=True)
        returned = await services.invoke(call)
        return self._attempt(returned, sample, services)

    async def reply(self, session: Session, services: Services) -> Attempt:
        messages = copy.deepcopy([message.to_json() for message in session.messages])
        call = FunctionCall(self.python, (messages,), self.timeout, session.memory, gives_answer=True)
        returned = await services.invoke(call)
        return self._attempt(returned, session.sample, services)

    def _attempt(self, returned: FunctionResult, sample: int, services: Services) -> Attempt:
        if returned.error:
            return failed(returned.error, sample, returned.latency_ms, returned.traceback)
        if returned.unreadable:
            raise self._unreadable(f"it is {returned.unreadable}.")
        if returned.value is None:
            return failed(f"`{self.python}` returned no answer: it is NoneType.", sample, returned.latency_ms)
        if isinstance(returned.value, str):
            return make_attempt(returned.value, sample, latency_ms=returned.latency_ms)
        try:
            return returned_record(returned.value, services.note).attempt(sample, returned.latency_ms)
        except NotAnAnswer as error:
            raise self._unreadable(str(error)) from None
        except (ValueError, PydanticSerializationError) as error:
            reason = f"`{self.python}` returned neither text nor an answer record: {error}"
            return failed(reason, sample, returned.latency_ms)

    def _unreadable(self, cause: str) -> MarkschemeError:
        """It says nothing of the agent's quality, so it must not fail the attempt."""
        return MarkschemeError(
            f"The answer cannot be found in what `{self.python}` returned: {cause} "
            'Return the text, or `{"answer": VALUE}` to have a value graded as JSON.'
        )
