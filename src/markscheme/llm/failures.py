"""Reads a server's error, in any provider's dialect, and decides what it means for the run."""

import contextlib
import email.utils
import re
import time
from collections.abc import Mapping
from typing import Any

from markscheme.core.errors import Pending, Stop
from markscheme.core.jsontext import as_text
from markscheme.core.text import shorten
from markscheme.llm.types import Rejected, Transient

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
)
_SPEND_LIMIT = re.compile(
    r"(?:reached|exceeded) [\w' ]{0,60}spend(?:ing)? limit|spend(?:ing)? limit[\w ]{0,20} (?:reached|exceeded)"
)
_FILTERED = ("content_filter", "content_policy_violation", "data_inspection_failed")
_BAD_KEY = ("invalid_api_key", "api key not valid", "api_key_invalid", "authentication_error")
_BAD_MODEL = ("model_not_found", "not a valid model", "model not exist", "deploymentnotfound")
_BAD_SETTING = (
    "unsupported_parameter",
    "unsupported_value",
    "unknown_parameter",
    "unrecognized request argument",
    "unknown name",
    "extra inputs are not permitted",
)
_TOO_LONG = ("context length", "context_length", "context size", "context window", "prompt is too long")


class Filtered(Exception):
    """The provider's content filter refused the prompt."""


def error_in(body: Any) -> Any:
    """The error that a body holds, if any. Gemini wraps it in an array."""
    if isinstance(body, list) and body:
        body = body[0]
    return body.get("error") if isinstance(body, dict) else None


def classify(status: int, headers: Mapping[str, str], body: Any) -> Exception:
    error = error_in(body) or body
    fields = error if isinstance(error, dict) else {}
    if status < 300:
        # OpenRouter sends errors with HTTP 200, and the real status as the code.
        status = fields["code"] if isinstance(fields.get("code"), int) else 400 if _names_a_fault(fields) else 502
    about = f" ({fields['param']})" if fields.get("param") else ""
    reason = f"HTTP {status}: {shorten(as_text(fields.get('message') or error), 400)}{about}"
    words = as_text(error)[:4000].lower()
    wait = retry_after(headers)

    if status in (400, 403) and any(word in words for word in (*_FILTERED, "flagged")):
        return Filtered(reason)
    if any(word in words for word in _SPENT) or (status == 402 and wait is None) or _SPEND_LIMIT.search(words):
        code = fields.get("code") or fields.get("type")
        return Stop(f"The account's quota or credit is spent ({code or 'billing'}). {reason}")
    if status in (401, 403) or any(word in words for word in _BAD_KEY):
        return Stop(f"The server refused the API key. {reason}")
    if status in (404, 405) or 300 <= status < 400 or any(word in words for word in _BAD_MODEL):
        return Stop(
            "The server does not know this model or address; "
            f"check `model`, and `base_url`, which often ends in /v1. {reason}"
        )
    advice = headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (is_transient(status) or status == 402)):
        return Transient(reason, wait, rate_limited=status == 429)
    if any(word in words for word in _TOO_LONG):  # this request alone, whichever setting the server goes on to name
        return Pending("request_rejected", reason)
    return Rejected(reason, about_settings=any(word in words for word in _BAD_SETTING))


def _names_a_fault(error: Mapping[str, Any]) -> bool:
    return error.get("type") == "invalid_request_error" or error.get("code") in _FILTERED


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds that the server asks us to wait."""
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
