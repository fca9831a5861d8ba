"""What every variant is, and the answer record that most of them give."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from markscheme.core import limits
from markscheme.core.errors import nearest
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
from markscheme.variants.record_fields import OPTIONAL_FIELDS, OptionalFields, Warn, usable_fields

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


class Evidence(Settings):
    id: str
    doc: str | None = None
    text: str


class AnswerRecord(OptionalFields):
    id: str | None = Field(None, description="The case's id. Needed in a file of answers.")
    answer: Any = Field(description="Text. Anything else is graded as its JSON.")
    sample: int = Field(1, ge=1, description="Which repeat this is, from 1.")
    completeness: Literal["complete", "partial"] = Field("complete", description="`partial` if it was cut off.")
    evidence: list[Evidence] | None = Field(None, description="What it may cite: a list of `{id, doc, text}`.")
    trace: Any = Field(None, description="Messages or spans, as your library writes them.")
    latency_ms: float | None = Field(None, ge=0, description="How long it took.")

    @classmethod
    def from_log(cls, data: dict[str, Any], warn: Warn) -> "AnswerRecord":
        """Logs and retrievers add fields of their own. Those are passed over, unless they look like typos."""
        known = _without_extras(data, cls) | dict.fromkeys(OPTIONAL_FIELDS) | usable_fields(data, warn)
        if isinstance(evidence := known.get("evidence"), list):
            known["evidence"] = [_without_extras(e, Evidence) if isinstance(e, dict) else e for e in evidence]
        return cls.read({key: value for key, value in known.items() if value is not None or key == "answer"})

    def attempt(self, sample: int, latency_ms: float | None = None) -> Attempt:
        return make_attempt(
            "" if self.answer is None else as_text(self.answer),
            sample,
            completeness=self.completeness,
            evidence=None if self.evidence is None else [item.written() for item in self.evidence],
            trace=self.trace,
            latency_ms=latency_ms if self.latency_ms is None else self.latency_ms,
            tokens=self.usage.input_tokens + self.usage.output_tokens if self.usage else None,
            cost=self.cost_usd,
            final_state=self.final_state,
            reasoning=self.reasoning,
        )


def _without_extras(data: dict[str, Any], model: type[Settings]) -> dict[str, Any]:
    absent = [key for key in model.model_fields if key not in data and key not in OPTIONAL_FIELDS]
    for key in data:
        if key not in model.model_fields and (meant := nearest(str(key), absent, cutoff=0.82)):
            raise Invalid((key,), f"unknown key `{key}`. Did you mean `{meant}`?")
    return {key: value for key, value in data.items() if key in model.model_fields}


def make_attempt(answer: str, sample: int, **facts: Any) -> Attempt:
    if len(answer) > limits.ANSWER_CHARS:
        return failed(f"The answer has {len(answer):,} characters; the limit is {limits.ANSWER_CHARS:,}.", sample)
    return Attempt(without_surrogates(answer), sample, **facts)


def failed(error: str, sample: int, latency_ms: float | None = None, traceback: str | None = None) -> Attempt:
    return Attempt("", sample, error=error, latency_ms=latency_ms, traceback=traceback)
