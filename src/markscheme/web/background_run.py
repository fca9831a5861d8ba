"""Starts a run as a process of its own, so that the user's code cannot take the caller down, and follows it."""

import json
import os
import subprocess
import sys
import threading
from typing import Literal

from pydantic import Field

from markscheme.analysis.results import Value, Verdict
from markscheme.api.comparisons.run import checked
from markscheme.core.errors import MarkschemeError, NotFound, not_found
from markscheme.runner.engine import Options
from markscheme.runner.progress import Progress
from markscheme.suite.edit import Conflict
from markscheme.web.views.project_view import Body, ProjectView

GRACE_SECONDS = 10  # for a run that is told to stop to put its work away


class RunOrder(Body):
    """The flags of `markscheme run`, or with `rejudge` those of `markscheme rejudge`."""

    variants: list[str] = Field([], description="The default is all of them.")
    tags: list[str] = Field([])
    limit: int | None = Field(None, ge=1)
    resume: bool = False
    rejudge: str | None = Field(None, description="A run whose stored answers are to be graded again.")
    fresh: bool = False
    budget: float | None = None
    concurrency: int = 8


class BackgroundRun(Value):
    state: Literal["running", "stopping", "finished", "stopped", "failed"]
    progress: Progress
    message: str | None = Field(None, description="The verdict's sentence, or why the run did not finish.")
    verdict: Verdict | None = None
    run: str | None = Field(None, description="The run that the verdict is about.")
    baseline: str | None = None


class BackgroundRunner:
    """One run at a time. The process stops by itself when its standard input closes, so it cannot outlive us."""

    def __init__(self, view: ProjectView) -> None:
        self._view, self._lock = view, threading.Lock()
        self._environment = dict(os.environ)  # from before `.env` was loaded, so that each run reads that afresh
        self._process: subprocess.Popen[bytes] | None = None
        self.job: BackgroundRun | None = None

    def latest(self) -> BackgroundRun:
        if self.job is None:
            raise NotFound("No run has been started from here.")
        return self.job

    def start(self, order: RunOrder) -> BackgroundRun:
        order, project = self._resolved(order), self._view.project
        with self._lock:
            if self.job and self.job.state in ("running", "stopping"):
                raise Conflict("A run is going already. Wait for it, or stop it.")
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "markscheme.web.run_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=self._environment,
                start_new_session=True,  # or Ctrl-C would reach it twice, and the second cuts its tidying short
            )
            self.job = job = BackgroundRun(state="running", progress=Progress(stage="Starting"))
            request = {"path": str(project.path), "db": project.db, "order": order.model_dump()}
            assert process.stdin
            process.stdin.write(json.dumps(request).encode() + b"\n")
        threading.Thread(target=self._follow, args=(process,), daemon=True).start()
        return job

    def stop(self) -> BackgroundRun:
        with self._lock:
            if self.latest().state == "running" and self._process and self._process.stdin:
                self.job = self.latest().model_copy(update={"state": "stopping"})
                self._process.stdin.close()
            return self.latest()

    def close(self) -> None:
        if process := self._process:
            self.stop()
            try:
                process.wait(GRACE_SECONDS + 2)
            except subprocess.TimeoutExpired:
                process.kill()

    def _resolved(self, order: RunOrder) -> RunOrder:
        checked(Options(order.concurrency, budget=order.budget))
        config = self._view.workspace.config()
        for name in set(order.variants) - set(config.variants):
            raise not_found("variant", name, config.variants)
        if order.rejudge is None:
            return order
        if order.variants or order.tags or order.limit or order.resume:
            raise MarkschemeError("`rejudge` grades one stored run whole: leave out variants, tags, limit and resume.")
        return order.model_copy(update={"rejudge": self._view.run(order.rejudge).id})

    def _follow(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        ending: dict[str, object] = {}
        with process.stdout, open(process.stdout.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                if not line.endswith(b"\n"):  # it was killed in the middle
                    break
                if "state" in (news := json.loads(line)):
                    ending = news
                    break
                with self._lock:
                    self.job = self.latest().model_copy(update={"progress": Progress(**news)})
        with self._lock:
            process.stdin.close()
        status = process.wait()
        crashed = f"The run's process ended with status {status}. The terminal that serves this page has its output."
        with self._lock:
            self.job = self.latest().model_copy(update=ending or {"state": "failed", "message": crashed})
