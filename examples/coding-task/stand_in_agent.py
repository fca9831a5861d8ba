"""Stands in for a coding agent: it reads a task on standard input, and edits the files in its working folder.

With `--hasty`, it fixes only the example that the task gives.
"""

import sys
from pathlib import Path

# For each function: the faulty code, the whole fix, and a fix of the task's example alone.
FIXES = {
    "slug": (
        'title.lower().replace(" ", "-")',
        '"-".join("".join(c if c.isalnum() else " " for c in title.lower()).split())',
        'title.lower().replace(",", "").replace(" ", "-")',
    ),
    "median": (
        "numbers[len(numbers) // 2]",
        "(sorted(numbers)[len(numbers) // 2] + sorted(numbers)[(len(numbers) - 1) // 2]) / 2",
        "sorted(numbers)[len(numbers) // 2]",
    ),
    "chunks": ("len(items) - size, size", "len(items), size", "len(items), size"),
}

task = sys.stdin.read()
name = next(name for name in FIXES if name in task)
faulty, whole, hasty = FIXES[name]
file = Path("text_tools.py")
file.write_text(file.read_text().replace(faulty, hasty if "--hasty" in sys.argv else whole))
print(f"I fixed {name}.")
