"""Decides whether a candidate has regressed, and says which resamples that still needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from markscheme.core.resamples import Confirmation
from markscheme.core.results import REGRESSED, Reason, Standing
from markscheme.gate.comparable import require_comparable
from markscheme.gate.confirm import Decision, Suspect, decide
from markscheme.gate.coverage import Side, at_best, is_skewed
from markscheme.gate.pairing import Paired, Pairing
from markscheme.gate.red_lines import RedLines, red_lines
from markscheme.gate.score_table import ScoredRun
from markscheme.gate.summary import missed_bounds
from markscheme.gate.suspects import Screened, screen_metrics, screen_tags
from markscheme.gate.unseen import SuiteEdits


@dataclass(frozen=True)
class Assessment:
    decisions: list[tuple[Suspect, Decision]]
    red_lines: RedLines
    wanted: dict[str, int]  # how many resamples each case should have, to take the verdict further

    def of(self, metric: str, tag: str | None = None) -> Decision | None:
        found = (item for suspect, item in self.decisions if (suspect.pair.name, suspect.tag) == (metric, tag))
        return next(found, None)


class RunComparer:
    """Two runs side by side. The runner asks it what to sample again, and `comparison` turns it into a result."""

    def __init__(self, baseline: ScoredRun, candidate: ScoredRun, edits: SuiteEdits | None = None) -> None:
        """Without `edits`, a case that differs in anything is left out."""
        require_comparable(baseline.run, candidate.run, (baseline.table.methods, candidate.table.methods))
        self.baseline, self.candidate, self.plan = baseline, candidate, candidate.run.plan
        self.pairing = Pairing(baseline.table, candidate.table, [*edits.asked, *edits.graded] if edits else None)
        self.edits = edits or SuiteEdits(len(baseline.table), asked=self.pairing.edited, deleted=self.pairing.removed)
        pairs = {name: self.pairing.metric(name, measure) for name, measure in self.plan.metrics.items()}
        self.pairs = {name: pair for name, pair in pairs.items() if pair}
        accepted = candidate.table.rows_of(self.plan.gate.accept)
        self.gated_rows = np.setdiff1d(self.pairing.rows, accepted, assume_unique=True)
        # What the gate sees: the core metrics, without the losses that the team has accepted.
        self.core = {
            name: self.pairs[name].without_changes_in(accepted) for name in self.plan.core if name in self.pairs
        }

    @property
    def sides(self) -> tuple[Side, Side]:
        rows = self.pairing.rows
        return (self.baseline.table, self.pairing.partners[rows]), (self.candidate.table, rows)

    @cached_property
    def missed_bounds(self) -> list[Reason]:
        return missed_bounds(self.candidate.table, self.plan)

    @cached_property
    def lead(self) -> Paired | None:
        """The metric by which tags are shown: `pass_rate`; where no grader decides, the one that fell most."""
        means = [self.pairs[name] for name in self.core if self.pairs[name].is_a_mean]
        ranked = sorted(means, key=lambda pair: (pair.name != "pass_rate", -pair.drop / (pair.measure.span or np.inf)))
        return next(iter(ranked), None)

    @cached_property
    def skewed(self) -> list[str]:
        """Rates whose drop would be gone if the pending cases went the candidate's way."""
        names = []
        for name, pair in self.core.items():
            if is_skewed(name, len(pair.rows), pair.total, self.plan):
                old, new = (table.column(name, rows) for table, rows in self.sides)
                allowed = self.plan.gate.allows(name, 1) + 1e-9
                names += [name] if at_best(old, 0) - at_best(new, 1) <= allowed < pair.drop else []
        return names

    @cached_property
    def _screened(self) -> list[Screened]:
        gate, sound = self.plan.gate, {name: pair for name, pair in self.core.items() if name not in self.skewed}
        means = {name: pair for name, pair in sound.items() if pair.is_a_mean}
        tags = screen_tags(self.pairing, means, self.lead.name, gate) if self.lead and self.lead.name in means else ()
        return [*screen_metrics(sound, self.candidate.table.ids, gate), *tags]

    def assess(self, confirmation: Confirmation | None) -> Assessment:
        """With no `confirmation`, nothing can be sampled again, and the threshold decides."""
        stopped_on = confirmation and confirmation.stopped_on
        if stopped_on or not self.plan.gate.confirm:
            confirmation = None
        screened = [
            item
            for item in self._screened
            # Chance gains can be told from real ones only by the baseline's resamples.
            if item.suspect.past or item.suspect.tag or (confirmation and confirmation.source != "none")
        ]
        confirmed = [
            item.confirmed or (item.suspect.pair.name, item.suspect.tag) == (stopped_on, None) for item in screened
        ]
        open_ = [item.suspect for item, known in zip(screened, confirmed, strict=True) if not known]
        decisions = [
            (item.suspect, Decision("confirmed")) for item, known in zip(screened, confirmed, strict=True) if known
        ]
        decisions += zip(open_, decide(open_, confirmation), strict=True)
        lines = red_lines(self.pairing, self.plan.samples.n, self.plan.gate.accept, confirmation)

        if lines.certain or self.missed_bounds or any(d.standing in REGRESSED and not d.wanted for _, d in decisions):
            # The verdict is known, so no more samples are worth paying for.
            return Assessment([(suspect, _closed(suspect, item)) for suspect, item in decisions], lines, {})
        wanted = dict(lines.wanted)
        for suspect, decision in decisions:
            wanted.update(
                (case, max(decision.wanted, wanted.get(case, 0))) for case in suspect.cases if decision.wanted
            )
        if confirmation and confirmation.unfinished:
            decisions = [(s, replace(d, standing="unclear") if d.wanted else d) for s, d in decisions]
            lines = replace(lines, new=[])
        return Assessment(decisions, lines, wanted)

    def standing(self, name: str, assessment: Assessment) -> Standing:
        if decision := assessment.of(name):
            return decision.standing
        if name not in self.core:
            return "shown"
        tolerance = self.pairs[name].tolerance(self.plan.gate)
        past = tolerance is not None and self.pairs[name].drop > tolerance + 1e-9
        return "unclear" if name in self.skewed else "accepted" if past else "within"


def _closed(suspect: Suspect, decision: Decision) -> Decision:
    if decision.standing != "unclear":
        return decision
    return replace(decision, standing="threshold" if suspect.past else "within", p=None, resamples=0, cause=None)
