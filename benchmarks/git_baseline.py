"""What versions and worker processes cost. Each figure is the median of rounds that take the commands in turn.

python -m benchmarks.git_baseline [EARLIER]

EARLIER is a revision of markscheme that ran functions in its own process, such as that of 0.2.0.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed import MARKSCHEME, measure

SLOW = "import time\n\ndef answer(text):\n    time.sleep(0.2)\n    return text\n"
TRIVIAL = "def answer(text):\n    return text\n"
AGAINST_GIT = [MARKSCHEME, "run", "--variant", "first", "--baseline", "git:HEAD"]


def write_project(folder, agent, cases, files=0):
    rows = (json.dumps({"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"}) + "\n" for n in range(cases))
    variants = {name: {"python": "agent:answer"} for name in ("first", "second")}
    settings = {"cases": "cases.jsonl", "variants": variants, "graders": {"same": {"check": "equals"}}}
    folder.mkdir()
    (folder / "cases.jsonl").write_text("".join(rows))
    (folder / "markscheme.yaml").write_text(json.dumps(settings))
    (folder / "agent.py").write_text(agent)
    for number in range(files):
        file = folder / "src" / str(number // 20) / f"{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"NUMBER = {number}\n" * 300)
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "An agent"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


def medians(runs, rounds, before=lambda folder: None):
    """`runs` are pairs of a command and its folder."""
    seconds = [[] for _ in runs]
    for _ in range(rounds):
        for times, (command, folder) in zip(seconds, runs, strict=True):
            before(folder)
            times.append(measure(command, folder).seconds)
    return [median(times) for times in seconds]


def report(held, text):
    print("ok    " if held else "MISSED", text, flush=True)
    return held


def against_live_variants(scratch):
    folder = write_project(scratch / "slow", SLOW, 200)
    live, git = medians([([MARKSCHEME, "run"], folder), (AGAINST_GIT, folder)], 3)
    said = f"{git:.1f} s, {git / live:.2f} times the {live:.1f} s of two live variants (at most 1.2)"
    return report(git / live <= 1.2, f"A git baseline of 200 cases: {said}")


def copies(scratch):
    """Against two live variants in a repository of three files, so listing the files counts too."""

    def edit(folder):
        with (folder / "agent.py").open("a") as file:
            file.write("# An edit\n")

    small = write_project(scratch / "small", TRIVIAL, 10)
    large = write_project(scratch / "large", TRIVIAL, 10, files=5000)
    first = measure(AGAINST_GIT, large).seconds
    live, git = medians([([MARKSCHEME, "run"], small), (AGAINST_GIT, large)], 5, edit)
    said = f"{git - live:.2f} s to {live:.2f} s (at most 1 s); the first run takes {first:.1f} s"
    return report(git - live <= 1, f"Copies of 5,000 files, after an edit, add {said}")


def throughput(scratch, revision):
    source = scratch / "source"
    subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], source], check=True)
    subprocess.run(["git", "checkout", "-q", revision], cwd=source, check=True)
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", scratch / "earlier", source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    arguments = [sys.executable, "-m", "markscheme", "run", "--variant", "first"]
    folder = write_project(scratch / "trivial", TRIVIAL, 10_000)
    runs = [(["env", f"PYTHONPATH={scratch / 'earlier'}", *arguments], folder), (arguments, folder)]
    then, now = medians(runs, 3, lambda folder: shutil.rmtree(folder / ".markscheme", ignore_errors=True))
    said = f"{now:.1f} s, {then / now:.0%} of the throughput of {revision}, which takes {then:.1f} s (at least 80%)"
    return report(then / now >= 0.8, f"A trivial function on 10,000 cases: {said}")


def main(earlier):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["MARKSCHEME_CACHE_DIR"] = str(scratch / "cache")
        held = [against_live_variants(scratch), copies(scratch)]
        return all([*held, *(throughput(scratch, revision) for revision in earlier)])


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
