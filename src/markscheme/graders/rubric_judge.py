"""A rubric made ready to use: renders its messages for one attempt, asks, and weighs the reply."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

from markscheme.core.errors import Pending
from markscheme.core.jsontext import as_text
from markscheme.core.media import media_in, user_message, without_media
from markscheme.core.messages import Message, is_chat
from markscheme.core.tasks import gather
from markscheme.core.templates import TemplateError, Undefined, names_in, outline, render
from markscheme.core.traces import InvalidTrace, transcript_of
from markscheme.graders import g_eval, rubric_prompt
from markscheme.graders.asking import Asked, Prompt, ask_judge, judged_text
from markscheme.graders.base import Subject
from markscheme.graders.checks.base import MissingValue
from markscheme.graders.g_eval import Weighted
from markscheme.graders.reply import Choices, Label, Reading, read_reply, schema_for
from markscheme.graders.rubric_prompt import ScoreQuestion
from markscheme.models.model import Model
from markscheme.models.request import Reply, Request
from markscheme.models.services import Services

JUDGE_NAMES = frozenset({"task_input", "final_message", "judge_instructions", "reference_data"})
DRAWS = 5  # replies averaged where G-Eval gets no token probabilities
_WHOLE_TRACE = re.compile(r"(?<=\{\{)\s*trace\s*(?=\}\})")


@dataclass(frozen=True)
class Scored:
    label: Label
    value: float
    reason: str = ""
    method: str | None = None
    detail: dict[str, Any] = field(default_factory=dict)


class _Reference(dict[str, Any]):
    """Remembers the key that a template asked for and did not find."""

    _missed: str | None = None

    def __missing__(self, key: str) -> Any:
        self._missed = key
        raise KeyError(key)


@dataclass(frozen=True)
class RubricJudge:
    template: str
    system: str
    instructions: str
    closing: str
    questions: Sequence[ScoreQuestion]
    reference_keys: Sequence[str]
    g_eval: bool
    prompt: Prompt
    choices: Choices
    schema: dict[str, Any]
    guard: Callable[[str], str]
    of: str

    def request(self, subject: Subject) -> Request:
        """Raises Pending where the data lacks what the prompt needs."""
        expected = subject.case.variables().get("expected")
        reference = _Reference(expected if isinstance(expected, dict) else {})
        if expected is not None and not isinstance(expected, dict):
            reference["reference_answer"] = expected
        for key in self.reference_keys:
            if reference.get(key) is None or not as_text(reference[key]).strip():
                raise _missing_reference(key, expected)

        try:
            answer = judged_text(self.of, subject)
        except MissingValue as missing:
            raise Pending("extraction_failed", f"There is no `{self.of}` to judge. {missing}") from None
        names = names_in(self.template)
        question = without_media(subject.case.input)
        values = subject.variables(names) | {
            "input": question,
            "task_input": question,
            "final_message": answer,
            "judge_instructions": self.instructions,
            "reference_data": reference,
        }
        if "trace" in names and subject.attempt.error:
            values.setdefault("trace", [])  # a product that crashed did nothing, and is judged on that
        if values.get("trace") and self._shows_transcript(values["trace"]):
            with contextlib.suppress(InvalidTrace):  # a judge may still understand a shape that we do not know
                values["trace"] = transcript_of(subject.attempt)
        try:
            text = render(self.template, values, self.guard)
        except TemplateError as error:
            if isinstance(error, Undefined) and "'trace' is undefined" in str(error):
                raise Pending("missing_trace", "The judge prompt shows the trace, and this attempt has none.") from None
            if isinstance(error, Undefined) and reference._missed and repr(reference._missed) in str(error):
                raise _missing_reference(reference._missed, expected) from None
            raise Pending("extraction_failed", f"The judge prompt could not be filled in: {error}.") from None
        user = text + ("\n" if text.endswith("\n") else "\n\n") + self.closing
        media = media_in(subject.case.input) if names & {"input", "task_input"} else []
        messages = [Message("system", self.system), user_message(user, media)]
        return Request(messages, temperature=0, schema=self.schema, logprobs=self.g_eval)

    def _shows_transcript(self, trace: Any) -> bool:
        """Plain messages can be read as JSON. A template that looks inside the trace needs it as it was returned."""
        is_plain = is_chat(trace) and not any("parts" in message for message in trace)
        return not is_plain and "trace" not in names_in(_WHOLE_TRACE.sub("0", self.template))

    async def score(self, model: Model, subject: Subject, services: Services) -> list[Scored]:
        request = self.request(subject)
        sample = subject.attempt.sample
        asked = await ask_judge(services, model, self.prompt, request, sample, self._read)
        if not self.g_eval:
            return [self._scored(question, asked) for question in self.questions]
        if asked.reply.logprobs:
            return [
                self._scored(question, asked, "logprobs", _weigh(question, asked.reply, asked.reading))
                for question in self.questions
            ]

        services.note(f"{model.model} gives no token probabilities, so G-Eval averages {DRAWS} sampled replies.")
        requests = [dataclasses.replace(request, temperature=1, logprobs=False, draw=n + 1) for n in range(DRAWS)]

        async def draw(request: Request) -> Asked | Pending:
            try:
                return await ask_judge(services, model, self.prompt, request, sample, self._read)
            except Pending as pending:  # raised only when the others are in, since they are being paid for
                return pending

        draws = []
        for drawn in await gather([draw(request) for request in requests]):
            if isinstance(drawn, Pending):
                raise drawn
            draws.append(drawn)
        results = []
        for question in self.questions:
            labels = [drawn.reading.labels[question.key] for drawn in draws]
            typical = draws[labels.index(mode(labels))]
            results.append(self._scored(question, typical, "sampling", g_eval.by_samples(labels, question.scale)))
        return results

    def _read(self, reply: Reply) -> Reading:
        reading = read_reply(reply.text, self.choices)
        for question in self.questions if self.g_eval and reply.logprobs else ():
            _weigh(question, reply, reading)  # a reply that cannot be weighed is unreadable
        return reading

    @staticmethod
    def _scored(
        question: ScoreQuestion, asked: Asked, method: str | None = None, weighted: Weighted | None = None
    ) -> Scored:
        label = asked.reading.labels[question.key]
        if weighted is None:
            return Scored(label, question.scale.values[label], asked.reading.reason, detail=asked.detail)
        detail = asked.detail | {"distribution": weighted.distribution, "discarded": weighted.discarded}
        return Scored(label, weighted.score, asked.reading.reason, method, detail)


def rubric_judge(
    *,
    template: str,
    system: str,
    steps: Sequence[str],
    questions: Sequence[ScoreQuestion],
    reference_keys: Sequence[str],
    g_eval: bool,
    of: str = "answer",
) -> RubricJudge:
    instructions = rubric_prompt.numbered(steps)
    closing = rubric_prompt.closing(questions)
    choices = {question.key: list(question.scale.values) for question in questions}
    return RubricJudge(
        template=template,
        system=system,
        instructions=instructions,
        closing=closing,
        questions=questions,
        reference_keys=reference_keys,
        g_eval=g_eval,
        prompt=Prompt.of("rubric-1", system, template, instructions, closing),
        choices=choices,
        schema=schema_for(choices),
        guard=_tag_guard(template, instructions),
        of=of,
    )


def _weigh(question: ScoreQuestion, reply: Reply, reading: Reading) -> Weighted:
    return g_eval.by_logprobs(reply.text, reading.offsets[question.key], reply.logprobs or [], question.scale)


def _missing_reference(key: str, expected: Any) -> Pending:
    wanted = "an `expected` answer" if key == "reference_answer" else f"`{key}` under `expected`"
    if key == "reference_answer" and isinstance(expected, dict) and expected and key not in expected:
        wanted = f"that key under `expected`, or name the keys to show: reference: [{', '.join(expected)}]"
    return Pending("missing_reference_key", f"The rubric needs the reference key `{key}`: give the case {wanted}.")


def _tag_guard(template: str, instructions: str) -> Callable[[str], str]:
    """Stops data from opening or closing a tag that stands around data. The rest is left unchanged.

    A tag that the user's prose only mentions is no such tag, or an answer in HTML would reach the judge altered.
    """
    text = outline(template, slot="\0")
    names = {
        closing[1]
        for closing in re.finditer(r"</([^\s<>/\0]+)\s*>", text)
        if (opening := text.rfind(f"<{closing[1]}", 0, closing.start())) >= 0
        and "\0" in text[opening : closing.start()]
    }
    if not names:
        return str
    tags = re.compile(rf"<(?=\s*+/?\s*+(?:{'|'.join(map(re.escape, sorted(names)))})(?![\w-]))", re.IGNORECASE)
    return lambda data: data if data == instructions else tags.sub("&lt;", data)
