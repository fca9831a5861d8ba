"""Which metrics and tags may have dropped, and which of those drops the runs' own results confirm."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from markscheme.core.plan import Gate
from markscheme.gate.confirm import Suspect
from markscheme.gate.pairing import Paired, Pairing

# One-sided levels of the paired test: one for the metrics, and one for the tags.
CONFIRMED_AT = 0.005
# A tag with no rule of its own is resampled only on this much evidence, which takes at least five lost cases.
_TAG_RESAMPLED_AT = 0.05
# Standard errors of the change that chance gains could make up.
_CHANCE = 1.28


@dataclass(frozen=True)
class Screened:
    suspect: Suspect
    confirmed: bool  # the paired test shows the drop, so no resample is needed


def screen_metrics(core: Mapping[str, Paired], ids: list[str], gate: Gate) -> Iterator[Screened]:
    level = CONFIRMED_AT / _distinct(core.values())
    for pair in core.values():
        if (tolerance := pair.tolerance(gate)) is None:
            continue
        if pair.drop > tolerance + 1e-9:
            yield Screened(Suspect(pair, tolerance, pair.changed, ids), pair.p / 2 <= level)
        elif suspect := _behind_gains(pair, tolerance, ids):
            yield Screened(suspect, False)


def _behind_gains(pair: Paired, tolerance: float, ids: list[str]) -> Suspect | None:
    """Lost cases that are past the tolerance, where the gains that make up for them could be chance.

    A case counts if it moved by half of the metric's range. Scores that all move a little are no lost cases, and
    sampling them again would multiply the cost of every run.
    """
    if not pair.is_a_mean or not (span := pair.measure.span):
        return None
    chosen = np.abs(pair.differences) >= span / 2 - 1e-9
    falls = -pair.sign * pair.differences[chosen] / len(pair.rows)
    lost, spread = float(falls[falls > 0].sum()), float(np.sqrt((falls**2).sum()))
    if min(lost, float(falls.sum()) + _CHANCE * spread) > tolerance + 1e-9:
        return Suspect(pair, tolerance, chosen, ids, past=False)
    return None


def screen_tags(pairing: Pairing, core: Mapping[str, Paired], lead: str, gate: Gate) -> Iterator[Screened]:
    """`lead` is the metric that a tag's own `tolerance` applies to."""
    if gate.tags is False:
        return
    table, families = pairing.candidate, []
    for whole in core.values():
        parts = {tag: whole.part(rows) for tag, rows in table.tags.items()}
        families.append({tag: pair for tag, pair in parts.items() if pair})
    testable = [[pair for pair in family.values() if _could_be_confirmed(pair)] for family in families]
    metrics = _distinct(whole for whole, pairs in zip(core.values(), testable, strict=True) if pairs)
    for whole, family, pairs in zip(core.values(), families, testable, strict=True):
        level = CONFIRMED_AT / (metrics * _distinct(pairs))
        for tag, pair in family.items():
            own = gate.tag_rules[tag].tolerance if tag in gate.tag_rules else None
            tolerance = whole.tolerance(gate)
            if own is not None and tolerance is not None:  # for another metric, the same share of its range
                tolerance = own * (pair.measure.span or 1) / (core[lead].measure.span or 1)
            if tolerance is None or pair.drop <= tolerance + 1e-9:
                continue
            past = own is not None and pair.name == lead
            if past or (len(pair.rows) < len(whole.rows) and pair.p / 2 <= _TAG_RESAMPLED_AT):
                yield Screened(Suspect(pair, tolerance, pair.moved, table.ids, tag, past), pair.p / 2 <= level)


def _could_be_confirmed(pair: Paired) -> bool:
    """Tarone's rule: a test that cannot reach the level takes no share of it."""
    return bool(0.5 ** int(pair.moved.sum()) <= CONFIRMED_AT)


def _distinct(pairs: Iterable[Paired]) -> int:
    """How many tests these pairs need.

    Metrics that move alike on every case, as `pass_rate` and a lone check do, are one. One that never moves is
    none, and one that may move neither way is two.
    """
    tests = set()
    for pair in pairs:
        if len(moves := pair.differences[pair.moved]):
            for sign in (1, -1) if pair.measure.direction == "shown" else (pair.sign,):
                shape = (sign * moves / np.abs(moves).max()).tobytes()
                tests.add((pair.rows[pair.moved].tobytes(), shape, pair.is_a_mean))
    return max(1, len(tests))
