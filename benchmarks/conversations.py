"""Time for each ten-turn conversation, and peak memory, at 1,000 and at 10,000 of them.

python -m benchmarks.conversations
"""

import json
import sys

from benchmarks.speed import workload


def measured(count):
    with workload(0, 32) as work:
        with (work.folder / "cases.jsonl").open("w") as file:
            for n in range(count):
                turns = [f"Is {n}.{turn} a number?" for turn in range(10)]
                print(json.dumps({"id": f"c{n}", "input": turns[0], "follow_ups": turns[1:]}), file=file)
        settings = json.loads((work.folder / "markscheme.yaml").read_text())
        graders = {"yes": {"check": "contains", "of": "transcript", "value": "yes"}}
        settings |= {"conversation": {"turns_from": "follow_ups"}, "graders": graders}
        (work.folder / "markscheme.yaml").write_text(json.dumps(settings))
        work.cases = count
        run = work.ours()
    print(f"{count:,} conversations: {run.calls:,} calls, {run.seconds:.1f} s, {run.megabytes:.0f} MB")
    return run.seconds / count, run.megabytes


if __name__ == "__main__":
    ratios = [large / small for small, large in zip(measured(1000), measured(10_000), strict=True)]
    print("Ratios, each at most 1.3: time for each conversation {:.2f}, peak memory {:.2f}".format(*ratios))
    sys.exit(max(ratios) > 1.3)
