"""Adds the steps of a tool loop, or the turns of a conversation, up to one attempt."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from markscheme.core.messages import Message
from markscheme.core.values import Attempt


def combined(parts: Sequence[Attempt], **facts: Any) -> Attempt:
    """The last part, with the sums of all. A sum is unknown if any part of it is."""

    def total(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if None in values else sum(values)

    evidence = [part.evidence for part in parts if part.evidence is not None]
    whole = {
        **{name: total(name) for name in ("latency_ms", "tokens", "cost")},
        "evidence": list({item["id"]: item for items in evidence for item in items}.values()) if evidence else None,
        "final_state": next((part.final_state for part in reversed(parts) if part.final_state is not None), None),
        "trace_is_derived": any(part.trace_is_derived for part in parts) or None,
        "completeness": "partial" if any(part.completeness == "partial" for part in parts) else "complete",
    }
    return dataclasses.replace(parts[-1], **whole | facts)


def last_user_turn(messages: Sequence[Message]) -> int:
    """Its position, or -1. What comes before it in a case's input is history, not this attempt's doing."""
    return max((position for position, message in enumerate(messages) if message.role == "user"), default=-1)
