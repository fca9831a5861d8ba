"""A result as one HTML file that needs no other. Its templates and style are the web app's too."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from markscheme.core.results import CaseKind
from markscheme.core.text import scrub
from markscheme.reports.case_view import KINDS, KINDS_ALONE, LOST, CaseView
from markscheme.reports.html.environment import environment, stylesheet
from markscheme.reports.view import PAGE, CaseSource, Report, view_of

_MOST_OF_A_KIND = 50
_POLICY = "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'"


@dataclass(frozen=True)
class _CaseGroup:
    title: str
    total: int
    cases: list[CaseView]


def render(*reports: Report) -> str:
    """Each report is of one eval."""
    style = stylesheet()
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = environment().get_template("report.html")
    return scrub(
        page.render(
            reports=[(report, view_of(report.result, PAGE)) for report in reports],
            groups_of=_groups,
            style=Markup(style),
            policy=_POLICY.format(style_hash),
        )
    )


def _groups(source: CaseSource) -> Iterator[_CaseGroup]:
    """The losses are one group, so that those which the verdict rests on come first."""
    groups: dict[str, tuple[CaseKind, ...]] = {kind: (kind,) for kind in KINDS_ALONE}
    if len(source.runs) > 1:
        groups = {"got worse": LOST} | {kind: (kind,) for kind in KINDS if kind not in LOST}
    for title, kinds in groups.items():
        total = len(source.ids(kinds))
        if total:
            yield _CaseGroup(title, total, list(source.views(kinds, _MOST_OF_A_KIND * len(kinds))))
