"""What every variant is, and how it makes an attempt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from markscheme.core import limits
from markscheme.core.jsontext import as_text, digest
from markscheme.core.messages import Message
from markscheme.core.plan import System
from markscheme.core.settings import DataFile, Invalid, Prose, Settings
from markscheme.core.templates import Expression, evaluate, names_in_expression
from markscheme.core.text import without_surrogates
from markscheme.core.values import Attempt, Case
from markscheme.models.model import Model
from markscheme.models.services import Services
from markscheme.usercode import Memory, running_version, source_of
from markscheme.usercode.paths import project_folder

ReuseHours = Annotated[float, Field(ge=0, le=1_000_000)] | None


@dataclass
class Session:
    """One attempt's conversation so far. No two attempts share anything in it."""

    case: Case
    sample: int
    messages: list[Message]  # the last is the user's
    memory: Memory = field(default_factory=Memory)


class Variant(Settings):
    """A system under test. Its fields are its keys in the eval file."""

    can_resample: ClassVar[bool] = True  # asking again gives a new answer
    makes_own_calls: ClassVar[bool] = False  # it calls models itself, so a dry run cannot count them
    can_converse: ClassVar[bool] = False  # it defines `reply`
    has_versions: ClassVar[bool] = False  # all that it does comes from the files of `running_version()`
    runs_commands: ClassVar[bool] = False  # it starts the project's programs
    may_spend_unseen: ClassVar[bool] = True  # it may cost more than its calls through `services`
    calls_are_seen: ClassVar[bool] = True  # False for a service, whose model calls are made elsewhere
    derives_trace: ClassVar[bool] = False  # where it gives no trace, one is made from its model calls

    ref: Prose | None = Field(None, description="Take its files and code from this git revision.")
    root: Prose | None = Field(None, description="Take its files and code from this folder.")
    calls: bool = Field(True, description="`false`: its model calls are counted and capped, but never reused.")
    reuse_hours: ReuseHours = Field(None, description="In place of the eval's `reuse_hours`.")

    @property
    def attempt_price(self) -> float | None:
        """What an attempt costs, in dollars, where its calls cannot be seen."""
        return None

    def workspace_for(self, case: Case) -> "WorkspaceSource | None":
        """The folder of which each attempt at this case gets a copy."""
        return None

    @property
    def answers_are_kept(self) -> bool:
        """Whether its answers can be had again for nothing, so that they need not be committed at once."""
        return False

    @property
    def calls_depend_on_answer(self) -> bool:
        """Whether a dry run cannot count all of its model calls."""
        return False

    @property
    def answered_by(self) -> str:
        """The model, function, service or file behind it, for reports."""
        return type(self).__name__

    @property
    def answers_file(self) -> DataFile | None:
        """The file that holds its answers, if it is not called. The runner reads that file."""
        return None

    @property
    def callable_later(self) -> bool:
        """Whether its stored `definition` is the whole system, so that an old run of it can be resampled."""
        return False

    @property
    def is_stored_whole(self) -> bool:
        """Whether it can be made again from its stored `definition`, and run with today's code."""
        return False

    def models(self) -> list[Model]:
        """The models that it calls through `services`."""
        return []

    def fields_read(self) -> list[str] | None:
        """The fields of a case that it is shown. None if it may read any."""
        return None

    @property
    def functions(self) -> list[str]:
        """The user's functions that it calls."""
        return []

    @property
    def runs_code(self) -> bool:
        return self.runs_commands or bool(self.functions)

    def code_digest(self, root: Path) -> str | None:
        """Changes when the user's code behind it is edited."""
        version = running_version()
        if not self.runs_code or not version:
            return None
        # In place, it may also run files that git ignores, or callables that are in no file.
        functions = self.functions if version.is_in_place else []
        return digest([version.id, *(source_of(root, function) for function in functions)])

    def describe(self, root: Path) -> System:
        return System(
            answered_by=self.answered_by,
            reads=self.fields_read(),
            can_resample=self.can_resample,
            code=self.code_digest(root),
        )

    def prepare(self, root: Path) -> None:
        """Raise Invalid if it could answer no case at all."""

    def check_case(self, case: Case) -> None:
        """Raise ValueError if it could not be asked this case."""

    def check_turn(self, session: Session) -> None:
        """Raise ValueError if it could not take a turn in this conversation."""

    def written_out(self) -> dict[str, Any]:
        """Its settings, with those that it took from the user's code as it was prepared."""
        return self.written()

    def definition(self) -> dict[str, Any]:
        """What is stored of it. It must hold no secret."""
        return self.written()

    async def answer(self, case: Case, sample: int, services: Services) -> Attempt:
        """A failure of the product is an attempt; a failure of anything else raises Pending or Stop."""
        raise NotImplementedError

    async def reply(self, session: Session, services: Services) -> Attempt:
        """One turn of a conversation. Its `trace` may hold this turn's messages, or the earlier ones too."""
        raise NotImplementedError


