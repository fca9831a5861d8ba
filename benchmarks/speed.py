"""Whole-process time and memory, beside pydantic-evals. Each case is one answer, one judge call and one check.

python -m benchmarks.speed [throughput] [latency] [start] [scale] [help]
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
FIRST_RELEASE = f"git+{HERE.parent.as_uri()}@d5bd94b"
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


def throughput():
    with workload(10_000, 32) as work:
        first, rerun, peer = work.ours(), work.ours(), work.peers()
    ratio, again = peer.seconds / first.seconds, first.seconds / rerun.seconds
    both = (
        f"{first.seconds:.1f} s and {first.megabytes:.0f} MB; "
        f"pydantic-evals {peer.seconds:.1f} s and {peer.megabytes:.0f} MB"
    )
    yield f"10,000 cases: {both}: {ratio:.1f} times faster (at least 10)", ratio >= 10 and first.calls == peer.calls
    said = f"{rerun.seconds:.1f} s and {rerun.calls} calls: {again:.1f} times faster (at least 4)"
    yield f"Unchanged rerun: {said}", again >= 4 and not rerun.calls


def latency():
    with workload(1000, 64, 0.2) as work:
        runs, peer = [work.ours("--db", f"{n}.db") for n in range(5)], work.peers()
    runs.sort(key=lambda run: run.seconds)
    ours, spread = runs[2], f"{runs[0].seconds:.1f} to {runs[-1].seconds:.1f}"
    ratio = ours.seconds / 6.25
    said = (
        f"{ours.seconds:.1f} s ({spread}), {ratio:.2f} times the ideal (at most 1.25); "
        f"pydantic-evals {peer.seconds:.1f} s"
    )
    yield f"1,000 cases at 200 ms: {said}", ratio <= 1.25


def start():
    programs = installed("0.1.0", FIRST_RELEASE) / "markscheme", MARKSCHEME
    with workload(1, 8) as work:
        rounds = [
            [work.ours("--db", f"{n}-{side}.db", program=program).seconds for side, program in enumerate(programs)]
            for n in range(9)
        ]
    before, now = map(median, zip(*rounds, strict=True))
    said = f"{now:.2f} s, {now / before:.2f} times the {before:.2f} s of 0.1.0 (at most 0.6)"
    yield f"One case on an empty store: {said}", now / before <= 0.6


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
    yield f"100,000 cases, with a comparison and reports: {peak:.0f} MB at the peak (at most 231)", peak <= 231


def help():
    commands = [MARKSCHEME, "--help"], [sys.executable, "-c", "pass"]
    ours, bare = (median(measure(command).seconds for _ in range(9)) for command in commands)
    yield f"--help: {ours:.2f} s (at most 0.4); Python alone starts in {bare:.2f} s", ours <= 0.4


if __name__ == "__main__":
    compileall.compile_dir(HERE.parent / "src", quiet=1)  # as pip does when it installs
    parts = {part.__name__: part for part in (throughput, latency, start, scale, help)}
    missed = False
    for name in sys.argv[1:] or parts:
        for line, held in parts[name]():
            print("ok    " if held else "MISSED", line, flush=True)
            missed |= not held
    sys.exit(missed)
