"""What is wrong with a suite, from its cases and its stored runs. Nothing here calls a model."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, Literal, NoReturn

import numpy as np
from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import as_text, digest
from markscheme.core.media import input_messages, media_in, without_media
from markscheme.core.messages import is_chat
from markscheme.core.results import Value
from markscheme.core.similarity import near_duplicates, tokens
from markscheme.core.text import counted, listed, shorten
from markscheme.core.values import Attempt, Case
from markscheme.execution.calls import CallScope, within
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.explain import suspects
from markscheme.explain.instructions import instructions_in, shared_instructions
from markscheme.explain.request_edits import prompt_of
from markscheme.explain.run_evidence import Repeat, RunEvidence
from markscheme.graders import Subject
from markscheme.spec.suite import Suite
from markscheme.store.calls import requests_under
from markscheme.store.database import Database
from markscheme.usercode import FunctionCall, FunctionResult

_FEWEST_JUDGMENTS = 10  # to call a grader idle
_FEWEST_FAILURES = 3  # to say that two graders agree
_FLAKY_SPREAD = 0.25  # of a score's range
_NEARLY_THE_SAME = 0.7
_MOST_FUNCTION_CALLS = 200  # of Python checks on an empty answer, since they may be slow
_Z_TO_SHOW = 1.645 + 0.842  # a one-sided test at 5% shows a drop of this many standard errors four times in five


class AuditFinding(Value):
    reason: str = Field(description="The evidence.")
    advice: str = Field(description="What to do.")


class Suspect(AuditFinding):
    case: str
    expected: Any
    answer: str = Field(description="The other answer, as the best variant that gave it put it.")
    agreeing: list[str] = Field(description="The variants that gave it, the best first.")
    passing: list[str]
    score: float = Field(description="The evidence for that answer over the expected one, as log odds.")


class Flaky(AuditFinding):
    case: str
    varies: Literal["answer", "judge", "both"]
    attempts: int = Field(description="Those that repeat another, by the same version of a variant.")
    mean: float = Field(description="The share of those that passed, or their mean score as a share of its range.")
    noise_share: float = Field(description="Of the variance between repeats, over all cases.")
    cost_share: float | None = Field(description="Of the gate's resamples. None if it has drawn none.")


class Duplicates(AuditFinding):
    cases: list[str]
    exact: bool
    disagree: bool = Field(description="They expect different answers.")


class AnswerInPrompt(AuditFinding):
    case: str
    where: str = Field(description="`input`, or the variant whose prompt has it.")


class IdleGrader(AuditFinding):
    grader: str
    kind: Literal["never_failed", "same_as_another", "passes_empty"]
    other: str | None = None


class Sensitivity(Value):
    """The smallest drop that one run on each side shows, four times in five. The gate's resamples show smaller ones."""

    metric: str
    drop: float = Field(description="As a share of the metric's range.")
    noise_is_measured: bool = Field(description="If not, the most that there could be is assumed.")
    cases: int
    samples: int
    cases_to_halve: int = Field(description="How many in all would halve it.")
    samples_to_halve: int | None = Field(description="None where more samples cannot.")


class Audit(Value):
    """What `audit` gives. Each list has its most important finding first."""

    eval: str
    cases: int
    runs: int = Field(description="How many were read.")
    suspect: list[Suspect]
    flaky: list[Flaky]
    duplicates: list[Duplicates]
    answer_in_prompt: list[AnswerInPrompt]
    idle_graders: list[IdleGrader]
    sensitivity: Sensitivity | None
    cannot_tell: list[str]


async def audit_suite(db: Database | None, suite: Suite) -> Audit:
    cases = {case.id: case for case in suite.cases()}
    evidence = RunEvidence(suite, cases)
    if db:
        evidence.read_runs(db)
    prompts = _prompts(db, suite, evidence)
    async with Engine(None, suite.config.root, Options(), []) as engine:
        passing_empty = await _passing_empty_answers(suite, evidence, _NoCalls(engine, "audit"))
    return Audit(
        eval=suite.config.name,
        cases=len(cases),
        runs=evidence.runs,
        suspect=list(_suspects(evidence)),
        flaky=_flaky(evidence),
        duplicates=_duplicates(list(cases.values()), _fields_shown(suite)),
        answer_in_prompt=_answers_in_prompts(list(cases.values()), prompts, evidence.labels),
        idle_graders=[*_idle_in_runs(evidence), *passing_empty],
        sensitivity=_sensitivity(suite, evidence),
        cannot_tell=list(_cannot_tell(evidence)),
    )


