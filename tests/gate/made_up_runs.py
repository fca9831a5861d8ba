"""Runs written as text: a letter for each sample, `P` pass, `F` fail, `X` a red line crossed, `?` pending.

A judge's verdicts are in small letters.
"""

from markscheme.core.plan import Gate, MetricSpec, Plan, Run, Samples, System
from markscheme.core.resampling import Resampling
from markscheme.core.values import Attempt, Case, Graded, Judgment, Record
from markscheme.gate.compare import comparison
from markscheme.gate.comparer import RunComparer
from markscheme.gate.gating import Gating
from markscheme.gate.procedure import ROUNDS
from markscheme.gate.resamples import Resamples
from markscheme.gate.rules import apply_rules
from markscheme.gate.score_table import ScoredRun, build_table


def plan_with(n=1, k=None, measures=None, **gate):
    measures = measures or {"check": MetricSpec()}
    return Plan(
        variant={"python": "app:answer"},
        system=System(answered_by="app:answer", reads=None, can_resample=True),
        graders={},
        judges={},
        measures=measures,
        samples=Samples(n=n, k=k),
        gate=Gate(**gate),
    )


def judgment(letter, grader="check", **more):
    if letter == "?":
        return Judgment(grader, outcome="pending", problem="unreadable_reply", **more)
    passed = letter in "Pp"
    more = {"source": "model"} | more if letter.islower() else more
    return Judgment(grader, outcome="pass" if passed else "fail", score=float(passed), red_line=letter in "Xx", **more)


def graded(sample):
    """A sample is a letter, or a list of judgments, or ready made."""
    if isinstance(sample, Graded):
        return sample
    return Graded(Attempt("an answer"), [judgment(sample)] if isinstance(sample, str) else sample)


def record(samples, position=0, **case):
    case = Case(**{"id": f"c{position}", "input": "a question", **case})
    return Record(position, case.revision, case, [graded(sample) for sample in samples])


def scored_run(cases, plan, details=None, variant="new"):
    """`details` gives some cases, by position, their tags, group and so on."""
    records = [record(samples, at, **(details or {}).get(at, {})) for at, samples in enumerate(cases)]
    run = Run(
        id=variant,
        eval="e",
        variant=variant,
        suite="s",
        created_at="",
        status="finished",
        total=len(records),
        plan=plan,
        command="one",
    )
    return ScoredRun(run, build_table(records, len(records), plan))


def gating(old, new, plan=None, details=None):
    plan = plan or plan_with()
    candidate = scored_run(new, plan, details)
    return Gating(candidate, None if old is None else RunComparer(scored_run(old, plan, details, "old"), candidate))


def compared(old, new, plan=None, details=None):
    """The comparison where nothing can be sampled again."""
    return comparison(gating(old, new, plan, details))


def resampled(first, again, **record):
    """Draws what the gate wants. `again` has each side's resamples, which go round and round those given for a case."""
    resamples = Resamples(Resampling(rounds=ROUNDS, finished=True, **record), len(first.table))
    while apply_rules(step := first.anew(resamples)) and any(step.wanted):
        for side, wanted in enumerate(step.wanted):
            for row, count in wanted.items():
                samples = again[side][row]
                drawn = (graded(samples[at % len(samples)]) for at in range(max(count, resamples.drawn[side, row])))
                resamples.put(side, row, [first.values_of(Case("", ""), each) for each in drawn])
    return first.anew(resamples)


def decided(old, new, plan=None, again=None, details=None, **record):
    """The comparison after the resamples of one command. Without `again`, both variants are deterministic."""
    return comparison(resampled(gating(old, new, plan, details), again or (old, new), **record))
