"""Results as Markdown: the full report, and a summary that fits a pull-request comment."""

import re
from collections.abc import Iterator

from markscheme.core.results import Comparison, Excerpt, Result, RunResult
from markscheme.core.text import listed, shorten
from markscheme.reports import tables
from markscheme.reports.breakdowns import breakdown_tables
from markscheme.reports.tables import Table
from markscheme.reports.terminal import inert

# GitHub refuses a comment of more than 65,536 characters.
SUMMARY_CHARS = 60_000
_MARKS = {"ok": "✅", "regressed": "❌", "inconclusive": "⚠️"}
# An underscore inside a word, as in pass_rate, means nothing to Markdown and is left alone.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//)|(?<!\w):(?=[\w+-]+:)")
_CODE = re.compile(r"(`[^`|\n]+`)")


def escape(text: str) -> str:
    """One line that shows as exactly this text, and neither links nor mentions anyone."""
    line = _SPECIAL.sub(lambda match: "\\" + match[0], " ".join(inert(text).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line).replace("@", "@\u200b")


def full_report(result: Result) -> str:
    judges = sorted({judge for run in result.runs for judge in run.judged_by})
    started = max(run.created_at for run in result.runs)[:16].replace("T", " ")
    about = f"Run on {started} UTC" + (f", judged by {escape(listed(judges))}." if judges else ".")
    parts = [f"# {escape(result.eval)}: {result.verdict}", about, _table(tables.runs_table(result.runs))]
    parts += _stopped(result)
    for item in result.gated:
        parts += [f"## {_name(item)}", *_verdict(item)]
        if isinstance(item, Comparison):
            parts.append(_table(tables.preferences_table(item)))
            parts += [_table(tables.changes_table(item)), _titled("Tags", tables.tag_changes_table(item, 50, False))]
            parts += _moves(item)
        else:
            parts += [_table(tables.metrics_table(item)), _titled("Tags", tables.tags_table(item, 50))]
        parts += map(_table, breakdown_tables(result, item, 50))
        parts += [block for excerpt in _excerpts(result, item) for block in _excerpt(excerpt)]
    return _joined([*parts, *_closing(result)])


def summary(result: Result) -> str:
    parts = [f"### {_MARKS[result.verdict]} {escape(result.eval)}: {result.verdict}", *_stopped(result)]
    for item in result.gated:
        parts += _verdict(item, f"{_name(item)}: ")
        if isinstance(item, Comparison):
            parts.append(_table(tables.preferences_table(item)))
            parts += [_table(tables.changes_table(item)), _table(tables.tag_changes_table(item, 3))]
        else:
            parts += [_table(tables.metrics_table(item))]
        parts.append("\n".join(map(_brief, _excerpts(result, item)[:5])))
    kept, size = list[str](), 0
    for part in (*parts, *_closing(result)):
        if (size := size + len(part) + 2) > SUMMARY_CHARS:
            return _joined([*kept, "The rest is in the full report."])
        kept.append(part)
    return _joined(kept)


def _joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _sentence(text: str) -> str:
    """Our own sentences put commands in backticks. Those stay code, which is inert too."""
    pieces = _CODE.split(" ".join(inert(text).split()))
    spaced = (
        " " * piece.startswith(" ") + escape(piece) + " " * (len(piece) > 1 and piece.endswith(" ")) for piece in pieces
    )
    return "".join(piece if n % 2 else safe for n, (piece, safe) in enumerate(zip(pieces, spaced, strict=True)))


def _name(item: Comparison | RunResult) -> str:
    return escape(" → ".join(tables.sides(item)) if isinstance(item, Comparison) else item.variant)


def _stopped(result: Result) -> list[str]:
    return (
        [f"**Stopped before the end, so these figures are partial.** {_sentence(result.stopped)}"]
        if result.stopped
        else []
    )


def _verdict(item: Comparison | RunResult, lead: str = "") -> list[str]:
    findings = "\n".join(f"- {_sentence(finding)}" for finding in tables.findings(item))
    parts = [f"**{lead}{item.verdict}.** {_sentence(item.summary)}", findings]
    if isinstance(item, Comparison) and item.requests:
        parts.append(_sentence(item.requests.summary))
        for difference in item.requests.differences:
            parts += [f"{_sentence(difference.heading)}:", _fenced("\n".join(difference.lines), "diff")]
    return parts


def _fenced(content: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    return f"{fence}{language}\n{inert(content)}\n{fence}"


def _table(table: Table) -> str:
    lines = [list(map(escape, table.headings)), ["---:" if side == "r" else "---" for side in table.align]]
    for row in table.rows:
        # Figures are ours, and their signs need no escaping.
        cells = [cell if side == "r" else escape(cell) for cell, side in zip(row.cells, table.align, strict=True)]
        lines.append(
            [f"**{cell}**" if row.tone == "bad" and n in (0, len(cells) - 1) else cell for n, cell in enumerate(cells)]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if table.rows else ""


def _titled(title: str, table: Table, level: int = 3) -> str:
    return f"{'#' * level} {title}\n\n{_table(table)}" if table.rows else ""


def _moves(comparison: Comparison) -> list[str]:
    kinds = {
        "Newly over a red line": comparison.new_red_lines,
        "Newly failing": comparison.newly_failing,
        "Worse, with the same verdict": comparison.worse,
        **{f"Less preferred on {escape(name)}": item.lost for name, item in comparison.preferences.items()},
        "Newly passing": comparison.newly_passing,
    }
    lines = [f"- {kind} ({len(cases):,}): {escape(listed(cases, 200))}" for kind, cases in kinds.items() if cases]
    return ["### Cases that changed", "\n".join(lines)] if lines else []


def _excerpts(result: Result, item: Comparison | RunResult) -> list[Excerpt]:
    run = item.candidate_run if isinstance(item, Comparison) else item.id
    return [excerpt for excerpt in result.excerpts if excerpt.run == run]


def _excerpt(excerpt: Excerpt) -> Iterator[str]:
    about = ", ".join(filter(None, (excerpt.kind, excerpt.stability)))
    yield f"#### {escape(excerpt.case)} ({about})"
    yield "\n".join(f"- {escape(grader)}: {escape(reason)}" for grader, reason in excerpt.reasons)
    if excerpt.first_difference:
        yield f"Where it went wrong: {escape(excerpt.first_difference)}"
    tags = f" ({escape(listed(excerpt.tags))})" if excerpt.tags else ""
    texts = {
        f"Input{tags}": excerpt.input,
        "The baseline's answer": excerpt.baseline_answer,
        "Answer": excerpt.answer,
        "Traceback": excerpt.traceback,
    }
    for label, content in texts.items():
        if content is not None:
            yield f"{label}:\n\n{_fenced(content, 'text')}"


def _brief(excerpt: Excerpt) -> str:
    reasons = [f"{grader}: {shorten(reason, 200)}" for grader, reason in excerpt.reasons[:1]]
    reasons += [f"At {excerpt.first_difference}."] if excerpt.first_difference else []
    return f"- {escape(' '.join([f'{shorten(excerpt.case, 80)} ({excerpt.kind})', *reasons]))}"


def _closing(result: Result) -> list[str]:
    corrected = _titled("Corrected for the judge's errors", tables.corrected_table(result.corrected))
    notes = "\n".join(f"- {_sentence(remark)}" for remark in tables.remarks(result))
    usage = escape(tables.usage_line([run.usage for run in result.runs]))
    blame = _sentence(f"{tables.TO_BLAME} `{result.blame_command}`") if result.blame_command else ""
    return [corrected, notes and f"Notes:\n\n{notes}", usage, blame]
