"""Users' text for reading: as it is, formatted where it is Markdown or JSON, and as conversations.

Nothing of it runs or loads anything.
"""

import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from markupsafe import Markup, escape

from markscheme.core.jsontext import EXACTING, loads
from markscheme.core.media import input_messages, media_in
from markscheme.core.messages import Message, ToolCall, is_chat, parts_in
from markscheme.core.text import CJK, from_difference, shorten
from markscheme.core.traces import InvalidTrace, read_trace
from markscheme.core.traces.tool_calls import answered_calls
from markscheme.reports.html.differences import Pieces, differences

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

Style = Literal["plain", "markdown", "json"]
Links = Mapping[str, Markup]  # the HTML to put in place of each citation marker

# Most answers have none of this, and are not parsed at all.
_SYNTAX = re.compile(r"[*`|]|~~|\]\(|<https?:|(?<![^\W_])_|^ *(?:[#>]|[-+] |\d+[.)] |---|===)", re.MULTILINE)
_EMBEDDED_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]+")
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# CommonMark leaves `**注意：**正文` unformatted, since it expects a space after the punctuation. Chinese has none.
_BOLD = re.compile(r"\*\*([^*\s](?:[^*]*[^*\s])?)\*\*")
_HAS_CJK = re.compile(f"[{CJK}]")
_MOST_MARKDOWN = 100_000  # characters; longer text is shown as it is
_FOLD_LINES = 18
_LINE_CHARS = 100
_CONTEXT = re.compile(r"(?:\n.{0,80}){1,3}\Z|.{0,120}\Z")  # what a folded text shows before its first difference
_MOST_TURNS = 60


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
    raw = _clipped("plain" if isinstance(value, str) else "json", pretty(value), most)
    formatted = _formatted(raw, indented(value), most) if isinstance(value, str) else None
    return _shown(raw, formatted, [], [], "ins", links or {})


def show_pair(
    before: str, after: str, most: int | None = None, links: Links | None = None
) -> tuple[ShownText, ShownText]:
    """Each opens at the first difference, and has the words marked that the other lacks. `links` are for the second."""
    old_json = indented(before)
    new_json = indented(after)
    if most:
        before, after = from_difference(before, after, most)
        if old_json and new_json:
            old_json, new_json = from_difference(old_json, new_json, most)
    old = _clipped("plain", before, most)
    new = _clipped("plain", after, most)
    old_formatted = _formatted(old, old_json, most)
    new_formatted = _formatted(new, new_json, most)
    raw = formatted = differences(old.text, new.text)
    if old_formatted or new_formatted:
        formatted = differences((old_formatted or old).text, (new_formatted or new).text)
    return (
        _shown(old, old_formatted, raw[0], formatted[0], "del", {}, _shared(raw), _shared(formatted)),
        _shown(new, new_formatted, raw[1], formatted[1], "ins", links or {}, _shared(raw), _shared(formatted)),
    )


def _shared(sides: tuple[Pieces, Pieces]) -> int:
    """How many characters a folded text leaves out, so that its first difference is in view."""
    if sides[0] == sides[1] or not all(sides) or any(pieces[0][1] for pieces in sides):
        return 0
    head = min((pieces[0][0] for pieces in sides), key=len)
    context = _CONTEXT.search(head, max(0, len(head) - 250))
    return context.start() if context and (len(head) > 250 or head.count("\n") > 6) else 0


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


def _formatted(raw: _Form, as_json: str | None, most: int | None) -> _Form | None:
    if as_json is not None:
        return _clipped("json", as_json, most)
    rendered = markdown_html(raw.text) if len(raw.text) <= _MOST_MARKDOWN else None
    if not rendered:
        return None
    parts = re.split(r"(<[^>]*>)", rendered)
    parts[::2] = map(html.unescape, parts[::2])
    return _Form("markdown", parts, raw.clipped)


def _clipped(style: Style, text: str, most: int | None) -> _Form:
    return _Form(style, [text[:most]], most is not None and len(text) > most)


