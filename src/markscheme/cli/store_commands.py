"""The commands that work on stored runs, and call no model."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

import markscheme
from markscheme.cli.common import (
    RUN,
    STDOUT,
    Db,
    Eval,
    Json,
    Out,
    Runs,
    checked,
    conclude,
    output,
    print_json,
    screen,
    users_code,
    write,
)
from markscheme.reports import FORMATS


def compare(
    baseline: Annotated[str, typer.Argument(metavar="A", help=f"The baseline. {RUN}")],
    candidate: Annotated[str, typer.Argument(metavar="B", help="The candidate, named in the same way.")],
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Compare two stored runs."""
    conclude(markscheme.compare(baseline, candidate, project=markscheme.Project(eval, db)), as_json)


def rank(
    runs: Runs = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What quality means. The default is the first core metric.")
    ] = None,
    within: Annotated[
        float | None,
        typer.Option(metavar="X", help="How far below the best is good enough. The default is the gate's tolerance."),
    ] = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Order the variants, and pick the cheapest that is good enough."""
    from markscheme.reports.ranking_table import show_ranking

    with users_code():
        ranking = markscheme.rank(runs or (), metric=metric, within=within, project=markscheme.Project(eval, db))
    print_json(ranking) if as_json else show_ranking(screen(), ranking)


def runs(
    variant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this variant's.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**6, help="How many to show.")] = 20,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """List the stored runs, newest first."""
    from markscheme.reports.listings import show_runs

    project = markscheme.Project(eval, db)
    found = markscheme.runs(project, variant=variant, limit=limit)
    if as_json:
        return print_json(found)
    pinned = markscheme.baseline(project=project) if found else None
    return show_runs(screen(), found, pinned.id if pinned else None)


def baseline(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help=f"The run to pin. {RUN}")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it to one file, for CI.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Unpin it.")] = False,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Pin the run that later runs are compared with, or show it."""
    project = markscheme.Project(eval, db)
    if clear and (run or out):
        raise markscheme.MarkschemeError("`--clear` takes no run and no file.")
    if clear:
        markscheme.unpin(project)
    pinned = markscheme.baseline(run, out=out, project=project)
    if as_json:
        return print_json(pinned)
    if pinned is None:
        return screen().line("No baseline is pinned, so `run` compares with the first variant.")
    said = " ".join([pinned.summary, *pinned.findings, *pinned.notes])
    written = f"\nWrote {out}. Commit it, and in CI: markscheme run --baseline {out}" if out else ""
    return screen().line(f"The baseline is the run {pinned.id} of {pinned.variant}: {said}{written}", whole=True)


def report(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help=f"The default is all that the latest `run` made. {RUN}")
    ] = None,
    candidate: Annotated[str | None, typer.Argument(metavar="RUN", help="A candidate to compare it with.")] = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="|".join(FORMATS), help="The default follows --out's suffix, else md."),
    ] = None,
    out: Out = None,
    evals: Annotated[
        list[Path] | None,
        typer.Option("--eval", metavar="FILE", help="The eval file, or a folder of them. Repeatable."),
    ] = None,
    db: Db = None,
) -> None:
    """Write a report of one run and the baseline that it had, or of two runs."""
    suffix = out.suffix.lower() if out else ""
    format = format or next((name for name, known in FORMATS.items() if suffix in known.suffixes), "md")
    if format not in FORMATS:
        raise markscheme.MarkschemeError(f"`--format` is one of {', '.join(FORMATS)}, not `{format}`.")
    from markscheme.api.several_evals import projects_in, report_several

    projects = projects_in(evals or [], db)
    for project in projects:
        out = checked(out, project)
    if len(projects) > 1:
        if run:
            raise markscheme.MarkschemeError("A run belongs to one eval. Name only that eval.")
        return write([report_several(projects, format)], out)
    try:
        write([markscheme.report(run, candidate, format=format, project=project)], out)
    except markscheme.NotFound as error:
        meant = [name for name in (run, candidate) if name in FORMATS]
        raise markscheme.NotFound(f"{error} For a format, write --format {meant[0]}" if meant else error) from None


def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help=RUN)],
    format: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option(metavar="jsonl|csv", help="The default follows --out's suffix, else jsonl."),
    ] = None,
    out: Out = None,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Write a line for each attempt of a run."""
    from markscheme.api.comparisons.reports import export_text

    format = format or ("csv" if out and out.suffix.lower() == ".csv" else "jsonl")
    project = markscheme.Project(eval, db)
    write(export_text(run, format, project), checked(out, project))


def diff(
    before: Annotated[str, typer.Argument(metavar="A", help="A run, or a suite revision.")],
    after: Annotated[str | None, typer.Argument(metavar="B", help="Another. The default is today's files.")] = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Show what differs between two revisions of the suite."""
    from markscheme.core.text import listed
    from markscheme.reports.listings import show_edit

    with users_code():
        found = markscheme.diff(before, after, project=markscheme.Project(eval, db))
    if as_json:
        return print_json(found)
    shown = screen()
    same = "the same" if found.before == found.after else "the cases are in another order"
    changed = found.added or found.removed or found.edits
    shown.line(f"Suite {found.before[:8]} → {found.after[:8]}" + ("" if changed else f": {same}."))
    for kind, cases in (("added", found.added), ("removed", found.removed)):
        if cases:
            shown.line(f"Cases {kind}: {listed(cases, 50)}")
    for edit in found.edits:
        show_edit(shown, edit.key if edit.case is None else f"case {edit.case}: {edit.key}", edit.before, edit.after)
    return None


def prune(
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Only runs of this age. With no --keep, the default is 30.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", help="Keep each variant's newest N runs. The default is 1.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would be removed. Change nothing.")] = False,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Remove old runs and unused calls. Pinned runs and people's labels stay."""
    from markscheme.core.text import counted

    pruned = markscheme.prune(markscheme.Project(eval, db), older_than=older_than, keep=keep, dry_run=dry_run)
    removed = f"{counted(len(pruned.runs), 'run')} and {counted(pruned.calls, 'stored call')}"
    said = f"Would remove {removed}, and keep" if dry_run else f"Removed {removed}, and kept"
    print_json(pruned) if as_json else screen().line(f"{said} {counted(pruned.kept, 'run')}.")


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8765,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Serve the web app: compare runs, review answers, and edit and test judges."""
    from markscheme.web.server import serve

    STDOUT.reserve()
    out = output()

    def announce(address: str) -> None:
        print(f"Serving at {address} (Ctrl-C stops it)", file=out, flush=True)

    with users_code():
        serve(markscheme.Project(eval, db), host, port, os.environ.get("MARKSCHEME_TOKEN") or None, announce)
