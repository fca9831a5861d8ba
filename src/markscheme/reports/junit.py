"""JUnit XML: one test for each gate, and one for each case."""

import re
from collections.abc import Iterable, Sequence
from xml.sax.saxutils import escape, quoteattr

from markscheme.core.plan import Run
from markscheme.core.results import Comparison, Result, RunResult
from markscheme.core.text import shorten
from markscheme.core.values import Record
from markscheme.gate.outcomes import case_result, faults

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(result: Result, runs: Sequence[tuple[Run, Iterable[Record]]]) -> str:
    """`runs` are those of `result.gated`. A pending case is skipped, never passed; an inconclusive gate is an error."""
    suites: dict[str, list[tuple[str | None, str]]] = {"gate": [], "cases": []}
    gates: Sequence[Comparison | RunResult] = result.gated
    for gate, (run, records) in zip(gates, runs, strict=True):
        kind = {"ok": None, "regressed": "failure", "inconclusive": "error"}[gate.verdict]
        details = list(gate.findings)
        if isinstance(gate, Comparison) and gate.requests:
            details.append(gate.requests.summary)
            details += [line for item in gate.requests.differences for line in (f"{item.heading}:", *item.lines)]
        suites["gate"].append(_test(f"{run.eval}.gate", run.variant, kind, gate.summary, "\n".join(details)))
        newly = set(gate.newly_failing if isinstance(gate, Comparison) else ())
        suites["cases"] += [_case(run, record, record.case.id in newly) for record in records]
    inside = "".join(_suite("testsuite", f"{result.eval} {name}", tests) for name, tests in suites.items())
    whole = _suite("testsuites", result.eval, [*suites["gate"], *suites["cases"]], inside)
    return _NOT_XML.sub("\ufffd", '<?xml version="1.0" encoding="UTF-8"?>\n' + whole)


def _case(run: Run, record: Record, newly: bool) -> tuple[str | None, str]:
    outcome = case_result(record, run.plan)
    kind = {"pass": None, "fail": "failure", "pending": "skipped"}[outcome.verdict]
    found = (fault for graded in record.attempts if kind for fault in faults(graded, run.plan))
    reasons = list(dict.fromkeys(f"{grader}: {shorten(reason, 500)}" for grader, reason in found))
    lead = "Newly failing" if newly else "Pending" if kind == "skipped" else "Failing"
    message = f"{lead}. {(reasons or outcome.problems or [''])[0]}"
    return _test(f"{run.eval}.{run.variant}", record.case.id, kind, message, "\n".join(reasons[1:]))


def _test(group: str, name: str, kind: str | None, message: str, body: str) -> tuple[str | None, str]:
    """GitLab shows an element's text and not its `message`, so the text begins with the message."""
    text = escape(f"{message}\n{body}".strip())
    inside = f"<{kind} message={quoteattr(message)}>{text}</{kind}>" if kind else ""
    return kind, f"<testcase classname={quoteattr(group)} name={quoteattr(name)}>{inside}</testcase>\n"


def _suite(tag: str, name: str, tests: list[tuple[str | None, str]], inside: str | None = None) -> str:
    kinds = [kind for kind, _ in tests]
    counts = f'tests="{len(tests)}" failures="{kinds.count("failure")}" errors="{kinds.count("error")}"'
    counts += f' skipped="{kinds.count("skipped")}"' if tag == "testsuite" else ""
    return f"<{tag} name={quoteattr(name)} {counts}>\n{inside or ''.join(xml for _, xml in tests)}</{tag}>\n"