class AttemptPrice(Settings):
    attempt: float = Field(ge=0, description="US dollars for each attempt.")


class OwnSystem(Variant):
    """The user's own function, program or service."""

    can_converse: ClassVar[bool] = True
    makes_own_calls: ClassVar[bool] = True

    price: AttemptPrice | None = Field(None, description="`{attempt: USD}`, where its model calls cannot be seen.")

    @property
    def attempt_price(self) -> float | None:
        return self.price.attempt if self.price else None


@dataclass(frozen=True)
class WorkspaceSource:
    folder: str  # from the eval's folder
    is_of_version: bool  # a case's folder is today's, as the case is


class OwnCode(OwnSystem):
    """A function or a program of the project's."""

    has_versions: ClassVar[bool] = True
    derives_trace: ClassVar[bool] = True

    timeout: float = Field(300, gt=0, description="Seconds after which the attempt fails.")
    workspace: Prose | None = Field(None, description="Each attempt works in its own copy of this folder.")
    workspace_from: Expression | None = Field(None, description="That folder, from the case.")

    @property
    def has_workspace(self) -> bool:
        return bool(self.workspace or self.workspace_from)

    def fields_read(self) -> list[str]:
        return sorted({"input", *names_in_expression(self.workspace_from or "input")})

    def workspace_for(self, case: Case) -> WorkspaceSource | None:
        if self.workspace_from:
            return WorkspaceSource(as_text(evaluate(self.workspace_from, case.variables())), is_of_version=False)
        return WorkspaceSource(self.workspace, is_of_version=True) if self.workspace else None

    def prepare(self, root: Path) -> None:
        if self.workspace and self.workspace_from:
            raise Invalid(("workspace_from",), "give `workspace` or `workspace_from`, and not both.")
        if self.workspace and not (root / self.workspace).is_dir():
            raise Invalid(("workspace",), f"there is no folder {self.workspace} beside the eval file.")

    def check_case(self, case: Case) -> None:
        source = self.workspace_for(case) if self.workspace_from else None
        version = running_version()
        if source and version:
            folder = (version.root / source.folder).resolve()
            if not source.folder or not folder.is_dir() or not folder.is_relative_to(project_folder(version.root)):
                raise ValueError(f"its workspace, `{source.folder}`, is not a folder of the project")

    def check_turn(self, session: Session) -> None:
        self.check_case(session.case)


def make_attempt(answer: str, sample: int, **facts: Any) -> Attempt:
    if len(answer) > limits.ANSWER_CHARS:
        return failed(f"The answer has {len(answer):,} characters; the limit is {limits.ANSWER_CHARS:,}.", sample)
    return Attempt(without_surrogates(answer), sample, **facts)


def failed(error: str, sample: int, latency_ms: float | None = None, traceback: str | None = None) -> Attempt:
    return Attempt("", sample, error=error, latency_ms=latency_ms, traceback=traceback)


def combined(parts: Sequence[Attempt], **facts: Any) -> Attempt:
    """The last part, with the sums of all. A sum is unknown if any part of it is."""

    def total(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if None in values else sum(values)

    evidence = [part.evidence for part in parts if part.evidence is not None]
    whole = {
        **{name: total(name) for name in ("latency_ms", "tokens", "cost")},
        "evidence": list({item["id"]: item for items in evidence for item in items}.values()) if evidence else None,
        "final_state": next((part.final_state for part in reversed(parts) if part.final_state is not None), None),
        "trace_is_derived": any(part.trace_is_derived for part in parts) or None,
        "completeness": "partial" if any(part.completeness == "partial" for part in parts) else "complete",
    }
    return replace(parts[-1], **whole | facts)


def last_user_turn(messages: Sequence[Message]) -> int:
    """Its position, or -1. What comes before it in a case's input is history, not this attempt's doing."""
    return max((position for position, message in enumerate(messages) if message.role == "user"), default=-1)
