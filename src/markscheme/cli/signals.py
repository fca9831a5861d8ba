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


def exit_despite_threads(status: int) -> None:
    """Call this just before the process exits. Python waits for every thread, and the user's code may have left one."""

    def end() -> None:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)

    timer = threading.Timer(_GRACE_SECONDS, end)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)  # reached once every thread has ended, and before the user's own handlers
