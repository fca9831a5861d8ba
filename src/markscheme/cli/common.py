"""Options and output that commands share."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

import typer

import markscheme
from markscheme.core.errors import MarkschemeError

if TYPE_CHECKING:
    from markscheme.reports.terminal import Screen

Eval = Annotated[
    Path | None, typer.Option("--eval", metavar="FILE", help="The eval file. The default is markscheme.yaml here.")
]
Db = Annotated[
    str | None,
    typer.Option("--db", metavar="URL", envvar="MARKSCHEME_DB", help="The store: postgresql://… or a SQLite file."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Out = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Write to this file.")]
Concurrency = Annotated[int, typer.Option(metavar="N", help="Calls in flight at once.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The labels file's text encoding.")]
Runs = Annotated[list[str] | None, typer.Argument(metavar="RUN", help="The default is each variant's latest run.")]
RUN = "A run's id, the beginning of one, a variant (its latest run), or a baseline file."


class _Stdout:
    """Keeps standard output for the command. The user's child processes and threads get standard error."""

    may_reserve = False  # it cannot be undone, so only where the command is the whole process
    reserved: TextIO | None = None

    def reserve(self) -> None:
        if self.may_reserve and not self.reserved and sys.stdout and sys.stderr:
            sys.stdout.flush()
            self.reserved = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
            os.dup2(2, 1)
            sys.stdout = sys.stderr

    def close(self) -> None:
        if self.reserved:
            with suppress(OSError):
                self.reserved.close()


STDOUT = _Stdout()


def output() -> TextIO:
    return STDOUT.reserved or sys.stdout


def screen() -> "Screen":
    from markscheme.reports.terminal import Screen

    return Screen(output())


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    from markscheme.core.jsontext import dumps

    plain = (
        [item.model_dump() if hasattr(item, "model_dump") else item for item in value]
        if isinstance(value, list)
        else value
    )
    write([dumps(to_jsonable_python(plain)), "\n"], None)


def checked(out: Path | None, project: "markscheme.Project") -> Path | None:
    from markscheme.api.project import output_path

    return out and output_path(out, project)


def write(pieces: Iterable[str], out: Path | None) -> None:
    if out:
        from markscheme.spec.writing import writing

        with writing(out) as file:
            file.writelines(pieces)
        return
    stream = output()
    try:
        stream.flush()
        for piece in pieces:  # as bytes, so that no platform doubles the line ends of a CSV
            stream.buffer.write(piece.encode("utf-8", "replace"))
        stream.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python fails again as it exits
        if not isinstance(error, BrokenPipeError):  # `| head` has all that it wants
            raise MarkschemeError(f"The output cannot be written: {error.strerror}.") from None


@contextmanager
def users_code() -> Iterator[None]:
    """What the user's own code prints goes to standard error, so that `--json` stays JSON."""
    STDOUT.reserve()
    with redirect_stdout(sys.stderr):
        yield


def again(*more: str) -> str:
    """This command, as the user would type it."""
    return shlex.join(["markscheme", *sys.argv[1:], *(flag for flag in more if flag not in sys.argv)])


def conclude(result: "markscheme.Result", as_json: bool, made: list[str] | None = None) -> NoReturn:
    """Show a result, and exit with its status. `made` are the runs that this command paid for."""
    from markscheme.reports import markdown, terminal

    if as_json:
        print_json(result)
    else:
        terminal.show_result(shown := screen(), result)
        if made is not None:
            terminal.show_spending(shown, result, made)
        terminal.show_next_step(shown, result)
    add_to_step_summary(lambda: markdown.summary(result))
    raise typer.Exit(result.exit_code)


def add_to_step_summary(markdown: Callable[[], str]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8", errors="replace") as file:
                file.write(markdown() + "\n")
        except OSError as error:
            print(f"The step summary cannot be written to {path}: {error.strerror}.", file=sys.stderr)
