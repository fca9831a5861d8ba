"""Runs the user's functions, and batches for local judges, on Ray. Needs the `ray` extra.

Only that heavy work leaves the driver. The store, the retries, the rate limits and the budget stay
with it, so a run on a cluster goes through the same code as one in process and gives the same result.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import logging
import os
import signal
import socket
import sys
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from markscheme.core.errors import MarkschemeError, Pending, Stop
from markscheme.core.text import shorten
from markscheme.execution.workers.threads import ThreadRunner
from markscheme.usercode import FunctionCall, FunctionResult
from markscheme.usercode.callables import EVAL_MODULE, Given, given, use_callables
from markscheme.usercode.function_call import Channel, Note, start_again

_NOT_SENT = [".markscheme", ".env", ".env.*", ".venv", ".git"]
_RETRIES = 5  # times that Ray starts a call again after losing its worker
_RELAYED_AT_ONCE = 100_000


class RayRunner:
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
        if self._ours:
            self._join(address, root)
        self._task = ray.remote(max_retries=_RETRIES)(_call)
        self._sent: dict[str, Any] = {}
        self._relay: Any = None
        self._relaying: asyncio.Task[None] | None = None

    def _join(self, address: str, root: Path) -> None:
        environment = {"working_dir": str(root), "excludes": _NOT_SENT}
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            server = urlsplit(address if "://" in address else f"//{address}")
            if server.port:  # Ray would go on trying a wrong address for many minutes
                socket.create_connection((server.hostname, server.port), timeout=10).close()
            self._ray.init(address, runtime_env=environment, include_dashboard=False, logging_level=logging.ERROR)
        except Exception as error:
            self._ray.shutdown()
            raise MarkschemeError(f"Cannot use the Ray cluster at {address}: {shorten(str(error), 300)}") from None
        finally:
            if signal.getsignal(signal.SIGTERM) is not on_terminate:  # Ray's own handler exits on the spot
                signal.signal(signal.SIGTERM, on_terminate)

    async def call(self, call: FunctionCall) -> FunctionResult:
        function = call.function
        memory = call.memory
        relay = self._relay_to(call.channel) if call.channel else None
        task = self._task.remote(dataclasses.replace(call, channel=None), self._callable(function), relay)
        errors = self._ray.exceptions
        try:
            returned: FunctionResult = await task
        except asyncio.CancelledError:
            with contextlib.suppress(errors.RayError):
                self._ray.cancel(task, force=True)
            raise
        except (errors.RayTaskError, errors.RuntimeEnvSetupError) as error:
            # What the function itself raises comes back as a value, so this is the worker's own lack.
            cause = shorten(str(getattr(error, "cause", error)), 500)
            raise Stop(
                f"A Ray worker cannot load `{function}`. Each node needs markscheme, and the packages and "
                f"environment variables that the function uses. {cause}"
            ) from None
        except errors.RayError as error:
            raise Pending("worker_lost", f"Ray could not run `{function}`: {shorten(str(error), 300)}") from None
        if memory and returned.state:
            memory.state, memory.session = returned.state
        return returned

    def _relay_to(self, channel: Channel) -> Any:
        if self._relay is None:
            here = self._ray.get_runtime_context().get_node_id()
            # On this node, so that it is not lost with another. With `soft`, Ray may start it elsewhere.
            place = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(here, soft=False)
            actor = self._ray.remote(num_cpus=0, max_concurrency=_RELAYED_AT_ONCE, scheduling_strategy=place)(_Relay)
            self._relay = actor.remote()
            self._relaying = asyncio.create_task(self._pass_on(self._relay, channel))
        return self._relay

    async def _pass_on(self, relay: Any, channel: Channel) -> None:
        def answered(number: int, answer: Future[Note]) -> None:
            relay.answer.remote(number, answer.result())

        while True:
            for number, note in await relay.take.remote():
                channel(note).add_done_callback(partial(answered, number))

    def _callable(self, function: str) -> Any:
        """A callable of an `Eval` cannot be imported by its name, so it is sent, once."""
        if function not in self._sent and (found := given(function)):
            from ray import cloudpickle

            if module := sys.modules.get(EVAL_MODULE):
                cloudpickle.register_pickle_by_value(module)
            try:
                self._sent[function] = self._ray.put(cloudpickle.dumps(found))
            except Exception as error:
                raise Stop(
                    f"`{function}` cannot be sent to Ray: {shorten(str(error), 300)}. "
                    "Put it in a module, and name it as `module:function`."
                ) from None
        return self._sent.get(function)

    def close(self) -> None:
        if self._relaying:
            self._relaying.cancel()
            self._ray.kill(self._relay)
        if self._ours:
            self._ray.shutdown()


class _Relay:
    """An actor that holds the workers' messages about model calls until the driver has answered them."""

    def __init__(self) -> None:
        self._new: asyncio.Queue[tuple[int, Note]] = asyncio.Queue()
        self._asked: dict[int, asyncio.Future[Note]] = {}
        self._numbers = itertools.count()

    async def ask(self, note: Note) -> Note:
        number = next(self._numbers)
        self._asked[number] = asyncio.get_running_loop().create_future()
        self._new.put_nowait((number, note))
        try:
            return await self._asked[number]
        finally:
            del self._asked[number]

    async def take(self) -> list[tuple[int, Note]]:
        notes = [await self._new.get()]
        while not self._new.empty():
            notes.append(self._new.get_nowait())
        return notes

    async def answer(self, number: int, note: Note) -> None:
        self._asked[number].set_result(note)


@cache
def _worker() -> tuple[asyncio.AbstractEventLoop, ThreadRunner]:
    # Ray starts each worker in its copy of the eval's folder.
    return asyncio.new_event_loop(), ThreadRunner(Path.cwd())


@cache
def _unpickled(pickled: bytes) -> Given:
    from ray import cloudpickle

    found: Given = cloudpickle.loads(pickled)
    return found


def _call(call: FunctionCall, pickled: bytes | None, relay: Any) -> FunctionResult:
    """The time limit is kept on the worker, so that waiting for one does not count against it."""
    from ray import cloudpickle

    loop, functions = _worker()
    function = call.function
    memory = call.memory
    if relay:
        call = dataclasses.replace(call, channel=lambda note: relay.ask.remote(note).future())
    # Ray may have begun it before, on a worker that was lost. The relay keeps no order, so the answer is waited for.
    restarted = start_again(call)
    if restarted:
        restarted.result()
    if pickled:
        use_callables({function: _unpickled(pickled)})
    returned = loop.run_until_complete(functions.call(call))
    returned = dataclasses.replace(returned, state=memory and (memory.state, memory.session))
    try:
        cloudpickle.dumps(returned)
    except Exception as error:
        reason = f"`{function}` returned what cannot be sent back: {shorten(str(error))}"
        return dataclasses.replace(returned, value=None, state=None, error=reason)
    return returned
