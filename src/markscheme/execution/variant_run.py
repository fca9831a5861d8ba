"""A variant that is being run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from markscheme.core.errors import Stop
from markscheme.core.plan import Run
from markscheme.core.values import Attempt, Case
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

    def answerer(self, conversation: Conversation | None) -> Answerer | None:
        if self.recorded or not self.variant:
            return self.recorded
        if conversation:  # the simulated user is today's, whatever version the variant is
            return partial(conversation.run, partial(self._in_its_version, self.variant.reply))
        return partial(self._in_its_version, self.variant.answer)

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