# Suspect cases


def _suspects(evidence: RunEvidence) -> Iterator[Suspect]:
    votes = {case: suspects.with_near_copies_joined(own) for case, own in evidence.votes.items()}
    for found in suspects.suspicions(votes):
        case = evidence.cases[found.case]
        said = (evidence.wordings.get((case.id, variant, found.answer)) for variant in found.agreeing)
        answer = next(filter(None, said), found.answer)
        wanted = "it" if case.expected is None else f"“{shorten(as_text(case.expected), 60)}”"
        passing = f"Only {listed(found.passing, 3)} passed." if found.passing else "None passed."
        advice = "Check the expected answer. Correct it, or reword the question if both answers are right."
        if case.expected is not None and tokens(answer) == tokens(as_text(case.expected)):
            advice = "The two differ only in form. Make the grader accept both, or ask for the form in the prompt."
        yield Suspect(
            case=case.id,
            expected=case.expected,
            answer=answer,
            agreeing=found.agreeing,
            passing=found.passing,
            score=found.score,
            reason=f"{len(found.agreeing)} of {len(votes[case.id])} variants answer “{shorten(answer, 60)}”, "
            + (f"not {wanted}. {passing}" if case.expected is not None else f"which fails. {passing}"),
            advice=advice,
        )


# Flaky cases


def _noise(systems: Mapping[str, list[Repeat]], steady: int = 0) -> float | None:
    """The variance between repeats, with `steady` equal ones added. None if no version answered the case twice."""
    repeated = [[item.value for item in own] for own in systems.values() if len(own) > 1]
    if not repeated:
        return None
    squares = sum(float(np.var(own)) * len(own) for own in repeated if _spread(own))
    return squares / (steady + sum(len(own) - 1 for own in repeated))


def _spread(values: Sequence[float]) -> float:
    return max(values) - min(values)


def _what_varies(systems: Mapping[str, list[Repeat]]) -> Literal["answer", "judge", "both"] | None:
    by_judge = False
    by_answer = False
    for own in systems.values():
        values: dict[str, list[float]] = {}
        for item in own:
            values.setdefault(item.answer, []).append(item.value)
        by_judge |= any(item.judge_wavered for item in own)
        by_judge |= any(_spread(same) >= _FLAKY_SPREAD for same in values.values())
        by_answer |= _spread([fmean(same) for same in values.values()]) >= _FLAKY_SPREAD
    if by_judge:
        return "both" if by_answer else "judge"
    return "answer" if by_answer else None


_FLAKY = {
    "answer": ("Its answers differ.", "Make the question or the prompt more exact, or accept each right answer."),
    "judge": ("One answer got different verdicts.", "Make the grader more exact, or use a check in place of a judge."),
    "both": (
        "Its answers differ, and one answer got different verdicts.",
        "Make the grader more exact first, and then the question.",
    ),
}


def _flaky(evidence: RunEvidence) -> list[Flaky]:
    # One failure in two repeats is weaker evidence than three in seven.
    noise = {case: _noise(systems, steady=3) or 0.0 for case, systems in evidence.repeats.items()}
    all_noise = sum(noise.values())
    costs = evidence.resample_costs
    spent: Mapping[str, float] = costs if costs and any(costs.values()) else evidence.resamples
    all_spent = sum(spent.values())
    found = []
    for case, systems in evidence.repeats.items():
        varies = _what_varies(systems)
        if varies is None:
            continue
        # A version that always passes or always fails would hide how the others do.
        unsteady = [own for own in systems.values() if _spread([item.value for item in own])] or list(systems.values())
        values = [item.value for own in unsteady for item in own]
        noise_share = noise[case] / all_noise if all_noise else 0.0
        cost_share = spent.get(case, 0) / all_spent if all_spent else None
        results = f"{sum(values):.0f} of {len(values)} repeats passed"
        if evidence.metric != "pass_rate":
            results = f"{len(values)} repeats span {_spread(values):.0%} of the range of {evidence.metric}"
        cost = "" if cost_share is None else f" and {cost_share:.0%} of the cost of resampling"
        found.append(
            Flaky(
                case=case,
                varies=varies,
                attempts=len(values),
                mean=fmean(values),
                noise_share=noise_share,
                cost_share=cost_share,
                reason=f"{results}. {_FLAKY[varies][0]} It makes {noise_share:.0%} of the noise{cost}.",
                advice=_FLAKY[varies][1],
            )
        )
    return sorted(found, key=lambda item: -item.noise_share)


