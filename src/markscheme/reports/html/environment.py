"""The template environment that the one-file report and the web app share."""

import re
from datetime import datetime
from importlib import resources

import jinja2
from markupsafe import Markup, escape

from markscheme.core import figures
from markscheme.core.jsontext import as_text
from markscheme.core.plan import Plan
from markscheme.core.text import counted, listed, shorten
from markscheme.reports import case_view, tables
from markscheme.reports.html import plots, reading
from markscheme.reports.html.differences import differences
from markscheme.reports.html.reading import pretty
from markscheme.reports.view import TO_BLAME

_TONES = {
    "good": ("ok", "pass", "passing", "newly passing", "supported"),
    "bad": ("regressed", "fail", "failing", "newly failing", "worse", "less preferred", "red line", "unsupported"),
    "warning": ("inconclusive", "pending", "unknown", "unfinished", "stopped", "stopped early", "not comparable"),
}


def environment(*packages: str) -> jinja2.Environment:
    """`packages` have further templates, which can use these. Everything written into a page is escaped."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, __package__)])
    made = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    helpers = (figures.figure, figures.percent, figures.p_value, figures.dollars, counted, listed, shorten, as_text)
    readers = (
        reading.show,
        reading.show_pair,
        reading.indented,
        reading.turns_of,
        reading.turns_around,
        reading.call_number,
        reading.diff_lines,
        reading.is_embedded_image,
    )
    made.globals.update({helper.__name__: helper for helper in (*helpers, *readers, differences, settings_changed)})
    made.globals.update(tables=tables, plots=plots, TO_BLAME=TO_BLAME, MOST_CHARS=case_view.MOST_CHARS)
    made.globals.update(MOST_PASSAGES=case_view.MOST_PASSAGES)
    made.filters.update(sentence=sentence, tone=tone, moment=moment, pretty=pretty, thousands="{:,}".format)
    made.filters.update(calls_line=case_view.calls_line, changed_files=case_view.changed_files)
    return made


def stylesheet() -> str:
    return resources.files(__package__).joinpath("style.css").read_text("utf-8")


def sentence(text: str) -> Markup:
    """Our own sentences put names and commands in backticks."""
    pieces = re.split(r"`([^`\n]+)`", text)
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else escape(p) for n, p in enumerate(pieces))


def tone(word: str | None) -> str:
    return next((name for name, words in _TONES.items() if word in words), "plain")


def moment(stamp: str) -> Markup:
    """In UTC. The web app's script turns it into the reader's own time."""
    at = datetime.fromisoformat(stamp)
    return Markup('<time datetime="{}">{}</time>').format(at.isoformat(timespec="seconds"), f"{at:%Y-%m-%d %H:%M} UTC")


def settings_changed(baseline: Plan, candidate: Plan) -> dict[str, tuple[str, str]]:
    """The prompts and other settings in which two variants differ. One that a side lacks is empty there."""
    old = baseline.variant
    new = candidate.variant
    keys = sorted({**old, **new}, key=lambda key: key not in ("system", "prompt"))
    return {key: (pretty(old.get(key, "")), pretty(new.get(key, ""))) for key in keys if old.get(key) != new.get(key)}
