"""The process behind a background run. It reads one request, and writes a line of JSON for each event."""

import contextlib
import dataclasses
import json
import os
import signal
import sys
import threading
import time
from typing import Any

from markscheme.api.comparisons.rejudge import rejudge
from markscheme.api.comparisons.run import run
from markscheme.api.project import Project
from markscheme.core.errors import MarkschemeError
from markscheme.core.results import Result
from markscheme.execution.progress import Progress
from markscheme.web.background_run import GRACE_SECONDS

_STOPPED = {"state": "stopped", "message": "The work so far is stored. If you resume, no call is paid for twice."}


def main() -> None:
    # The user's code must not use these pipes: it reads nothing, and what it prints goes to standard error.
    requests, events = os.fdopen(os.dup(0), "rb", buffering=0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request = json.loads(requests.readline())
    ended = threading.Event()

    def send(event: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # the server has ended
            os.write(events, json.dumps(event).encode() + b"\n")

    def report(progress: Progress) -> None:
        send(dataclasses.asdict(progress))

    def stop_when_input_closes() -> None:
        requests.read()
        if not ended.is_set():
            _interrupt_main_thread()
        time.sleep(GRACE_SECONDS)
        # The user's code has not returned. The store is safe against this exit, as against any crash.
        if not ended.is_set():
            send(_STOPPED)
        os._exit(3)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a server in the background passes on "ignore"
    try:
        threading.Thread(target=stop_when_input_closes, daemon=True).start()
        project, arguments = Project(request["path"], request["db"]), request["arguments"]
        ending = _ending((rejudge if "run" in arguments else run)(project=project, progress=report, **arguments))
    except KeyboardInterrupt:
        ending = _STOPPED
    except MarkschemeError as error:
        ending = {"state": "failed", "message": str(error)}
    ended.set()
    send(ending)


def _interrupt_main_thread() -> None:
    """On Windows, `os.kill` would end the process at once, with nothing stored."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def _ending(result: Result) -> dict[str, Any]:
    if result.stopped:
        unfinished = any(item.status != "finished" for item in result.runs)
        return {"state": "stopped", "message": result.stopped, "unfinished": unfinished}
    return {"state": "finished"}


if __name__ == "__main__":
    main()
