"""What `blame` finds, the versions that it searches, and what makes a sample of a case good or bad."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from pydantic import Field

from markscheme.core.plan import Plan, Usage
from markscheme.core.results import Value
from markscheme.core.values import Case, Graded, Record
from markscheme.explain.bisection import Step, Why
from markscheme.explain.variant_edits import VariantEdits
from markscheme.gate.outcomes import attempt_values

WORKING_TREE = "working tree"


def _is_none(value: object) -> bool:
    return value is None


class Cause(Value):
    variant: str
    edit: str | None = Field(None, exclude_if=_is_none)
    commit: str | None = Field(None, exclude_if=_is_none, description="Its full id, or `working tree`.")
    subject: str | None = Field(None, exclude_if=_is_none)
    cases: list[str]
    evidence: dict[str, str] = Field(description="Each case's good samples without it and with it, as in `6/6 → 0/6`.")


class Unexplained(Value):
    variant: str
    case: str
    why: Why
    commits: list[str] = Field([], description="For `cannot_run`: the commits of which one broke the case.")


class Blame(Value):
    eval: str
    baseline: str
    candidates: list[str]
    searched: int = Field(description="The edits or commits between the two.")
    causes: list[Cause] = Field(description="Those that broke the most cases first.")
    unexplained: list[Unexplained]
    usage: Usage
    stopped: str | None = Field(None, description="Why the search did not finish, if it did not.")
    report: str | None = Field(None, description="The path of the Markdown report that was written.")


@dataclass(frozen=True)
class EditHistory:
    """A version is the set of edits that it has. An edit is tested alone, so that no other can explain the result."""

    edits: VariantEdits

    @property
    def versions(self) -> list[frozenset[int]]:
        return [frozenset(range(made)) for made in range(len(self.edits.edits) + 1)]

    def steps_to(self, index: int) -> list[Step]:
        narrowest_first = dict.fromkeys(map(frozenset, ([index - 1], self.edits.paragraph_of(index - 1))))
        return [Step(edits, frozenset(), edits) for edits in narrowest_first]


@dataclass(frozen=True)
class CommitHistory:
    versions: Sequence[str]  # the baseline's commit, those since, and WORKING_TREE
    parents: dict[str, str]  # the first of each

    def steps_to(self, index: int) -> list[Step]:
        commit = self.versions[index]
        return [Step(commit, self.parents[commit], commit)] if commit in self.parents else []


Signal = Callable[[Case, Graded], float | None]


def signal_of(old: Record, new: Record, plan: Plan) -> Signal | None:
    """Gives 1 for a sample that is as the baseline's were, 0 for one like the candidate's, and None for no result.

    None if the case got worse in no way that one sample shows, as when it only lost a `prefer` pair.
    """
    lines = _crossed(new.attempts) - _crossed(old.attempts)
    thresholds = {}
    for name in (name for name in plan.core if plan.metrics[name].direction != "shown"):
        sign = 1 if plan.metrics[name].direction == "higher" else -1
        was, now = (_scores(side, name, plan) for side in (old, new))
        if was and now and sign * fmean(now) < sign * fmean(was):
            thresholds[name] = sign, (fmean(was) + fmean(now)) / 2
    if "pass_rate" in thresholds:
        thresholds = {"pass_rate": thresholds["pass_rate"]}
    crashes = any(graded.attempt.error for graded in new.attempts)

    def signal(case: Case, graded: Graded) -> float | None:
        if graded.attempt.problem or (graded.attempt.error and not crashes):  # a crash is then another fault
            return None
        if lines:
            return float(not lines & _crossed([graded]))
        values = attempt_values(case, graded, plan)
        sides = [
            (sign * (value - middle) > 0)
            for name, (sign, middle) in thresholds.items()
            if (value := values.get(name)) is not None
        ]
        return float(all(sides)) if len(sides) == len(thresholds) else None

    return signal if lines or thresholds else None


def _crossed(attempts: Sequence[Graded]) -> set[str]:
    return {name for graded in attempts for name, judgment in graded.counting().items() if judgment.red_line}


def _scores(record: Record, metric: str, plan: Plan) -> list[float]:
    values = (attempt_values(record.case, graded, plan).get(metric) for graded in record.attempts)
    return [value for value in values if value is not None]
