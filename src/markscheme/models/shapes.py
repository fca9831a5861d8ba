"""Recognises a model call of the user's own code by the shape of its request, and reads its reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit, urlunsplit

from markscheme.core.jsontext import digest, loads
from markscheme.core.messages import ToolCall
from markscheme.core.secrets import remember
from markscheme.models.anthropic_messages import AnthropicMessages
from markscheme.models.http_provider import token_count
from markscheme.models.openai_chat import ChatCompletions
from markscheme.models.openai_responses import OpenAIResponses
from markscheme.models.request import Finish, Reply, served_model

# The end of a path, and the fields of which its body must have one, with that field's type.
_SHAPES: list[tuple[re.Pattern[str], dict[str, Any]]] = [
    (re.compile(r"/(?:chat/completions|messages)$|:(?:rawPredict|streamRawPredict)$"), {"messages": list}),
    (re.compile(r"/completions$"), {"prompt": str | list}),
    (re.compile(r"/responses$"), {"input": str | list, "prompt": dict, "previous_response_id": str}),
    (re.compile(r"/embeddings$"), {"input": str | list}),
    (re.compile(r":(?:generateContent|streamGenerateContent)$"), {"contents": list | dict}),
    (re.compile(r":(?:embedContent|batchEmbedContents)$"), {"content": dict, "requests": list}),
    (re.compile(r"/model/.+/converse(?:-stream)?$"), {"messages": list, "promptVariables": dict}),
    (
        re.compile(r"/model/.+/invoke(?:-with-response-stream)?$"),
        {"messages": list, "prompt": str, "inputText": str, "texts": list},
    ),
]
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)|/model/(.+)/[\w-]+$")
CONVERSATION_FIELDS = ("messages", "input", "contents")

_SECRET_NAME = re.compile("auth|key|token|secret|cookie|pass|sig|credential", re.IGNORECASE)
_SECRET_IN_BODY = re.compile(r'"(?:api_key|[Aa]uthorization|authorization_token)": ?"(?:Bearer )?([^"\\]+)"')
# Headers about the connection, the client or tracing. Any other may choose a model or a feature.
_NO_EFFECT = re.compile(
    r"^(?:accept|content-|connection$|host$|expect$|transfer-encoding$|baggage$|b3$|x-b3-|x-datadog-|x-stainless-)"
    r"|^(?:amz-sdk-|x-amz-date$|x-amz-content-|x-goog-api-client$|x-server-timeout$|sec-fetch-|x-litellm-call-id$)"
    r"|user-agent|trace|request-id|correlation|idempotency"
)


@dataclass(frozen=True)
class ModelRequest:
    """A request to a model, without its keys and cookies."""

    url: str
    model: str
    body: dict[str, Any]
    headers: dict[str, str]  # a digest of each header that could change the reply
    is_signed: bool  # by AWS, so that it cannot be changed

    @cached_property
    def digest(self) -> str:
        return digest([self.url, self.headers, self.body, _field_orders(self.body)])

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def changes_the_server(self) -> bool:
        """It adds to a conversation that the server keeps, or starts a job there. So it must be sent every time."""
        return bool(self.body.get("conversation") or self.body.get("background"))

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream")) or "stream" in urlsplit(self.url).path.rpartition("/")[2].lower()

    @property
    def lacks_usage(self) -> bool:
        """A stream of chat completions has its token counts only if they are asked for."""
        options = self.body.get("stream_options")
        asked = isinstance(options, dict) and options.get("include_usage")
        return bool(self.body.get("stream")) and not asked and urlsplit(self.url).path.endswith("/completions")

    def stored(self) -> dict[str, Any]:
        """The body, with what else decides the reply under names that no API uses."""
        return {"model": self.model, **self.body, "(address)": self.url, "(headers)": self.headers}


def _field_orders(body: dict[str, Any]) -> str:
    """A model writes a schema's fields in the order in which they are listed, and a digest ignores that order."""
    names = ("tools", "response_format", "text", "output_config", "generationConfig", "toolConfig")
    return repr([body[name] for name in names if name in body])


