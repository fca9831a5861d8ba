"""Runs the user's functions, and batches for local judges, on Ray. Needs the `ray` extra.

Only that heavy work leaves the driver. The store, the retries, the rate limits and the budget stay
with it, so a run on a cluster goes through the same code as one in process and gives the same result.
"""

import asyncio
import contextlib
import logging
import os
from functools import cache
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, Pending
from markscheme.core.text import shorten
from markscheme.host import Returned, ThreadHost

_NOT_SENT = [".markscheme", ".env", ".venv", ".git"]
_RETRIES = 5  # times that Ray starts a call again after losing its worker


class RayHost:
    parallel = True

    def __init__(self, address: str, root: Path) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError:
            raise MarkschemeError(
                '`--ray` needs the `ray` extra. In markscheme\'s folder: pip install ".[ray]"'
            ) from None
        self._ray = ray
        self._ours = not ray.is_initialized()
        environment = {"working_dir": str(root), "excludes": _NOT_SENT}
        if self._ours:
            try:
                ray.init(address, runtime_env=environment, include_dashboard=False, logging_level=logging.ERROR)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise MarkschemeError(f"Cannot use the Ray cluster at {address}: {shorten(str(error), 300)}") from None
        self._task = ray.remote(max_retries=_RETRIES)(_call)

    async def call(self, function: str, args: tuple[Any, ...], timeout: float | None) -> Returned:
        task = self._task.remote(function, args, timeout)
        try:
            returned: Returned = await task
        except asyncio.CancelledError:
            with contextlib.suppress(self._ray.exceptions.RayError):
                self._ray.cancel(task, force=True)
            raise
        except self._ray.exceptions.RayTaskError as error:  # such as a value that cannot be sent back
            return Returned(error=shorten(repr(error.cause), 500))
        except self._ray.exceptions.RayError as error:
            raise Pending("worker_lost", f"Ray could not run `{function}`: {shorten(str(error), 300)}") from None
        return returned

    def close(self) -> None:
        if self._ours:
            self._ray.shutdown()


@cache
def _worker() -> tuple[asyncio.AbstractEventLoop, ThreadHost]:
    # Ray starts each worker in its copy of the eval's folder.
    return asyncio.new_event_loop(), ThreadHost(Path.cwd())


def _call(function: str, args: tuple[Any, ...], timeout: float | None) -> Returned:
    """The time limit is kept on the worker, so that waiting for one does not count against it."""
    loop, host = _worker()
    return loop.run_until_complete(host.call(function, args, timeout))
