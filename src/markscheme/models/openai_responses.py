"""OpenAI's Responses API."""

from typing import Any

from markscheme.core.errors import MarkschemeError
from markscheme.core.messages import Message, parts_in
from markscheme.models.http_provider import token_count
from markscheme.models.model import Model
from markscheme.models.openai_chat import TOP_LOGPROBS
from markscheme.models.presets import OpenAIAccount
from markscheme.models.request import Finish, Interrupted, Reply, Request, served_model, service_tier

_API = "responses"
_INTERRUPTED = ("failed", "cancelled", "in_progress", "queued")


class OpenAIResponses(OpenAIAccount):
    path = "/responses"

    @classmethod
    def check(cls, model: Model) -> None:
        super().check(model)
        for key in ("input", "background"):
            if model.params.get(key):
                raise MarkschemeError(f"`{key}` cannot be set in the `params` of `{model.model}`. Remove it.")

    def body(self, request: Request) -> dict[str, Any]:
        items = [item for message in request.messages for item in _items(message)]
        body: dict[str, Any] = {"model": self.model.name, "input": items}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.logprobs:
            body["top_logprobs"] = TOP_LOGPROBS
        # A strict tool would need every argument to be required.
        body = self.with_params(body, [{"type": "function", **t.to_json(), "strict": False} for t in request.tools])
        if request.logprobs:
            body["include"] = [*(body.get("include") or ()), "message.output_text.logprobs"]
        if request.schema:
            wanted = {"type": "json_schema", "name": "judgment", "strict": True, "schema": request.schema}
            body["text"] = {"format": wanted} | body.get("text", {})
        return body

    @staticmethod
    def read(data: Any, latency_ms: float) -> Reply:
        status = data.get("status")
        usage = _usage(data.get("usage") or {})
        usage["service_tier"] = service_tier(data)
        if status in _INTERRUPTED:
            raise Interrupted(f"The server stopped before the reply was complete ({status}).", Reply("", **usage))
        output = data["output"]
        messages = [item for item in output if item["type"] == "message"]
        # Commentary is what the model says while it works, before its answer.
        answers = [item for item in messages if item.get("phase") != "commentary"] or messages
        parts = [part for item in answers for part in item["content"]]
        texts = [part for part in parts if part["type"] == "output_text"]
        refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
        calls = [_call(item) for item in output if item["type"] == "function_call"]

        finish: Finish = "complete" if status == "completed" else "cut_off"
        if refusals or (data.get("incomplete_details") or {}).get("reason") == "content_filter":
            finish = "refused"
        only_text = all(item["type"] == "message" and not item.get("phase") for item in output)
        return Reply(
            "".join(part["text"] for part in texts) or "".join(refusals),
            finish,
            tool_calls=calls or None,
            logprobs=[token for part in texts for token in part.get("logprobs") or ()] or None,
            latency_ms=latency_ms,
            reasoning=_reasoning(output),
            replay=None if only_text else {"api": _API, "items": _replayable(output)},
            web_searches=sum(map(_is_billed_search, output)) or None,
            file_searches=sum(item["type"] == "file_search_call" for item in output) or None,
            model=served_model(data),
            **usage,
        )


def _is_billed_search(item: dict[str, Any]) -> bool:
    """Opening a page that was found, or looking in it, is not a search."""
    return bool(item["type"] == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search")


def _items(message: Message) -> list[dict[str, Any]]:
    if message.replay and message.replay.api == _API:
        return message.replay.items
    content = message.to_json().get("content")
    if message.role == "assistant" or not isinstance(content, list):
        content = message.text  # an assistant's parts would each need the id that the server gave them
    else:
        content = [_part(part) for part in parts_in(content)]
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": content}]
    calls = [{"type": "function_call", "call_id": call.id, **call.to_json()["function"]} for call in message.tool_calls]
    return [{"role": message.role, "content": content}, *calls] if content or not calls else calls


def _part(part: dict[str, Any]) -> dict[str, Any]:
    """A part that is not in chat completions' form is sent as it is."""
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "image_url", "image_url": str(url)}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def _call(item: dict[str, Any]) -> dict[str, Any]:
    function = {"name": item["name"], "arguments": item["arguments"]}
    return {"id": item["call_id"], "type": "function", "function": function}


def _replayable(output: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The API refuses null fields, and reasoning that was cut off before the item that it led to."""
    items = [{key: value for key, value in item.items() if value is not None} for item in output]
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items


def _reasoning(output: list[dict[str, Any]]) -> str | None:
    thoughts = (item.get("content") or item.get("summary") or () for item in output if item["type"] == "reasoning")
    return "\n\n".join(part["text"] for parts in thoughts for part in parts) or None


def _usage(usage: dict[str, Any]) -> dict[str, Any]:
    details = usage.get("input_tokens_details") or {}
    return {
        "input_tokens": token_count(usage.get("input_tokens")),
        "output_tokens": token_count(usage.get("output_tokens")),
        "cached_tokens": token_count(details.get("cached_tokens")) or 0,
        "cache_write_tokens": token_count(details.get("cache_write_tokens")) or None,
    }
