"""The commands `blame`, `audit` and `history`."""

import sys
from typing import Annotated, Any

import typer

import markscheme
from markscheme.cli.common import (
    Concurrency,
    Db,
    Eval,
    Json,
    add_to_step_summary,
    again,
    print_json,
    screen,
    users_code,
)
from markscheme.cli.run_commands import Budget, DryRun, carried_out, print_estimate, say_how_to_go_on
from markscheme.core.errors import MarkschemeError


def blame(
    a: Annotated[str | None, typer.Argument(metavar="A", help="The baseline: a variant, or a stored run.")] = None,
    b: Annotated[str | None, typer.Argument(metavar="B", help="The candidate, named in the same way.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="git:REF", help="Search the commits since REF, in place of A and B.")
    ] = None,
    variant: Annotated[list[str] | None, typer.Option(metavar="NAME", help="With --baseline: only this one.")] = None,
    concurrency: Concurrency = 8,
    dry_run: DryRun = False,
    budget: Budget = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Find the commit and the prompt edit that broke each case."""
    from markscheme.reports.explanations import blame_markdown, show_blame

    chosen: dict[str, Any] = {"baseline": baseline, "variants": variant or (), "project": markscheme.Project(eval, db)}
    if dry_run:
        print_estimate(lambda: markscheme.blame_dry_run(a, b, **chosen), as_json)
        return
    chosen |= {"concurrency": concurrency, "budget": budget}
    result, _ = carried_out(lambda progress: markscheme.blame_async(a, b, **chosen, progress=progress), again())
    print_json(result) if as_json else show_blame(screen(), result)
    add_to_step_summary(lambda: blame_markdown(result))
    _exit_if_stopped(result.stopped, as_json)


def audit(
    prompt: Annotated[
        bool, typer.Option("--prompt", help="Remove each instruction in turn, and see which cases fail. Calls models.")
    ] = False,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --prompt: whose. The default is the last variant.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="With --prompt: these cases.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="With --prompt: the first N cases.")] = None,
    concurrency: Concurrency = 8,
    dry_run: DryRun = False,
    budget: Budget = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Find wrong, flaky and repeated cases, idle graders, and untested instructions."""
    from markscheme.api.project import open_project
    from markscheme.reports.explanations import estimate_line, show_audit, show_prompt_audit

    project = markscheme.Project(eval, db)
    if not prompt:
        if variant or tag or dry_run or limit is not None:
            raise MarkschemeError("--variant, --tag, --limit and --dry-run go with --prompt. `audit` calls nothing.")
        with users_code():
            findings = markscheme.audit(project=project)
        print_json(findings) if as_json else show_audit(screen(), findings)
        return

    chosen: dict[str, Any] = {"tags": tag or (), "limit": limit, "project": project}
    if dry_run:
        print_estimate(lambda: markscheme.audit_prompt_dry_run(variant, **chosen), as_json)
        return
    chosen |= {"concurrency": concurrency, "budget": budget}
    chosen["on_estimate"] = lambda estimate: print(estimate_line(estimate), file=sys.stderr, flush=True)
    result, _ = carried_out(
        lambda progress: markscheme.audit_prompt_async(variant, **chosen, progress=progress), again()
    )
    print_json(result) if as_json else show_prompt_audit(screen(), result, open_project(project).flags)
    _exit_if_stopped(result.stopped, as_json)


def _exit_if_stopped(reason: str | None, as_json: bool) -> None:
    if reason:
        say_how_to_go_on(reason if as_json else None, again())
        raise typer.Exit(3)


def history(
    grader: Annotated[
        str | None, typer.Argument(metavar="GRADER", help="Show each wording that this grader has had instead.")
    ] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Follow this case. With GRADER: its own.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="The default is the first core metric.")] = None,
    variant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this variant's runs.")] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="The default is the current branch.")] = None,
    all_branches: Annotated[bool, typer.Option("--all-branches", help="The runs of every branch, or none.")] = False,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Show a metric or a case over time, or each wording that a grader has had."""
    from markscheme.reports.explanations import show_history
    from markscheme.reports.listings import local_time, show_edit

    chosen: dict[str, Any] = {"metric": metric, "variant": variant, "branch": branch, "all_branches": all_branches}
    with users_code():
        found = markscheme.history(grader, case=case, project=markscheme.Project(eval, db), **chosen)
    if as_json:
        print_json(found)
    elif not isinstance(found, list):
        show_history(screen(), found)
    else:
        for before, item in zip([None, *found], found, strict=False):
            since = "not run yet"
            if item.created_at:
                since = f"{local_time(item.created_at)}, from the run {item.first_run}"
            show_edit(screen(), f"{item.revision[:8]}  {since}", before.definition if before else None, item.definition)
