"""One case, with all that a run holds about it, and one model call."""

from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pydantic import Field

from markscheme.api.comparisons.case_listing import CaseListing
from markscheme.core.errors import NotComparable, NotFound
from markscheme.core.plan import Run
from markscheme.core.results import Value
from markscheme.core.traces import InvalidTrace, read_side
from markscheme.core.values import Attempt, Graded, Judgment, Record
from markscheme.graders.claims import find_markers
from markscheme.jobs.suite_history import Revision, history_in
from markscheme.labels.review import Questions, ReviewQuestion
from markscheme.reports.case_view import CaseSide, CaseView, ShownVerdict, sample_name, sample_verdict
from markscheme.reports.html.reading import turns_in
from markscheme.store.calls import StoredCall, calls_under
from markscheme.store.database import Database
from markscheme.store.records import record_of, records_of
from markscheme.store.revisions import bodies
from markscheme.web.comparison_pages import CaseFilters, list_address
from markscheme.web.dependencies import Back, Baseline, View
from markscheme.web.responses import render_page, url

pages = APIRouter()
api = APIRouter()


SAMPLES_PER_PAGE = 10


class Cited(Value):
    id: str
    evidence: int | None = Field(description="Its place in the attempt's evidence, from 0. None if it is not there.")


class CitationSpan(Value):
    """A marker in the answer, by its place in characters."""

    start: int
    end: int
    cites: list[Cited]


class GraderResult(Value):
    """One grader's judgments of one attempt."""

    grader: str
    question: str
    labels: list[str] = Field(description="What a person may decide. Empty for a check.")
    judgment: Judgment = Field(description="The one that counts.")
    history: list[Judgment] = Field(description="Every judgment, oldest first, and then each reviewer's label.")
    calls: list[StoredCall] = Field(description="Each request to the judge, exactly as sent, with its reply.")


class Sample(Value):
    attempt: Attempt
    verdict: ShownVerdict
    view: CaseView = Field(description="It beside the sample of the baseline's that shows the change.")
    citations: list[CitationSpan]
    markings: list[GraderResult]
    calls: list[StoredCall] = Field(description="The request that gave the answer, where a model did.")


class SampleVerdict(Value):
    sample: int
    name: str
    verdict: ShownVerdict
    retry: bool = Field(description="A resample, drawn to confirm a drop. It does not count in the case's verdict.")


class CaseDetail(Value):
    run: str
    variant: str
    case: dict[str, Any]
    revision: str
    verdict: ShownVerdict
    passes: int
    needed: int
    all_samples: list[SampleVerdict]
    chosen: int | None = Field(description="The sample that was asked for, or else the one that reports show.")
    samples: list[Sample] = Field(description="The chosen sample, among up to ten of its neighbours.")
    baseline: CaseSide | None
    revisions: dict[str, list[Revision]] = Field(description="Each wording that each grader has had, oldest first.")


@pages.get("/runs/{run:path}/case")
def case_page(
    view: View,
    run: str,
    id: str,
    filters: CaseFilters,
    back: Back,
    baseline: Baseline = None,
    sample: int | None = None,
) -> HTMLResponse:
    """The filters are those of the list that the case was opened from."""
    found, against = view.pair(run, baseline)

    def link(**changes: Any) -> str:
        query = {"id": id, "baseline": against and against.id, "sample": sample, **filters, "back": back}
        return url(f"/runs/{found.id}/case", **query | changes)

    return render_page(
        view,
        "case.html",
        detail=get_case(view, found.id, id, against.id if against else None, sample),
        baseline=against,
        link=link,
        call_link=lambda key: url("/call", key=key, back=link()),
        back=back,
        list_address=list_address(found, against, filters) + "#cases",
        citation_links=_citation_links,
    )


@pages.get("/call")
def call_page(view: View, key: str, back: Back) -> HTMLResponse:
    """Every try of one request to a model."""
    tries = calls_under(view.db, key) if key.isprintable() else []
    if not tries:
        raise NotFound("This call is not in the store. Baseline files hold no requests, and `prune` removes old ones.")
    try:
        turns = turns_in(read_side(tries[-1].request, "user"))
    except InvalidTrace:
        turns = []
    return render_page(view, "call.html", tries=tries, turns=turns, back=back)


