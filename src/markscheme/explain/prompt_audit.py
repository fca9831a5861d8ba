"""Mutation testing for prompts: which cases fail without each instruction."""

import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast

from pydantic import Field

from markscheme.core.errors import MarkschemeError, Stop
from markscheme.core.jsontext import as_text
from markscheme.core.messages import Message
from markscheme.core.plan import Plan, Usage
from markscheme.core.results import Estimate, ModelEstimate, Value
from markscheme.core.secrets import redact
from markscheme.core.values import Case, Graded
from markscheme.execution.engine import Engine
from markscheme.execution.estimate import estimate
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.loaded_variants import load_variant
from markscheme.execution.versions.version import Versions
from markscheme.explain.cause_search import (
    AUDIT_CASE_LEVEL,
    Change,
    Draw,
    Findings,
    Search,
    Step,
    Version,
    typical_samples,
)
from markscheme.explain.instructions import (
    Instruction,
    instructions_in,
    shared_instructions,
    template_instructions,
    without,
)
from markscheme.explain.probes import SAMPLES_APART, Mixtures, Prober, Signal, scaled, spent_by
from markscheme.explain.request_edits import prompt_of, removing
from markscheme.gate.outcomes import attempt_values, attempt_verdict
from markscheme.jobs.git_baseline import draft
from markscheme.jobs.job import ComparisonJob, Lineup
from markscheme.jobs.lifecycle import store_suite
from markscheme.models.prices import Prices, Rate, estimate_tokens
from markscheme.models.request import Request
from markscheme.spec.config import Config
from markscheme.spec.suite import Suite, load_suite
from markscheme.store.calls import requests_under
from markscheme.store.database import Database
from markscheme.store.revisions import pages
from markscheme.store.runs import list_runs
from markscheme.variants import Variant

_WORSE_BY = 0.2  # of its range, for a score with no `pass_at`
_USUAL_INSTRUCTIONS = 20  # for an estimate before any request has been seen


class InstructionResult(Value):
    text: str
    status: Literal["needed", "unused", "unknown"] = Field(
        description="`unused`: no case fails without it, so it is untested or unnecessary. `unknown`: not tried out."
    )
    cases: list[str] = Field(description="Those that fail without it.")
    evidence: dict[str, str] = Field(description="Each one's good samples with it and without, as in `4/4 → 0/4`.")
    tokens: int = Field(description="About how many it adds to a call.")
    usd_per_1000_calls: float | None = Field(description="What those cost, uncached. None if the price is unknown.")


class PromptPart(Value):
    text: str
    instruction: int | None = Field(description="Its index in `instructions`. None for text that was left alone.")


class PromptAudit(Value):
    """What `audit_prompt` gives."""

    eval: str
    variant: str
    cases: int
    failing: list[str] = Field(description="Cases that failed at first with the whole prompt, and may show nothing.")
    not_scored: list[str]
    instructions: list[InstructionResult] = Field(description="In the prompt's order.")
    prompts: list[list[PromptPart]] = Field(
        description="Each prompt, as parts that join to it. An agent's is one case's."
    )
    estimate: Estimate
    usage: Usage
    stopped: str | None = Field(None, description="Why it did not finish, if it did not.")


class _Removals(Mixtures):
    """A change is the text of an instruction that is removed."""

    def __init__(self, whole: VariantRun) -> None:
        assert whole.variant
        self._whole = whole
        self._variant = whole.variant

    def steps(self, change: Change) -> list[Step]:
        return [Step(change, frozenset(), frozenset([change]))]

    def open(self, version: Version) -> VariantRun:
        removed = cast(frozenset[str], version)
        if not removed:
            return self._whole
        if not self._variant.models():
            return replace(self._whole, rewrite=removing(removed))
        key, template = _template_of(self._variant)
        shorter = without(template, removed, template_instructions(template))
        return replace(
            self._whole, variant=self._variant.model_copy(update={key: shorter if shorter.strip() else None})
        )


def _template_of(variant: Variant) -> tuple[str, str]:
    """A model variant's system prompt, or its `prompt` where it has none; after that setting's name."""
    settings = variant.written()
    key = "system" if settings.get("system") else "prompt"
    return key, settings.get(key) or ""


def _why_not(name: str, variant: Variant) -> str | None:
    if not variant.can_resample:
        return f"`{name}` has recorded answers, so it cannot be run with a shorter prompt."
    if not variant.calls_are_seen:
        return f"`{name}` calls its model on another server, so its prompt cannot be changed from here."
    if variant.models() and not template_instructions(_template_of(variant)[1]):
        return f"`{name}` has no instruction to remove, in `system` or in `prompt`."
    return None


