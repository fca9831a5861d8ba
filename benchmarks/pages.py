"""Times every page of the web app on two runs of 10,000 cases, against a target of 300 ms.

    python -m benchmarks.pages [--cases N] [--folder DIR]

With --folder the runs are kept there, and used again the next time.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import markscheme

TARGET_MS = 300
REPEATS = 5
START_SECONDS = 3  # from the printed address to the first request, as when a person opens it
EVAL = """\
name: pages
cases: cases.jsonl
variants:
  before: {answers: before.jsonl}
  after: {answers: after.jsonl}
judge: {model: "python:judge:model"}
graders:
  names_it: {check: contains}
  short: {check: length, max: 470}
  refused: {check: refusal}
"""
JUDGE = """\
import json, zlib

def model(messages):
    roll = zlib.crc32(messages[-1]["content"].encode()) % 100
    verdict = "unknown" if roll < 2 else "unsatisfied" if roll < 12 else "satisfied"
    return json.dumps({"reason": "Decided by a checksum.", "verdict": verdict})
"""


def trace(n: int, question: object, words: list[str]) -> list[dict[str, object]]:
    messages: list[dict[str, object]] = [{"role": "user", "content": question}]
    for step, name in enumerate(("find_order", "read_policy")):
        call = {"id": f"t{step}", "type": "function", "function": {"name": name, "arguments": f'{{"order": {n}}}'}}
        result = {"状态": "订单已经发货，预计明天送达。", "note": " ".join(words[step::2])}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"t{step}", "content": json.dumps(result, ensure_ascii=False)})
    return [*messages, {"role": "assistant", "content": " ".join(words)}]


def build(folder: Path, cases: int) -> None:
    """Answers of about 400 characters, a third of them changed. One case in five has a judged criterion.

    The first 10,000 cases have an agent's trace of about 1,500 characters, partly in Chinese.
    """
    rng = random.Random(0)
    words = ["".join(rng.choices("eeettaaooiinnsshrdlcumwfgypb", k=rng.randint(2, 9))) for _ in range(5000)]
    rows: dict[str, list[dict[str, object]]] = {"cases": [], "before": [], "after": []}
    for n in range(cases):
        case = {"id": f"c{n}", "input": " ".join(rng.choices(words, k=20)), "expected": f"item-{n}"}
        rows["cases"].append(case | {"tags": [f"tag-{n % 20}"]} | ({} if n % 5 else {"must": "It is polite."}))
        text = rng.choices(words, k=60)
        for side, misses in (("before", 0.05), ("after", 0.09)):
            named = "nothing" if rng.random() < misses else f"item-{n}"
            answer = {"id": f"c{n}", "answer": " ".join([*text, named])}
            rows[side].append(answer | ({"trace": trace(n, case["input"], text)} if n < 10_000 else {}))
            if n % 3 == 0:
                text[20:30] = rng.choices(words, k=10)
    for name, lines in rows.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "markscheme.yaml").write_text(EVAL)
    (folder / "judge.py").write_text(JUDGE)
    project = markscheme.Project(folder)
    markscheme.run(project)
    markscheme.draw_sample(min(500, cases), seed=0, project=project)
    items = markscheme.blind_queue(limit=1000, project=project).items
    for item in items[: len(items) * 3 // 4]:
        markscheme.review(item.run, item.case, item.grader, rng.choice(item.labels), reviewer="script", project=project)


@contextmanager
def serving(folder: Path) -> Iterator[tuple[str, int]]:
    command = [sys.executable, "-m", "markscheme", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[2].rstrip("/"), server.pid
        finally:
            server.terminate()


def cpu_seconds(pid: int) -> float:
    """All that a process has used. Only Linux says."""
    stat = Path(f"/proc/{pid}/stat")
    ticks = stat.read_text().rpartition(")")[2].split()[11:13] if stat.exists() else []
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") if ticks else math.nan


def fetch(url: str, body: object = None) -> bytes:
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def timed(url: str, pid: int) -> tuple[float, float]:
    cpu, start = cpu_seconds(pid), time.perf_counter()
    fetch(url)
    return (time.perf_counter() - start) * 1000, (cpu_seconds(pid) - cpu) * 1000


def measure(folder: Path) -> bool:
    after, before = markscheme.runs(folder)
    pair, last = f"/runs/{after.id}?baseline={before.id}", sum(after.cases.values()) - 1
    pages = {
        "runs": "/",
        "comparison": pair,
        "  its last page": f"{pair}&page={last // 20 + 1}",
        "  by tag and grader": f"{pair}&tag=tag-3&grader=names_it",
        "  by text in no case": f"{pair}&text=the+zebra",
        "  by text in one case": f"{pair}&text=item-{last}",
        "  by text in every case": f"{pair}&text=e",
        "  by text in every trace": f"{pair}&text=read_policy",
        "  by Chinese, all near misses": f"{pair}&text={quote('订单送达')}",
        "one run": f"/runs/{before.id}",
        "case": f"/runs/{after.id}/case?id=c{last - last % 5}&baseline={before.id}",
        "review": "/review",
        "blind review": "/review/blind",
        "reading": "/review/read",
        "history": "/history",
        "  of one case": "/history?case=c5",
        "ranking": "/ranking",
        "calibration": "/calibration",
        "judges": "/judges",
        "judge editor": "/judges/edit",
    }
    # A review changes a run, so these have to be worked out again.
    reviewed = {f"{name}, after a review": pages[name] for name in ("review", "blind review", "runs", "comparison")}
    review = {"run": after.id, "case": "c0", "grader": "R1", "label": "fail", "reviewer": "script", "reason": "Timing."}
    missed = False
    print(f"{'ms':<32}{'first':>8}{'median':>8}{'slowest':>9}{'slowest, CPU':>14}")
    with serving(folder) as (address, pid):
        time.sleep(START_SECONDS)
        for name, path in (pages | reviewed).items():
            times = []
            for _ in range(REPEATS):
                if name in reviewed:
                    fetch(f"{address}/api/reviews", review)
                times.append(timed(address + path, pid))
            waits, cpu = zip(*times, strict=True)
            figures = f"{waits[0]:>8.0f}{statistics.median(waits):>8.0f}{max(waits):>9.0f}{max(cpu):>14.0f}"
            print(f"{name:<32}{figures}" + "  MISSED" * (max(waits) > TARGET_MS), flush=True)
            missed |= max(waits) > TARGET_MS
    return not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--folder", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        if not (folder / "markscheme.yaml").exists():
            folder.mkdir(parents=True, exist_ok=True)
            build(folder, args.cases)
        markscheme.compare("before", "after", project=folder)  # as `run` leaves the store
        sys.exit(0 if measure(folder) else 1)


if __name__ == "__main__":
    main()