# Duplicates, and answers in prompts


def _fields_shown(suite: Suite) -> set[str] | None:
    """The fields that some variant is shown. None for all."""
    names = set(suite.config.conversation.fields_read()) if suite.config.conversation else set()
    for variant in suite.config.variants.values():
        read = variant.fields_read()
        if read is None:
            return None
        names.update(read)
    return names


def _question(case: Case) -> str:
    if is_chat(case.input):
        return "\n".join(message.text for message in input_messages(case.input) if message.role != "system")
    return as_text(without_media(case.input))


def _duplicates(cases: list[Case], shown: set[str] | None) -> list[Duplicates]:
    questions = [_question(case) for case in cases]
    groups: list[list[int]] = []
    for group in near_duplicates(questions, _NEARLY_THE_SAME):
        # With other numbers, another image or another value for a template, it is another question.
        apart: dict[str, list[int]] = {}
        for at in group:
            case = cases[at]
            fields = {name: value for name, value in case.fields.items() if shown is None or name in shown}
            fields.pop("metadata", None)
            numbers = re.findall(r"\d+", " ".join(tokens(questions[at])))
            system = [item.text for item in input_messages(case.input) if item.role == "system"]
            apart.setdefault(digest([fields, numbers, system, repr(media_in(case.input))]), []).append(at)
        groups += [own for own in apart.values() if len(own) > 1]

    found = []
    for group in groups:
        copies: dict[str, list[Case]] = {}
        for at in group:
            copies.setdefault(" ".join(questions[at].casefold().split()), []).append(cases[at])
        found += [_duplicate(own, exact=True) for own in copies.values() if len(own) > 1]
        if len(copies) > 1:
            found.append(_duplicate([own[0] for own in copies.values()], exact=False))
    return sorted(found, key=lambda item: (not item.disagree, not item.exact, -len(item.cases)))


def _duplicate(cases: list[Case], exact: bool) -> Duplicates:
    given = [as_text(case.expected) for case in cases if case.expected is not None]
    expected = list({" ".join(text.casefold().split()): f"“{shorten(text, 40)}”" for text in given}.values())
    same = "They have the same input" if exact else "Their inputs are nearly the same"
    reason = f"{same}: “{shorten(_question(cases[0]), 60)}”"
    advice = "Keep one, or give them one `group`, so that they count as one piece of evidence."
    if len(expected) > 1:
        reason = f"{same}, but they expect {listed(expected, 3)}."
        advice = "Correct the expected answer that is wrong" + ("." if exact else ", unless the difference is meant.")
    ids = [case.id for case in cases]
    return Duplicates(cases=ids, exact=exact, disagree=len(expected) > 1, reason=reason, advice=advice)


def _prompts(db: Database | None, suite: Suite, evidence: RunEvidence) -> dict[str, str]:
    """Of each variant, the text that it sends with every case."""
    prompts = {}
    for name, variant in suite.config.variants.items():
        settings = variant.written()
        texts = [
            settings.get("system"),
            *(item["content"] for item in settings.get("history", ())),
            settings.get("prompt"),
        ]
        keys = evidence.call_keys.get(name, {})
        if db and not variant.models() and len(keys) > 1:
            bodies = requests_under(db, [key for own in keys.values() for key in own])
            sent = {case: [prompt_of(bodies.get(key, {})) for key in own] for case, own in keys.items()}
            shared = shared_instructions(sent)
            found = (item.text for own in sent.values() for text in own for item in instructions_in(text))
            texts = list(dict.fromkeys(text for text in found if text in shared))
        prompts[name] = "\n".join(text for text in texts if isinstance(text, str))
    return prompts


def _spaced(text: str) -> str:
    return f" {' '.join(tokens(text))} "


