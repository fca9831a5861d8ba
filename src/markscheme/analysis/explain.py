"""A comparison in plain words. The first sentence of each list can stand alone as the verdict's reason."""

from collections.abc import Mapping

import numpy as np

from markscheme.analysis.confirm import Confirmation
from markscheme.analysis.figures import amount, p_value
from markscheme.analysis.pairing import Paired, Pairing
from markscheme.analysis.results import Change, Retries
from markscheme.core.plan import Gate
from markscheme.core.text import counted, listed


def red_lines(cases: list[str]) -> str:
    return f"{counted(len(cases), 'case')} newly crossed a red line: {listed(cases)}."


def drop(
    pair: Paired,
    change: Change,
    newly_failing: int,
    again: Mapping[str, int],
    confirmation: Confirmation | None,
    gate: Gate,
) -> list[str]:
    moved = _moved(pair)
    if confirmation and confirmation.stopped_on:
        return [
            f"{moved}, and that was already clear after {counted(confirmation.stopped_after or 0, 'case')}.",
            "The run stopped early on a bad streak, so its figures may overstate the drop.",
        ]
    if confirmation and change.retry_p is not None and change.standing == "threshold":
        return [
            f"{moved}, and stayed down in {confirmation.retries} retries.",
            "The baseline's own settings now do as badly, so the model or server behind both has probably changed.",
        ]
    if confirmation and change.retry_p is not None:
        evidence = f"{moved}. Fresh samples alone give {p_value(change.retry_p)}."
        if not again:
            return [f"The drop came back in {confirmation.retries} retries, though no one case is to blame.", evidence]
        what = "broke and stayed broken" if pair.name == "pass_rate" else f"got worse on {pair.name} and stayed worse"
        times = f"{'at least ' if len(set(again.values())) > 1 else ''}{min(again.values())} of {confirmation.retries}"
        return [f"{counted(len(again), 'case')} {what} in {times} retries: {listed(list(again))}.", evidence]

    if newly_failing:
        moved = f"{counted(newly_failing, 'case')} newly {'fails' if newly_failing == 1 else 'fail'}, and {moved}"
    if change.standing == "confirmed":
        return [f"{moved}, which is more than chance can explain.", f"The paired test gives {p_value(change.p)}."]
    strength = "weak, and could be chance" if change.p >= 0.05 else "fairly strong"
    why = "The cases were not sampled again" if gate.confirm else "`confirm` is off"
    if confirmation and confirmation.fresh:
        why = "Reviews have changed the results since the retries"
    return [
        f"{moved}, past its tolerance of {amount(pair.name, change.tolerance or 0, pair.measure)}.",
        f"{why}, so the threshold decides. The evidence is {strength} ({p_value(change.p)}).",
    ]


def unclear(changes: Mapping[str, Change], confirmation: Confirmation | None) -> list[str]:
    names = [name for name, change in changes.items() if change.standing == "unclear"]
    if names and confirmation and confirmation.begun:
        return [f"{listed(names)} got worse, and the retries were cut short (use `markscheme run --resume`)."]
    if not confirmation or not (names := [name for name in names if changes[name].retry_p is not None]):
        return []
    return [
        f"{listed(names)} got worse, and {confirmation.retries} retries of "
        f"{counted(len(confirmation.fresh), 'changed case')} "
        "neither confirmed that nor ruled it out."
    ]


def all_clear(
    core: Mapping[str, Paired],
    changes: Mapping[str, Change],
    retries: Retries | None,
    detectable: Mapping[str, float],
    pairing: Pairing,
) -> list[str]:
    cases = len(pairing.rows)
    noise = [pair for name, pair in core.items() if changes[name].standing == "noise"]
    part = f" on the {cases:,} of {len(pairing.candidate):,} cases compared" if cases < len(pairing.candidate) else ""
    sentences = [f"No core metric is worse by more than its tolerance{part}."]
    if noise and retries:
        retried = f"{retries.each} retries of {counted(len(retries.cases), 'changed case')}"
        sentences = [f"{_moved(noise[0])}, but that looks like noise: it did not come back in {retried}."]
    if gains := [pair for pair in core.values() if pair.drop < 0 and pair.p < 0.05 / len(core)]:
        sentences.append(f"{_moved(gains[0])}: better, by more than chance can explain.")
    for name, size in list(detectable.items())[:1]:
        sentences.append(
            f"With {counted(cases, 'case')}, the smallest drop in {name} that this suite could reliably have found is "
            f"about {amount(name, round(size, 2), core[name].measure)}."
        )
    return sentences


def stuck(core: Mapping[str, Paired]) -> list[str]:
    """A mistyped check, or a product that always crashes, fails alike on both sides and so never regresses."""
    names = []
    for name, pair in core.items():
        worst = pair.measure.low if pair.sign > 0 else pair.measure.high
        if pair.measure.span and len(pair.rows) > 1 and (pair.before == worst).all() and (pair.after == worst).all():
            names.append(name)
    return [f"Every case has the worst {listed(names)} in both runs, so no drop could show there."] if names else []


def left_out(pairing: Pairing, baseline_run: str) -> list[str]:
    kinds = (
        (pairing.added, "not in the baseline"),
        (pairing.removed, "only in the baseline"),
        (pairing.edited, "edited since the baseline"),
    )
    sentences = [f"Left out: {counted(len(ids), 'case')} {kind} ({listed(ids)})." for ids, kind in kinds if ids]
    if pairing.edited:
        sentences.append(f"If only their grading changed, `markscheme rejudge {baseline_run}` brings them back in.")
    if unpaired := pairing.candidate.names(np.flatnonzero(pairing.candidate.crossed() & (pairing.partners < 0))):
        sentences.append(f"{counted(len(unpaired), 'case')} left out crossed a red line: {listed(unpaired)}.")
    return sentences


def _moved(pair: Paired) -> str:
    return f"{pair.name} {'fell' if pair.delta < 0 else 'rose'} by {amount(pair.name, pair.delta, pair.measure)}"
