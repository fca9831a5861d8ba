"""What does `--ray` gain on a CPU-bound variant, and what does each call cost?

Run it as `.ci/offline python -m benchmarks.cluster`, on a quiet machine with a core for each node.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import markscheme
from benchmarks.local_cluster import local_cluster

AGENT = """
def answer(rounds):
    total = 0
    for number in range(rounds):
        total = (total * 31 + number) % 1_000_003
    return str(total)
"""


def rounds_per_second():
    names = {}
    exec(AGENT, names)
    began = time.process_time()
    names["answer"](5_000_000)
    return 5_000_000 / (time.process_time() - began)


def timed_run(cases, rounds, *flags):
    """The seconds that the whole command takes on an empty store, and its answers."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {
            "cases": "cases.jsonl",
            "variants": {"agent": {"python": "agent:answer"}},
            "graders": {"digits": {"check": "regex", "value": "[0-9]"}},
        }
        (folder / "markscheme.yaml").write_text(json.dumps(settings))
        (folder / "agent.py").write_text(AGENT)
        lines = (json.dumps({"id": f"c{n}", "input": rounds + n % 10}) for n in range(cases))
        (folder / "cases.jsonl").write_text("\n".join(lines))
        began = time.perf_counter()
        ran = subprocess.run([sys.executable, "-m", "markscheme", "run", *flags], cwd=folder, capture_output=True)
        seconds = time.perf_counter() - began
        if ran.returncode:
            sys.exit(f"The run failed:\n{ran.stderr.decode()}")
        return seconds, [line["answer"] for line in markscheme.export("agent", project=folder)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--work", type=float, default=40, help="Seconds of CPU in each workload.")
    options = parser.parse_args()
    speed = rounds_per_second()
    workloads = [(1, 0), (3000, 0), *((round(options.work * 1000 / ms), ms) for ms in (20, 500))]

    print(f"| Cases | CPU for each | In process | On {options.nodes} nodes | Speed-up |\n|--:|--:|--:|--:|--:|")
    extra = []
    with local_cluster(options.nodes) as cluster:
        for cases, ms in workloads:
            rounds = round(speed * ms / 1000)
            (here, answers), (there, same) = (
                timed_run(cases, rounds),
                timed_run(cases, rounds, "--ray", cluster.address),
            )
            if answers != same:
                sys.exit("The cluster's answers differ from those made in process.")
            print(f"| {cases:,} | {ms} ms | {here:.1f} s | {there:.1f} s | {here / there:.2f}× |", flush=True)
            extra.append(there - here)
    per_call = (extra[1] - extra[0]) / (workloads[1][0] - 1) * 1000
    print(f"\nRay adds {extra[0]:.1f} s to a run, and {per_call:.1f} ms to a call that does nothing.")


if __name__ == "__main__":
    main()
