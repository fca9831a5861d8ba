"""Background jobs: runs, and every other command that takes long or calls a model.

Each has a process of its own, so that the user's code cannot crash the server. One runs at a time.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Depends, Request
from pydantic import Field

import markscheme
from markscheme.api.comparisons.run import checked
from markscheme.core.errors import MarkschemeError, NotComparable, NotFound, not_found, suggest
from markscheme.core.plan import Run
from markscheme.core.results import Estimate, Value, Verdict
from markscheme.core.settings import Invalid
from markscheme.execution.engine import Options
from markscheme.execution.progress import Progress
from markscheme.execution.versions.git import Repository
from markscheme.jobs.git_baseline import GIT
from markscheme.jobs.stored_results import load_comparison, load_summary
from markscheme.spec.edit import Conflict
from markscheme.store.cache import load_cached, save_cached
from markscheme.store.database import now
from markscheme.store.runs import get_run, list_runs, load_resampling
from markscheme.web.dependencies import RequestModel, View
from markscheme.web.project_view import ProjectView

api = APIRouter()

Command = Literal["run", "rejudge", "blame", "audit", "audit_prompt", "calibrate", "align", "discover", "generate"]
V = TypeVar("V", bound=Value)

_CLOSING_SECONDS = 15  # that a server which is ending waits for its job
_WORST_FIRST: tuple[Verdict, ...] = ("regressed", "inconclusive", "ok")


class JobOptions(RequestModel):
    budget: float | None = Field(None, description="In US dollars.")
    concurrency: int = 8


class EstimatedJobOptions(JobOptions):
    estimate: bool = Field(False, description="Only work out what it would cost. The job then has an `estimate`.")


class BackgroundJob(Value):
    command: Command
    state: Literal["running", "stopping", "finished", "stopped", "failed"]
    progress: Progress
    page: str = Field(description="The address of the page that shows its result.")
    request: dict[str, Any] = Field(description="What it was started with.")
    message: str | None = Field(None, description="The verdict's sentence, or why the job did not finish.")
    notes: list[str] = Field([])
    estimate: Estimate | None = None
    result: Any = Field(None, description="What the command prints with `--json`. For a run, see `run`.")
    verdict: Verdict | None = Field(None, description="As it is now, with any reviews given since the run ended.")
    run: str | None = Field(None, description="The run that the verdict is about.")
    baseline: str | None = None
    rejudge: str | None = Field(None, description="The run that is being graded again.")

    @property
    def active(self) -> bool:
        return self.state in ("running", "stopping")

    @property
    def makes_runs(self) -> bool:
        return self.command in ("run", "rejudge")


@dataclass(frozen=True)
class KeptResult(Generic[V]):
    value: V
    time: str


def kept_result(view: ProjectView, page: str, kind: type[V]) -> KeptResult[V] | None:
    """The result of the last job for this page. It is in the store, so it outlives the server."""
    body = load_cached(view.db, _cache_name(view, page), markscheme.__version__)
    if body is None:
        return None
    kept = json.loads(body)
    return KeptResult(kind.model_validate(kept["result"]), kept["time"])


def _cache_name(view: ProjectView, page: str) -> str:
    return f"page:{view.eval}:{page}"


class JobRunner:
    """The process stops when its standard input closes, so it cannot outlive the server."""

    def __init__(self, view: ProjectView) -> None:
        self._view = view
        self._lock = threading.Lock()
        self._environment = dict(os.environ)  # from before `.env` was loaded, so that each job reads that again
        self._process: subprocess.Popen[bytes] | None = None
        self._job: BackgroundJob | None = None
        self._left_work = False  # the last job ended with a run that could be resumed

    def current(self) -> BackgroundJob | None:
        """The job that was started last. A run's verdict is read from the store, as in the list of runs."""
        job = self._job
        if job is None or job.active or job.state == "failed" or not job.makes_runs:
            return job
        made = self._runs(job)
        was_resumed = self._left_work and self._is_done(made)
        if job.state == "stopped" and not was_resumed:
            return job
        baselines = {run.baseline for run in made}
        endings = []
        for run in made:
            if run.id not in baselines and run.status in ("finished", "stopped_early"):
                with contextlib.suppress(NotComparable, NotFound):
                    endings.append(self._verdict_of(run))
        worst = min(endings, key=lambda ending: _WORST_FIRST.index(ending["verdict"]), default={})
        return job.model_copy(update=worst)

    def _verdict_of(self, run: Run) -> dict[str, Any]:
        baseline = get_run(self._view.db, run.baseline) if run.baseline else None
        db = self._view.db
        result = load_comparison(db, baseline, run) if baseline else load_summary(db, run)
        return {
            "state": "finished",
            "message": result.summary,
            "verdict": result.verdict,
            "run": run.id,
            "baseline": baseline and baseline.id,
        }

    def latest(self) -> BackgroundJob:
        job = self.current()
        if job is None:
            raise NotFound("No job has been started from here.")
        return job

    def start(self, command: Command, arguments: dict[str, Any], request: RequestModel, page: str) -> BackgroundJob:
        """`arguments` are for the command's function. None of them may be a path that a request has named."""
        if isinstance(request, JobOptions):
            checked(Options(request.concurrency, budget=request.budget))
        is_estimate = getattr(request, "estimate", False)
        project = self._view.project
        order = {
            "path": str(project.path),
            "db": project.db,
            "command": command,
            "is_estimate": is_estimate,
            "arguments": arguments,
        }
        job = BackgroundJob(
            command=command,
            state="running",
            progress=Progress(stage="Estimating" if is_estimate else "Starting"),
            page=page,
            request=request.model_dump(exclude_unset=True),
            rejudge=arguments["run"] if command == "rejudge" else None,
        )
        with self._lock:
            if self._job and self._job.active:
                raise Conflict(f"`{self._job.command}` is in progress. Wait for it, or stop it.")
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "markscheme.web.job_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=self._environment,
                start_new_session=True,  # or Ctrl-C would reach it, and end it before its calls are stored
            )
            self._process = process
            self._job = job
            assert process.stdin
            process.stdin.write(json.dumps(order).encode() + b"\n")
        threading.Thread(target=self._track, args=(process, job), daemon=True).start()
        return job

    def stop(self) -> BackgroundJob:
        with self._lock:
            if self._job and self._job.state == "running" and self._process and self._process.stdin:
                self._job = self._job.model_copy(update={"state": "stopping"})
                self._process.stdin.close()
                return self._job
        return self.latest()

    def close(self) -> None:
        process = self._process
        if process and process.poll() is None:
            self.stop()
            try:
                process.wait(_CLOSING_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()

    def _runs(self, job: BackgroundJob) -> list[Run]:
        return list(filter(None, (get_run(self._view.db, id) for id in job.progress.runs)))

    def _is_done(self, made: list[Run]) -> bool:
        return all(run.status == "finished" and not is_resumable(self._view, run) for run in made)

    def _update(self, changes: dict[str, Any]) -> None:
        with self._lock:
            self._job = self._job and self._job.model_copy(update=changes)

    def _track(self, process: "subprocess.Popen[bytes]", started: BackgroundJob) -> None:
        assert process.stdin and process.stdout
        ending: dict[str, Any] = {}
        with process.stdout, open(process.stdout.fileno(), "rb", closefd=False) as lines:
            for line in lines:
                if not line.endswith(b"\n"):  # it was killed while writing
                    break
                event = json.loads(line)
                if "state" in event:
                    ending = event
                    break
                self._update({"progress": Progress(**event)})
        with self._lock:
            process.stdin.close()
        status = process.wait()
        crashed = f"The job's process ended with status {status}. The terminal that serves this page has its output."
        ending = ending or {"state": "failed", "message": crashed}
        try:
            self._record(started.page, ending)
        finally:
            self._update(ending)

    def _record(self, page: str, ending: dict[str, Any]) -> None:
        if "estimate" in ending:
            ending["estimate"] = Estimate.model_validate(ending["estimate"])
        if "result" in ending:
            body = json.dumps({"result": ending["result"], "time": now()})
            save_cached(self._view.db, _cache_name(self._view, page), markscheme.__version__, body.encode())
        assert self._job
        self._left_work = not self._is_done(self._runs(self._job))


def is_resumable(view: ProjectView, run: Run) -> bool:
    """Only a variant's latest run can be resumed, and only with the options that it was started with."""
    if not (run.plan.options or run.rejudged_from):
        return False
    rounds = load_resampling(view.db, run.baseline or run.id, run.id) if run.status == "finished" else None
    lacks_resamples = rounds is not None and not rounds.finished and not rounds.stopped_on
    if run.status != "stopped" and not lacks_resamples:
        return False
    return list_runs(view.db, run.eval, run.variant, limit=1)[0].id == run.id


def _runner(request: Request) -> JobRunner:
    runner: JobRunner = request.app.state.runner
    return runner


Runner = Annotated[JobRunner, Depends(_runner)]


class RunRequest(JobOptions):
    """The flags of `markscheme run`, or with `rejudge` those of `markscheme rejudge`."""

    variants: list[str] = Field([], description="The default is all of them.")
    tags: list[str] = Field([])
    limit: int | None = Field(None, ge=1)
    against: str | None = Field(None, description="A local branch or tag, as in `--baseline git:REF`.")
    resume: bool = False
    resume_run: str | None = Field(None, description="A stopped run, to continue with the options that it had.")
    rejudge: str | None = Field(None, description="A run whose stored answers are to be graded again.")
    rejudge_baseline: str | None = Field(None, description="With `rejudge`: a run to grade too, and compare it with.")
    fresh: bool = False


@api.post("/job", status_code=202)
def start_job(view: View, runner: Runner, request: RunRequest) -> BackgroundJob:
    """Start a run. Only one job runs at a time."""
    require_variants(view, request.variants)
    if request.resume_run is not None:
        arguments = _resume_arguments(view, request, request.resume_run)
    elif request.rejudge is not None:
        arguments = _rejudge_arguments(view, request, request.rejudge)
    elif request.rejudge_baseline is not None:
        raise Invalid(("rejudge_baseline",), "it needs `rejudge`.")
    else:
        arguments = request.model_dump(exclude={"rejudge", "rejudge_baseline", "resume_run", "against"})
        if request.against is not None:
            arguments["baseline"] = git_baseline(view, request.against)
    return runner.start("rejudge" if "run" in arguments else "run", arguments, request, "/")


@api.get("/job")
def get_job(runner: Runner) -> BackgroundJob:
    """The progress or the end of the job that was started last."""
    return runner.latest()


@api.delete("/job")
def stop_job(runner: Runner) -> BackgroundJob:
    """Stop the job. The calls in flight are waited for and stored."""
    return runner.stop()


def require_variants(view: ProjectView, names: list[str]) -> None:
    variants = view.workspace.config().variants
    for name in names:
        if name not in variants:
            raise not_found("variant", name, variants)


def branches_and_tags(view: ProjectView) -> list[str]:
    """Empty where the eval is in no git repository."""
    try:
        return Repository.of(view.workspace.root).branches_and_tags()
    except MarkschemeError:
        return []


def git_baseline(view: ProjectView, against: str) -> str:
    """A revision's code is run, so a request may not name any other, such as a fetched pull request."""
    known = branches_and_tags(view)
    if against not in known:
        raise Invalid(("against",), f"`{against}` is not a local branch or tag. {suggest(against, known)}")
    return GIT + against


def _rejudge_arguments(view: ProjectView, request: RunRequest, name: str) -> dict[str, Any]:
    if request.variants or request.tags or request.limit or request.resume or request.against:
        raise MarkschemeError(
            "`rejudge` grades one stored run whole: leave out variants, tags, limit, against and resume."
        )
    arguments = request.model_dump(include={"fresh", "budget", "concurrency"})
    arguments["run"] = view.run(name).id
    if request.rejudge_baseline is not None:
        arguments["baseline"] = view.run(request.rejudge_baseline).id
    return arguments


def _resume_arguments(view: ProjectView, request: RunRequest, name: str) -> dict[str, Any]:
    others = sorted(request.model_fields_set - {"resume_run", "budget", "concurrency"})
    if others:
        raise MarkschemeError(f"A resumed run keeps its options, so leave out `{others[0]}`.")
    run = view.run(name)
    if not is_resumable(view, run):
        raise Conflict(f"The run {run.id} cannot be resumed: it is not the stopped, latest run of `{run.variant}`.")
    given = request.model_dump(include={"budget", "concurrency"}, exclude_unset=True)
    if run.rejudged_from or not run.plan.options:
        return {"run": run.id} | given
    return run.plan.options.model_dump() | {"resume": True, "fresh": run.plan.fresh} | given
