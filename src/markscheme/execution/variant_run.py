"""A variant that is being run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from markscheme.core.errors import Stop
from markscheme.core.plan import Run
from markscheme.core.values import Attempt, Case
from markscheme.execution.calls import Rewrite, current_scope
from markscheme.execution.derived_trace import derived_trace
from markscheme.execution.versions.version import Origin
from markscheme.models.services import Services
from markscheme.variants import Variant
from markscheme.variants.conversation import Conversation

Answerer = Callable[[Case, int, Services], Awaitable[Attempt]]


@dataclass
class VariantRun:
    run: Run
    variant: Variant | None = None  # None where only the run's stored answers are to be graded
    recorded: Answerer | None = None  # gives the answers of a variant that has an `answers_file`
    notes: list[str] = field(default_factory=list)
    origin: Origin | None = None  # the version whose code the variant runs
    rewrite: Rewrite | None = None  # changes each model request of the variant's own code

    def answerer(self, conversation: Conversation | None) -> Answerer | None:
        if self.recorded or not self.variant:
            return self.recorded
        if conversation:  # the simulated user is today's, whatever version the variant is
            return partial(conversation.run, partial(self._with_trace, self.variant.reply))
        return partial(self._with_trace, self.variant.answer)

    async def _with_trace(self, respond: Callable[..., Awaitable[Attempt]], *args: Any) -> Attempt:
        """One answer, or one turn of a conversation."""
        scope = current_scope.get()
        earlier_calls = len(scope.used) if scope else 0
        attempt = await self._in_its_version(respond, *args)
        if not scope or attempt.trace is not None or not self.variant or not self.variant.derives_trace:
            return attempt
        if scope.may_miss_tool_calls:
            trace: list[Any] | None = [{"unreadable_trace": "a tool was called in a thread that outlives attempts"}]
        else:
            trace = derived_trace(scope.used[earlier_calls:], attempt.answer)
        return attempt if trace is None else replace(attempt, trace=trace, trace_is_derived=True)

    async def _in_its_version(self, respond: Callable[..., Awaitable[Attempt]], *args: Any) -> Attempt:
        origin = self.origin
        if not origin or not self.variant or not self.variant.runs_code:
            return await respond(*args)
        problem = origin.problem or (self.variant.runs_commands and origin.node_problem)
        if problem:
            raise Stop(problem)
        with origin.running():
            attempt = await respond(*args)
        if attempt.error and self.variant.runs_commands:
            origin.stop_if_file_missing(attempt.error, attempt.traceback)
        return attempt

    @property
    def can_resample(self) -> bool:
        return self.variant is not None and self.variant.can_resample
