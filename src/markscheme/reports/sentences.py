"""Words the reasons for a verdict. The first sentence is a result's `summary`, and the rest are its `findings`."""

from collections.abc import Callable
from types import SimpleNamespace as Data
from typing import TypeVar

from markscheme.core.figures import amount, figure, p_value, percent
from markscheme.core.jsontext import as_text
from markscheme.core.plan import MetricSpec
from markscheme.core.results import Comparison, Reason, RunResult
from markscheme.core.text import counted, listed, shorten
from markscheme.explain.ranking import Ranking

Gated = TypeVar("Gated", Comparison, RunResult, Ranking)

_AGAIN = "(run or `rejudge` again to ask for just those)"
_PENDING = {
    "needs_review": "for a person to decide (run `markscheme review`)",
    "not_run": "as not run yet (use `markscheme run --resume`)",
    "server_unavailable": f"as a server gave no usable reply {_AGAIN}",
    "unreadable_reply": f"as the judge's reply could not be read {_AGAIN}",
    "simulator_failed": "as the simulated user failed (use `markscheme run --resume`)",
    "judge_unsure": "as the judge could not tell (see `markscheme review`)",
    "no_recorded_answer": "with no recorded answer",
}
_LEFT_OUT = {"added": "not in the baseline", "removed": "only in the baseline", "edited": "edited since the baseline"}
_NOT_RESAMPLED = {
    None: "The cases were not sampled again",
    "confirm_off": "`confirm` is off",
    "reviewed": "Reviews have changed the results since the resamples were drawn",
}
_ALLOW_PENDING = "Fix the cause and run again, or set `gate.min_coverage` to allow pending cases."


def described(result: Gated) -> Gated:
    summary, *findings = (sentence for reason in result.reasons for sentence in sentences(reason))
    return result.model_copy(update={"summary": summary, "findings": findings})


def sentences(reason: Reason) -> list[str]:
    said = _WORDING[reason.code](Data(**reason.data))
    return [said] if isinstance(said, str) else said


def _cases(ids: list[str]) -> str:
    return counted(len(ids), "case")


def _metric(data: Data) -> str:
    return f"{data.metric} of the tag `{data.tag}`" if data.tag else str(data.metric)


def _amount(data: Data, size: float) -> str:
    return amount(data.metric, size, MetricSpec(low=data.range[0], high=data.range[1]))


def _moved(data: Data) -> str:
    if abs(data.delta) < 1e-12:
        return f"{_metric(data)} did not change"
    return f"{_metric(data)} {'fell' if data.delta < 0 else 'rose'} by {_amount(data, data.delta)}"


def _lost_and_moved(data: Data) -> str:
    if not (count := data.newly_failing):
        return _moved(data)
    return f"{counted(count, 'case')} newly {'fails' if count == 1 else 'fail'}, and {_moved(data)}"


def _resampled(data: Data) -> str:
    return f"{data.resamples} resamples of {counted(data.resampled, 'changed case')}"


def _reproduced(data: Data) -> list[str]:
    if data.resample_p is None:
        evidence = f"{_moved(data)}. The baseline cannot be sampled again, and the candidate's results never varied."
    else:
        evidence = f"{_moved(data)} in the first samples. The resamples alone give {p_value(data.resample_p)}."
    if not (broke := data.broke):
        return [f"A drop in {_metric(data)} showed in {_resampled(data)}, spread over many cases.", evidence]
    what = "broke and stayed broken" if data.metric == "pass_rate" else f"got worse on {data.metric} and stayed worse"
    times = f"{'at least ' if len(set(broke.values())) > 1 else ''}{min(broke.values())} of {data.resamples}"
    of_tag = f" of the tag `{data.tag}`" if data.tag else ""
    return [f"{_cases(broke)}{of_tag} {what} in {times} resamples: {listed(list(broke))}.", evidence]


