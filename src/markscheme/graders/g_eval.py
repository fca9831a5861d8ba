"""G-Eval: a score weighted by the probabilities of the tokens that the judge could have written for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from markscheme.graders.reply import Label, Unreadable
from markscheme.graders.scales import Scale

Token = dict[str, Any]


@dataclass(frozen=True)
class Weighted:
    score: float
    distribution: dict[str, float]  # over the scale's labels; it sums to 1
    discarded: float  # the probability of every token that is no label of this scale


class _Unweighable(Unreadable):
    problem = "unusable_logprobs"


def by_logprobs(reply: str, offset: int, tokens: Sequence[Token], scale: Scale) -> Weighted:
    """`offset` is where the score's label begins in `reply`."""
    try:
        token, lead = _token_at(reply, offset, tokens)
        offered = list(token.get("top_logprobs") or [])
        if all(item["token"] != token["token"] for item in offered):
            offered.append(token)
        mass: dict[Label, float] = {}
        for item in offered:
            label = _label_begun(item["token"].removeprefix(lead), scale)
            if label is not None:
                mass[label] = mass.get(label, 0.0) + math.exp(min(item["logprob"], 0.0))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _Unweighable("its token probabilities do not line up with its text") from None
    if not sum(mass.values()) > 0:
        raise _Unweighable("its token probabilities give no weight to any score")
    return _weighted(mass, scale, discarded=max(0.0, 1 - sum(mass.values())))


def by_samples(labels: Sequence[Label], scale: Scale) -> Weighted:
    return _weighted({label: labels.count(label) for label in labels}, scale, discarded=0.0)


def _weighted(mass: dict[Label, float], scale: Scale, discarded: float) -> Weighted:
    total = sum(mass.values())
    score = sum(scale.values[label] * weight for label, weight in mass.items()) / total
    return Weighted(score, {str(label): mass[label] / total for label in scale.values if label in mass}, discarded)


def _token_at(reply: str, offset: int, tokens: Sequence[Token]) -> tuple[Token, str]:
    """The token that holds the label's first byte, and that token's text before the label.

    Bytes, because a Chinese character may be split over tokens. The tokens may also cover reasoning that
    the server took out of the reply, or lose a split character, and then the label is found from the end.
    """
    pieces = [bytes(token["bytes"]) if token.get("bytes") else token["token"].encode() for token in tokens]
    stream = b"".join(pieces)
    whole = reply.encode()
    tail = reply[offset:].rstrip().encode()
    begins = stream.rfind(whole)
    if begins >= 0:
        position = begins + len(reply[:offset].encode())
    elif (position := stream.rfind(tail)) < 0:
        raise ValueError
    for token, piece, end in zip(tokens, pieces, accumulate(map(len, pieces)), strict=True):
        if end > position:
            return token, piece[: position - (end - len(piece))].decode(errors="ignore")
    raise ValueError


def _label_begun(token: str, scale: Scale) -> Label | None:
    text = token.strip(" \t\r\n\"':,.}").lower()
    matches = [label for label in scale.values if text and str(label).startswith(text)]
    return matches[0] if len(matches) == 1 else None
