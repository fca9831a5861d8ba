"""Users' text for reading: as it is, and formatted where it is Markdown or JSON, with its differences marked."""

import html
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup, escape

from markscheme.core.jsontext import EXACTING, loads
from markscheme.reports.html.differences import Pieces, differences
from markscheme.reports.html.markdown import markdown_html

Style = Literal["plain", "markdown", "json"]
Links = Mapping[str, Markup]  # the HTML to put in place of each citation marker

_MOST_MARKDOWN = 100_000  # characters; longer text is shown as it is
_FOLD_LINES, _LINE_CHARS = 18, 100


@dataclass(frozen=True)
class ShownText:
    raw: Markup
    formatted: Markup | None
    style: Style
    lines: int
    long: bool  # long enough to be folded
    clipped: bool


@dataclass(frozen=True)
class _Form:
    style: Style
    parts: list[str]  # text and tags in turn, beginning with text
    clipped: bool = False

    @property
    def text(self) -> str:
        return "".join(self.parts[::2])


def show(value: Any, most: int | None = None, links: Links | None = None) -> ShownText:
    """Text, or any JSON value. `most` limits the characters shown."""
    raw, formatted = _forms(value, most)
    return _shown(raw, formatted, [], [], "ins", links or {})


def show_pair(
    before: str, after: str, most: int | None = None, links: Links | None = None
) -> tuple[ShownText, ShownText]:
    """Each with the words marked that the other lacks. `links` are for the second."""
    (old, old_formatted), (new, new_formatted) = _forms(before, most), _forms(after, most)
    raw = formatted = differences(old.text, new.text)
    if old_formatted or new_formatted:
        formatted = differences((old_formatted or old).text, (new_formatted or new).text)
    return (
        _shown(old, old_formatted, raw[0], formatted[0], "del", {}),
        _shown(new, new_formatted, raw[1], formatted[1], "ins", links or {}),
    )


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def indented(text: str) -> str | None:
    """Text that is a JSON object or list, bare or in a code fence, indented and with no `\\u` escapes."""
    body = text.strip()
    if body.startswith("```") and body.endswith("```"):
        body = body[3:-3].removeprefix("json").strip()
    if not body.startswith(("{", "[")):
        return None
    try:
        return pretty(loads(body, EXACTING))
    except ValueError:
        return None


def _forms(value: Any, most: int | None) -> tuple[_Form, _Form | None]:
    if not isinstance(value, str):
        return _clipped("json", pretty(value), most), None
    raw = _clipped("plain", value, most)
    if (as_json := indented(value)) is not None:
        return raw, _clipped("json", as_json, most)
    if len(raw.text) <= _MOST_MARKDOWN and (rendered := markdown_html(raw.text)):
        parts = re.split(r"(<[^>]*>)", rendered)
        parts[::2] = map(html.unescape, parts[::2])
        return raw, _Form("markdown", parts, raw.clipped)
    return raw, None


def _clipped(style: Style, text: str, most: int | None) -> _Form:
    return _Form(style, [text[:most]], most is not None and len(text) > most)


def _shown(
    raw: _Form, formatted: _Form | None, raw_pieces: Pieces, formatted_pieces: Pieces, element: str, links: Links
) -> ShownText:
    # Counted in the form that is longer on the page. An embedded image is long only in the raw text.
    texts = [form.text.split("\n") for form in (raw, formatted) if form and form.style != "markdown"]
    return ShownText(
        raw=_html(raw, raw_pieces, element, links),
        formatted=_html(formatted, formatted_pieces, element, links) if formatted else None,
        style=(formatted or raw).style,
        lines=len(texts[-1]),
        long=any(sum(1 + len(line) // _LINE_CHARS for line in lines) > _FOLD_LINES for lines in texts),
        clipped=raw.clipped or bool(formatted and formatted.clipped),
    )


def _html(form: _Form, pieces: Pieces, element: str, links: Links) -> Markup:
    changed = "".join(("1" if differs else "0") * len(text) for text, differs in pieces)
    markers = re.compile(f"({'|'.join(map(re.escape, sorted(links, key=len, reverse=True)))})") if links else None
    written, at = [], 0
    for number, part in enumerate(form.parts):
        if number % 2:
            written.append(part)
            continue
        for place, text in enumerate(markers.split(part) if markers else [part]):
            if place % 2:
                written.append(links[text])
            elif form.style == "markdown" and text == "\n":  # between two tags, where a mark is not allowed
                written.append(text)
            else:
                written += _marked(text, changed[at : at + len(text)], element)
            at += len(text)
    return Markup("".join(written))


def _marked(text: str, changed: str, element: str) -> Iterator[str]:
    end = 0
    for run in re.finditer("1+", changed):
        yield f"{escape(text[end : run.start()])}<{element}>{escape(text[run.start() : run.end()])}</{element}>"
        end = run.end()
    yield escape(text[end:])
