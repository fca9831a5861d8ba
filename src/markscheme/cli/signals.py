"""Ends a command promptly: on Ctrl-C or SIGTERM, and when the user's code has left threads hanging."""

import asyncio
import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# CI ends a job with SIGTERM, which deserves the same tidy stop as Ctrl-C.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 2


def interruptible(work: Coroutine[Any, Any, T], begun: Callable[[], bool]) -> T:
    """Raises KeyboardInterrupt. Work that has `begun` is cancelled first, so that it can put itself away."""
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(work)

        def interrupt(number: int, frame: object) -> None:
            # Reading cases and importing the user's code never wait, so they would not notice a cancellation.
            if not begun() or task.cancelling() or not task.cancel():
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(lambda: None)  # wake it

        before = [signal.signal(number, interrupt) for number in _SIGNALS]
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            for number, handler in zip(_SIGNALS, before, strict=True):
                signal.signal(number, handler)


def exit_despite_hung_threads(status: int) -> None:
    """Python waits for every thread pool before it exits, and a call that was given up on may hang in one."""
    from markscheme.usercode.threads import abandoned

    if not abandoned.is_set():
        return
    exiting, joined = threading.Event(), threading.Event()

    def watch() -> None:
        exiting.wait()
        if not joined.wait(_GRACE_SECONDS):
            try:
                sys.stdout.flush()
                sys.stderr.flush()
            finally:
                os._exit(status)

    threading.Thread(target=watch, daemon=True).start()
    # The only hook that runs before the pools are waited for; atexit's runs after.
    threading._register_atexit(exiting.set)  # type: ignore[attr-defined]
    atexit.register(joined.set)
