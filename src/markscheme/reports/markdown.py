"""A result as Markdown: the full report, and a summary that fits a pull-request comment."""

import re
from collections.abc import Iterator

from markscheme.core.results import Excerpt, Result
from markscheme.core.text import counted, listed, shorten
from markscheme.reports.case_view import about, detail_lines, text_lines
from markscheme.reports.tables import Table
from markscheme.reports.terminal import inert
from markscheme.reports.view import BRIEF, FULL, TO_BLAME, GateView, Report, ResultView, view_of

# GitHub refuses a comment of more than 65,536 characters.
SUMMARY_CHARS = 60_000
_MARKS = {"ok": "✅", "regressed": "❌", "inconclusive": "⚠️"}
# An underscore inside a word, as in pass_rate, means nothing to Markdown and is left alone.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//)|(?<!\w):(?=[\w+-]+:)")
_CODE = re.compile(r"(`[^`|\n]+`)")
_FIGURE = re.compile(r"[-+\d.,/ to→]*")


def escape(text: str) -> str:
    """One line that shows as exactly this text, and neither links nor mentions anyone."""
    line = _SPECIAL.sub(lambda match: "\\" + match[0], " ".join(inert(text).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line).replace("@", "@\u200b")


def render(report: Report) -> str:
    return full_report(report.result)


def render_summary(report: Report) -> str:
    return summary(report.result)


def full_report(result: Result) -> str:
    view = view_of(result, FULL)
    judged = f", judged by {escape(view.judges)}" if view.judges else ""
    started = f"Run on {view.started[:16].replace('T', ' ')} UTC{judged}."
    parts = [f"# {escape(view.eval)}: {view.verdict}", started, _table(view.runs), _stopped(view)]
    for gate in view.gates:
        parts += [f"## {escape(gate.title)}", *_opening(gate, "")]
        for table in gate.tables:
            parts += _titled(table)
        if gate.changed_cases:
            parts += ["### Cases that changed", _bullets(map(escape, gate.changed_cases))]
        for excerpt in gate.excerpts:
            parts += _excerpt(excerpt)
    return _joined([*parts, *_closing(view)])


def summary(result: Result) -> str:
    view = view_of(result, BRIEF)
    parts = [f"### {_MARKS[view.verdict]} {escape(view.eval)}: {view.verdict}", _stopped(view)]
    for gate in view.gates:
        parts += _opening(gate, f"{escape(gate.title)}: ")
        parts += map(_table, gate.tables)
        parts.append("\n".join(map(_brief, gate.excerpts)))
        if gate.more_cases:
            parts.append(f"{counted(gate.more_cases, 'more case')} in the full report.")
        parts += [f"{escape(line)}." for line in gate.changed_cases]
    kept: list[str] = []
    size = 0
    for part in (*parts, *_closing(view)):
        size += len(part) + 2
        if size > SUMMARY_CHARS:
            return _joined([*kept, "The rest is in the full report."])
        kept.append(part)
    return _joined(kept)


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _bullets(lines: Iterator[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _sentence(text: str) -> str:
    """Our own sentences put commands in backticks. Those stay code, which is inert too."""
    written = []
    for at, piece in enumerate(_CODE.split(" ".join(inert(text).split()))):
        if at % 2:
            written.append(piece)
        else:
            ends_with_space = len(piece) > 1 and piece.endswith(" ")
            written.append(" " * piece.startswith(" ") + escape(piece) + " " * ends_with_space)
    return "".join(written)


def _fenced(content: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    return f"{fence}{language}\n{inert(content)}\n{fence}"


def _stopped(view: ResultView) -> str:
    if not view.stopped:
        return ""
    return f"**Stopped before the end, so these figures are partial.** {_sentence(view.stopped)}"


def _opening(gate: GateView, lead: str) -> list[str]:
    parts = [f"**{lead}{gate.verdict}.** {_sentence(gate.headline)}", _bullets(map(_sentence, gate.findings))]
    if gate.requests:
        parts.append(_sentence(gate.requests.summary))
        for edit in gate.requests.edits:
            parts += [f"{_sentence(edit.heading)}:", _fenced("\n".join(edit.lines), "diff")]
    return parts


def _table(table: Table) -> str:
    lines = [list(map(escape, table.headings)), ["---:" if side == "r" else "---" for side in table.align]]
    for row in table.rows:
        cells = [cell if _FIGURE.fullmatch(cell) else escape(cell) for cell in row.cells]
        for at in (0, -1):
            if row.tone == "bad" and cells[at]:
                cells[at] = f"**{cells[at]}**"
        lines.append(cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _titled(table: Table) -> list[str]:
    return [f"### {escape(table.title)}", escape(table.hint), _table(table)] if table.rows else []


def _excerpt(excerpt: Excerpt) -> Iterator[str]:
    yield f"#### {escape(excerpt.case)} ({' · '.join(about(excerpt))})"
    yield _bullets(f"{escape(grader)}: {escape(reason)}" for grader, reason in excerpt.reasons)
    yield from (f"{label.capitalize()}: {_sentence(text)}" for label, text in detail_lines(excerpt))
    tags = f" ({escape(listed(excerpt.tags))})" if excerpt.tags else ""
    blocks = [
        (f"Input{tags}", excerpt.input, "text"),
        ("The baseline's answer", excerpt.baseline_answer, "text"),
        ("Answer", excerpt.answer, "text"),
        ("The baseline's evidence", _passages(excerpt.baseline_evidence), "text"),
        ("Evidence", _passages(excerpt.evidence), "text"),
        ("The baseline's changes to its workspace", excerpt.baseline_diff or None, "diff"),
        ("Changes to the workspace", excerpt.diff or None, "diff"),
        ("Traceback", excerpt.traceback, "text"),
    ]
    for label, content, language in blocks:
        if content is not None:
            yield f"{label}:\n\n{_fenced(content, language)}"


def _passages(passages: list[tuple[str, str]] | None) -> str | None:
    return "\n".join(f"[{id}] {text}" for id, text in passages) if passages else None


def _brief(excerpt: Excerpt) -> str:
    lines = [escape(f"{label}: {text}") for label, text in text_lines(excerpt)]
    lines += [_sentence(f"{label}: {text}") for label, text in detail_lines(excerpt)]
    lines += [escape(f"{grader}: {shorten(reason, 200)}") for grader, reason in excerpt.reasons[:1]]
    return "\n  - ".join([f"- {escape(shorten(excerpt.case, 80))} ({' · '.join(about(excerpt))})", *lines])


def _closing(view: ResultView) -> list[str]:
    notes = _bullets(map(_sentence, view.notes))
    blame = _sentence(f"{TO_BLAME} `{view.blame_command}`") if view.blame_command else ""
    return [*_titled(view.corrected), notes and f"Notes:\n\n{notes}", escape(view.usage), blame]
