"""`judge-prompt`: see what a judge is sent, and try it. Nothing is stored."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import Field

from markscheme.api.blocking import blocking
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, NotFound, Pending, Stop, not_found
from markscheme.core.results import Value
from markscheme.core.values import Attempt, Case, Judgment
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.graders import NamedGrader, Subject
from markscheme.graders.rubric import Rubric
from markscheme.jobs.named_runs import named_run
from markscheme.models.model import Model, RequestLimits
from markscheme.models.request import Request
from markscheme.models.services import Call, Program, ProgramResult, Usable
from markscheme.spec.suite import Suite, load_suite
from markscheme.spec.warnings import unsent_rubric
from markscheme.store import runs
from markscheme.store.records import records_of
from markscheme.usercode import FunctionCall, FunctionResult
from markscheme.variants.base import make_attempt

T = TypeVar("T")
_NOT_SENT = "not_sent"


class JudgePrompt(Value):
    judge_prompt: str | None = Field(description="The template. Only a rubric has one.")
    system_prompt: str
    reference_keys: list[str]
    requests: list[list[dict[str, Any]]] = Field([], description="The messages of each call for the chosen answer.")
    judgments: list[Judgment] = Field([], description="The result of a test, or why no call could be made.")
    notes: list[str] = Field([])


async def judge_prompt_async(
    grader: str,
    *,
    case: str | None = None,
    run: str | None = None,
    answer: str | None = None,
    test: bool = False,
    project: ProjectLike = None,
) -> JudgePrompt:
    """A judged grader's prompt. With `case`, the exact messages; with `test` too, the judgment.

    The answer is `answer`, else the case's answer in `run`, else in the latest run that has one.
    """
    workspace = open_project(project)
    if case is None and (test or run or answer is not None):
        raise MarkschemeError("Name the case to judge: --case ID")
    suite = load_suite(workspace.config())
    found = None if case is None else find_case(suite, case)
    graders = {item.scope.name: item for item in (suite.graders_for(found) if found else suite.config.graders.values())}
    if grader not in graders:
        error = not_found("grader", grader, graders)
        raise error if found else NotFound(f"{error} For a case's own grader, add --case.")
    if found is None:
        judge = graders[grader].judge
        if judge and judge.entailment_only:
            raise MarkschemeError(f"`{judge.model}` takes no prompt. To see the text that it is given, add --case ID.")
        return prompt_of(graders[grader])
    attempt = stored_attempt(workspace, found.id, run) if answer is None else make_attempt(answer, 1)
    return await try_judge(workspace, graders[grader], Subject(found, attempt), send=test)


judge_prompt = blocking(judge_prompt_async)


def find_case(suite: Suite, id: str) -> Case:
    if id not in suite.ids:
        raise not_found("case", id, suite.ids[:1000])
    return next(case for case in suite.cases() if case.id == id)


def stored_attempt(workspace: Workspace, case: str, run: str | None) -> Attempt:
    candidates = [named_run(workspace, run)] if run else []
    if not run and workspace.has_store:  # opening the store would make one
        candidates = runs.list_runs(workspace.store, workspace.name, limit=20)
    for candidate in candidates:
        for record in records_of(workspace.store, candidate, [case]):
            for graded in record.attempts:
                if not graded.attempt.problem:
                    return graded.attempt
    raise NotFound(f"No answer to `{case}` is stored. Run the eval first, or give one: --answer TEXT")


def prompt_of(named: NamedGrader) -> JudgePrompt:
    grader = named.grader
    if named.judge is None:
        raise MarkschemeError(f"No model judges `{named.scope.name}`, so it has no prompt.")
    if named.judge.entailment_only:
        return JudgePrompt(judge_prompt=None, system_prompt="", reference_keys=[])
    rubric = grader.judge_for(named.scope) if isinstance(grader, Rubric) else None
    return JudgePrompt(
        judge_prompt=rubric.template if rubric else None,
        system_prompt=rubric.system if rubric else grader.fixed_prompt,
        reference_keys=list(rubric.reference_keys) if rubric else [],
        notes=[f"{message} {fix}" for message, fix in unsent_rubric(named)],
    )


async def try_judge(workspace: Workspace, named: NamedGrader, subject: Subject, send: bool) -> JudgePrompt:
    """Goes through the grader itself, so these are exactly the requests that a run sends."""
    prompt = prompt_of(named)
    recorder = _RequestRecorder()
    judgments = [item for item in await named.grade(subject, recorder) if item.problem != _NOT_SENT]
    notes = list(prompt.notes)
    if send and recorder.requests and named.judge:
        async with Engine(None, workspace.root, Options(), [named.judge]) as engine:
            try:
                judgments = await named.grade(subject, RunContext(engine, "test", notes))
            except Stop as stop:
                raise MarkschemeError(str(stop)) from None
    return prompt.model_copy(update={"requests": recorder.requests, "judgments": judgments, "notes": notes})


class _RequestRecorder:
    """Services that record each request and send none."""

    def __init__(self) -> None:
        self.requests: list[list[dict[str, Any]]] = []

    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        self.requests.append([item.to_json() for item in request.messages])
        raise Pending(_NOT_SENT, "")

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        raise Pending(_NOT_SENT, "")

    async def run_program(self, program: Program) -> ProgramResult:
        raise Pending(_NOT_SENT, "")

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        raise Pending(_NOT_SENT, "")

    def note(self, text: str) -> None:
        pass
