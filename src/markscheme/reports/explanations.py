"""What `blame`, `audit` and `history` found, on a terminal; and `blame`'s as Markdown."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from markscheme.core.figures import dollars, figure, p_value
from markscheme.core.results import Estimate
from markscheme.core.text import clipped, counted, listed, shorten
from markscheme.explain.audit import Audit, AuditFinding, Sensitivity
from markscheme.explain.blame import WORKING_TREE, Blame, Cause
from markscheme.explain.history import FailingSince, History, HistoryPoint
from markscheme.explain.prompt_audit import InstructionResult, PromptAudit
from markscheme.reports.listings import local_time
from markscheme.reports.markdown import escape
from markscheme.reports.tables import Table, TableRow, Tone, interval, usage_line
from markscheme.reports.terminal import Screen, text
from markscheme.spec.files import shown_path

_MOST_FINDINGS = 8  # of one kind
_MOST_ROWS = 30

# blame

_WHY = {
    "not_reproduced": "The drop did not repeat in new samples",
    "not_scored": "Single samples gave no result",
    "cannot_run": "Some versions in between cannot run",
    "no_single_cause": "No single {noun} causes the drop",
}


def show_blame(screen: Screen, blame: Blame) -> None:
    screen.line(text(blame.eval, "bold"), "  ", blame_heading(blame))
    for cause in blame.causes:
        name, *details = _cause_lines(blame, cause, most_cases=8)
        screen.line()
        screen.line(text(name, "bold red"))
        for line in details:
            screen.line(line, indent=2)
    _show_paragraph(screen, list(blame_closing(blame)))
    screen.line()
    screen.line(text(usage_line([blame.usage]), "dim"))
    if blame.report:
        screen.line(text(f"Report: {shown_path(Path(blame.report))}", "dim"), whole=True)


def blame_markdown(blame: Blame) -> str:
    parts = [f"### {escape(blame.eval)}: what broke each case", escape(blame_heading(blame))]
    for cause in blame.causes:
        name, *details = map(escape, _cause_lines(blame, cause, most_cases=200))
        parts += [f"**{name}**", *details]
    return "\n\n".join([*parts, *map(escape, blame_closing(blame)), escape(usage_line([blame.usage]))]) + "\n"


def _noun(blame: Blame) -> str:
    return "commit" if blame.baseline.startswith("git:") else "edit"


def blame_heading(blame: Blame) -> str:
    searched = counted(blame.searched, _noun(blame)) if blame.searched else "no commit in between"
    return f"{blame.baseline} → {listed(blame.candidates)}, {searched}"


def _cause_lines(blame: Blame, cause: Cause, most_cases: int) -> list[str]:
    commit = cause.subject
    if cause.commit and cause.commit != WORKING_TREE:
        commit = f"{cause.commit[:7]} {cause.subject}"
    lines = [line for line in (cause.edit and clipped(cause.edit, 1000), commit) if line]
    if len(blame.candidates) > 1:
        lines[0] = f"{cause.variant}: {lines[0]}"
    if cause.note:
        lines.append(f"The cause is in the code. {cause.note}" if cause.in_code else cause.note)
    cases = [f"{case} ({counts})" for case, counts in cause.evidence.items()]
    return [*lines, f"It broke {counted(len(cases), 'case')}: {listed(cases, most_cases)}"]


def blame_closing(blame: Blame) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for item in blame.unexplained:
        commits = [commit if commit == WORKING_TREE else commit[:7] for commit in item.commits]
        among = f"; the cause is one of {listed(commits)}" if commits else ""
        groups.setdefault(_WHY[item.why].format(noun=_noun(blame)) + among, []).append(item.case)
    yield from (f"Unexplained: {listed(cases, 20)}. {why}." for why, cases in groups.items())
    if blame.stopped:
        yield f"Stopped before the end. {blame.stopped}"
    elif not (blame.causes or groups):
        yield "No case got worse."


def _show_paragraph(screen: Screen, sentences: Sequence[str]) -> None:
    for sentence in ["", *sentences] if sentences else []:
        screen.line(sentence)


# audit


def audit_sections(audit: Audit) -> dict[str, list[tuple[str, AuditFinding]]]:
    """By heading, each finding after the name of what it is about."""
    return {
        "The expected answer may be wrong": [(item.case, item) for item in audit.suspect],
        "Flaky cases": [(item.case, item) for item in audit.flaky],
        "Duplicates": [(listed(item.cases), item) for item in audit.duplicates],
        "The answer is in the prompt": [(item.case, item) for item in audit.answer_in_prompt],
        "Idle graders": [(item.grader, item) for item in audit.idle_graders],
    }


def show_audit(screen: Screen, audit: Audit) -> None:
    screen.line(text(audit.eval, "bold"), f"  {counted(audit.cases, 'case')}, {counted(audit.runs, 'stored run')}")
    sections = audit_sections(audit)
    for heading, findings in sections.items():
        if findings:
            _show_findings(screen, heading, findings)
    if not any(sections.values()):
        _show_paragraph(screen, ["No fault was found" + (" in what could be checked." if audit.cannot_tell else ".")])
    if audit.sensitivity:
        _show_section(screen, "What the suite can detect", sensitivity_lines(audit.sensitivity))
    if audit.cannot_tell:
        _show_section(screen, "What the runs cannot tell", audit.cannot_tell)


def _show_section(screen: Screen, heading: str, sentences: Sequence[str]) -> None:
    screen.line()
    screen.line(text(heading, "bold"))
    for sentence in sentences:
        screen.line(sentence, indent=2)


def _show_findings(screen: Screen, heading: str, findings: list[tuple[str, AuditFinding]]) -> None:
    """Findings with the same advice stand together, above it."""
    _show_section(screen, f"{heading} ({len(findings):,})", [])
    by_advice: dict[str, list[tuple[str, AuditFinding]]] = {}
    for name, finding in findings[:_MOST_FINDINGS]:
        by_advice.setdefault(finding.advice, []).append((name, finding))
    for advice, own in by_advice.items():
        for name, finding in own:
            screen.line(text(name, "yellow"), "  ", finding.reason, indent=2)
        screen.line(text(f"→ {advice}", "cyan"), indent=4)
    if len(findings) > _MOST_FINDINGS:
        screen.line(text(f"{len(findings) - _MOST_FINDINGS:,} more are in `--json`.", "dim"), indent=2)


def sensitivity_lines(found: Sensitivity) -> list[str]:
    size = f"{found.drop * 100:.0f} points" if found.drop >= 0.1 else f"{found.drop * 100:.1f} points"
    size = size if found.metric == "pass_rate" else f"{found.drop:.0%} of the range"
    shows = f"One run on each side shows a drop in {found.metric} of {size}, four times in five."
    shows += "" if found.noise_is_measured else " This assumes the most noise that there could be."
    halve = f"To halve that, add {counted(found.cases_to_halve - found.cases, 'case')}"
    if found.samples_to_halve:
        halve += f", or take {counted(found.samples_to_halve, 'sample')} of each in place of {found.samples}."
    else:
        halve += ". More samples of these cases cannot."
    return [shows, halve, "The gate's resamples find smaller drops, and single cases that break, at a further cost."]


# audit --prompt


def estimate_line(estimate: Estimate) -> str:
    cost = "an unknown cost" if estimate.cost_usd is None else f"about {dollars(estimate.cost_usd)}"
    return f"Estimated: {counted(estimate.attempts, 'answer')} and {counted(estimate.calls, 'model call')}, for {cost}."


def show_prompt_audit(screen: Screen, audit: PromptAudit, flags: Sequence[str] = ()) -> None:
    """`flags` name the project in the command that it offers."""
    counts = f"{counted(len(audit.instructions), 'instruction')}, {counted(audit.cases, 'case')}"
    screen.line(text(audit.eval, "bold"), f"  {audit.variant}: {counts}")
    tones: dict[str, Tone] = {"needed": "plain", "unused": "doubt", "unknown": "quiet"}
    rows = [
        TableRow([shorten(item.text, 200), f"{item.tokens:,}", _dependents(item)], tones[item.status])
        for item in audit.instructions
    ]
    screen.table(Table(["instruction", "≈ tokens", "cases that fail without it"], "lrl", rows))

    unused = [item for item in audit.instructions if item.status == "unused"]
    if unused:
        _show_unused(screen, unused, flags)
    notes = []
    if audit.failing:
        notes.append(f"These failed with the whole prompt, so they may show nothing: {listed(audit.failing)}.")
    if audit.not_scored:
        notes.append(f"These could not be scored: {listed(audit.not_scored)}.")
    if audit.stopped:
        notes.append(f"Stopped before the end. {audit.stopped}")
    _show_paragraph(screen, notes)
    screen.line()
    screen.line(text(usage_line([audit.usage]), "dim"))


def _dependents(item: InstructionResult) -> str:
    if item.cases:
        return f"{len(item.cases):,}: {listed(item.cases, 2)}"
    return "none" if item.status == "unused" else "not known"


def _show_unused(screen: Screen, unused: list[InstructionResult], flags: Sequence[str]) -> None:
    costs = [item.usd_per_1000_calls for item in unused]
    cost = f", or {dollars(sum(filter(None, costs)))} for 1,000 calls" if all(costs) else ""
    tokens = counted(sum(item.tokens for item in unused), "token")
    screen.line()
    screen.line(text(f"No case depends on {counted(len(unused), 'instruction')}.", "bold"), " Each is one of these:")
    screen.line(
        "Unnecessary: the model does it anyway, or another says the same. "
        f"Together they cost about {tokens} a call{cost}.",
        indent=2,
    )
    screen.line("Untested: it could be lost, and the suite would not notice. To draft cases for one:", indent=2)
    longest = max(unused, key=lambda item: item.tokens if len(item.text) <= 200 else 0)
    screen.line(
        shlex.join(["markscheme", "generate", *flags, "--n", "5", "--about", longest.text]), indent=4, whole=True
    )


# history


def show_history(screen: Screen, history: History) -> None:
    subject = f"the case {history.case}" if history.case else history.metric or "no metric"
    where = f" on {history.branch}" if history.branch else ""
    screen.line(text(history.eval or "All evals", "bold"), f"  {subject}{where}")
    if not history.points:
        screen.line("No whole run has finished here yet. Start with `markscheme run`.")
        return
    shown = history.points[-_MOST_ROWS:]
    columns: dict[str, list[str]] = {
        "time": [local_time(point.time) for point in shown],
        "commit": [short_commit(point) for point in shown],
        "branch": [(not history.branch and point.branch) or "" for point in shown],
        "variant": [point.variant for point in shown],
        "run": [point.run for point in shown],
        "verdict": [point.outcome or "" for point in shown],
        history.metric or "value": [_value(history, point) for point in shown],
        "95% interval": [interval(history.metric or "", point.metric.ci) if point.metric else "" for point in shown],
        "scored": [f"{point.metric.scored:,}/{point.metric.total:,}" if point.metric else "" for point in shown],
        "changed": [changes_at(history, point) for point in shown],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    rows = [
        TableRow([cells[at] for cells in columns.values()], "bad" if point.outcome == "fail" else "plain")
        for at, point in enumerate(shown)
    ]
    screen.table(Table(list(columns), "l" * len(columns), rows))
    notes = ["* There were uncommitted changes."] if any(point.dirty for point in shown) else []
    if len(shown) < len(history.points):
        notes.append(f"{counted(len(history.points) - len(shown), 'earlier run')} are in `--json`.")
    _show_paragraph(screen, notes)
    for sentence, good in history_findings(history):
        screen.line()
        screen.line(text(sentence, "bold"))
        if good and good.commit:
            baseline = f"git:{good.commit[:12]}"
            command = shlex.join(["markscheme", "blame", "--baseline", baseline, "--variant", good.variant])
            screen.line(f"To find the cause: {command}", indent=2, whole=True)


def short_commit(point: HistoryPoint) -> str:
    return (point.commit or "")[:7] + "*" * point.dirty


def _value(history: History, point: HistoryPoint) -> str:
    if history.case and history.metric == "pass_rate":
        return ""  # the verdict says it
    return "–" if point.value is None else figure(history.metric or "", point.value)


def changes_at(history: History, point: HistoryPoint) -> str:
    is_served_anew = any(change.point.run == point.run for change in history.model_changes)
    changes = {"graders": point.regraded, "case" if history.case else "cases": point.edited, "model": is_served_anew}
    return ", ".join(name for name, is_changed in changes.items() if is_changed)


def _place(point: HistoryPoint) -> str:
    if not point.commit:
        return f"the run {point.run}"
    return f"uncommitted changes to {point.commit[:7]}" if point.dirty else point.commit[:7]


def _to_blame_from(good: HistoryPoint | None, bad: HistoryPoint) -> HistoryPoint | None:
    """None where the code is the same, so that no commit can be the cause."""
    if not good or not good.commit or good.dirty or (good.commit == bad.commit and not bad.dirty):
        return None
    return good


def history_findings(history: History) -> Iterator[tuple[str, HistoryPoint | None]]:
    """Each sentence, with the last good point if `blame` can search the commits since."""
    for failing in history.failing_since:
        yield _failing_sentence(failing), _to_blame_from(failing.last_passing, failing.first_failing)
    metric = history.metric or ""
    for slide in history.slides:
        stretch = f"at {_place(slide.first)}"
        if slide.first != slide.last:
            stretch = f"from {_place(slide.first)} to {_place(slide.last)}"
        yield (
            f"`{slide.variant}` has got worse over time: {metric} is {figure(metric, slide.after)}, and was "
            f"{figure(metric, slide.before)} {stretch} ({p_value(slide.p)}, allowing for having chosen the best "
            f"earlier runs). Cases that fell: {listed(slide.cases)}.",
            _to_blame_from(slide.last, slide.newest),
        )
    for change in history.model_changes:
        code = "The code is the same." if change.same_code else "The code changed too."
        yield (
            f"The served model changed in the run {change.point.run}: `{change.variant}` asks for {change.model}, and "
            f"got {listed(change.after)} in place of {listed(change.before)}. {code}",
            None,
        )


def _failing_sentence(failing: FailingSince) -> str:
    first = failing.first_failing
    if not failing.last_passing:
        return f"`{failing.variant}` has failed it in every run, since {_place(first)}."
    sentence = (
        f"`{failing.variant}` has failed it since {_place(first)}, in {counted(failing.runs, 'run')}. "
        f"It last passed at {_place(failing.last_passing)}."
    )
    if first.edited or first.regraded:
        sentence += f" The {'case' if first.edited else 'graders'} changed then."
    if failing.failed_before:
        sentence += f" It may be flaky: it also failed in {counted(failing.failed_before, 'earlier run')}."
    return sentence
