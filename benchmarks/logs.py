"""Time and peak memory of `import logs --sample 200 --diverse`, at 10,000 and at 100,000 records.

python -m benchmarks.logs
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

TOPICS = [
    "Where is my order {number}? It was due on {word}day.",
    "I want a refund for order {number}, the {word} is broken. Write to user{number}@example.org.",
    "我的订单{number}还没有到，{word}，请打139{number}联系我。",
    "请问{word}可以退货吗？订单号是{number}。",
]
RARE = ["Can I pay by bank transfer?", "怎么注销我的账号？", "The battery swelled up and smells of smoke."]
ANSWER = "Thank you for writing. I have looked up order {number}, and it will reach you within 5 days. " * 3


def write_log(path, count):
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(500)]
    with path.open("w", encoding="utf-8") as file:
        for n in range(count):
            values = {"number": 10_000_000 + n, "word": draw.choice(words)}
            question = RARE[n] if n < len(RARE) else draw.choice(TOPICS).format(**values)
            messages = [
                {"role": "user", "content": question},
                {"role": "assistant", "content": ANSWER.format(**values)},
            ]
            record = {"id": n, "messages": messages, "timestamp": 1_772_359_200 + n, "metadata": {"plan": "free"}}
            print(json.dumps(record | ({"feedback": "bad"} if n % 10 == 0 else {})), file=file)


def measured(count):
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder, "log.jsonl"), count)
        words = ["import", "logs", "log.jsonl", "--out", "out", "--sample", "200", "--diverse"]
        process = subprocess.Popen([sys.executable, "-m", "markscheme", *words], cwd=folder, stdout=subprocess.DEVNULL)
        _, _, usage = os.wait4(process.pid, 0)
        cases = Path(folder, "out/cases.jsonl").read_text("utf-8")
    seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / 1024
    rare = sum(question in cases for question in RARE)
    print(f"{count:,} records: {seconds:.1f} s of CPU, {megabytes:.0f} MB, {rare} of {len(RARE)} rare questions kept")
    return seconds, megabytes, rare


if __name__ == "__main__":
    small, _, _ = measured(10_000)
    seconds, megabytes, rare = measured(100_000)
    print(f"Time for each record: {seconds / small / 10:.2f} times that at 10,000. Targets: 60 s and 500 MB.")
    sys.exit(seconds > 60 or megabytes > 500 or rare < len(RARE))
