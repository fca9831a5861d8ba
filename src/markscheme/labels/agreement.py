"""How well a judge agrees with people, and how well they agree with each other."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from pydantic import Field

from markscheme.core.figures import percent
from markscheme.core.plan import MetricSpec
from markscheme.core.results import Statistic, Value, Verdict
from markscheme.core.text import counted
from markscheme.stats import Floats
from markscheme.stats.intervals import Z, mean_interval, wilson

_DRAWS = 4000
_ALPHA_DRAWS = 1000
NO_JUDGE = "no judge"  # in place of a model, for a grader that people alone decide


class ComparedLabel(Value):
    """One judgment that both a judge and a person made. `passed` is None for a score that decides nothing."""

    run: str
    variant: str
    case: str
    sample: int
    grader: str
    judge_label: str
    human_label: str
    judge_score: float
    human_score: float
    judge_passed: bool | None
    human_passed: bool | None
    reason: str
    gap: float  # 0 for full agreement, 1 for opposite ends of the scale
    older_wording: bool = False  # the person labelled it before the rule was reworded


class ConfusionCounts(Value):
    both_pass: int
    both_fail: int
    judge_too_lenient: int  # the judge passed what a person failed
    judge_too_strict: int


class KappaGate(Value):
    verdict: Verdict
    reason: str


class Agreement(Value):
    judge: str
    grader: str
    labels: int
    unscored: int  # labelled by a person, and left pending by the judge
    summary: str
    useless: bool  # it cannot be told from chance
    confusion: ConfusionCounts | None
    statistics: dict[str, Statistic]
    disagreements: list[ComparedLabel]  # worst first
    disputed: int = 0  # answers that are left out because their reviewers are tied
    older_wording: int = 0  # of `labels`, those given before the rule was reworded
    gate: KappaGate | None = None  # with `min_kappa`
    notes: list[str] = Field([])


def agreement(
    judge: str,
    grader: str,
    rows: Sequence[ComparedLabel],
    unscored: int,
    scale: MetricSpec | None,
    people_alpha: Statistic | None = None,
    disputed: int = 0,
    pairs: bool = False,
) -> Agreement:
    """`scale` is given where the judge gives scores, and not just verdicts.

    With `pairs`, a score is 1 for the pair's first answer, 0 for its second, and 0.5 for a tie.
    """
    verdicts = [row for row in rows if row.judge_passed is not None and row.human_passed is not None]
    confusion, statistics = _of_verdicts(verdicts) if verdicts else (None, {})
    if scale and rows:
        statistics |= _of_scores(rows, scale)
    if pairs and rows:
        statistics = _bootstrapped(rows, [int(6 * r.human_score + 2 * r.judge_score) for r in rows], 3, _of_pairs)[1]
    summary, useless = _in_words(rows, statistics)
    if judge == NO_JUDGE:
        summary = "People alone decide this grader."
    elif disputed and not rows and not unscored:
        summary = "Every labelled answer is disputed, so the judge cannot be measured."
    if people_alpha:
        statistics["people_alpha"] = people_alpha
        summary += f" The reviewers' agreement with each other is {people_alpha.value:.2f} (Krippendorff's alpha)."
    wrong = (row for row in rows if row.judge_passed != row.human_passed or ((scale or pairs) and row.gap > 1e-9))
    return Agreement(
        judge=judge,
        grader=grader,
        labels=len(rows),
        unscored=unscored,
        summary=summary,
        useless=useless,
        confusion=confusion,
        statistics=statistics,
        # Of two equal gaps, passing a bad answer is worse than failing a good one.
        disagreements=sorted(wrong, key=lambda row: (-row.gap, row.judge_score < row.human_score)),
        disputed=disputed,
        older_wording=sum(row.older_wording for row in rows),
    )


def kappa_gate(measured: Agreement, least: float, min_coverage: float) -> KappaGate:
    """A kappa that was not measured, or on too few of the labels, is inconclusive."""
    if "kappa" not in measured.statistics:
        advice = (
            "It needs a judge, and labels that both pass and fail. Give a score `pass_at`, or choose with --grader."
        )
        return KappaGate(verdict="inconclusive", reason=f"Kappa could not be measured. {advice}")
    kappa = measured.statistics["kappa"].value
    total = measured.labels + measured.unscored
    if kappa < least:
        rounded_down = math.floor(kappa * 1000) / 1000
        return KappaGate(verdict="regressed", reason=f"Kappa is {rounded_down:.3f}, below the minimum of {least:g}.")
    if measured.labels < min_coverage * total:
        part = f"{measured.labels:,} of {counted(total, 'label')}"
        reason = f"The judge scored only {part}, and `gate.min_coverage` is {percent(min_coverage)}."
        return KappaGate(verdict="inconclusive", reason=reason)
    return KappaGate(verdict="ok", reason=f"Kappa is {kappa:.3f}, and the minimum is {least:g}.")


def _of_verdicts(rows: Sequence[ComparedLabel]) -> tuple[ConfusionCounts, dict[str, Statistic]]:
    cells = [2 * (not row.human_passed) + (not row.judge_passed) for row in rows]
    (both_pass, too_strict, too_lenient, both_fail), statistics = _bootstrapped(rows, cells, 2, _statistics)
    confusion = ConfusionCounts(
        both_pass=both_pass, both_fail=both_fail, judge_too_lenient=too_lenient, judge_too_strict=too_strict
    )
    return confusion, statistics


def _bootstrapped(
    rows: Sequence[ComparedLabel], cells: Sequence[int], classes: int, of: Callable[[Floats], dict[str, Floats]]
) -> tuple[list[int], dict[str, Statistic]]:
    """`cells` has each row's place in the confusion matrix, counted row by row. Also gives each cell's count."""
    by_case: dict[str, list[int]] = {}
    for row, cell in zip(rows, cells, strict=True):
        by_case.setdefault(row.case, [0] * classes**2)[cell] += 1
    # A Bayesian bootstrap over cases, with two labels spread over the cells so that perfect agreement has a width.
    patterns = Counter(tuple(cells) for cells in by_case.values())
    random = np.random.default_rng(0)
    weights = random.gamma(list(patterns.values()), size=(_DRAWS, len(patterns)))
    drawn = of(weights @ np.array(list(patterns)) + random.gamma(2 / classes**2, size=(_DRAWS, classes**2)))
    counts = np.sum(list(by_case.values()), axis=0)

    statistics = {}
    for name, value in of(counts[None].astype(float)).items():
        point = float(value[0])
        if math.isfinite(point):
            low, high = np.quantile(drawn[name], [0.025, 0.975])
            statistics[name] = Statistic(value=point, ci=(min(float(low), point), max(float(high), point)))
    if len(by_case) == len(rows):
        agreed = int(counts[:: classes + 1].sum())
        statistics["accuracy"] = Statistic(value=statistics["accuracy"].value, ci=wilson(agreed, len(rows)))
    return counts.tolist(), statistics


def _of_pairs(cells: Floats) -> dict[str, Floats]:
    shares = (cells / cells.sum(axis=1, keepdims=True)).reshape(-1, 3, 3)
    accuracy = np.trace(shares, axis1=1, axis2=2)
    by_chance = (shares.sum(axis=1) * shares.sum(axis=2)).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {"kappa": np.round((accuracy - by_chance) / (1 - by_chance), 12) + 0.0, "accuracy": accuracy}


def _statistics(cells: Floats) -> dict[str, Floats]:
    both_pass, too_strict, too_lenient, both_fail = (cells / cells.sum(axis=1, keepdims=True)).T
    people = both_pass + too_strict
    judge = both_pass + too_lenient
    accuracy = both_pass + both_fail
    by_chance = people * judge + (1 - people) * (1 - judge)
    with np.errstate(divide="ignore", invalid="ignore"):  # undefined where one class is missing, and then left out
        return {
            "kappa": np.round((accuracy - by_chance) / (1 - by_chance), 12) + 0.0,
            "balanced_accuracy": (both_pass / people + both_fail / (too_lenient + both_fail)) / 2,
            "accuracy": accuracy,
            "f1": 2 * both_pass / (people + judge),
        }


def _of_scores(rows: Sequence[ComparedLabel], scale: MetricSpec) -> dict[str, Statistic]:
    from scipy import stats

    judge, human = np.array([[row.judge_score, row.human_score] for row in rows]).T
    _, clusters = np.unique([row.case for row in rows], return_inverse=True)
    errors = np.abs(judge - human)
    cases = int(clusters.max()) + 1
    spread = mean_interval(errors, MetricSpec(high=scale.span), clusters if cases < len(rows) else None)
    statistics = {"mae": Statistic(value=float(errors.mean()), ci=spread)}
    if np.ptp(judge) == 0 or np.ptp(human) == 0:
        return statistics
    spearman = float(stats.spearmanr(judge, human).statistic)
    # Fisher's z, with Bonett and Wright's variance for Spearman and Fieller's for Kendall.
    return {
        "spearman": _correlation(spearman, 1 + spearman**2 / 2, cases - 3),
        "kendall": _correlation(float(stats.kendalltau(judge, human).statistic), 0.437, cases - 4),
        "pearson": _correlation(float(stats.pearsonr(judge, human).statistic), 1.0, cases - 3),
    } | statistics


def _correlation(value: float, variance: float, degrees: int) -> Statistic:
    if degrees < 1:
        return Statistic(value=value, ci=(-1.0, 1.0))
    perfect = abs(value) > 1 - 1e-9
    centre = math.atanh(math.copysign(1 - 1 / (degrees + 3), value) if perfect else value)
    half = Z * math.sqrt(variance / degrees)
    return Statistic(value=value, ci=(min(value, math.tanh(centre - half)), max(value, math.tanh(centre + half))))


def _in_words(rows: Sequence[ComparedLabel], statistics: dict[str, Statistic]) -> tuple[str, bool]:
    labels = counted(len(rows), "label")
    if not rows:
        return "The judge scored none of the labelled answers.", False
    if len({row.human_score for row in rows}) == 1:
        return f"With {labels} of one value only, a good judge cannot be told from a bad one.", False
    if len({row.judge_score for row in rows}) == 1:
        return f"This judge is useless, no better than chance: it said `{rows[0].judge_label}` to everything.", True
    name = "spearman" if "spearman" in statistics else "kappa"
    if name not in statistics:
        return (
            f"The {labels} do not hold both passes and fails, so they cannot tell a good judge from a bad one.",
            False,
        )
    value = statistics[name].value
    (low, high) = statistics[name].ci
    figures = f"{name} {value:.2f}, 95% interval {low:.2f} to {high:.2f}, on {labels}"
    if low <= 0:
        if value < 0.2:
            return f"This judge is no better than chance ({figures}).", True
        return f"This judge cannot be told from chance yet ({figures}). Label more answers.", True
    grade = "very well" if value >= 0.8 else "well" if value >= 0.6 else "moderately" if value >= 0.4 else "poorly"
    return f"This judge agrees {grade} with people ({figures}).", False


LabelsOfAnswer = tuple[str, Sequence[Hashable]]  # a case's id, and each reviewer's label of one answer to it


def people_alpha(answers: Sequence[LabelsOfAnswer], scale: bool) -> Statistic | None:
    """Nominal alpha for verdicts, and interval alpha for numbers on a scale.

    None where no answer has two labels, or where all of those labels are the same.
    """
    shared = [(case, labels) for case, labels in answers if len(labels) > 1]
    values = sorted({label for _, labels in shared for label in labels}, key=str)
    if len(values) < 2:
        return None
    points = np.array(values, dtype=float) if scale else None
    distances = 1 - np.eye(len(values)) if points is None else np.subtract.outer(points, points) ** 2

    def totals(labels: Sequence[Hashable]) -> Floats:
        """The disagreement among one answer's labels, then how often each value was given."""
        counts = np.bincount([values.index(label) for label in labels], minlength=len(values))
        return np.append(counts @ distances @ counts / (len(labels) - 1), counts)

    def alpha(sums: Floats) -> Floats:
        observed = sums[:, 0]
        counts = sums[:, 1:]
        result: Floats = 1 - (counts.sum(axis=1) - 1) * observed / ((counts @ distances) * counts).sum(axis=1)
        return result

    by_case: dict[str, Floats] = {}
    for case, labels in shared:
        by_case[case] = by_case.get(case, 0) + totals(labels)
    value = float(alpha(np.array(list(by_case.values())).sum(axis=0, keepdims=True))[0])

    # A Bayesian bootstrap over cases. Half an answer is added for each pair of the two values that are furthest
    # apart, so that the interval of perfect agreement has a width.
    ends = [values[index] for index in np.unravel_index(distances.argmax(), distances.shape)]
    patterns = sorted(Counter(tuple(sums) for sums in by_case.values()).items())
    rows = np.array([*(sums for sums, _ in patterns), *(totals([one, other]) for one in ends for other in ends)])
    weights = np.random.default_rng(0).gamma(
        [*(count for _, count in patterns), *[0.5] * 4], size=(_ALPHA_DRAWS, len(rows))
    )
    low, high = np.quantile(alpha(weights @ rows), [0.025, 0.975])
    return Statistic(value=value, ci=(max(-1.0, min(float(low), value)), min(1.0, max(float(high), value))))
