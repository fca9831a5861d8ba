"""How near an answer's meaning is to a text's, by their embeddings."""

import math
from typing import Any, ClassVar, Literal

from pydantic import Field

from markscheme.core.errors import Pending
from markscheme.core.jsontext import as_text
from markscheme.core.tasks import gather
from markscheme.core.text import shorten
from markscheme.graders.base import Scope, Subject
from markscheme.graders.checks.base import CheckResult, ScoredCheck, shown, text_of
from markscheme.models.embeddings import NamedEmbeddingModel, embedding_request, vector_in
from markscheme.models.model import Model
from markscheme.models.services import Services


class Similar(ScoredCheck):
    """The cosine of the answer's embedding and the value's. With a list, the nearest item counts."""

    reads_text: ClassVar[bool] = True

    check: Literal["similar"]
    model: NamedEmbeddingModel = Field(description="Such as `openai:text-embedding-3-small`, or a model's settings.")

    def definition(self, scope: Scope) -> dict[str, Any]:
        return {key: value for key, value in self.written().items() if key != "model"}

    def judge_in(self, scope: Scope) -> Model:
        return self.model

    def wanted(self, value: Any) -> list[str]:
        texts = [as_text(item) for item in (value if isinstance(value, list) else [value])]
        if not texts or not all(map(str.strip, texts)):
            raise ValueError("it is blank, so there is nothing to be similar to")
        return texts

    async def find(self, subject: Subject, services: Services) -> CheckResult:
        references = self.wanted_for(subject)
        answer = text_of(self.found(subject))
        if not answer.strip():
            return CheckResult(0.0, "The answer is empty.")
        vector, *others = await gather([self._embedding(text, services) for text in [answer, *references]])
        cosines = {text: _cosine(vector, other) for text, other in zip(references, others, strict=True)}
        nearest = max(cosines, key=cosines.__getitem__)
        reason = f"Its similarity to {shown(nearest)} is {cosines[nearest]:.3f}."
        return CheckResult(min(1.0, max(0.0, cosines[nearest])), reason)

    async def _embedding(self, text: str, services: Services) -> list[float]:
        call = await services.ask(self.model, embedding_request(text), 1)  # samples can share a text's vector
        if call.reply.finish != "complete":
            raise Pending("request_rejected", f"`{self.model.model}` refused the text {shorten(text, 80)!r}.")
        return vector_in(call.reply)


def _cosine(first: list[float], second: list[float]) -> float:
    if len(first) != len(second):
        raise Pending("check_failed", "Two embeddings differ in length, so the model has changed. Run with --fresh.")
    product = sum(a * b for a, b in zip(first, second, strict=True))
    return round(product / (math.hypot(*first) * math.hypot(*second)), 6)
