"""A run's cases, filtered, a page at a time."""

import numpy as np
from pydantic import Field

from markscheme.core.results import CaseKind, Value
from markscheme.core.text import scrub
from markscheme.reports.case_view import CaseView
from markscheme.web.text_search import matching
from markscheme.web.views.project_view import ProjectView

PER_PAGE = 20


class CaseList(Value):
    cases: list[CaseView] = Field(description="Worst first.")
    counts: dict[CaseKind, int] = Field(description="Of the cases that pass every filter but `kind`.")
    total: int
    page: int
    more: bool
    tags: list[str]
    graders: list[str]


def case_list(
    view: ProjectView,
    run: str,
    baseline: str | None,
    *,
    kind: CaseKind | None = None,
    tag: str | None = None,
    grader: str | None = None,
    text: str | None = None,
    page: int = 1,
) -> CaseList:
    listing = view.listing(*view.pair(run, baseline))
    chosen = np.ones(len(listing.table), bool)
    if tag:
        chosen &= listing.tagged(tag)
    if grader:
        chosen &= listing.marked_down(grader)
    if text and text.strip():
        chosen &= matching(view.db, listing, scrub(text.strip()))
    rows = listing.in_order(chosen & listing.of_kinds([kind]) if kind else chosen)
    return CaseList(
        cases=listing.read(rows[(page - 1) * PER_PAGE : page * PER_PAGE]),
        counts=listing.counts(chosen),
        total=len(rows),
        page=page,
        more=len(rows) > page * PER_PAGE,
        tags=sorted(listing.table.tags),
        graders=listing.graders,
    )
