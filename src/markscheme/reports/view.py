"""The one view of a result: what is shown of it, and in what order. Every format renders this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from markscheme.core.plan import Run
from markscheme.core.results import CaseKind, Comparison, Excerpt, RequestChanges, Result, RunResult, Verdict
from markscheme.core.text import counted, listed
from markscheme.explain.ranking import Ranking
from markscheme.reports import tables
from markscheme.reports.case_view import CaseView
from markscheme.reports.tables import Table

TO_BLAME = "To find what broke each case:"


@dataclass(frozen=True)
class ViewSize:
    """How much a format has room for."""

    tags: int
    only_worse_tags: bool
    classes_and_fields: int
    cases: int
    names: int  # in a list of cases


BRIEF = ViewSize(tags=3, only_worse_tags=True, classes_and_fields=8, cases=3, names=5)
PAGE = ViewSize(tags=12, only_worse_tags=False, classes_and_fields=30, cases=0, names=5)
FULL = ViewSize(tags=50, only_worse_tags=False, classes_and_fields=50, cases=23, names=200)


@dataclass(frozen=True)
class RequestEdit:
    heading: str
    lines: list[str]  # the baseline's begin with `- `, and the candidate's with `+ `
    example: str  # the case that they are from


@dataclass(frozen=True)
class RequestsView:
    summary: str
    edits: list[RequestEdit]


@dataclass(frozen=True)
class GateView:
    """One comparison, or one run that is gated alone. Its parts are shown in this order."""

    names: tuple[str, ...]  # the baseline's, if there is one, and the candidate's
    verdict: Verdict
    headline: str
    findings: list[str]
    requests: RequestsView | None
    tables: list[Table]
    changed_cases: list[str]  # a line for each kind of change, unless all its cases have excerpts
    excerpts: list[Excerpt]
    more_cases: int  # that got worse or fail, and have no excerpt
    runs: list[RunResult]  # in the order of `names`
    comparison: Comparison | None

    @property
    def title(self) -> str:
        return " → ".join(self.names)


@dataclass(frozen=True)
class ResultView:
    eval: str
    verdict: Verdict
    started: str
    judges: str
    runs: Table
    stopped: str | None
    is_partial: bool  # a run is unfinished, so its figures are of some cases only
    gates: list[GateView]
    corrected: Table
    notes: list[str]
    usage: str
    blame_command: str | None


class CaseSource(Protocol):
    """The cases of one gate, for the formats that show more than its excerpts."""

    @property
    def runs(self) -> list[Run]: ...

    def ids(self, kinds: Sequence[CaseKind]) -> list[str]:
        """Those that the verdict rests on come first."""

    def views(self, kinds: Sequence[CaseKind], most: int | None = None) -> Iterator[CaseView]:
        """In the same order."""


class Report(Protocol):
    """All that a report format is given."""

    @property
    def result(self) -> Result: ...

    @property
    def cases(self) -> Sequence[CaseSource]:
        """For each of the view's gates."""

    @property
    def ranking(self) -> Ranking | None: ...


def view_of(result: Result, size: ViewSize) -> ResultView:
    return ResultView(
        eval=result.eval,
        verdict=result.verdict,
        started=max(run.created_at for run in result.runs),
        judges=listed(sorted({judge for run in result.runs for judge in run.judged_by})),
        runs=tables.runs_table(result.runs),
        stopped=result.stopped,
        is_partial=bool(result.stopped) and any(run.status != "finished" for run in result.runs),
        gates=[_gate_view(result, item, size) for item in result.gated],
        corrected=tables.corrected_table(result.corrected),
        notes=_notes(result),
        usage=tables.usage_line([run.usage for run in result.runs]),
        blame_command=result.blame_command,
    )


