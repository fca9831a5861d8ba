"""Reads the answer in a framework's or an SDK's result object, by the attributes that it has. None is imported."""

import dataclasses
from collections.abc import Mapping
from typing import Any


class UnreadableAnswer(Exception):
    """A function returned an object of a kind that is not known. The message is the name of its type."""


def answer_in(value: Any) -> Any:
    """Text, messages and answer records stay as they are. A result object becomes an answer record."""
    if value is None or isinstance(value, str | list | Mapping):
        return value
    is_record = dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields")
    if is_record and hasattr(value, "answer"):
        return value

    if hasattr(value, "new_messages") and hasattr(value, "output"):  # pydantic-ai
        return {"answer": value.output, "trace": value.new_messages()}
    if hasattr(value, "final_output") and hasattr(value, "to_input_list"):  # the OpenAI Agents SDK
        return {"answer": value.final_output, "trace": value.to_input_list()}
    if hasattr(value, "output_text"):  # OpenAI's Responses
        return _record(value.output_text, getattr(value, "status", None) == "incomplete")
    if getattr(value, "choices", None) and hasattr(value.choices[0], "message"):  # chat completions, and LiteLLM
        choice = value.choices[0]
        return _record(_text(choice.message), choice.finish_reason == "length")
    if hasattr(value, "candidates") and hasattr(value, "text"):  # Gemini
        reasons = [str(candidate.finish_reason) for candidate in value.candidates or ()]
        return _record(value.text or "", any(reason.endswith("MAX_TOKENS") for reason in reasons))
    if hasattr(value, "content") and (hasattr(value, "role") or hasattr(value, "response_metadata")):
        # A message of Anthropic's, OpenAI's or LangChain's.
        facts = getattr(value, "response_metadata", None) or {}
        reason = getattr(value, "stop_reason", None) or facts.get("finish_reason") or facts.get("stop_reason")
        return _record(_text(value), reason in ("length", "max_tokens"))
    raise UnreadableAnswer(type(value).__name__)


def _record(text: str, was_cut_off: bool) -> dict[str, str]:
    return {"answer": text, "completeness": "partial" if was_cut_off else "complete"}


def _text(message: Any) -> str:
    if not isinstance(message.content, list):
        return str(message.content or getattr(message, "refusal", None) or "")
    pieces = []
    for block in message.content:
        if isinstance(block, str):
            pieces.append(block)
        elif isinstance(block, Mapping) and block.get("type") == "text":
            pieces.append(block["text"])
        elif getattr(block, "type", None) == "text":
            pieces.append(block.text)
    return "".join(pieces)