def _threshold(data: Data) -> list[str]:
    strength = "weak, and could be chance" if data.p >= 0.05 else "fairly strong"
    return [
        f"{_lost_and_moved(data)}, past its tolerance of {_amount(data, data.tolerance)}.",
        f"{_NOT_RESAMPLED[data.why]}, so the threshold decides. The evidence is {strength} ({p_value(data.p)}).",
    ]


def _unclear(data: Data) -> list[str]:
    more_spares = "Save the baseline with more spare samples: `markscheme run --save-baseline FILE --spares 10`."
    return [
        f"{_metric(data)} may have got worse: {_resampled(data)} neither confirmed a drop nor ruled it out.",
        more_spares if data.source == "spares" else "Run again to draw further samples.",
    ]


def _no_spares(data: Data) -> list[str]:
    return [
        f"{_moved(data)}, which could be noise: the candidate's results vary, "
        "and the baseline cannot be sampled again.",
        "Compare with the old code (`markscheme run --baseline git:main`), or save the old version with spare samples: "
        f"`markscheme run --variant {data.variant} --save-baseline FILE`.",
    ]


def _no_drop(data: Data) -> str:
    part = f" on the {data.paired:,} of {data.cases:,} cases compared" if data.paired < data.cases else ""
    accepted = ", apart from accepted losses" if data.accepted else ""
    return f"No core metric is worse by more than its tolerance{part}{accepted}."


def _confirmed(data: Data) -> list[str]:
    corrected = ", small enough after correcting for the number of tags" if data.tag else ""
    return [
        f"{_lost_and_moved(data)}, which is more than chance can explain.",
        f"The paired test gives {p_value(data.p)}{corrected}.",
    ]


def _cases_since(data: Data) -> str:
    verb = "was" if len(data.cases) == 1 else "were"
    return f"Since {data.ref}, {_cases(data.cases)} {verb} {data.kind}: {listed(data.cases, 20)}."


def _setting_since(data: Data) -> str:
    was, now = ("unset" if value is None else shorten(as_text(value)) for value in (data.was, data.now))
    return f"Since {data.ref}, `{data.setting}` changed from {was} to {now}."


def _coverage(data: Data) -> str:
    if data.metric and not data.total:
        return f"{data.metric} is gated, but was not measured."
    what = f"{data.metric} was scored on" if data.metric else "There is a verdict for"
    part = f"{data.scored:,} of {counted(data.total, 'case')} ({percent(data.scored / (data.total or 1))})"
    return f"{what} only {part}; the gate needs {percent(data.needed)}."


def _few_compared(data: Data) -> str:
    cause = "were edited" if data.edited >= data.added else "are new, or have new ids,"
    return f"Most cases {cause} since the baseline, and only {data.paired:,} of {data.cases:,} can be compared."


def _tally(data: Data) -> str:
    if data.passed is None:
        return f"{counted(data.scored, 'case')} scored; no grader decides pass or fail."
    return f"{data.passed:,} of {counted(data.cases, 'case')} passed."


def _pending(data: Data) -> str:
    whose = f" of the {data.side}" if data.side else ""
    cause = _PENDING.get(data.problem, f"with {data.problem}")
    return f"{counted(data.cases, 'case')}{whose} {'is' if data.cases == 1 else 'are'} pending, {cause}."


def _picked(data: Data) -> str:
    best = "the best" if data.pick == data.best else f"the best ({data.best})"
    return f"{data.pick} is the cheapest variant that is shown to be within {_amount(data, data.delta)} of {best}."


def _pairs(data: Data) -> str:
    return f"{counted(data.wins, 'pair')} won, {data.ties:,} tied and {data.losses:,} lost"


def _pairs_pending(data: Data) -> str:
    fix = f"To judge them: `markscheme rejudge {data.candidate} --baseline {data.baseline}`."
    cause = fix if data.unjudged else "One side has no answer."
    return f"{data.pending:,} of {counted(data.total, 'pair')} have no verdict on `{data.grader}`. {cause}"