@api.get("/runs/{run:path}/case")
def get_case(view: View, run: str, id: str, baseline: Baseline = None, sample: int | None = None) -> CaseDetail:
    """One case: its samples, judgments, model calls and history."""
    db = view.db
    found, against = view.pair(run, baseline)
    record = record_of(db, found, id)
    plan = found.plan
    try:
        listing = view.listing(found, against)
    except NotComparable:  # the answers can still be read side by side
        listing = CaseListing(db, found, against, None)
    (row,) = listing.table.rows_of([id]).tolist()
    earlier = records_of(db, against, [id]) if against else []
    before = next((item for item in earlier if item.case.input == record.case.input), None)
    whole = listing.view(row, before, record)

    every = [*record.attempts, *listing.resamples(found, record)]
    numbers = [graded.attempt.sample for graded in every]
    if sample is None:
        sample = whole.candidate.sample
    elif sample not in numbers:
        raise NotFound(f"The run {found.id} has no sample {sample} of `{id}`.")
    first = numbers.index(sample) // SAMPLES_PER_PAGE * SAMPLES_PER_PAGE if sample else 0
    verdicts = [
        SampleVerdict(
            sample=number,
            name=sample_name(number, plan.samples.n),
            verdict=sample_verdict(record, graded, plan),
            retry=number > plan.samples.n,
        )
        for number, graded in zip(numbers, every, strict=True)
    ]
    questions = Questions(db, found)
    patterns = _citation_patterns(db, found, record)
    samples = [
        Sample(
            attempt=graded.attempt,
            verdict=sample_verdict(record, graded, plan),
            view=listing.view(row, before, record, graded),
            citations=list(_citations(graded.attempt, patterns)),
            markings=[_grader_result(db, question) for question in _asked(questions, record, graded)],
            calls=calls_under(db, graded.attempt.call) if graded.attempt.call else [],
        )
        for graded in every[first : first + SAMPLES_PER_PAGE]
    ]
    return CaseDetail(
        run=found.id,
        variant=found.variant,
        case=record.case.to_json(),
        revision=record.revision,
        verdict=whole.candidate.verdict,
        passes=whole.candidate.passes,
        needed=plan.samples.needed,
        all_samples=verdicts,
        chosen=sample,
        samples=samples,
        baseline=whole.baseline,
        revisions={
            name: history_in(db, found.eval, name, id if name in record.case.graders else None)
            for name in (*plan.graders, *record.case.graders)
        },
    )


def _asked(questions: Questions, record: Record, graded: Graded) -> list[ReviewQuestion]:
    whole = questions.whole(record, graded)
    return [whole, *questions.of(record, graded)] if whole.person else questions.of(record, graded)


def _grader_result(db: Database, question: ReviewQuestion) -> GraderResult:
    history = [item for item in question.graded.history if item.grader == question.name]
    # Citation support makes a call for each claim.
    details = [detail for item in history for detail in (item.detail, *item.detail.get("claims", ()))]
    keys = dict.fromkeys(detail["call"] for detail in details if "call" in detail)
    return GraderResult(
        grader=question.name,
        question=question.grader.question(question.name),
        labels=question.grader.labels(question.name),
        judgment=question.person or question.machine,
        history=history,
        calls=[call for key in keys for call in calls_under(db, key)],
    )


def _citation_patterns(db: Database, run: Run, record: Record) -> list[str | None]:
    definitions = [*bodies(db, run.plan.graders.values()).values(), *record.case.graders.values()]
    return [definition.get("pattern") for definition in definitions if "citations" in definition]


def _citations(attempt: Attempt, patterns: list[str | None]) -> Iterator[CitationSpan]:
    """With neither evidence nor a citation grader, `[1]` in an answer is only text."""
    if not patterns and not attempt.evidence:
        return
    evidence = attempt.evidence or []
    places: dict[tuple[str, str | None], int] = {}
    for place, item in enumerate(evidence):
        for doc in (None, item.get("doc")):
            places.setdefault((item["id"], doc), place)
    known = {item["id"] for item in evidence}
    for marker in find_markers(attempt.answer, known, next(filter(None, patterns), None)):
        cites = [Cited(id=item.id, evidence=places.get((item.id, item.doc))) for item in marker.citations]
        yield CitationSpan(start=marker.start, end=marker.end, cites=cites)


def _citation_links(sample: Sample) -> dict[str, Markup]:
    """For each marker's text, the HTML that links it to its evidence."""
    links = {}
    for marker in sample.citations:
        text = sample.attempt.answer[marker.start : marker.end]
        if len(marker.cites) == 1 and marker.cites[0].evidence is not None:
            links[text] = _link(sample, marker.cites[0], text)
            continue
        html = Markup()
        rest = text
        for cited in marker.cites:
            if cited.id in rest:
                before, _, rest = rest.partition(cited.id)
                html += before + _link(sample, cited, cited.id)
        links[text] = html + rest
    return links


def _link(sample: Sample, cited: Cited, text: str) -> Markup:
    if cited.evidence is None:
        return Markup('<span class="cite missing" title="Not in the evidence">{}</span>').format(text)
    return Markup('<a class="cite" href="#evidence-{}-{}">{}</a>').format(sample.attempt.sample, cited.evidence, text)
