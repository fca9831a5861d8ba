"""The gate's rules. Each file in this folder is one, and is found by being here.

A rule has `check(gating)`, which yields its reasons in words, and `ORDER`, its place in a report among reasons of the
same verdict. It tests for a drop with `gating.test`, which also asks for the resamples that the test needs.
"""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache
from typing import Protocol

from markscheme.core.results import Reason
from markscheme.gate.gating import Gating

_WORST_FIRST = ("regressed", "inconclusive", "ok")


class GateRule(Protocol):
    ORDER: int

    def check(self, gating: Gating) -> Iterator[Reason]: ...


@cache
def _rules() -> list[GateRule]:
    found: list[GateRule] = [
        importlib.import_module(f"{__name__}.{item.name}") for item in pkgutil.iter_modules(__path__)
    ]
    return sorted(found, key=lambda rule: rule.ORDER)


def apply_rules(gating: Gating) -> list[Reason]:
    """The reasons for the verdict, the deciding one first. Afterwards `gating.wanted` has what to draw next."""
    reasons = [reason for rule in _rules() for reason in rule.check(gating)]
    reasons.sort(key=lambda reason: _WORST_FIRST.index(reason.verdict))
    if reasons[0].verdict != "ok":
        reasons = [reason for reason in reasons if reason.code != "no_drop"]
    if reasons[0].verdict == "regressed":
        reasons = [reason for reason in reasons if reason.code != "undecided"]
    # A candidate that mostly fails where its baseline answers is sampled again, since that is a regression if it lasts.
    measured_against = gating.comparer.baseline.run.id if gating.comparer else gating.run.id
    is_broken = any(reason.code == "no_answers" and reason.data["run"] == measured_against for reason in reasons)
    gating.is_settled = reasons[0].verdict == "regressed" or is_broken
    return reasons
