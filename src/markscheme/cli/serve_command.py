"""The command that starts the web app."""

import os
from typing import Annotated

import typer

import markscheme
from markscheme.cli.common import STDOUT, Db, Eval, output, users_code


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
