"""What `blame` found, on a terminal and as Markdown."""

from collections.abc import Iterator
from pathlib import Path

from markscheme.core.text import clipped, counted, listed
from markscheme.explain.blame import WORKING_TREE, Blame, Cause
from markscheme.reports.markdown import escape
from markscheme.reports.tables import usage_line
from markscheme.reports.terminal import Screen, text
from markscheme.spec.files import shown_path

_WHY = {
    "not_reproduced": "The drop did not repeat in new samples",
    "not_scored": "Single samples gave no result",
    "cannot_run": "Some versions in between cannot run",
    "no_single_cause": "No single {noun} causes the drop",
}


def show_blame(screen: Screen, blame: Blame) -> None:
    screen.line(text(blame.eval, "bold"), "  ", _heading(blame))
    for cause in blame.causes:
        screen.line()
        screen.line(text(_name(blame, cause), "bold red"))
        screen.line(_cases(cause), indent=2)
    for number, sentence in enumerate(_closing(blame)):
        if not number:
            screen.line()
        screen.line(sentence)
    screen.line()
    screen.line(text(usage_line([blame.usage]), "dim"))
    if blame.report:
        screen.line(text(f"Report: {shown_path(Path(blame.report))}", "dim"), whole=True)


def blame_markdown(blame: Blame) -> str:
    parts = [f"### {escape(blame.eval)}: what broke each case", escape(_heading(blame))]
    parts += [f"**{escape(_name(blame, cause))}**\n\n{escape(_cases(cause, 200))}" for cause in blame.causes]
    return "\n\n".join([*parts, *map(escape, _closing(blame)), escape(usage_line([blame.usage]))]) + "\n"


def _noun(blame: Blame) -> str:
    return "commit" if blame.baseline.startswith("git:") else "edit"


def _heading(blame: Blame) -> str:
    return f"{blame.baseline} → {listed(blame.candidates)}, {counted(blame.searched, _noun(blame))}"


def _name(blame: Blame, cause: Cause) -> str:
    commit = f"{cause.commit[:7]} " if cause.commit and cause.commit != WORKING_TREE else ""
    name = clipped(cause.edit, 1000) if cause.edit else f"{commit}{cause.subject}"
    return f"{cause.variant}: {name}" if len(blame.candidates) > 1 else name


def _cases(cause: Cause, most: int = 8) -> str:
    cases = [f"{case} ({counts})" for case, counts in cause.evidence.items()]
    return f"It broke {counted(len(cases), 'case')}: {listed(cases, most)}"


def _closing(blame: Blame) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for item in blame.unexplained:
        among = f"; the cause is one of {listed([commit[:7] for commit in item.commits])}" if item.commits else ""
        groups.setdefault(_WHY[item.why].format(noun=_noun(blame)) + among, []).append(item.case)
    yield from (f"Unexplained: {listed(cases, 20)}. {why}." for why, cases in groups.items())
    if blame.stopped:
        yield f"Stopped before the end. {blame.stopped}"
    elif not (blame.causes or groups):
        yield "No case got worse."
