"""Where a failing attempt's tool calls first differ from those of the baseline's passing attempts."""

from markscheme.core.traces import CallDifference, trace_difference
from markscheme.core.values import Graded, Outcome, Record
from markscheme.gate.outcomes import attempt_verdict


def first_differing_call(baseline: Record, candidate: Graded) -> CallDifference | None:
    """Against the passing attempt that agrees for longest. None if one made the same calls, or none can be read."""
    if _verdict(candidate) != "fail":
        return None
    passing = [graded.attempt.trace for graded in baseline.attempts if _verdict(graded) == "pass"]
    found = [trace_difference(trace, candidate.attempt.trace) for trace in passing]
    differences = [difference for difference in found if difference]
    if len(differences) < len(found):
        return None
    return max(differences, key=lambda difference: difference.step, default=None)


def _verdict(graded: Graded) -> Outcome:
    return attempt_verdict(graded.attempt, graded.counting().values())
