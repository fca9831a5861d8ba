"""The commands that call models to make a run."""

import re
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

import markscheme
from markscheme.cli.common import (
    RUN,
    Concurrency,
    Db,
    Eval,
    Json,
    add_to_step_summary,
    again,
    conclude,
    output,
    print_json,
    screen,
    users_code,
)

if TYPE_CHECKING:
    from markscheme.reports.evals_summary import SeveralResults

T = TypeVar("T")
Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no stored model call.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="Stop, resumably, rather than spend more.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the calls, tokens and money. Call nothing.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run Python code and local judges on this cluster.")]
_PASSWORD = re.compile(r"(://[^:/@\s]*:(?=\S*@))\S*(?=@)|(?<=password=)[^&\s']+")  # in the URL of `--db`


def run(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="EVAL", help="Eval files, their folders, or a folder of evals.")
    ] = None,
    variant: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this one. Repeatable.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only cases with this tag. Repeatable.")] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this case. Repeatable.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the cases that failed when last run.")] = False,
    samples: Annotated[int | None, typer.Option(metavar="N", help="Answer each case N times.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N cases.")] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="git:REF, or a run, variant, file or folder. The default is the pinned run, else the first variant.",
        ),
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the run to a baseline file, or each run to a folder.")
    ] = None,
    spares: Annotated[int, typer.Option(metavar="N", help="Spare samples of each case for --save-baseline.")] = 4,
    concurrency: Concurrency = 8,
    fresh: Fresh = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the latest run of the same work.")] = False,
    dry_run: DryRun = False,
    budget: Budget = None,
    stop_early: Annotated[bool, typer.Option("--stop-early", help="Stop once a regression is beyond doubt.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Sets the order of cases for --stop-early.")] = 0,
    ray: Ray = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Answer, grade, compare with the baseline, and write a report."""
    if files and eval:
        raise markscheme.MarkschemeError("Name the eval file once: as EVAL or with --eval.")
    from markscheme.api.several_evals import dry_run_several, projects_in, run_several

    projects = projects_in(files or ([eval] if eval else []), db)
    chosen: dict[str, Any] = {"variants": variant or (), "tags": tag or (), "limit": limit, "baseline": baseline}
    chosen |= {"cases": case or (), "failed": failed, "samples": samples}
    chosen |= {"save_baseline": save_baseline, "spares": spares, "fresh": fresh}
    if dry_run:
        print_estimate(lambda: dry_run_several(projects, **chosen), as_json)
        return
    chosen |= {"concurrency": concurrency, "resume": resume, "stop_early": stop_early, "seed": seed, "ray": ray}
    if len(projects) > 1:
        results, _ = carried_out(lambda progress: run_several(projects, budget, progress, **chosen), again("--resume"))
        _conclude_several(results, as_json)
    _carry_out(
        lambda progress: markscheme.run_async(projects[0], **chosen, budget=budget, progress=progress),
        as_json,
        again("--resume"),
    )


def _conclude_several(results: "SeveralResults", as_json: bool) -> NoReturn:
    from markscheme.reports import evals_summary

    if as_json:
        print_json(results)
    else:
        evals_summary.show(screen(), results)
    add_to_step_summary(lambda: evals_summary.summary(results))
    if any(item.result and item.result.stopped for item in results.evals):
        say_how_to_go_on(None, again("--resume"))
    raise typer.Exit(results.exit_code)


def rejudge(
    run: Annotated[str, typer.Argument(metavar="RUN", help=RUN)],
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="Grade this run in the same way, and compare the two.")
    ] = None,
    concurrency: Concurrency = 8,
    fresh: Fresh = False,
    budget: Budget = None,
    ray: Ray = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Grade a run's stored answers under today's graders, as a new run."""
    project = markscheme.Project(eval, db)
    _carry_out(
        lambda progress: markscheme.rejudge_async(
            run,
            project=project,
            baseline=baseline,
            concurrency=concurrency,
            fresh=fresh,
            budget=budget,
            ray=ray,
            progress=progress,
        ),
        as_json,
        again(),
    )


def print_estimate(work: Callable[[], "markscheme.Estimate"], as_json: bool) -> None:
    from markscheme.reports.listings import show_estimate

    with users_code():
        estimate = work()
    print_json(estimate) if as_json else show_estimate(screen(), estimate)


def _carry_out(work: Callable[[Any], Coroutine[Any, Any, "markscheme.Result"]], as_json: bool, resume: str) -> NoReturn:
    result, made = carried_out(work, resume)
    try:
        conclude(result, as_json, made)
    finally:
        if result.stopped:
            say_how_to_go_on(result.stopped if as_json else None, resume)


def carried_out(work: Callable[[Any], Coroutine[Any, Any, T]], resume: str) -> tuple[T, list[str]]:
    """Shows progress, and exits on Ctrl-C. Also gives the runs that were begun."""
    from markscheme.cli.signals import interruptible

    try:
        from markscheme.reports.progress_line import watching

        with users_code(), watching() as watcher:
            return interruptible(work(watcher), begun=lambda: bool(watcher.runs)), watcher.runs
    except KeyboardInterrupt:
        print(f"\nStopped. {_hint(resume)}", file=sys.stderr)
        raise typer.Exit(3) from None


def say_how_to_go_on(reason: str | None, resume: str) -> None:
    output().flush()
    print(f"Stopped: {reason}\n{_hint(resume)}" if reason else _hint(resume), file=sys.stderr)


def _hint(resume: str) -> str:
    command = _PASSWORD.sub(r"\1***", resume)
    return f"What was done is stored, and no call is paid for twice. To go on: {command}"
