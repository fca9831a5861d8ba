"""How often `align` recommends a proposal, in simulation: python -m benchmarks.alignment [TRIALS]

Each trial has 300 labelled cases, half of them good. The two judges make their errors independently, which is the
hardest case for a paired test.
"""

import sys

import numpy as np

from markscheme.labels.agreement import ComparedLabel
from markscheme.labels.judge_change import is_held_out, judge_change

LABELS = 300


def labelled(case, human, right):
    judge = human == right
    return ComparedLabel(
        **dict.fromkeys(("run", "variant", "grader", "judge_label", "human_label", "reason"), ""),
        case=case,
        sample=1,
        judge_score=judge,
        human_score=human,
        judge_passed=judge,
        human_passed=human,
        gap=not right,
    )


def recommended_share(old_accuracy, new_accuracy, tries, trials, seed=0):
    """The share of trials in which any of the tries is recommended."""
    random, count = np.random.default_rng(seed), 0

    def judged(cases, people, accuracy):
        return list(map(labelled, cases, people, (random.random(len(cases)) < accuracy).tolist()))

    for trial in range(trials):
        cases = [case for n in range(LABELS) if is_held_out(case := f"case {trial}-{n}")]
        people = (random.random(len(cases)) < 0.5).tolist()
        old = judged(cases, people, old_accuracy)
        proposals = (list(zip(cases, old, judged(cases, people, new_accuracy), strict=True)) for _ in range(tries))
        count += any(judge_change(rows, None, number).recommended for number, rows in enumerate(proposals, 1))
    return count / trials


if __name__ == "__main__":
    for new, tries in ((0.8, 1), (0.8, 5), (0.9, 1)):
        share = recommended_share(0.8, new, tries, int(sys.argv[1]) if sys.argv[1:] else 2000)
        print(f"accuracy 0.8 to {new}, tries {tries}: recommended in {share:.1%}", flush=True)