def _answers_in_prompts(cases: list[Case], prompts: Mapping[str, str], labels: set[str]) -> list[AnswerInPrompt]:
    spaced = {name: _spaced(prompt) for name, prompt in prompts.items()}
    examples = []
    stated = []
    in_input = []
    expecting = [case for case in cases if case.expected is not None and tokens(as_text(case.expected))]
    for case in expecting:
        question = _spaced(_question(case))
        expected = _spaced(as_text(case.expected))
        shown = f"“{shorten(as_text(case.expected), 60)}”"
        # A label, or a short word or number, is in a prompt for other reasons.
        is_distinct = expected.strip() not in labels and len(expected.replace(" ", "").encode()) >= 4
        variant = next((name for name, prompt in spaced.items() if expected in prompt), None)
        with_question = next((name for name, text in spaced.items() if expected in text and question in text), None)
        if with_question and question.strip() and question != expected:
            reason = f"The prompt of `{with_question}` has both its input and its answer, {shown}."
            advice = "Replace the prompt's example or the case, so that the case tests something unseen."
            examples.append(AnswerInPrompt(case=case.id, where=with_question, reason=reason, advice=advice))
        elif variant and is_distinct:
            reason = f"The prompt of `{variant}` has its answer, {shown}."
            advice = "Unless the prompt is meant to supply that fact, take it out or change the case."
            stated.append(AnswerInPrompt(case=case.id, where=variant, reason=reason, advice=advice))
        elif expected in question and is_distinct:
            advice = "Reword the input, since an answer that repeats it may pass."
            in_input.append(
                AnswerInPrompt(case=case.id, where="input", reason=f"Its input has {shown}.", advice=advice)
            )
    # Where most cases are so, it is the task: to answer from a policy, or to extract from a text.
    return examples + [item for own in (stated, in_input) if len(own) <= max(1, len(expecting) / 2) for item in own]


# Idle graders


def _idle_in_runs(evidence: RunEvidence) -> Iterator[IdleGrader]:
    for name, count in evidence.judged.items():
        if count >= _FEWEST_JUDGMENTS and not evidence.failed[name]:
            yield IdleGrader(
                grader=name,
                kind="never_failed",
                reason=f"It has never failed, in {counted(count, 'different answer')}.",
                advice="Add a case that tempts the fault, or try it on a bad answer to see that it can fail.",
            )
    together = evidence.together
    for first, second in combinations(sorted(evidence.judged), 2):
        passes = together[first, second, True, True]
        fails = together[first, second, False, False]
        differ = together[first, second, True, False] or together[first, second, False, True]
        if not differ and min(passes, fails) >= _FEWEST_FAILURES and passes + fails >= _FEWEST_JUDGMENTS:
            yield IdleGrader(
                grader=second,
                kind="same_as_another",
                other=first,
                reason=f"It agrees with `{first}` on all {passes + fails:,} answers, of which {fails:,} fail.",
                advice="Remove one of the two, or add a case that only one of them should fail.",
            )


@dataclass
class _NoCalls(RunContext):
    """Leaves a grader pending if it needs a model or a program. A Python check runs until it calls a model."""

    functions_left: int = _MOST_FUNCTION_CALLS

    def _refuse(self, *args: object) -> NoReturn:
        raise Pending("not_called", "An audit makes no call.")

    async def ask(self, *args: Any, **options: Any) -> NoReturn:
        self._refuse()

    async def with_retries(self, *args: Any, **options: Any) -> NoReturn:
        self._refuse()

    async def run_program(self, *args: Any, **options: Any) -> NoReturn:
        self._refuse()

    async def invoke(self, call: FunctionCall) -> FunctionResult:
        if not self.functions_left:
            self._refuse()
        self.functions_left -= 1
        with within(CallScope(self, rewrite=self._refuse)):
            return await super().invoke(call)


