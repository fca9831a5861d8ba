"""Times every page of the web app on a pair of 100,000-attempt runs, against a target of 300 ms.

    python -m benchmarks.pages [--cases N] [--folder DIR]

With --folder the runs are kept there, and used again the next time.
"""

import json
import random
from pathlib import Path

import markscheme

TARGET_MS = 300
REPEATS = 5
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


def build(folder: Path, cases: int) -> None:
    """Answers of about 400 characters, a third of them changed. One case in five has a judged criterion."""
    rng = random.Random(0)
    words = ["".join(rng.choices("eeettaaooiinnsshrdlcumwfgypb", k=rng.randint(2, 9))) for _ in range(5000)]
    rows: dict[str, list[dict[str, object]]] = {"cases": [], "before": [], "after": []}
    for n in range(cases):
        case = {"id": f"c{n}", "input": " ".join(rng.choices(words, k=20)), "expected": f"item-{n}"}
        rows["cases"].append(case | {"tags": [f"tag-{n % 20}"]} | ({} if n % 5 else {"must": "It is polite."}))
        text = rng.choices(words, k=60)
        for side, misses in (("before", 0.05), ("after", 0.09)):
            named = "nothing" if rng.random() < misses else f"item-{n}"
            rows[side].append({"id": f"c{n}", "answer": " ".join([*text, named])})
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
