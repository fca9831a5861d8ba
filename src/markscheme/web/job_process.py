"""The process behind a background job. It reads one order, and writes a line of JSON for each event."""

import asyncio
import contextlib
import dataclasses
import json
import os
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, BinaryIO

from markscheme.api import explain, labelling
from markscheme.api.comparisons.run import rejudge_async, run_async
from markscheme.api.project import Project
from markscheme.core.errors import MarkschemeError
from markscheme.core.results import Estimate
from markscheme.execution.engine import Engine, engines_in_use
from markscheme.execution.progress import OnProgress, Progress
from markscheme.explain.audit import Audit
from markscheme.explain.blame import Blame
from markscheme.explain.prompt_audit import PromptAudit
from markscheme.labels.generate import Generated
from markscheme.labels.judge_change import Alignment

Event = dict[str, Any]
_Function = Callable[..., Coroutine[Any, Any, Any]]

_STOPPED = "The work so far is stored. If you go on, no call is paid for twice."
_WAIT_SECONDS = 2  # after the last reply, for the command to end by itself and give what it has found
_EXIT_SECONDS = 10  # after that, for code that does not return


async def _audit(project: Project, progress: OnProgress) -> Audit:
    progress(Progress(stage="Reading the stored runs"))
    return await explain.audit_async(project)


_COMMANDS: dict[str, _Function] = {
    "run": run_async,
    "rejudge": rejudge_async,
    "blame": explain.blame_async,
    "audit": _audit,
    "audit_prompt": explain.audit_prompt_async,
    "calibrate": labelling.calibrate_async,
    "align": labelling.align_async,
    "discover": labelling.discover_async,
    "generate": labelling.generate_async,
}
_ESTIMATES: dict[str, _Function] = {
    "blame": explain.blame_dry_run_async,
    "audit_prompt": explain.audit_prompt_dry_run_async,
    "align": labelling.align_dry_run_async,
}


class _Job:
    def __init__(self, orders: BinaryIO, events: BinaryIO) -> None:
        self._orders = orders
        self._events = events
        self._engines: list[Engine] = []
        self._is_stopping = False
        self._sending = threading.Lock()

    async def run(self) -> None:
        order = json.loads(self._orders.readline())
        engines_in_use.set(self._engines)
        work = asyncio.create_task(self._work(order))
        threading.Thread(target=self._stop_when_input_closes, args=(work,), daemon=True).start()
        try:
            ending = _ending(await work)
        except asyncio.CancelledError:
            ending = {"state": "stopped"}
        except MarkschemeError as error:
            ending = {"state": "failed", "message": str(error)}
        is_cut_short = ending["state"] != "finished" or order["command"] == "discover"
        if self._is_stopping and is_cut_short:
            ending |= {"state": "stopped", "message": _STOPPED}
        self._send(ending)

    async def _work(self, order: dict[str, Any]) -> Any:
        project = Project(order["path"], order["db"])
        arguments = order["arguments"]
        if not order["is_estimate"]:
            return await _COMMANDS[order["command"]](project=project, progress=self._report, **arguments)
        of_the_work = {key: value for key, value in arguments.items() if key not in ("budget", "concurrency")}
        return await _ESTIMATES[order["command"]](project=project, **of_the_work)

    def _report(self, progress: Progress) -> None:
        self._send(dataclasses.asdict(progress))

    def _send(self, event: Event) -> None:
        with self._sending, contextlib.suppress(OSError):  # the server has ended
            self._events.write(json.dumps(event).encode() + b"\n")
            self._events.flush()

    def _stop_when_input_closes(self, work: "asyncio.Task[Any]") -> None:
        """Uses no signal, since on Windows one would end the process with nothing stored."""
        self._orders.read()
        self._is_stopping = True
        if not work.done():
            stopping = asyncio.run_coroutine_threadsafe(self._stop(work), work.get_loop())
            if self._engines:  # with none, nothing is being paid for, and the loop may be busy with `setup`
                with contextlib.suppress(Exception):
                    stopping.result()
        time.sleep(_EXIT_SECONDS)
        # The user's code has not returned. The store is safe against this exit, as against any crash.
        self._send({"state": "stopped", "message": _STOPPED})
        os._exit(3)

    async def _stop(self, work: "asyncio.Task[Any]") -> None:
        for engine in self._engines:
            engine.stop(_STOPPED)
            await engine.calls.finish()
        if self._engines:
            await asyncio.wait([work], timeout=_WAIT_SECONDS)
        work.cancel()


def _ending(result: Any) -> Event:
    if isinstance(result, Estimate):
        return {"state": "finished", "estimate": result.model_dump(mode="json", exclude_computed_fields=True)}
    stopped = getattr(result, "stopped", None)
    ending: Event = {"state": "stopped", "message": stopped} if stopped else {"state": "finished"}
    if isinstance(result, Blame | Audit | PromptAudit | Alignment):  # the others are stored by their commands
        ending["result"] = result.model_dump(mode="json", exclude_computed_fields=True)
    elif isinstance(result, Generated):
        dropped = [f"Left out: {count:,} {reason}." for reason, count in result.dropped.items()]
        ending["notes"] = [*dropped, *result.notes]
    return ending


def main() -> None:
    # The user's code must not use these pipes: it reads nothing, and what it prints goes to standard error.
    orders = os.fdopen(os.dup(0), "rb", buffering=0)
    events = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    asyncio.run(_Job(orders, events).run())
    with contextlib.suppress(OSError):
        events.close()


if __name__ == "__main__":
    main()
