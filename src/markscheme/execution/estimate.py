"""`--dry-run`: goes through the real variants and graders with services that only count."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from markscheme.core.errors import Pending
from markscheme.core.jsontext import dumps
from markscheme.core.pairs import PairedAttempts
from markscheme.core.results import Estimate, ModelEstimate
from markscheme.core.values import Attempt, CallRecord, Case
from markscheme.execution.attempts import reuse_from
from markscheme.execution.calls import Reuse
from markscheme.execution.variant_run import Answerer, VariantRun
from markscheme.execution.workers.threads import ThreadRunner
from markscheme.graders import NamedGrader, Subject
from markscheme.models.endpoint import Endpoints
from markscheme.models.model import Model, RequestLimits
from markscheme.models.prices import Prices, estimate_tokens
from markscheme.models.request import SIMULATOR, Reply, Request
from markscheme.models.services import Call, Program, ProgramResult, Services, Usable
from markscheme.spec.suite import Suite
from markscheme.store.calls import reusable_replies, typical_output_tokens
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.runs import list_runs
from markscheme.usercode import FunctionCall, FunctionResult
from markscheme.variants.base import Session
from markscheme.variants.conversation import Conversation

T = TypeVar("T")

# Guesses at a reply's length, used until the store has seen the model.
_ANSWER_TOKENS = 300
_JUDGMENT_TOKENS = 100
_CASES_READ = 500  # of the last run
_NOT_CALLED = "dry_run"
_ESTIMATED = ("answer", "trace", "transcript")  # what the placeholder for an answer has


@dataclass
class _Tally:
    model: Model
    typical_output: int | None
    calls: int = 0
    reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0


class _Counter:
    def __init__(self, suite: Suite, db: Database | None, fresh: bool) -> None:
        self._db = db
        self._fresh = fresh
        self._prices = Prices(suite.config.prices)
        self.reuse = Reuse()  # of the variant that is answering
        self._endpoints = Endpoints(suite.config.root, ThreadRunner(suite.config.root), 1)
        self._keys: set[str] = set()
        self.tallies: dict[str, _Tally] = {}
        self.other_calls = 0
        self.last_output = _ANSWER_TOKENS
        self.last_key = ""

    async def ask(self, model: Model, request: Request, sample: int, usable: Usable = None) -> Call:
        if model.model not in self.tallies:
            self.tallies[model.model] = _Tally(
                model, typical_output_tokens(self._db, model.model) if self._db else None
            )
        tally = self.tallies[model.model]
        key = self._endpoints.of(model).key(request, sample)
        stored = reusable_replies(self._db, [key]).get(key) if self._db and not self._fresh else None
        if stored and request.purpose != SIMULATOR and not self.reuse.allows(key, stored, []):
            stored = None
        if stored or key in self._keys:
            tally.reused += 1
            if stored:
                return Call(key, stored.reply)
        guess = tally.typical_output or (_JUDGMENT_TOKENS if usable else _ANSWER_TOKENS)
        output = 0 if model.entailment_only else min(guess, model.output_limit or guess)
        self.last_key = key
        self.last_output = output
        if key not in self._keys:
            self._keys.add(key)
            tokens = estimate_tokens(request)
            cost = self._prices.of(model).cost(tokens, output)
            tally.calls += 1
            tally.input_tokens += tokens
            tally.output_tokens += output
            tally.cost = None if cost is None or tally.cost is None else tally.cost + cost
        if request.purpose == SIMULATOR:
            return Call(key, Reply(dumps({"message": self.placeholder(sample).answer, "done": False})))
        raise Pending(_NOT_CALLED, "")

    def models(self) -> list[ModelEstimate]:
        return [
            ModelEstimate(
                model=name,
                calls=tally.calls,
                reused=tally.reused,
                input_tokens=tally.input_tokens,
                output_tokens=tally.output_tokens,
                cost_usd=tally.cost,
            )
            for name, tally in self.tallies.items()
        ]

    def placeholder(self, sample: int) -> Attempt:
        """Stands for the answer of the latest call that was not made."""
        text = self.last_key.ljust(4 * self.last_output, ".")
        return Attempt(text, sample, trace=[{"role": "assistant", "content": text}])

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        raise self._other()

    async def run_program(self, program: Program) -> ProgramResult:
        raise self._other()

    async def with_retries(self, server: str, request_limits: RequestLimits, send: Callable[[Any], Awaitable[T]]) -> T:
        raise self._other()

    def _other(self) -> Pending:
        self.other_calls += 1
        self.last_key = str(self.other_calls)
        self.last_output = _ANSWER_TOKENS
        return Pending(_NOT_CALLED, "")

    def note(self, text: str) -> None:
        pass


def _answerer(variant_run: VariantRun, conversation: Conversation | None, counter: _Counter) -> Answerer:
    variant = variant_run.variant
    assert variant, "a dry run has no run of stored answers"

    async def take_turn(session: Session, services: Services) -> Attempt:
        try:
            return await variant.reply(session, services)
        except Pending:
            return counter.placeholder(session.sample)

    return variant_run.recorded or (partial(conversation.run, take_turn) if conversation else variant.answer)


async def _count_pairs(
    case: Case, attempts: list[Attempt], graders: list[NamedGrader], counter: _Counter, stored_baseline: bool
) -> None:
    """The first attempt is the baseline's, unless that is a stored run: then one of the same length stands for it."""
    baseline, *candidates = [Attempt("." * len(attempts[0].answer)), *attempts] if stored_baseline else attempts
    for pair in (PairedAttempts(case, baseline, candidate) for candidate in candidates):
        for grader in graders:
            if grader.grader.compares_pairs and not pair.outcome_without_judge:
                await grader.grader.grade_pair(grader.scope, pair.pair, "", counter)


