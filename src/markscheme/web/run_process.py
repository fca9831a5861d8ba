"""The process that `launching` starts: one order in, then a line of JSON out for each piece of news."""

import contextlib
import dataclasses
import json
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from markscheme.analysis.results import Comparison, Result
from markscheme.api.comparisons.rejudge import rejudge
from markscheme.api.comparisons.run import run
from markscheme.api.project import Project
from markscheme.core.errors import MarkschemeError
from markscheme.runner.progress import OnProgress
from markscheme.web.background_run import GRACE_SECONDS, RunOrder

_STOPPED = {"state": "stopped", "message": "What was done is stored. Resume to go on; no call is paid for twice."}


def main() -> None:
    # The pipes are ours alone: the user's code reads nothing, and what it prints goes to standard error.
    orders, news = os.fdopen(os.dup(0), "rb", buffering=0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request = json.loads(orders.readline())

    def tell(what: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # nobody is listening any more
            os.write(news, json.dumps(what).encode() + b"\n")

    def stop_when_told() -> None:
        orders.read()
        if not ended.is_set():
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(GRACE_SECONDS)
        _leave(ended, tell)

    ended = threading.Event()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a server in the background passes on "ignore"
    try:
        threading.Thread(target=stop_when_told, daemon=True).start()
        project, order = Project(request["path"], request["db"]), RunOrder.read(request["order"])
        ending = _ending(_carry_out(project, order, lambda progress: tell(dataclasses.asdict(progress))))
    except KeyboardInterrupt:
        ending = _STOPPED
    except MarkschemeError as error:
        ending = {"state": "failed", "message": str(error)}
    ended.set()
    tell(ending)


def _leave(ended: threading.Event, tell: Callable[[dict[str, Any]], None]) -> None:
    """The user's code will not let go. The store is safe against this, as against any crash."""
    if not ended.is_set():
        tell(_STOPPED)
    os._exit(3)


def _carry_out(project: Project, order: RunOrder, progress: OnProgress) -> Result:
    if order.rejudge:
        options = order.model_dump(include={"fresh", "budget", "concurrency"})
        return rejudge(order.rejudge, project=project, progress=progress, **options)
    return run(project, progress=progress, **order.model_dump(exclude={"rejudge"}))


def _ending(result: Result) -> dict[str, Any]:
    if result.stopped:
        return {"state": "stopped", "message": result.stopped}
    item = next(item for item in result.gated if item.verdict == result.verdict)
    shown = (item.candidate_run, item.baseline_run) if isinstance(item, Comparison) else (item.id, None)
    return {
        "state": "finished",
        "message": item.summary,
        "verdict": item.verdict,
        "run": shown[0],
        "baseline": shown[1],
    }


if __name__ == "__main__":
    main()