class PromptAuditJob:
    def __init__(
        self, config: Config, versions: Versions, name: str | None, tags: Sequence[str], limit: int | None
    ) -> None:
        """Refuses what it can before anything is called."""
        if limit is not None and limit < 1:
            raise MarkschemeError("`--limit` should be 1 or more.")
        if not config.variants:
            raise MarkschemeError("The eval has no variant, so there is no prompt to audit.")
        usable = [key for key, variant in config.variants.items() if not _why_not(key, variant)]
        loaded = load_variant(config, name or (usable or list(config.variants))[-1], versions)
        problem = _why_not(loaded.name, loaded.variant)
        if problem:
            raise MarkschemeError(problem)
        loaded.prepare(config)
        self.suite = load_suite(config, {loaded.name: loaded.variant}, tags, limit)
        self._variant = loaded.variant
        self._whole = draft(self.suite, loaded, loaded.name, False, versions)
        self.models = ComparisonJob(self.suite, [Lineup([self._whole])], versions).models

    async def estimate(self, db: Database | None) -> Estimate:
        each = typical_samples(len(template_instructions(_template_of(self._variant)[1])) or _USUAL_INSTRUCTIONS)
        note = f"This is {each} answers for each case. A case that needs no instruction takes about a third of that."
        one_run = await estimate(self.suite, [self._whole], db, fresh=True)
        return scaled(one_run, each / self.suite.config.samples.n, note)

    async def run(self, db: Database, engine: Engine, on_estimate: Callable[[Estimate], None]) -> PromptAudit:
        store_suite(db, self.suite)
        expected = await self.estimate(db)
        # What the user's own code costs is known from its last run. If there is none, it is run once first.
        is_known = bool(self._variant.models() or list_runs(db, self.suite.config.name, self._whole.run.variant, 1))
        return await _Auditor(db, self.suite, engine, self._whole).run(expected, is_known, on_estimate)


