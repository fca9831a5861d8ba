"""JUnit XML: one test for each gate, and one for each case."""

import re
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

from markscheme.core.results import CaseKind
from markscheme.core.text import shorten
from markscheme.reports.case_view import KINDS, CaseView, about, detail_lines, excerpt_of, text_lines
from markscheme.reports.view import BRIEF, GateView, Report, view_of

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOTHING_TO_SAY: tuple[CaseKind, ...] = ("newly passing", "passing", "scored")
# A pending case is skipped, never passed. An inconclusive gate is an error.
_ELEMENTS = {"regressed": "failure", "inconclusive": "error", "fail": "failure", "pending": "skipped"}


@dataclass(frozen=True)
class _Test:
    element: str | None  # None for one that passed
    xml: str


def render(report: Report) -> str:
    view = view_of(report.result, BRIEF)
    gates = []
    cases = []
    for gate, source in zip(view.gates, report.cases, strict=True):
        variant = gate.runs[-1].variant
        gates.append(_test(f"{view.eval}.gate", variant, gate.verdict, _gate_lines(gate)))
        group = f"{view.eval}.{variant}"
        for case in source.views([kind for kind in KINDS if kind not in _NOTHING_TO_SAY]):
            cases.append(_test(group, case.case, case.candidate.verdict, _case_lines(case)))
        cases += [_test(group, case, "pass", []) for case in source.ids(_NOTHING_TO_SAY)]
    suites = _suite(f"{view.eval} gate", gates) + _suite(f"{view.eval} cases", cases)
    whole = f"<testsuites name={quoteattr(view.eval)} {_counts([*gates, *cases])}>\n{suites}</testsuites>\n"
    return _NOT_XML.sub("\ufffd", '<?xml version="1.0" encoding="UTF-8"?>\n' + whole)


def _gate_lines(gate: GateView) -> list[str]:
    lines = [gate.headline, *gate.findings]
    if gate.requests:
        lines.append(gate.requests.summary)
        for edit in gate.requests.edits:
            lines += [f"{edit.heading}:", *edit.lines]
    for table in gate.tables:
        lines += ["", *(" | ".join(cells) for cells in (table.headings, *(row.cells for row in table.rows)))]
    return [*lines, "", *gate.changed_cases]


def _case_lines(case: CaseView) -> list[str]:
    excerpt = excerpt_of("", case)
    first, *others = [f"{grader}: {shorten(reason, 500)}" for grader, reason in case.reasons] or [""]
    details = [f"{label}: {text}" for label, text in (*text_lines(excerpt), *detail_lines(excerpt))]
    return [f"{' · '.join(about(excerpt)).capitalize()}. {first}".strip(), *others, *details]


def _test(group: str, name: str, verdict: str, lines: list[str]) -> _Test:
    """The first line is the message. GitLab shows only an element's text, so that begins with the message too."""
    element = _ELEMENTS.get(verdict)
    text = escape("\n".join(lines).strip())
    if element:
        inside = f"<{element} message={quoteattr(lines[0])}>{text}</{element}>"
    else:
        inside = f"<system-out>{text}</system-out>" if text else ""
    return _Test(element, f"<testcase classname={quoteattr(group)} name={quoteattr(name)}>{inside}</testcase>\n")


def _suite(name: str, tests: list[_Test]) -> str:
    skipped = sum(test.element == "skipped" for test in tests)
    inside = "".join(test.xml for test in tests)
    return f'<testsuite name={quoteattr(name)} {_counts(tests)} skipped="{skipped}">\n{inside}</testsuite>\n'


def _counts(tests: list[_Test]) -> str:
    elements = [test.element for test in tests]
    return f'tests="{len(tests)}" failures="{elements.count("failure")}" errors="{elements.count("error")}"'
