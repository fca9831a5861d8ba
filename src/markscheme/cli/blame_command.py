"""The command `blame`."""

from typing import Annotated, Any

import typer

import markscheme
from markscheme.cli.common import Concurrency, Db, Eval, Json, add_to_step_summary, again, print_json, screen
from markscheme.cli.run_commands import Budget, DryRun, carried_out, print_estimate, say_how_to_go_on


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
    """Find the prompt edit or the commit that broke each case."""
    from markscheme.reports.blame import blame_markdown, show_blame

    chosen: dict[str, Any] = {"baseline": baseline, "variants": variant or (), "project": markscheme.Project(eval, db)}
    if dry_run:
        return print_estimate(lambda: markscheme.blame_dry_run(a, b, **chosen), as_json)
    result, _ = carried_out(
        lambda progress: markscheme.blame_async(
            a, b, **chosen, concurrency=concurrency, budget=budget, progress=progress
        ),
        again(),
    )
    print_json(result) if as_json else show_blame(screen(), result)
    add_to_step_summary(lambda: blame_markdown(result))
    if result.stopped:
        say_how_to_go_on(result.stopped if as_json else None, again())
        raise typer.Exit(3)
    return None
