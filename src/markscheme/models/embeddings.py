"""A model that turns a text into a vector, through OpenAI's embeddings API and those that are compatible."""

import json
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from markscheme.core.jsontext import dumps
from markscheme.core.messages import Message
from markscheme.models.http_provider import HttpProvider, token_count
from markscheme.models.model import Model, by_name
from markscheme.models.provider import PROVIDERS, Provider
from markscheme.models.request import Reply, Request, served_model

_DIGITS = 6  # more do not change a cosine, and would double what is stored


def embedding_request(text: str) -> Request:
    return Request([Message("input", text)])


def vector_in(reply: Reply) -> list[float]:
    vector: list[float] = json.loads(reply.text)
    return vector


class _Embeddings(HttpProvider):
    """Put before a provider's own class, which then gives only the address, the key and the prices."""

    path = "/embeddings"

    def body(self, request: Request) -> dict[str, Any]:
        return self.with_params({"model": self.model.name, "input": request.messages[0].text}, [])

    @staticmethod
    def read(data: Any, latency_ms: float) -> Reply:
        vector = [round(number, _DIGITS) for number in data["data"][0]["embedding"]]
        if not any(vector):
            raise ValueError("the vector is empty")
        usage = data.get("usage") or {}
        tokens = token_count(usage.get("prompt_tokens", usage.get("total_tokens")))
        return Reply(
            dumps(vector), input_tokens=tokens, output_tokens=0, latency_ms=latency_ms, model=served_model(data)
        )


@cache
def _embeddings_of(provider: str) -> type[Provider]:
    kind = PROVIDERS.load(provider)
    return type(f"{kind.__name__}Embeddings", (_Embeddings, kind), {})


class EmbeddingModel(Model):
    @model_validator(mode="after")
    def _has_embeddings(self) -> Self:
        if not PROVIDERS.load(self.provider).has_embeddings:
            raise ValueError(f"`{self.provider}` has no embeddings. Use one such as `openai:text-embedding-3-small`")
        return self

    @property
    def provider_class(self) -> type[Provider]:
        return _embeddings_of(self.provider)

    @property
    def output_limit(self) -> int:
        return 1  # a vector is not billed as output, and no limit may be 0


NamedEmbeddingModel = Annotated[EmbeddingModel, BeforeValidator(by_name, json_schema_input_type=EmbeddingModel | str)]
