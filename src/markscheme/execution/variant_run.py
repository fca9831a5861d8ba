"""A variant that is being run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from markscheme.core.plan import Run
from markscheme.core.values import Attempt, Case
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

    def answerer(self, conversation: Conversation | None) -> Answerer | None:
        if self.recorded or not self.variant:
            return self.recorded
        return partial(conversation.run, self.variant.reply) if conversation else self.variant.answer

    @property
    def can_resample(self) -> bool:
        return self.variant is not None and self.variant.can_resample
