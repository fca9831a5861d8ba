"""The time of a git baseline, over that of two live variants. Each answer takes 200 ms.

python -m benchmarks.git_baseline [CASES]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed import MARKSCHEME, measure

AGENT = "import time\n\ndef answer(text):\n    time.sleep(0.2)\n    return text\n"


def write_project(folder, cases):
    rows = (json.dumps({"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"}) + "\n" for n in range(cases))
    variants = {name: {"python": "agent:answer"} for name in ("first", "second")}
    settings = {"cases": "cases.jsonl", "variants": variants, "graders": {"same": {"check": "equals"}}}
    (folder / "cases.jsonl").write_text("".join(rows))
    (folder / "markscheme.yaml").write_text(json.dumps(settings))
    (folder / "agent.py").write_text(AGENT)
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "An agent"]):
        subprocess.run([*git, *command], cwd=folder, check=True)


def main(cases):
    commands = [MARKSCHEME, "run"], [MARKSCHEME, "run", "--variant", "first", "--baseline", "git:HEAD"]
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), cases)
        rounds = [[measure(command, folder).seconds for command in commands] for _ in range(3)]
    live, git = map(median, zip(*rounds, strict=True))
    held = git / live <= 1.2
    said = f"{git:.1f} s, {git / live:.2f} times the {live:.1f} s of two live variants (at most 1.2)"
    print("ok    " if held else "MISSED", f"A git baseline of {cases:,} cases: {said}")
    return held


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 200))
