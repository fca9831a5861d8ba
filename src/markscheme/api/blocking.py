"""Lets plain code call our coroutines, also from a notebook, where a loop is already running."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        work = function(*args, **kwargs)
        return _beside_the_loop(work) if _loop_is_running() else asyncio.run(work)

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False


def _beside_the_loop(work: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    ended = threading.Event()

    def serve() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
        finally:
            ended.set()

    threading.Thread(target=serve, daemon=True).start()
    try:
        ended.wait()
    except KeyboardInterrupt:  # the notebook's stop button: let the run put itself away
        loop.call_soon_threadsafe(task.cancel)
        ended.wait()
        raise
    finally:
        if ended.is_set():
            loop.close()
    return task.result()
