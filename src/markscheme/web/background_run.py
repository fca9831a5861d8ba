"""Starts a run in a process of its own, so that the user's code cannot crash the server, and tracks its progress."""

import json
import os
import subprocess
import sys
import threading
from typing import Any, Literal

from pydantic import Field

from markscheme.core.errors import NotFound
from markscheme.core.plan import Run
from markscheme.core.results import Value, Verdict
from markscheme.execution.progress import Progress
from markscheme.spec.edit import Conflict
from markscheme.store.runs import get_run
from markscheme.web.views.project_view import ProjectView
from markscheme.web.views.run_list import run_row
from markscheme.web.views.run_request import RunRequest, arguments_for

GRACE_SECONDS = 10  # for a run that is told to stop to store its work
_WORST_FIRST: tuple[Verdict, ...] = ("regressed", "inconclusive", "ok")


class BackgroundRun(Value):
    state: Literal["running", "stopping", "finished", "stopped", "failed"]
    progress: Progress
    message: str | None = Field(None, description="The verdict's sentence, or why the run did not finish.")
    verdict: Verdict | None = Field(None, description="As it is now, with any reviews given since the run ended.")
    run: str | None = Field(None, description="The run that the verdict is about.")
    baseline: str | None = None
    rejudge: str | None = Field(None, description="The run that is being graded again.")

    @property
    def active(self) -> bool:
        return self.state in ("running", "stopping")


class BackgroundRunner:
    """One run at a time. The process stops when its standard input closes, so it cannot outlive the server."""

    def __init__(self, view: ProjectView) -> None:
        self._view, self._lock = view, threading.Lock()
        self._environment = dict(os.environ)  # from before `.env` was loaded, so that each run reads that again
        self._process: subprocess.Popen[bytes] | None = None
        self._job: BackgroundRun | None = None
        self._left_unfinished = False

    def current(self) -> BackgroundRun | None:
        """The run that was started last. Its verdict is read from the store, as in the list of runs."""
        job = self._job
        if job is None or job.active or job.state == "failed":
            return job
        made = self._runs(job)
        if job.state == "stopped" and not (self._left_unfinished and all(run.status == "finished" for run in made)):
            return job  # otherwise it has been resumed elsewhere
        baselines = {run.baseline for run in made}
        rows = [run_row(self._view, run) for run in made if run.id not in baselines]
        for row in (row for verdict in _WORST_FIRST for row in rows if row.verdict == verdict):
            result = {"message": row.summary, "verdict": row.verdict, "run": row.id, "baseline": row.baseline}
            return job.model_copy(update={"state": "finished", **result})
        return job

    def latest(self) -> BackgroundRun:
        if (job := self.current()) is None:
            raise NotFound("No run has been started from here.")
        return job

    def start(self, request: RunRequest) -> BackgroundRun:
        arguments, project = arguments_for(self._view, request), self._view.project
        with self._lock:
            if self._job and self._job.active:
                raise Conflict("A run is in progress. Wait for it, or stop it.")
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "markscheme.web.run_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=self._environment,
                start_new_session=True,  # or Ctrl-C would reach it twice, and the second would end its clean-up
            )
            job = BackgroundRun(state="running", progress=Progress(stage="Starting"), rejudge=arguments.get("run"))
            self._job = job
            line = json.dumps({"path": str(project.path), "db": project.db, "arguments": arguments})
            assert process.stdin
            process.stdin.write(line.encode() + b"\n")
        threading.Thread(target=self._track, args=(process,), daemon=True).start()
        return job

    def stop(self) -> BackgroundRun:
        with self._lock:
            if self._job and self._job.state == "running" and self._process and self._process.stdin:
                self._job = stopping = self._job.model_copy(update={"state": "stopping"})
                self._process.stdin.close()
                return stopping
        return self.latest()

    def close(self) -> None:
        if (process := self._process) and process.poll() is None:
            self.stop()
            try:
                process.wait(GRACE_SECONDS + 2)
            except subprocess.TimeoutExpired:
                process.kill()

    def _runs(self, job: BackgroundRun) -> list[Run]:
        return [run for id in job.progress.runs if (run := get_run(self._view.db, id))]

    def _update(self, changes: dict[str, Any]) -> None:
        with self._lock:
            self._job = self._job and self._job.model_copy(update=changes)

    def _track(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        ending: dict[str, Any] = {}
        with process.stdout, open(process.stdout.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                if not line.endswith(b"\n"):  # it was killed while writing
                    break
                if "state" in (event := json.loads(line)):
                    ending = event
                    break
                self._update({"progress": Progress(**event)})
        with self._lock:
            process.stdin.close()
        status = process.wait()
        crashed = f"The run's process ended with status {status}. The terminal that serves this page has its output."
        self._left_unfinished = ending.pop("unfinished", True)
        self._update(ending or {"state": "failed", "message": crashed})
