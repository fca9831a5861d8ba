"""Users' feedback in a log: thumbs, booleans and scores, with their comments."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from markscheme.core.traces.parts import as_list, as_mapping, first, snake_case

_GOOD = "good up thumbs_up thumb_up thumbsup like liked upvote positive pass passed yes true helpful correct satisfied"
_BAD = "bad down thumbs_down thumb_down thumbsdown dislike disliked downvote negative fail failed no false unhelpful"
_WORDS = {
    **dict.fromkeys([*_GOOD.split(), "👍", "好", "好评", "赞", "点赞", "满意", "有用", "有帮助", "正确"], True),
    **dict.fromkeys([*_BAD.split(), "not_helpful", "incorrect", "wrong", "unsatisfied", "dissatisfied"], False),
    **dict.fromkeys(["👎", "差", "差评", "踩", "点踩", "不好", "不满意", "没用", "没有帮助", "错误"], False),
}
# Of a score with another name, such as `toxicity` or `latency`, nothing says which end is good.
_HIGH_IS_GOOD = re.compile(
    r"(?:(?:user|human|customer|overall|is|was|answer|response)_)*"
    r"(?:feedback|thumbs?(?:_?up)?|rating|stars?|score|vote|liked?|helpful(?:ness)?|satisfaction|csat|correct(?:ness)?"
    r"|quality|accuracy|反馈|评价|评分)(?:_(?:score|value|rating|type))?"
)
_HIGH_IS_BAD = re.compile(r"(?:(?:user|is)_)?(?:thumbs?_?down|disliked?)")
COMMENT_KEYS = ("comment", "comments", "feedback_comment", "feedback_text", "feedback_reason", "user_comment", "备注")
_VALUE_KEYS = ("stringValue", "string_value", "score", "value", "avg", "rating", "thumbs", "label", "type", "vote")
# The highest score, the highest that fails, and the lowest that passes. Those between give no label.
_SCALES = ((1, 0.49, 0.51), (5, 2, 4), (10, 4, 7), (100, 40, 70))


@dataclass(frozen=True)
class Feedback:
    name: str
    value: bool | float | None  # True is good; a number's scale is known only from the whole log
    comment: str = ""


@lru_cache(4096)
def names_feedback(key: str) -> bool:
    name = snake_case(key)
    return bool(_HIGH_IS_GOOD.fullmatch(name) or _HIGH_IS_BAD.fullmatch(name))


def read_feedback(name: str, written: Any) -> Iterator[Feedback]:
    """From a word, a number, or a mapping of one with a comment. Gives nothing for what it cannot read."""
    for item in as_list(written):
        if not isinstance(item, dict):
            value = _value(name, item)
            if value is not None:
                yield Feedback(name, value)
            elif isinstance(item, str) and " " in item.strip() and names_feedback(name):
                yield Feedback(name, None, item.strip())
            continue
        source = item.get("source") or as_mapping(item.get("feedback_source")).get("type")
        own_name = str(first(item, "name", "key") or name)
        if source in ("EVAL", "model", "auto_eval"):  # a judge's score is no person's label
            continue
        # LangSmith counts the words that were given, and gives the mean of the scores.
        given = [item.get(key) for key in _VALUE_KEYS] + sorted(as_mapping(item.get("values")), key=_is_good)
        values = [_value(own_name, one) for one in given]
        values += [_value(key, one) for key, one in item.items() if names_feedback(key)]
        value = next((one for one in values if one is not None), None)
        comment = comment_in(first(item, *COMMENT_KEYS, "text", "reason"))
        if value is not None or (comment and (names_feedback(own_name) or not any(given))):
            yield Feedback(own_name, value, comment)


def comment_in(written: Any) -> str:
    return "\n".join(text.strip() for text in as_list(written) if isinstance(text, str) and text.strip())


def is_score_record(record: dict[str, Any]) -> bool:
    """A line of Langfuse's scores or LangSmith's feedback, which names the trace that it is about."""
    has_score = record.keys() >= {"name", "value"} or record.keys() >= {"key", "score"}
    return has_score and bool(first(record, "traceId", "trace_id", "run_id")) and "input" not in record


def _is_good(word: str) -> bool:
    return _WORDS.get(snake_case(word), True)


def _value(name: str, written: Any) -> bool | float | None:
    if isinstance(written, str):
        word = snake_case(re.sub("[\ufe0f\U0001f3fb-\U0001f3ff]", "", written.strip()))
        if word in _WORDS and word not in ("yes", "no", "true", "false"):
            return _WORDS[word] if names_feedback(name) or "thumb" in word else None
        written = _WORDS.get(word, float(written) if re.fullmatch(r"[+-]?\d{1,3}(?:\.\d+)?", written) else None)
    if not isinstance(written, bool | int | float) or not names_feedback(name) or abs(written) > 100:
        return None
    if _HIGH_IS_BAD.fullmatch(snake_case(name)):
        return False if written else None
    return written if isinstance(written, bool) else float(written)


class Scales:
    """Reads each score on the smallest usual scale that holds every score of that name in the log."""

    def __init__(self) -> None:
        self._ranges: dict[str, tuple[float, float]] = {}

    def note(self, given: Iterable[Feedback]) -> None:
        for feedback in given:
            if isinstance(feedback.value, float):
                low, high = self._ranges.get(feedback.name, (math.inf, -math.inf))
                self._ranges[feedback.name] = min(low, feedback.value), max(high, feedback.value)

    def verdict(self, given: Iterable[Feedback]) -> str | None:
        """`fail` if any of it is bad, else `pass` if any is good."""
        good = {self._is_good(feedback) for feedback in given}
        return "fail" if False in good else "pass" if True in good else None

    def described(self) -> list[str]:
        sentences = []
        for name, (low, _) in sorted(self._ranges.items()):
            bounds = self._bounds(name)
            if bounds is None:
                sentences.append(f"`{name}` is always 1, which may be the best or the worst, so it gave no label.")
            elif low < 0:
                sentences.append(f"`{name}` was read as fail below 0, and pass above 0.")
            elif bounds[1] < 1:
                sentences.append(f"`{name}` was read as fail below 0.5, and pass above 0.5.")
            else:
                sentences.append(f"`{name}` was read as fail up to {bounds[0]:g}, and pass from {bounds[1]:g}.")
        return sentences

    def _is_good(self, feedback: Feedback) -> bool | None:
        if not isinstance(feedback.value, float):
            return feedback.value
        bounds = self._bounds(feedback.name)
        if bounds is None or bounds[0] < feedback.value < bounds[1]:
            return None
        return feedback.value >= bounds[1]

    def _bounds(self, name: str) -> tuple[float, float] | None:
        low, high = self._ranges[name]
        if low < 0:
            return -1e-9, 1e-9
        if "star" in name.lower():
            high = max(high, 5)
        elif low == high == 1 and re.search("rating|评分", name.lower()):
            return None
        return next((fails, passes) for top, fails, passes in _SCALES if high <= top)
