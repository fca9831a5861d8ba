"""Small helpers for English and Chinese text."""

import re
import unicodedata

# Scripts written without spaces between words: kana and Han.
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_WORD = rf"(?=\w)[{CJK}]|[^\W{CJK}]+(?:(?:['’-]|(?<=\d)[.,](?=\d))[^\W{CJK}]+)*"


def scrub(text: str) -> str:
    """Replace NUL and lone surrogates, which databases and UTF-8 cannot hold."""
    return _UNSTORABLE.sub("\ufffd", text)


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return _SURROGATE.sub("\ufffd", text)


def normalized(text: str, ignore_case: bool = False) -> str:
    """The form in which text is compared: one line ending, and accents composed (NFC). `x²` and `x2` still differ."""
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    return unicodedata.normalize("NFC", text.casefold()) if ignore_case else text


def count_words(text: str) -> int:
    """Words as a word processor counts them: each Chinese character is one."""
    import regex  # `re` would end a word at a combining accent or a Hindi vowel sign

    return sum(1 for _ in regex.finditer(_WORD, text))


def shorten(text: str, width: int = 120) -> str:
    """One line of at most `width` characters."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def clipped(text: str, most: int = 2000) -> str:
    return text if len(text) <= most else text[:most] + "…"


def from_difference(before: str, after: str, width: int) -> tuple[str, str]:
    """Both texts without a shared beginning that would push their first difference out of `width` characters."""
    if before == after or max(len(before), len(after)) <= width:
        return before, after
    differing = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    shared = next(differing, min(len(before), len(after)))
    if shared <= width // 2:
        return before, after
    start = shared - min(width // 4, 120)
    return "…" + before[start:], "…" + after[start:]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
