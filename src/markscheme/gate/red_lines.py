"""Which red lines are newly crossed, and which the baseline crosses too."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from markscheme.core.resamples import Confirmation
from markscheme.gate.confirm import LOOKS, USUAL_RESAMPLES
from markscheme.gate.pairing import Pairing
from markscheme.stats.significance import stratified_p

_MORE_OFTEN_AT = 0.05  # Fisher's test, one-sided
_NO_DIFFERENCE_ABOVE = 0.3
# With more new crossings than this, at least one is real, and resampling them all would cost much.
_MOST_RESAMPLED = 20


@dataclass
class RedLines:
    new: list[str] = field(default_factory=list)  # cases
    not_new: list[str] = field(default_factory=list)  # the baseline crossed the same line when it was resampled
    wanted: dict[str, int] = field(default_factory=dict)  # resamples that may show that, by case

    @property
    def certain(self) -> bool:
        """Whether a red line fails the gate whatever further resamples show."""
        return any(case not in self.wanted for case in self.new)


def red_lines(pairing: Pairing, samples: int, accepted: Collection[str], confirmation: Confirmation | None) -> RedLines:
    old, new = pairing.baseline, pairing.candidate
    certain, first_time = set[int](), dict[int, list[str]]()
    for name, counts in new.red_lines.items():
        for row in np.flatnonzero(counts).tolist():
            # An edited case is not compared, but a line that it crossed before is no news.
            partner = pairing.same_id[row]
            before = int(old.red_lines[name][partner]) if partner >= 0 and name in old.red_lines else 0
            if new.ids[row] in accepted:
                continue
            if before:
                if _fisher_p(before, samples, int(counts[row]), samples) <= _MORE_OFTEN_AT:
                    certain.add(row)
            elif pairing.partners[row] < 0:
                certain.add(row)
            else:
                first_time.setdefault(row, []).append(name)
    if confirmation is None or confirmation.source == "none" or len(first_time) > _MOST_RESAMPLED:
        return RedLines(new.names(np.array(sorted({*certain, *first_time}), np.int64)))

    found = RedLines()
    for row in sorted({*certain, *first_time}):
        case = new.ids[row]
        answers = [(True, 0)] if row in certain else [_is_new(confirmation, case, name) for name in first_time[row]]
        (found.new if any(is_new for is_new, _ in answers) else found.not_new).append(case)
        if (True, 0) not in answers and (wanted := max(wanted for _, wanted in answers)):
            found.wanted[case] = wanted
    return found


def _is_new(confirmation: Confirmation, case: str, name: str) -> tuple[bool, int]:
    """Whether the crossing is new by the resamples so far, and how many more could change that."""
    is_new = True
    for look in (look for look in LOOKS if look.resamples <= USUAL_RESAMPLES):
        if confirmation.count(case) < look.resamples or name not in confirmation.crossings.get(case, {}):
            return is_new, look.resamples
        old, new = ([v for v in side[: look.resamples] if v is not None] for side in confirmation.crossings[case][name])
        p, is_new = _fisher_p(int(sum(old)), len(old), int(sum(new)), len(new)), not sum(old)
        if p <= _MORE_OFTEN_AT or (is_new and confirmation.source == "spares"):
            return True, 0
        if not is_new and p > _NO_DIFFERENCE_ABOVE:
            break
    return is_new, 0


def _fisher_p(before: int, of_before: int, after: int, of_after: int) -> float:
    """That the candidate crosses the line more often."""
    old, new = (
        [0.0] * crossed + [1.0] * (total - crossed) for crossed, total in ((before, of_before), (after, of_after))
    )
    return stratified_p([(old, new)])
