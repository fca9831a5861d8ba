"""The commands that call models to make a run."""

import re
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import markscheme
from markscheme.cli.common import (
    RUN,
    Concurrency,
    Db,
    Eval,
    Json,
    again,
    conclude,
    output,
    print_json,
    screen,
    users_code,
)

Fresh = Annotated[bool, typer.Option("--fresh", help="Reuse no stored model call.")]
Budget = Annotated[float | None, typer.Option(metavar="USD", help="Stop, resumably, rather than spend more.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run Python code and local judges on this cluster.")]
_PASSWORD = re.compile(r"(://[^:/@\s]*:(?=\S*@))\S*(?=@)|(?<=password=)[^&\s']+")  # in the URL of `--db`


def run(
    file: Annotated[Path | None, typer.Argument(metavar="[EVAL]", help="The eval file, or its folder.")] = None,
    variant: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this one. Repeatable.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only cases with this tag. Repeatable.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N cases.")] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="git:REF, or a run, variant or file. The default is the pinned run, else the first variant.",
        ),
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this run of one variant to a baseline file.")
    ] = None,
    spares: Annotated[int, typer.Option(metavar="N", help="Spare samples of each case for --save-baseline.")] = 4,
    concurrency: Concurrency = 8,
    fresh: Fresh = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the latest run of the same work.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the calls, tokens and money. Call nothing.")
    ] = False,
    budget: Budget = None,
    stop_early: Annotated[bool, typer.Option("--stop-early", help="Stop once a regression is beyond doubt.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Sets the order of cases for --stop-early.")] = 0,
    ray: Ray = None,
    as_json: Json = False,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Answer, grade, compare with the baseline, and write a report."""
    if file and eval:
        raise markscheme.MarkschemeError("Name the eval file once: as EVAL or with --eval.")
    project = markscheme.Project(file or eval, db)
    chosen: dict[str, Any] = {"variants": variant or (), "tags": tag or (), "limit": limit, "baseline": baseline}
    chosen |= {"save_baseline": save_baseline, "spares": spares}
    if dry_run:
        from markscheme.reports.listings import show_estimate

        with users_code():
            estimate = markscheme.dry_run(project, **chosen, fresh=fresh)
        print_json(estimate) if as_json else show_estimate(screen(), estimate)
        return
    _carry_out(
        lambda progress: markscheme.run_async(
            project,
            **chosen,
            concurrency=concurrency,
            fresh=fresh,
            resume=resume,
            budget=budget,
            stop_early=stop_early,
            seed=seed,
            ray=ray,
            progress=progress,
        ),
        as_json,
        again("--resume"),
    )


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


def _carry_out(work: Callable[[Any], Coroutine[Any, Any, "markscheme.Result"]], as_json: bool, resume: str) -> NoReturn:
    from markscheme.cli.signals import interruptible

    resume = _PASSWORD.sub(r"\1***", resume)
    hint = f"What was done is stored, and no call is paid for twice. To go on: {resume}"
    try:
        from markscheme.reports.progress import watching

        with users_code(), watching() as watcher:
            result = interruptible(work(watcher), begun=lambda: bool(watcher.runs))
    except KeyboardInterrupt:
        print(f"\nStopped. {hint}", file=sys.stderr)
        raise typer.Exit(3) from None
    try:
        conclude(result, as_json, watcher.runs)
    finally:
        if result.stopped:
            output().flush()
            print(f"Stopped: {result.stopped}\n{hint}" if as_json else hint, file=sys.stderr)