def _gate_view(result: Result, item: Comparison | RunResult, size: ViewSize) -> GateView:
    findings = list(item.findings)
    if isinstance(item, Comparison):
        by_id = {run.id: run for run in result.runs}
        comparison = item
        runs = [by_id[item.baseline_run], by_id[item.candidate_run]]
        names: tuple[str, ...] = tables.sides(item)
        lost = len(item.lost_cases)
        shown = [
            tables.preferences_table(item),
            tables.changes_table(item),
            tables.tag_changes_table(item, size.tags, size.only_worse_tags),
        ]
        shown.sort(key=lambda table: not table.has_regression)
    else:
        comparison = None
        runs = [item]
        names = (item.variant,)
        lost = item.cases["fail"]
        shown = [tables.metrics_table(item), tables.tags_table(item, size.tags)]
        if item.verdict == "ok":
            findings.append("Nothing was compared: with no baseline, only red lines, bounds and coverage gate.")
    shown += _breakdowns(names, runs, size.classes_and_fields)
    excerpts = [excerpt for excerpt in result.excerpts if excerpt.run == runs[-1].id][: size.cases]
    return GateView(
        names=names,
        verdict=item.verdict,
        headline=item.summary,
        findings=findings,
        requests=_requests(comparison.requests) if comparison and comparison.requests else None,
        tables=[table for table in shown if table.rows],
        changed_cases=_changed_cases(comparison, excerpts, size.names) if comparison else [],
        excerpts=excerpts,
        more_cases=max(0, lost - sum(excerpt.kind != "pending" for excerpt in excerpts)),
        runs=runs,
        comparison=comparison,
    )


def _breakdowns(names: Sequence[str], runs: Sequence[RunResult], most: int) -> Iterator[Table]:
    for grader, classes in runs[-1].classes.items():
        baseline = runs[0].classes.get(grader, {}) if len(runs) > 1 else {}
        yield tables.confusion_table(grader, classes, baseline, most)
    for grader in runs[-1].fields:
        columns = {name: run.fields.get(grader, {}) for name, run in zip(names, runs, strict=True)}
        yield tables.fields_table(grader, columns, most)


def _requests(changes: RequestChanges) -> RequestsView:
    seen = counted(changes.seen, "case")
    if changes.differing:
        said = [f"The requests differed in {changes.differing:,} of {seen}."]
    else:
        said = [f"Both sides sent the same requests in {'all ' * (changes.seen > 1)}{seen}."]
    if changes.differences and changes.explained < changes.differing:
        said.append(f"The first {changes.explained:,} were read.")
    all_vary = bool(changes.differences) and all(item.varies for item in changes.differences)
    if changes.differing == changes.seen and all_vary:
        said.append("No reply could be shared. If what differs is an id or a time, fix it during evals.")
    for change in changes.served:
        said.append(
            f"For `{change.model}`, the server reported {listed(change.baseline)} on the baseline "
            f"and {listed(change.candidate)} on the candidate."
        )
    edits = []
    for item in changes.differences:
        heading = f"{item.where[0].upper()}{item.where[1:]}, in {counted(item.cases, 'case')}"
        if item.varies:
            heading += f", each in its own way. In {item.example}"
        edits.append(RequestEdit(heading, item.lines, item.example))
    return RequestsView(" ".join(said), edits)


def _changed_cases(comparison: Comparison, excerpts: Sequence[Excerpt], most: int) -> list[str]:
    kinds = {
        "Newly over a red line": comparison.new_red_lines,
        "Newly failing": comparison.newly_failing,
        "Worse, with the same verdict": comparison.worse,
        **{f"Less preferred on {name}": item.lost for name, item in comparison.preferences.items()},
        "Newly passing": comparison.newly_passing,
    }
    shown = {excerpt.case for excerpt in excerpts}
    return [f"{kind} ({len(cases):,}): {listed(cases, most)}" for kind, cases in kinds.items() if set(cases) - shown]


def _notes(result: Result) -> list[str]:
    """What a reader should know about the runs themselves."""
    found = list(dict.fromkeys(note for run in result.runs for note in run.notes))
    for run in result.runs:
        if run.flaky:
            cases = listed([f"{case} {passes}" for case, passes in run.flaky.items()])
            found.append(f"{counted(len(run.flaky), 'case')} of {run.variant} both passed and failed: {cases}.")
    return found