_WORDING: dict[str, Callable[[Data], str | list[str]]] = {
    # regressed
    "red_lines": lambda d: f"{_cases(d.cases)} crossed a red line: {listed(d.cases)}.",
    "new_red_lines": lambda d: f"{_cases(d.cases)} newly crossed a red line, or did so more often: {listed(d.cases)}.",
    "under_min": lambda d: f"{_metric(d)} is {figure(d.metric, d.value)}, under its minimum of {d.bound:g}.",
    "over_max": lambda d: f"{_metric(d)} is {figure(d.metric, d.value)}, over its maximum of {d.bound:g}.",
    "confirmed": _confirmed,
    "reproduced": _reproduced,
    "threshold": _threshold,
    "model_changed": lambda d: [
        f"{_moved(d)}, and stayed down in {d.resamples} resamples.",
        "The baseline's own settings now do as badly, so the model or server behind both has probably changed.",
    ],
    "stopped_early": lambda d: [
        f"{_moved(d)}, and that was already clear after {counted(d.cases or 0, 'case')}.",
        "The run stopped early on cases that went badly, so its figures may overstate the drop.",
    ],
    "preference_lost": lambda d: (
        f"The baseline's answers are preferred on `{d.grader}`, by more than chance can explain: "
        f"{_pairs(d)} ({p_value(d.p)})."
    ),
    # inconclusive
    "position_bias": lambda d: [
        f"The judge of `{d.grader}` picked the {'first' if d.position == 'a' else 'second'} answer in both orders "
        f"for {d.picked:,} of {counted(d.judged, 'pair')}, so its verdicts say little about the answers.",
        "Use a stronger judge, or make the rule more specific.",
    ],
    "pairs_pending": _pairs_pending,
    "unclear": _unclear,
    "no_spares": _no_spares,
    "resampling_unfinished": lambda d: (
        "Some cases got worse, and resampling them did not finish (use `markscheme run --resume`)."
    ),
    "coverage": _coverage,
    "unfinished": lambda d: f"The run {d.run} of {d.variant} is not finished (use `markscheme run --resume`).",
    "few_samples_decided": lambda d: f"Only {d.decided:,} of the {d.drawn:,} samples of {d.variant} have a verdict.",
    "mostly_errors": lambda d: (
        f"{d.count:,} of {counted(d.drawn, 'call')} of {d.variant} ended in an error. Fix the cause and run again."
    ),
    "mostly_empty": lambda d: f"{d.count:,} of {counted(d.drawn, 'answer')} of {d.variant} are empty.",
    "newly_empty": lambda d: [
        f"The answers to {_cases(d.cases)} are now empty, and no grader fails them: {listed(d.cases)}.",
        "Add a grader that needs an answer. If empty answers are right, set a rule for `error_rate` in `gate.metrics`.",
    ],
    "newly_pending": lambda d: [
        f"{_cases(d.cases)} could not be scored on {d.metric}, and would fail the gate if lost: {listed(d.cases)}.",
        _ALLOW_PENDING,
    ],
    "red_line_unchecked": lambda d: [
        f"A red line could not be checked for {_cases(d.cases)}: {listed(d.cases)}.",
        _ALLOW_PENDING,
    ],
    "nothing_in_common": lambda d: "The two runs have no unedited case in common.",
    "partial_baseline": lambda d: (
        f"The baseline was run on only some of its cases, so {d.skipped:,} of these {d.cases:,} cannot be "
        "compared. Run the baseline on all of them."
    ),
    "few_compared": _few_compared,
    "most_deleted": lambda d: (
        f"Most cases were deleted since {d.since or 'the baseline'}: {d.deleted:,} of {d.cases:,}."
    ),
    "graded_differently": lambda d: (
        f"{_cases(d.cases)} got worse while what the graders read of them changed: {listed(d.cases)}. "
        f"Grade the baseline in the same way: `markscheme rejudge {d.run}`."
    ),
    "one_side_reviewed": lambda d: [
        f"People marked down only the baseline's answers to {_cases(d.cases)}, "
        f"which hides the judge's drop in {d.metric}.",
        f"Review the candidate's answers to {listed(d.cases)} too: "
        f"`markscheme review {d.run} --case {d.cases[0]} --grader NAME --label WORD`.",
    ],
    "baseline_disputed": lambda d: [
        f"The reviewers disagree about the baseline's answers to {_cases(d.cases)}, "
        f"which hides the judge's drop in {d.metric}.",
        f"Decide {listed(d.cases)}: `markscheme review {d.run}`.",
    ],
    "no_metric": lambda d: "No grader gives a metric to compare. Give scores a `pass_at`.",
    # notes
    "tally": _tally,
    "preference_won": lambda d: (
        f"The candidate's answers are preferred on `{d.grader}`, by more than chance can explain: "
        f"{_pairs(d)} ({p_value(d.p)})."
    ),
    "preference_even": lambda d: f"Neither side is shown to be preferred on `{d.grader}`: {_pairs(d)}.",
    "no_drop": _no_drop,
    "noise": lambda d: f"{_moved(d)}, but that looks like noise: it did not come back in {_resampled(d)}.",
    "traded": lambda d: [
        f"{_cases(d.broke)} got worse and {len(d.fixed):,} got better, so {_metric(d)} shows no net drop.",
        f"Worse in resamples too: {listed(d.broke, 20)}. Better: {listed(d.fixed, 20)}.",
    ],
    "gain": lambda d: f"{_moved(d)}: better, by more than chance can explain.",
    "detectable_drop": lambda d: (
        f"With {counted(d.cases, 'case')}, the smallest drop in {d.metric} that this suite could reliably have "
        f"found is about {_amount(d, round(d.delta, 2))}."
    ),
    "red_line_not_new": lambda d: (
        f"{_cases(d.cases)} crossed a red line that the baseline also crosses when it is sampled again: "
        f"{listed(d.cases)}."
    ),
    "accepted": lambda d: f"Accepted loss: {d.case} ({shorten(d.reason, 300)}).",
    "always_the_worst": lambda d: (
        f"Every case has the worst {listed(d.metrics)} in both runs, so no drop could show there."
    ),
    "left_out": lambda d: f"Left out: {_cases(d.cases)} {_LEFT_OUT[d.kind]} ({listed(d.cases)}).",
    "rejudge_to_compare": lambda d: (
        f"For {d.cases:,} of them only the grading changed: `markscheme rejudge {d.run}` brings those back in."
    ),
    "checks_changed": lambda d: (
        f"The run {d.run} was graded by an earlier release's checks. To grade it again: `markscheme rejudge {d.run}`."
    ),
    "cases_since": _cases_since,
    "grader_since": lambda d: f"Since {d.ref}, the grader `{d.grader}` was {d.kind}.",
    "setting_since": _setting_since,
    "pending": _pending,
    # rank
    "picked": _picked,
    "rank_undecided": lambda d: (
        f"{counted(d.cases, 'case')} cannot show that any variant is within {_amount(d, d.delta)} of the best "
        f"{d.metric}. Add cases, or allow a wider margin with `--within`."
    ),
    "rank_unpriced": lambda d: (
        f"Shown to be within {_amount(d, d.delta)} of the best, but not picked, as the cost is unknown: "
        f"{listed(d.variants)}. Give a model its `price`, or return `cost_usd` with each answer."
    ),
    "rank_more_cases": lambda d: (
        f"{d.variant} {'is cheaper and ' * d.cheaper}may be good enough. About {d.more:,} cases would show it."
    ),
    "rank_red_lines": lambda d: f"Not picked, for crossing a red line: {listed(d.variants)}.",
    "rank_coverage": lambda d: (
        f"Only {d.scored:,} of {counted(d.total, 'case')} have a {d.metric} in every run, and a pick needs "
        f"{percent(d.needed)}. Run the variants on the same cases."
    ),
}
