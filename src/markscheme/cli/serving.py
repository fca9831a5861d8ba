"""The command that starts the web app."""

from typing import Annotated

import typer

from markscheme.cli.common import Db, Eval


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8765,
    eval: Eval = None,
    db: Db = None,
) -> None:
    """Open the project in a browser."""
    raise NotImplementedError
