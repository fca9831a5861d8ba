"""Reads a server's error, in any provider's format, and decides what it means for the run."""

import contextlib
import email.utils
import re
import time
from collections.abc import Mapping
from typing import Any

from markscheme.core.errors import Pending, Stop
from markscheme.core.jsontext import as_text, loads
from markscheme.core.text import shorten
from markscheme.models.request import INVALID_TOOL_CALL, Rejected, Transient

# An error may quote the request, so these are codes and providers' own phrases, never everyday words.
_SPENT = (
    "insufficient_quota",
    "credit_balance",
    "credit balance is too low",
    "usage_limit_exceeded",
    "api usage limits",
    "spend_limit",
    "billing_error",
    "arrearage",
    "exceeded_current_quota_error",
    "余额不足或无可用资源包",
    "insufficient balance or no resource package",
)
_FREE_QUOTA_SPENT = ("free allocated quota exceeded", "freetieronly")
# Qwen gives its limit of tokens per minute the code that others give a spent account.
_PER_MINUTE_QUOTA = ("#token-limit", "allocated quota exceeded")
_SPEND_LIMIT = re.compile(
    r"(?:reached|exceeded) [\w' ]{0,60}spend(?:ing)? limit|spend(?:ing)? limit[\w ]{0,20} (?:reached|exceeded)"
)
_FILTERED = (
    "content_filter",
    "content_policy_violation",
    "data_inspection_failed",
    "content exists risk",
    "bio_policy",
    "misalignment_policy_violation",
)
_ZHIPU_FILTERED = "1301"
_BAD_KEY = (
    "invalid_api_key",
    "api key not valid",
    "please pass a valid api key",
    "incorrect api key provided",
    "api_key_invalid",
    "authentication_error",
)
_BAD_MODEL = (
    *("model_not_found", "not a valid model", "model not exist", "deploymentnotfound", "invalid_model"),
    *("model identifier is invalid", "on-demand throughput isn"),  # Bedrock
)
_BAD_SETTING = (
    "unsupported_parameter",
    "unsupported_value",
    "unknown_parameter",
    "unrecognized request argument",
    "unknown name",
    "extra inputs are not permitted",
)
_OWN_FIELDS = {
    *("message", "code", "type", "param", "status", "details", "detail", "innererror", "inner_error", "error_code"),
    *("msg", "Message"),
}
_TOO_LONG = ("context length", "context_length", "context size", "context window", "prompt is too long")


class UnknownModel(Stop):
    """The server has no such model or address."""


class KeyRefused(Stop):
    """The server does not take the key, or wants one."""


class Filtered(Exception):
    """The provider's content filter refused the prompt."""


def error_in(body: Any) -> Any:
    """The error that a body holds, if any. Gemini wraps it in an array."""
    if isinstance(body, list) and body:
        body = body[0]
    return body.get("error") if isinstance(body, dict) else None


def classify(status: int, headers: Mapping[str, str], body: Any, quota_is_per_minute: bool = False) -> Exception:
    """The exception to raise. With `quota_is_per_minute`, a 429 `insufficient_quota` is a rate limit."""
    error = error_in(body) or body
    fields = error if isinstance(error, dict) else {}
    if status < 300:
        status = _status_in(fields)
    cause = _upstream_error(fields)
    reason = f"HTTP {status}: {_describe(error)}" + (f": {_describe(cause)}" if cause else "")
    own_words = as_text([_own_fields(error), _own_fields(cause)])[:4000]
    words = own_words.lower()
    wait = retry_after(headers)
    wait = _retry_delay(cause or error) if wait is None else wait

    def says(*phrases: str) -> bool:
        return any(phrase in words for phrase in phrases)

    if fields.get("code") == "tool_use_failed":  # Groq checks the model's calls, and its message quotes the call
        return Pending(INVALID_TOOL_CALL, f"The model wrote a tool call that its server refused. {reason}")
    if status in (400, 403) and (says(*_FILTERED, "flagged") or _is_blocked_prompt(status, fields)):
        return Filtered(reason)
    if status == 429 and "PerDay" in own_words:
        return Stop(f"The account's daily quota is spent. {reason}")
    per_minute = status == 429 and says("insufficient_quota") and (quota_is_per_minute or says(*_PER_MINUTE_QUOTA))
    spent = says(*_SPENT) or (status == 402 and wait is None) or _SPEND_LIMIT.search(words)
    if says(*_FREE_QUOTA_SPENT) or (spent and not per_minute):
        code = fields.get("code") or fields.get("type")
        return Stop(f"The account's quota or credit is spent ({code or 'billing'}). {reason}")
    if status == 403 and says("logprobs"):
        return Rejected(reason, about_settings=True)
    if status in (401, 403) or says(*_BAD_KEY):
        return KeyRefused(f"The server refused the API key. {reason}")
    if status in (404, 405) or 300 <= status < 400 or says(*_BAD_MODEL):
        return UnknownModel(
            "The server does not know this model or address; "
            f"check `model`, and `base_url`, which often ends in /v1. {reason}"
        )
    advice = headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (is_transient(status) or status == 402)):
        return Transient(reason, wait, rate_limited=status == 429)
    if says(*_TOO_LONG):  # this request alone, whichever setting the server goes on to name
        return Pending("request_rejected", reason)
    return Rejected(reason, about_settings=says(*_BAD_SETTING))


def _own_fields(error: Any) -> Any:
    """An error's other fields may quote the prompt or the model's reply, which can say anything."""
    if not isinstance(error, dict) or not error.keys() & _OWN_FIELDS:
        return error
    return {key: value for key, value in error.items() if key in _OWN_FIELDS}


def _status_in(error: Mapping[str, Any]) -> int:
    """The status that an error stands for, where OpenRouter or the Responses API sent it with HTTP 200."""
    code = error.get("code")
    if isinstance(code, int):
        return code
    if code == "rate_limit_exceeded":
        return 429
    ours = error.get("type") == "invalid_request_error" or code in _FILTERED or str(code).startswith("invalid_")
    return 400 if ours else 502


def _describe(error: Any) -> str:
    fields = error if isinstance(error, dict) else {}
    about = f" ({fields['param']})" if fields.get("param") else ""
    return shorten(as_text(fields.get("message") or error), 400) + about


def _upstream_error(error: Mapping[str, Any]) -> Any:
    """What the model's own server told OpenRouter."""
    metadata = error.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    if isinstance(raw, str):
        with contextlib.suppress(ValueError):
            raw = loads(raw)
    return error_in(raw) or raw


def _is_blocked_prompt(status: int, error: Mapping[str, Any]) -> bool:
    """Only a JSON error counts: a firewall's page also says "Request blocked", and to every prompt."""
    by_guardrail = status == 403 and str(error.get("message")).lower().startswith("request blocked")
    return by_guardrail or error.get("code") == _ZHIPU_FILTERED


def _retry_delay(error: Any) -> float | None:
    """Google gives the wait among an error's `details`."""
    details = error.get("details") if isinstance(error, dict) else None
    for detail in details if isinstance(details, list) else ():
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return max(0.0, float(str(detail["retryDelay"]).removesuffix("s")))
    return None


def is_transient(status: int) -> bool:
    return status in (408, 409, 429, 498) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds that the server asks us to wait."""
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
