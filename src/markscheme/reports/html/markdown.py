"""Users' Markdown as HTML that runs nothing and loads nothing."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from markupsafe import escape

from markscheme.core.text import CJK, shorten

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Most answers have none of this, and are not parsed at all.
_SYNTAX = re.compile(r"[*`|]|~~|\]\(|<https?:|(?<![^\W_])_|^ *(?:[#>]|[-+] |\d+[.)] |---|===)", re.MULTILINE)
_EMBEDDED_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]+")
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# CommonMark leaves `**注意：**正文` unformatted, since it expects a space after the punctuation. Chinese has none.
_BOLD = re.compile(r"\*\*([^*\s](?:[^*]*[^*\s])?)\*\*")
_HAS_CJK = re.compile(f"[{CJK}]")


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
    address, alt = str(tokens[index].attrs["src"]), escape(tokens[index].content)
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