def _shown(
    raw: _Form,
    formatted: _Form | None,
    raw_pieces: Pieces,
    formatted_pieces: Pieces,
    element: str,
    links: Links,
    raw_shared: int = 0,
    formatted_shared: int = 0,
) -> ShownText:
    # Counted in the form that is longer on the page. An embedded image is long only in the raw text.
    texts = [form.text.split("\n") for form in (raw, formatted) if form and form.style != "markdown"]
    return ShownText(
        raw=_html(_with_shared(raw, raw_shared), raw_pieces, element, links),
        formatted=_html(_with_shared(formatted, formatted_shared), formatted_pieces, element, links)
        if formatted
        else None,
        style=(formatted or raw).style,
        lines=len(texts[0]),
        long=any(sum(1 + len(line) // _LINE_CHARS for line in lines) > _FOLD_LINES for lines in texts),
        clipped=raw.clipped or bool(formatted and formatted.clipped),
    )


def _with_shared(form: _Form, count: int) -> _Form:
    if not count or form.style == "markdown":
        return form
    return replace(
        form, parts=["", '<span class="shared"><span>', form.text[:count], "</span></span>", form.text[count:]]
    )


def _html(form: _Form, pieces: Pieces, element: str, links: Links) -> Markup:
    changed = "".join(("1" if differs else "0") * len(text) for text, differs in pieces)
    markers = re.compile(f"({'|'.join(map(re.escape, sorted(links, key=len, reverse=True)))})") if links else None
    written = []
    at = 0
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


def markdown_html(text: str) -> str | None:
    """None for text with no formatting. Every `<` in the result begins a tag of ours."""
    if not _SYNTAX.search(text):
        return None
    html: str = _parser().render(text)
    return html if re.search(r"<(?!/?p>|br)", html) else None


def is_embedded_image(address: str) -> bool:
    """Whether the address holds the image itself, in a format that cannot hold a script."""
    return bool(_EMBEDDED_IMAGE.fullmatch(address))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable("reference")  # it would hide lines such as `[1]: handbook.md`
    for name, rule in {"image": _image, "link_open": _link, "text": _text}.items():
        parser.add_render_rule(name, rule)
    # An answer's headings are not the page's, and the content policy allows no `style` on a table's cells.
    fixed = {"heading_open": '<p class="heading">', "heading_close": "</p>\n", "th_open": "<th>", "td_open": "<td>"}
    for name, tag in fixed.items():
        parser.add_render_rule(name, lambda *_, tag=tag: tag)
    return parser


def _image(renderer: Any, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    address = str(tokens[index].attrs["src"])
    alt = escape(tokens[index].content)
    if is_embedded_image(address):
        return f'<img src="{escape(address)}" alt="{alt}">'
    return f'<span class="absent">[Image, not loaded: {alt} {escape(shorten(address, 200))}]</span>'


def _link(renderer: Any, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    address = str(tokens[index].attrs["href"])
    target = f' href="{escape(address)}" rel="noreferrer"' if _LINK.match(address) else ""
    return f'<a{target} title="{escape(address)}">'


def _text(renderer: Any, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    text = str(escape(tokens[index].content))
    return _BOLD.sub(r"<strong>\1</strong>", text) if _HAS_CJK.search(text) else text


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    images: list[str]  # addresses, which may hold the image itself
    files: list[str]  # their names
    calls: list[tuple[int, ToolCall]]  # each with its number among the conversation's calls, from 1
    result_of: str | None  # for a tool's result, the tool's name, or "" if that is not known


def messages_of(value: Any, trace: bool = False) -> list[Message] | None:
    """None for a value that is not a conversation. A `trace` may have any shape that the graders read."""
    if trace and not media_in(value):  # that reader keeps no images
        with suppress(InvalidTrace):
            return read_trace(value)
    try:
        return input_messages(value) if is_chat(value) or media_in(value) else None
    except ValueError:
        return None


def turns_of(value: Any, trace: bool = False) -> list[Turn]:
    return turns_in(messages_of(value, trace) or [])


def turns_in(messages: Sequence[Message]) -> list[Turn]:
    turns = []
    answered = answered_calls(messages)
    count = 0
    for position, message in enumerate(messages):
        result_of = None
        if message.role == "tool":
            call = answered.get(position)
            result_of = call.name if call else ""
        calls = list(enumerate(message.tool_calls, count + 1))
        turns.append(Turn(message.role, message.text, _images(message), _files(message), calls, result_of))
        count += len(calls)
    return turns


def call_number(turns: Sequence[Turn], call: ToolCall | None, step: int) -> int:
    """The number of the call that differs at this step. Calls of one message may be listed in any order."""
    calls = [item for turn in turns for item in turn.calls]
    if call is None:
        return len(calls) + 1
    same = [number for number, other in calls if (other.name, other.arguments) == (call.name, call.arguments)]
    return min(same, key=lambda number: abs(number - step), default=step)


def turns_around(turns: Sequence[Turn], number: int | None) -> tuple[int, int]:
    """The start and end of the part of a long conversation that has the call with this number."""
    at = 0
    if number:
        at = next((at for at, turn in enumerate(turns) if number in dict(turn.calls)), len(turns))
    start = max(0, at + 10 - _MOST_TURNS)
    return start, min(len(turns), start + _MOST_TURNS)


def diff_lines(lines: Sequence[str]) -> list[tuple[str, Pieces]]:
    """Each line's sign and its text. Where one line replaces one other, the words that differ are marked."""
    signs = ["" if line.startswith(("--- ", "+++ ")) else line[:1] for line in lines]
    texts: list[Pieces] = [[(line, False)] for line in lines]
    for match in re.finditer(r"(?<!-)-\+(?!\+)", "".join(sign or " " for sign in signs)):
        at = match.start()
        old, new = differences(lines[at][1:], lines[at + 1][1:])
        texts[at] = [("-", False), *old]
        texts[at + 1] = [("+", False), *new]
    return list(zip(signs, texts, strict=True))


def _parts(message: Message, kind: str) -> list[Any]:
    return [part[kind] for part in parts_in((message.original or {}).get("content")) if part.get(kind)]


def _files(message: Message) -> list[str]:
    return [str(part.get("filename", "") if isinstance(part, dict) else "") for part in _parts(message, "file")]


def _images(message: Message) -> list[str]:
    return [str(part.get("url") if isinstance(part, dict) else part) for part in _parts(message, "image_url")]
