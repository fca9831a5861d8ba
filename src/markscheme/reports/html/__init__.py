"""A result as one HTML file that needs no other. Its templates and style are the web app's too."""

import base64
import hashlib

from markupsafe import Markup

from markscheme.core.results import Result
from markscheme.core.text import scrub
from markscheme.explain.ranking import Ranking
from markscheme.reports.html.cases import Listing
from markscheme.reports.html.environment import environment, stylesheet
from markscheme.store.database import Database

_MOST_OF_A_KIND = 50
_POLICY = "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'"


def render(db: Database, result: Result, listing: Listing, ranking: Ranking | None = None) -> str:
    style = stylesheet()
    counts = listing.counts(listing.kinds >= 0)
    cases = {kind: listing.read(db, listing.in_order(listing.of_kind(kind))[:_MOST_OF_A_KIND]) for kind in counts}
    page = environment().get_template("report.html")
    return scrub(
        page.render(
            result=result,
            plan=listing.candidate.run.plan,
            baseline_plan=listing.baseline and listing.baseline.run.plan,
            ranking=ranking,
            counts=counts,
            cases=cases,
            style=Markup(style),
            policy=_POLICY.format(_hash(style)),
        )
    )


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
