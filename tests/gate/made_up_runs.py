"""Runs written as text: a letter for each sample, `P` pass, `F` fail, `X` a red line crossed, `?` pending."""

from markscheme.core.plan import Gate, MetricSpec, Plan, Run, Samples
from markscheme.core.resamples import Confirmation
from markscheme.core.values import Attempt, Case, Graded, Judgment, Record
from markscheme.gate.compare import comparison
from markscheme.gate.gate import RunComparer
from markscheme.gate.outcomes import attempt_values
from markscheme.gate.score_table import ScoredRun, build_table
from markscheme.reports.sentences import described


def plan_with(n=1, k=None, measures=None, **gate):
    measures = measures or {"check": MetricSpec()}
    return Plan(
        variant={"python": "app:answer"},
        graders={},
        judges={},
        measures=measures,
        samples=Samples(n=n, k=k),
        gate=Gate(**gate),
    )


def judgment(letter, grader="check", **more):
    if letter == "?":
        return Judgment(grader, outcome="pending", problem="unreadable_reply", **more)
    passed = letter == "P"
    return Judgment(grader, outcome="pass" if passed else "fail", score=float(passed), red_line=letter == "X", **more)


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
    )
    return ScoredRun(run, build_table(records, len(records), plan))


def comparer(old, new, plan=None, details=None):
    plan = plan or plan_with()
    return RunComparer(scored_run(old, plan, details, "old"), scored_run(new, plan, details))


def result(match, learned=None):
    return described(comparison(match, learned))


def compared(old, new, plan=None, details=None):
    """The comparison where nothing can be sampled again."""
    return result(comparer(old, new, plan, details))


def confirmation(match, old, new, wanted, source="live"):
    """Resamples, which go round and round the samples given for each case."""

    def values(side, case, name, count):
        samples = side[int(case[1:])]
        drawn = [graded(samples[at % len(samples)]) for at in range(count)]
        return [attempt_values(Case(case, ""), each, match.plan).get(name) for each in drawn]

    most = {"none": 0, "spares": 4}.get(source, 1000)
    fresh = {
        case: {name: (values(old, case, name, min(most, count)), values(new, case, name, count)) for name in match.core}
        for case, count in wanted.items()
    }
    return Confirmation(source=source, resamples=max(wanted.values()), drawn=wanted, fresh=fresh)


def confirmed(old, new, plan=None, again=None, source="live", details=None):
    """The comparison after the resamples of one command. Without `again`, both variants are deterministic."""
    match, learned, drawn = comparer(old, new, plan, details), Confirmation(source=source), {}
    while (wanted := match.assess(learned).wanted) and max(wanted.values()) <= 20 and drawn != drawn | wanted:
        learned = confirmation(match, *(again or (old, new)), drawn := drawn | wanted, source)
    return result(match, learned)