def recognise(url: str, headers: Mapping[str, str], text: str) -> ModelRequest | None:
    """None if this POST request is no call to a model. The keys in one that is are remembered, to be redacted."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    fields = next((fields for pattern, fields in _SHAPES if pattern.search(path)), None)
    try:
        body = loads(text) if fields else None
    except ValueError:
        return None
    if not fields or not isinstance(body, dict):
        return None
    model = _model_name(path, body)
    if model is None or not any(isinstance(body.get(name), kind) for name, kind in fields.items()):
        return None

    remember(parts.password, *_SECRET_IN_BODY.findall(text))
    body.pop("api_key", None)
    query = urlencode(_without_secrets(parse_qsl(parts.query)))
    address = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, query, ""))
    relevant = [(name, value) for name, value in headers.items() if not _NO_EFFECT.search(name)]
    digests = {name: digest(value)[:8] for name, value in _without_secrets(relevant)}
    return ModelRequest(address, model, body, digests, headers.get("authorization", "").startswith("AWS4"))


def _model_name(path: str, body: dict[str, Any]) -> str | None:
    if isinstance(body.get("model"), str):
        return str(body["model"]).removeprefix("models/")
    found = _MODEL_IN_PATH.search(path)
    if found:
        return unquote(found[1] or found[2])
    # A local server that has one model needs no name, and a stored prompt names its own.
    is_nameless = path.endswith("/chat/completions") or isinstance(body.get("prompt"), dict)
    return "(unnamed)" if is_nameless else None


def _without_secrets(named: list[tuple[str, str]]) -> list[tuple[str, str]]:
    kept = []
    for name, value in named:
        if not _SECRET_NAME.search(name):
            kept.append((name, value))
        elif not value.startswith("AWS4"):  # a signature is new for each request, and is no key
            remember(value.rpartition(" ")[2])
    return kept


def read_reply(data: Any, headers: Mapping[str, str], latency_ms: float) -> Reply:
    """From a whole body in any provider's form.

    Raises Transient if the server gave up on it, and ValueError if it is not a model's reply.
    """
    try:
        return _read(data, headers, latency_ms)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it is not in a provider's format") from error


def _read(data: Any, headers: Mapping[str, str], latency_ms: float) -> Reply:
    match data:
        case {"choices": [{"text": str(text)} as choice, *_]}:
            return ChatCompletions.read(data | {"choices": [choice | {"message": {"content": text}}]}, latency_ms)
        case {"choices": list()}:
            return ChatCompletions.read(data, latency_ms)
        case {"output": list()}:
            return OpenAIResponses.read(data, latency_ms)
        case {"content": list()}:
            return AnthropicMessages.read(data, latency_ms)
        case {"candidates": list()} | {"promptFeedback": dict()}:
            return _gemini(data, latency_ms)
        case {"output": {"message": dict()}}:
            return _converse(data, latency_ms)
        case {"data": [{"embedding": _}, *_]} | {"embedding": _} | {"embeddings": _}:
            return _embeddings(data, headers, latency_ms)
    # Bedrock's other models each have a form of their own, but their tokens are counted alike.
    return Reply(
        "",
        input_tokens=int(headers["x-amzn-bedrock-input-token-count"]),
        output_tokens=int(headers.get("x-amzn-bedrock-output-token-count", 0)),
        latency_ms=latency_ms,
    )


def _gemini(data: dict[str, Any], latency_ms: float) -> Reply:
    candidate = (data.get("candidates") or [{"finishReason": "SAFETY"}])[0]
    parts = (candidate.get("content") or {}).get("parts") or []
    requested = [part["functionCall"] for part in parts if part.get("functionCall")]
    calls = [ToolCall(call["name"], call.get("args"), call.get("id")).to_json() for call in requested]
    finishes: dict[str, Finish] = {"STOP": "complete", "MAX_TOKENS": "cut_off"}

    usage = data.get("usageMetadata") or {}
    prompt = token_count(usage.get("promptTokenCount"))
    output = None
    if prompt is not None:
        prompt += token_count(usage.get("toolUsePromptTokenCount")) or 0
        output = sum(token_count(usage.get(name)) or 0 for name in ("candidatesTokenCount", "thoughtsTokenCount"))
    tier = str(usage.get("serviceTier") or usage.get("trafficType")).lower()
    searches = len((candidate.get("groundingMetadata") or {}).get("webSearchQueries") or ())
    if "gemini-2" in str(served_model(data)):  # it bills a grounded prompt, and later models bill each search
        searches = min(searches, 1)
    return Reply(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        finishes.get(candidate.get("finishReason", "STOP"), "refused"),
        tool_calls=calls or None,
        input_tokens=prompt,
        output_tokens=output,
        cached_tokens=token_count(usage.get("cachedContentTokenCount")) or 0,
        service_tier="priority" if "priority" in tier else None,
        web_searches=searches or None,
        latency_ms=latency_ms,
        model=served_model(data),
    )


def _converse(data: dict[str, Any], latency_ms: float) -> Reply:
    blocks = data["output"]["message"]["content"]
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    calls = [ToolCall(use["name"], use.get("input"), use.get("toolUseId")).to_json() for use in uses]
    usage = data.get("usage") or {}
    fresh = token_count(usage.get("inputTokens"))
    cached = token_count(usage.get("cacheReadInputTokens")) or 0
    written = token_count(usage.get("cacheWriteInputTokens")) or 0
    return Reply(
        "".join(block.get("text", "") for block in blocks),
        "cut_off" if data.get("stopReason") == "max_tokens" else "complete",
        tool_calls=calls or None,
        input_tokens=None if fresh is None else fresh + cached + written,
        output_tokens=token_count(usage.get("outputTokens")),
        cached_tokens=cached,
        cache_write_tokens=written or None,
        service_tier=(data.get("serviceTier") or {}).get("type"),
        latency_ms=latency_ms,
    )


def _embeddings(data: dict[str, Any], headers: Mapping[str, str], latency_ms: float) -> Reply:
    usage = data.get("usage") or data.get("usageMetadata") or {}
    counts = [usage.get(name) for name in ("prompt_tokens", "total_tokens", "promptTokenCount")]
    counts.append(data.get("inputTextTokenCount"))
    if "x-amzn-bedrock-input-token-count" in headers:
        counts.append(int(headers["x-amzn-bedrock-input-token-count"]))
    tokens = next((count for count in map(token_count, counts) if count is not None), None)
    return Reply("", input_tokens=tokens, output_tokens=0, latency_ms=latency_ms, model=served_model(data))