class _Auditor:
    def __init__(self, db: Database, suite: Suite, engine: Engine, whole: VariantRun) -> None:
        assert whole.variant
        self._db = db
        self._suite = suite
        self._engine = engine
        self._whole = whole
        self._variant = whole.variant
        self._removals = _Removals(whole)
        self._cases = [suite.ids[position] for position in suite.selected]
        self._signals: dict[str, Signal] = {}
        self._failing: list[str] = []
        self._of_case: dict[str, list[str]] = {}
        self._prompts: list[tuple[str, list[Instruction]]] = []
        self._rates: dict[str, Rate] = {}  # by instruction

    async def run(self, expected: Estimate, is_known: bool, on_estimate: Callable[[Estimate], None]) -> PromptAudit:
        findings = Findings()
        stopped = None
        try:
            if is_known:
                on_estimate(expected)
            first = await self._first_answers()
            if self._variant.models():
                self._read_template()
            else:
                self._read_requests(first)
            if not is_known:
                expected = self._with_own_calls(expected, first)
                on_estimate(expected)

            # The runs go on in a later command for as long as it gets the same first replies.
            stands_on = [graded.attempt.requests or graded.attempt.answer for _, graded in first.values()]
            with self._prober(self._signals, stands_on, "Removing instructions", SAMPLES_APART) as prober:
                search = Search(self._removals, prober.sample, AUDIT_CASE_LEVEL)
                findings = search.findings
                await search.run({case: self._of_case[case] for case in self._signals})
        except Stop as stop:
            stopped = str(stop)
        return self._result(findings, expected, stopped)

    def _prober(self, signals: Mapping[str, Signal], stands_on: object, stage: str, first_sample: int) -> Prober:
        parts = (self._db, self._suite, self._engine, self._removals, signals)
        return Prober(*parts, stands_on=stands_on, stage=stage, first_sample=first_sample)

    async def _first_answers(self) -> dict[str, tuple[Case, Graded]]:
        """With the whole prompt. They are a run's first samples, so a recent run's replies are reused."""
        plan = self._whole.run.plan
        signals = dict.fromkeys(self._cases, _signal(plan, {}))
        with self._prober(signals, secrets.token_hex(8), "Running", first_sample=1) as prober:
            drawn = await prober.attempts([Draw(case, frozenset(), range(1)) for case in self._cases])
        first = {case: (prober.case(case), own[0]) for case, own in zip(self._cases, drawn, strict=True) if own}
        for id, (case, graded) in first.items():
            self._signals[id] = _signal(plan, attempt_values(case, graded, plan))
            if self._signals[id](case, graded) == 0:
                self._failing.append(id)
        return first

    def _read_template(self) -> None:
        _, template = _template_of(self._variant)
        found = template_instructions(template)
        self._prompts = [(template, found)]
        self._rates = {item.text: Prices(self._suite.config.prices).of(self._variant.models()[0]) for item in found}
        self._of_case = {case: list(self._rates) for case in self._cases}

    def _read_requests(self, first: Mapping[str, tuple[Case, Graded]]) -> None:
        prices = Prices(self._suite.config.prices)
        sent: dict[str, dict[str, Rate]] = {case: {} for case in first}  # each case's prompts
        for page in pages(first, 50):
            keys = {case: [call["key"] for call in first[case][1].attempt.calls or ()] for case in page}
            bodies = requests_under(self._db, [key for own in keys.values() for key in own])
            for case in page:
                for body in (bodies[key] for key in keys[case] if prompt_of(bodies.get(key, {}))):
                    sent[case][prompt_of(body)] = prices.at_address(body["(address)"], body["model"])

        shared = shared_instructions({case: prompts for case, prompts in sent.items() if prompts})
        for case, prompts in sent.items():
            question = " ".join(as_text(first[case][0].input).split())
            self._of_case[case] = []
            for prompt, rate in prompts.items():
                found = [item for item in instructions_in(prompt) if item.text in shared]
                if len(sent) == 1:  # there is no other case to tell its own text by
                    found = [item for item in found if question not in item.text and item.text not in question]
                if any(item.text not in self._rates for item in found):
                    self._prompts.append((prompt, found))
                self._rates = {item.text: rate for item in found} | self._rates
                self._of_case[case] = list(dict.fromkeys([*self._of_case[case], *(item.text for item in found)]))
        if not self._prompts:
            raise MarkschemeError(self._why_no_prompt(first, any(sent.values())))

    def _why_no_prompt(self, first: Mapping[str, tuple[Case, Graded]], saw_prompts: bool) -> str:
        name = self._whole.run.variant
        if saw_prompts:
            return (
                f"The prompts of `{name}` have no sentence that its cases share, so there is no instruction to remove."
            )
        errors = [graded.attempt.error for _, graded in first.values()]
        if errors and all(errors):
            return f"`{name}` gave no answer to any case, so its prompt was not seen. {errors[0]}"
        return f"No model call of `{name}` was seen, so it has no prompt to audit. Choose a variant with `--variant`."

    def _with_own_calls(self, expected: Estimate, first: Mapping[str, tuple[Case, Graded]]) -> Estimate:
        calls = [call for _, graded in first.values() for call in graded.attempt.calls or ()]
        models = []
        for model, count in Counter(call["model"] for call in calls).items():
            own = [call for call in calls if call["model"] == model]
            costs = [call["cost"] for call in own]
            models.append(
                ModelEstimate(
                    model=model,
                    calls=count,
                    reused=0,
                    input_tokens=sum(call["input_tokens"] or 0 for call in own),
                    output_tokens=sum(call["output_tokens"] or 0 for call in own),
                    cost_usd=None if None in costs else sum(filter(None, costs)),
                )
            )
        seen = Estimate(attempts=len(first), models=models, other_calls=0, notes=[])
        search = scaled(seen, expected.attempts / len(first), expected.notes[-1])
        others = [model for model in expected.models if model.calls]  # judges, and a simulated user
        return search.model_copy(update={"models": [*search.models, *others]})

    def _result(self, findings: Findings, expected: Estimate, stopped: str | None) -> PromptAudit:
        unscored = [case for case, why in findings.unexplained.items() if why in ("not_scored", "cannot_run")]
        telling = self._of_case.keys() - {*unscored, *self._failing}
        tried = set() if stopped else {text for case in telling for text in self._of_case[case]}
        needed = {step.cause: cases for step, cases in findings.causes.items()}
        texts = list(dict.fromkeys(item.text for _, found in self._prompts for item in found))
        instructions = []
        for text in texts:
            evidence = {case: str(needed[text][case]) for case in self._cases if case in needed.get(text, ())}
            tokens = max(1, _tokens_with(text) - _tokens_with(""))
            cost = self._rates[text].cost(tokens, 0)
            instructions.append(
                InstructionResult(
                    text=redact(text),
                    status="needed" if evidence else "unused" if text in tried else "unknown",
                    cases=list(evidence),
                    evidence=evidence,
                    tokens=tokens,
                    usd_per_1000_calls=None if cost is None else 1000 * cost,
                )
            )
        return PromptAudit(
            eval=self._suite.config.name,
            variant=self._whole.run.variant,
            cases=len(self._cases),
            failing=self._failing,
            not_scored=unscored,
            instructions=instructions,
            prompts=[_parts(prompt, found, texts) for prompt, found in self._prompts],
            estimate=expected,
            usage=spent_by(self._engine),
            stopped=stopped,
        )


def _tokens_with(prompt: str) -> int:
    return estimate_tokens(Request([Message("system", prompt)]))


def _parts(prompt: str, found: Sequence[Instruction], texts: list[str]) -> list[PromptPart]:
    parts: list[tuple[str, int | None]] = []
    position = 0
    for item in found:
        parts += [(prompt[position : item.start], None), (prompt[item.start : item.end], texts.index(item.text))]
        position = item.end
    parts.append((prompt[position:], None))
    return [PromptPart(text=redact(text), instruction=index) for text, index in parts if text]


def _signal(plan: Plan, first: Mapping[str, float | None]) -> Signal:
    """A sample is good if it passes, and no score that decides nothing is clearly worse than in the first answer."""

    def signal(case: Case, graded: Graded) -> float | None:
        judgments = graded.counting().values()
        verdict = attempt_verdict(graded.attempt, judgments)
        if verdict != "pass":
            return 0.0 if verdict == "fail" else None
        for judgment in judgments:
            measure = plan.measures.get(judgment.grader)
            was = first.get(judgment.grader)
            if judgment.outcome is None and judgment.score is not None and was is not None and measure and measure.span:
                sign = {"higher": 1, "lower": -1, "shown": 0}[measure.direction]
                if sign * (was - judgment.score) >= _WORSE_BY * measure.span:
                    return 0.0
        return 1.0

    return signal