async def _passing_empty_answers(suite: Suite, evidence: RunEvidence, services: _NoCalls) -> list[IdleGrader]:
    """Checks are tried on an empty answer. Of a judge, only the stored runs can show it."""
    empty = Attempt("", trace=[{"role": "assistant", "content": ""}], evidence=[])
    passing: dict[str, list[str]] = {}
    uncaught = set()
    for case in evidence.cases.values():
        subject = Subject(suite.reader.as_typed(case), empty)
        outcomes: dict[str, str | None] = {}
        for grader in (item for item in suite.graders_for(case) if not item.grader.compares_pairs):
            outcomes |= {item.grader: item.outcome for item in await grader.grade(subject, services)}
        for name in (name for name, outcome in outcomes.items() if outcome == "pass"):
            passing.setdefault(name, []).append(case.id)
        if not {"fail", "pending"} & set(outcomes.values()):
            uncaught.add(case.id)

    found = []
    for name, cases in sorted(passing.items(), key=lambda item: not uncaught.intersection(item[1])):
        exposed = [case for case in cases if case in uncaught]
        reason = f"An empty answer passes it, in {counted(len(cases), 'case')}."
        advice = "Keep it beside a grader that needs a real answer."
        if exposed:
            reason += f" No other grader fails that answer in {listed(exposed, 3)}."
            advice = "Add a grader for what the answer must have."
        if exposed or name in suite.config.measures:
            found.append(IdleGrader(grader=name, kind="passes_empty", reason=reason, advice=advice))
    for name, case_id in evidence.passed_empty.items():
        if name not in passing:
            reason = f"It passed an empty answer to `{case_id}`."
            advice = "Add to it what the answer must have."
            found.append(IdleGrader(grader=name, kind="passes_empty", reason=reason, advice=advice))
    return found


# What can be told


def _sensitivity(suite: Suite, evidence: RunEvidence) -> Sensitivity | None:
    if not evidence.metric or not evidence.repeats:
        return None
    measured = [noise for noise in map(_noise, evidence.repeats.values()) if noise is not None]
    is_measured = 2 * len(measured) >= len(evidence.repeats)
    if is_measured:
        noise = fmean(measured)
    else:
        mean = fmean(item.value for systems in evidence.repeats.values() for own in systems.values() for item in own)
        noise = mean * (1 - mean)
    cases = len(suite.ids)
    units = cases - len(suite.groups) + len(set(suite.groups.values()))
    samples = suite.config.samples.n

    # A drop d that comes as whole cases falling has the variance (2 noise / samples + d - d²) / units.
    k = _Z_TO_SHOW**2 / units
    drop = min(1.0, (k + math.sqrt(k * k + 8 * k * (1 + k) * noise / samples)) / (2 * (1 + k)))
    half = drop / 2
    needed_units = _Z_TO_SHOW**2 * (2 * noise / samples + half - half**2) / half**2
    room = half**2 / k - half + half**2
    return Sensitivity(
        metric=evidence.metric,
        drop=drop,
        noise_is_measured=is_measured,
        cases=cases,
        samples=samples,
        cases_to_halve=math.ceil(needed_units * cases / units),
        samples_to_halve=math.ceil(2 * noise / room) if room > 0 and noise else None,
    )


def _cannot_tell(evidence: RunEvidence) -> Iterator[str]:
    if not evidence.runs:
        yield (
            "Nothing has been run, so it cannot tell suspect or flaky cases, graders that never fail, or what the "
            "suite can detect. Run `markscheme run` first."
        )
        return
    total = len(evidence.cases)
    compared = sum(len(own) > 1 for own in evidence.votes.values())
    if compared < total:
        yield (
            f"Whether the expected answer is wrong, for {_some(total - compared, total)}. That needs the answers of "
            "two variants or more, best with different models, and a grader that reads `expected`."
        )
    repeated = sum(_noise(systems) is not None for systems in evidence.repeats.values())
    if repeated < total and any(variant.can_resample for variant in evidence.suite.config.variants.values()):
        yield (
            f"Whether results vary, for {_some(total - repeated, total)}. That needs several answers from one version "
            "of a variant: markscheme run --samples 3"
        )
    few = [name for name in evidence.suite.config.measures if evidence.judged[name] < _FEWEST_JUDGMENTS]
    if few:
        yield f"Whether these graders are idle, as each has judged under {_FEWEST_JUDGMENTS} answers: {listed(few)}."
    if evidence.outdated:
        yield (
            f"What graders said before they were edited was left out, in runs of {listed(sorted(evidence.outdated))}. "
            "To use those answers: markscheme rejudge RUN"
        )


def _some(count: int, total: int) -> str:
    return "any case" if count == total else f"{count:,} of {counted(total, 'case')}"
