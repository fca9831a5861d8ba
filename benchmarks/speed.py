"""Whole-process time and memory, beside 0.2.0 and pydantic-evals. A case is an answer, a judgment and a check.

python -m benchmarks.speed [throughput] [peer] [latency] [start] [scale] [help]
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent.absolute()
PEER = ("pydantic-evals==2.82.0", "pydantic-ai-slim[openai]==2.82.0")
SECOND_RELEASE = f"git+{HERE.parent.as_uri()}@cc7f60e"
MARKSCHEME = str(Path(sys.executable).with_name("markscheme"))


@dataclass
class Measured:
    seconds: float
    megabytes: float
    out: str
    calls: int = 0


def measure(command, folder=None):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{err.read()}")
        return Measured(seconds, usage.ru_maxrss / 1024, out.read())


class Workload:
    def __init__(self, folder, url, cases, concurrency):
        self.folder, self.url, self.cases, self.concurrency = folder, url, cases, str(concurrency)
        with (folder / "cases.jsonl").open("w") as file:
            for n in range(cases):
                print(json.dumps({"id": f"c{n}", "input": f"Is {n} a number?", "tags": [f"t{n % 10}"]}), file=file)
        settings = {
            "cases": "cases.jsonl",
            "variants": {"product": {"model": "openai:product", "base_url": f"{url}/v1"}},
            "judge": {"model": "openai:judge", "base_url": f"{url}/v1"},
            "graders": {
                "yes": {"check": "contains", "value": "yes"},
                "answers": {"rubric": "It answers the question.", "scale": "pass_fail"},
            },
        }
        (folder / "markscheme.yaml").write_text(json.dumps(settings))

    def ours(self, *more, program=MARKSCHEME):
        return self._run([program, "run", "--json", "--concurrency", self.concurrency, *more])

    def peers(self):
        return self._run([installed("peer", *PEER) / "python", HERE / "peer.py", f"{self.url}/v1", self.concurrency])

    def _calls(self):
        with urllib.request.urlopen(f"{self.url}/calls") as reply:
            return int(reply.read())

    def _run(self, command):
        before, measured = self._calls(), measure(command, self.folder)
        measured.calls = self._calls() - before
        if json.loads(measured.out)["runs"][-1]["cases"]["pass"] != self.cases:
            sys.exit(f"{command} did not pass every case.")
        return measured


@contextmanager
def workload(cases, concurrency, latency=0.0):
    command = [sys.executable, HERE / "server.py", str(latency)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            yield Workload(Path(folder), server.stdout.readline().strip(), cases, concurrency)
        finally:
            server.kill()


def installed(name, *packages):
    """The programs of an environment that has only these packages."""
    home = HERE.parent / ".venv" / name
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *packages], check=True)
        (home / "ready").touch()
    return home / "bin"


def old_release():
    return installed("0.2.0", SECOND_RELEASE, "openai==3.76.1") / "markscheme"


def throughput():
    with workload(10_000, 32) as work:
        rounds = [
            (work.ours("--db", f"old{n}.db", program=old_release()), *(work.ours("--db", f"{n}.db") for _ in range(2)))
            for n in range(3)
        ]
    before, first, rerun = (median(run.seconds for run in runs) for runs in zip(*rounds, strict=True))
    said = f"{first:.1f} s, {first / before:.2f} times the {before:.1f} s of 0.2.0 (at most 0.9)"
    yield f"10,000 cases: {said}", first / before <= 0.9
    calls = sum(runs[2].calls for runs in rounds)
    said = f"{rerun:.1f} s and {calls} calls: {first / rerun:.1f} times faster (at least 4)"
    yield f"Unchanged rerun: {said}", first / rerun >= 4 and not calls


def peer():
    with workload(10_000, 32) as work:
        ours = work.ours()
        theirs = work.peers()
    ratio = theirs.seconds / ours.seconds
    both = (
        f"{ours.seconds:.1f} s and {ours.megabytes:.0f} MB; "
        f"pydantic-evals {theirs.seconds:.1f} s and {theirs.megabytes:.0f} MB"
    )
    yield f"10,000 cases: {both}: {ratio:.1f} times faster (at least 10)", ratio >= 10 and ours.calls == theirs.calls


def latency():
    with workload(1000, 64, 0.2) as work:
        seconds = sorted(work.ours("--db", f"{n}.db").seconds for n in range(5))
    ratio = seconds[2] / 6.25
    said = f"{seconds[2]:.1f} s ({seconds[0]:.1f} to {seconds[-1]:.1f}), {ratio:.2f} times the ideal (at most 1.15)"
    yield f"1,000 cases at 200 ms: {said}", ratio <= 1.15


def start():
    programs = old_release(), MARKSCHEME
    with workload(1, 8) as work:
        rounds = [
            [work.ours("--db", f"{n}-{side}.db", program=program).seconds for side, program in enumerate(programs)]
            for n in range(9)
        ]
    before, now = map(median, zip(*rounds, strict=True))
    said = f"{now:.2f} s, {now / before:.2f} times the {before:.2f} s of 0.2.0 (at most 0.7)"
    yield f"One case on an empty store: {said}", now / before <= 0.7


def scale():
    with workload(10_000, 32) as work:
        small = work.ours()
    with workload(100_000, 32) as work:
        large = work.ours()
        compared = work.ours("--baseline", "product")
        formats = ("md", "html", "junit")
        reports = [measure([MARKSCHEME, "report", "--format", name, "--out", name], work.folder) for name in formats]
    ratio, peak = large.seconds / 10 / small.seconds, max(step.megabytes for step in (large, compared, *reports))
    yield f"100,000 cases: {large.seconds:.0f} s, {ratio:.2f} times the time per case (at most 1.3)", ratio <= 1.3
    yield f"100,000 cases, with a comparison and reports: {peak:.0f} MB at the peak (at most 206)", peak <= 206


def help():
    commands = [MARKSCHEME, "--help"], [sys.executable, "-c", "pass"]
    ours, bare = (median(measure(command).seconds for _ in range(9)) for command in commands)
    yield f"--help: {ours:.2f} s (at most 0.4); Python alone starts in {bare:.2f} s", ours <= 0.4


def report(benchmarks):
    """Runs those that the command line names, or all. Gives whether a target was missed."""
    compileall.compile_dir(HERE.parent / "src", quiet=1)  # as pip does when it installs
    parts = {part.__name__: part for part in benchmarks}
    missed = False
    for name in sys.argv[1:] or parts:
        for line, held in parts[name]():
            print("ok    " if held else "MISSED", line, flush=True)
            missed |= not held
    return missed


if __name__ == "__main__":
    sys.exit(report([throughput, peer, latency, start, scale, help]))
