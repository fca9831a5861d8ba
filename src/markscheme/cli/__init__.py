"""The command line. Commands import what they use when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import markscheme
from markscheme.cli import (
    eval_commands,
    explain_commands,
    import_commands,
    review_commands,
    run_commands,
    store_commands,
)
from markscheme.core.errors import MarkschemeError
from markscheme.core.secrets import redact

app = typer.Typer(
    help="I changed my prompt, model or agent. Did it get worse, where, and how sure can I be?",
    epilog="Exit status: 0 ok, 1 regressed, 2 bad input or usage, 3 inconclusive or stopped unfinished.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for command in (
    eval_commands.init,
    run_commands.run,
    store_commands.compare,
    explain_commands.blame,
    explain_commands.audit,
    explain_commands.history,
    store_commands.rank,
    run_commands.rejudge,
    store_commands.runs,
    store_commands.baseline,
    store_commands.report,
    store_commands.export,
    store_commands.serve,
    review_commands.review,
    review_commands.calibrate,
    review_commands.align,
    review_commands.discover,
    review_commands.generate,
    eval_commands.lint,
    eval_commands.judge_prompt,
    eval_commands.add,
    store_commands.diff,
    store_commands.prune,
    eval_commands.schema,
):
    app.command(short_help=command.__doc__)(command)
import_app = typer.Typer(help="Write an eval from another tool's files.", no_args_is_help=True, rich_markup_mode=None)
import_app.command()(import_commands.promptfoo)
import_app.command()(import_commands.logs)
app.add_typer(import_app, name="import")


def _version(asked: bool) -> None:
    if asked:
        print(f"markscheme {markscheme.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Imports and calls make many objects and little garbage. At exit, looking for any is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="markscheme")
    except MarkschemeError as error:
        from markscheme.reports.terminal import inert

        print(f"Error: {inert(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        import traceback

        # Python's own status for a crash is 1, which CI would read as a regression.
        print(redact(traceback.format_exc()), end="", file=sys.stderr)
        print("This is a fault in markscheme. What was stored is safe.", file=sys.stderr)
        sys.exit(3)