def _from_last_run(
    db: Database | None, variant_run: VariantRun, attempts: int, notes: dict[str, None]
) -> list[ModelEstimate]:
    """The user's own code is not run, so its calls are taken to be those of its last run."""
    run = variant_run.run
    assert variant_run.variant
    earlier: list[Attempt] = []
    for last in list_runs(db, run.eval, run.variant, limit=1) if db else ():
        assert db
        records = islice(read_records(db, last, brief=True), _CASES_READ)
        earlier = [item.attempt for record in records for item in record.attempts if not item.attempt.problem]
    scale = attempts / max(1, len(earlier))

    by_model: dict[str, list[CallRecord]] = {}
    for call in (call for attempt in earlier for call in attempt.calls or ()):
        by_model.setdefault(call["model"], []).append(call)
    if by_model:
        notes[f"The calls of `{run.variant}` are estimated from its last run, as if no reply were reused."] = None
        return [
            ModelEstimate(
                model=model,
                calls=round(scale * len(calls)),
                reused=0,
                input_tokens=round(scale * sum(call["input_tokens"] or 0 for call in calls)),
                output_tokens=round(scale * sum(call["output_tokens"] or 0 for call in calls)),
                cost_usd=_scaled([call["cost"] for call in calls], scale),
            )
            for model, calls in by_model.items()
        ]

    price = variant_run.variant.attempt_price
    cost = attempts * price if price is not None else _scaled([item.cost for item in earlier] or [None], scale)
    if cost is None and earlier and last.usage.cost_usd is not None:
        return []  # it stayed in its process
    if cost is None and not earlier:
        notes[f"`{run.variant}` has not been run yet, so what it spends is unknown. Try it with `--limit 3`."] = None
    name = variant_run.variant.answered_by
    return [ModelEstimate(model=name, calls=0, reused=0, input_tokens=0, output_tokens=0, cost_usd=cost)]


def _scaled(costs: list[float | None], scale: float) -> float | None:
    return None if None in costs else scale * sum(filter(None, costs))


async def estimate(
    suite: Suite,
    variant_runs: Sequence[VariantRun],
    db: Database | None,
    fresh: bool,
    spares: int = 0,
    stored_baseline: bool = False,
) -> Estimate:
    counter = _Counter(suite, db, fresh)
    selected = set(suite.selected)
    n = suite.config.samples.n + spares
    beside_baseline = len(variant_runs) > 1 and not stored_baseline
    reuse = [
        reuse_from(item.variant, suite.config.reuse_hours, beside_baseline) for item in variant_runs if item.variant
    ]
    answerers = [_answerer(item, suite.config.conversation, counter) for item in variant_runs]
    notes: dict[str, None] = {}
    if suite.config.conversation and suite.config.conversation.user:
        notes["Each simulated conversation is counted up to `max_turns`. Most end sooner."] = None
    if any(item.variant and item.variant.calls_depend_on_answer for item in variant_runs):
        notes["Each round of tool calls adds a model call, up to `max_steps`. Those are not counted."] = None
    for position, case in enumerate(suite.cases()):
        judged = [grader for grader in suite.graders_for(case) if grader.judge] if position in selected else None
        answered: dict[int, list[Attempt]] = {}
        for answer, may_reuse in zip(answerers, reuse, strict=True) if judged is not None else ():
            for sample in range(1, n + 1):
                counter.reuse = may_reuse
                try:
                    attempt = await answer(case, sample, counter)
                except Pending as pending:
                    if pending.problem != _NOT_CALLED:
                        continue
                    attempt = counter.placeholder(sample)
                    if any(getattr(item.grader, "of", "answer") not in _ESTIMATED for item in judged or ()):
                        notes["A judge with `of` may add calls for an answer not yet given."] = None
                    if any(grader.grader.calls_depend_on_answer for grader in judged or ()):
                        notes["Citation support adds a call for each cited claim of an answer not yet given."] = None
                counter.reuse = Reuse()
                for grader in judged or ():
                    await grader.grade(Subject(case, attempt), counter)
                answered.setdefault(sample, []).append(attempt)
        for given in list(answered.values())[: suite.config.samples.n]:
            await _count_pairs(case, given, judged or [], counter, stored_baseline)
    if suite.config.gate.confirm and len(answerers) > 1:
        notes["Resamples are not counted. A noisy case whose requests differ takes 2 to 4 attempts."] = None
    models = counter.models()
    for item in variant_runs:
        # The old side of a git baseline sends what an earlier run sent, so its replies are reused.
        variant = item.variant
        if variant and variant.makes_own_calls and (variant.ref or "ref" not in item.run.plan.variant):
            models += _from_last_run(db, item, len(selected) * n, notes)
    attempts = len(selected) * n * len(answerers)
    return Estimate(attempts=attempts, models=models, other_calls=counter.other_calls, notes=list(notes))


async def estimate_asking(
    suite: Suite, db: Database, steps: Iterable[Callable[[Services], Awaitable[Any]]]
) -> Estimate:
    """For a command that only asks models. Each step is followed up to its first call that is not stored."""
    counter = _Counter(suite, db, fresh=False)
    for step in steps:
        with contextlib.suppress(Pending):
            await step(counter)
    return Estimate(attempts=0, models=counter.models(), other_calls=counter.other_calls, notes=[])
