"""The comparison of two runs, and the gate's verdict on it."""

from functools import cached_property

import numpy as np

from markscheme.analysis import explain
from markscheme.analysis.comparable import require_comparable
from markscheme.analysis.confirm import Assessment, Confirmation, assess, worse_again
from markscheme.analysis.coverage import Coverage, Side, at_best, coverage, doubts_about, is_skewed
from markscheme.analysis.pairing import Paired, Pairing
from markscheme.analysis.results import Change, Comparison, Retries, TagChange, verdict_of
from markscheme.analysis.score_table import FAIL, PASS, Flags, ScoredRun
from markscheme.analysis.significance import detectable_drop, holm
from markscheme.analysis.summary import missed_bounds, pending_causes

_REGRESSED = ("confirmed", "reproduced", "threshold")


class RunComparer:
    """Two runs side by side. The runner asks it what to sample again; `result` is the comparison."""

    def __init__(self, baseline: ScoredRun, candidate: ScoredRun) -> None:
        require_comparable(baseline.run, candidate.run, (baseline.table.methods, candidate.table.methods))
        self.baseline, self.candidate, self.plan = baseline, candidate, candidate.run.plan
        self.pairing = Pairing(baseline.table, candidate.table)
        pairs = {name: self.pairing.metric(name, measure) for name, measure in self.plan.metrics.items()}
        self.pairs = {name: pair for name, pair in pairs.items() if pair}
        self.core = {name: self.pairs[name] for name in self.plan.core if name in self.pairs}

    def assess(self, confirmation: Confirmation | None) -> Assessment:
        gated = {name: pair for name, pair in self.core.items() if name not in self._skewed}
        assessment = assess(gated, self.candidate.table.ids, self.plan.gate, confirmation, bool(self._breaches))
        assessment.standings.update(dict.fromkeys(self._skewed, "unclear"))
        return assessment

    def result(self, confirmation: Confirmation | None = None) -> Comparison:
        assessment = self.assess(confirmation)
        changes = {name: self._change(pair, assessment) for name, pair in self.pairs.items()}
        moves, covered, gate = self._moves(), coverage(self.plan, *self._sides), self.plan.gate
        drops = [self.core[name] for name, change in changes.items() if change.regressed]
        lead = next((pair for pair in drops if changes[pair.name].standing != "threshold"), next(iter(drops), None))
        again, retries = {}, None
        if confirmation and assessment.retry_p:
            again = worse_again(lead, self.candidate.table.ids, confirmation) if lead else {}
            retries = Retries(each=confirmation.retries, cases=list(confirmation.fresh), broke=list(again))
        detectable = {
            name: detectable_drop(pair.differences, span, pair.clusters, gate.allows(name, span))
            for name, pair in self.core.items()
            if (span := pair.measure.span)
        }

        failures = list(self._breaches)
        if lead:
            broke = len(moves["newly_failing"]) if "pass_rate" in changes and changes["pass_rate"].regressed else 0
            failures += explain.drop(lead, changes[lead.name], broke, again, confirmation, gate)
        doubts = explain.unclear(changes, confirmation) + self._doubts(covered)
        verdict = verdict_of(failures, doubts)
        sentences = [*failures, *doubts]
        if verdict == "ok":
            sentences = explain.all_clear(self.core, changes, retries, detectable, self.pairing)
        sentences += explain.stuck(self.core) + explain.left_out(self.pairing, self.baseline.run.id)
        sentences += [cause for side in (self.baseline, self.candidate) for cause in self._pending(side)]

        tags = self._tags()
        return Comparison(
            baseline=self.baseline.run.variant,
            candidate=self.candidate.run.variant,
            baseline_run=self.baseline.run.id,
            candidate_run=self.candidate.run.id,
            verdict=verdict,
            summary=sentences[0],
            findings=sentences[1:],
            paired=len(self.pairing.rows),
            coverage=covered.share,
            metrics=changes,
            tags=tags,
            worst_tag=tags[0].tag if tags and tags[0].worse else None,
            detectable_drop=detectable,
            retries=retries,
            new_red_lines=self._new_red_lines,
            added=self.pairing.added,
            removed=self.pairing.removed,
            edited=self.pairing.edited,
            **moves,
        )

    def _pending(self, side: ScoredRun) -> list[str]:
        role = "baseline" if side is self.baseline else "candidate"
        return pending_causes(side.table, f" of the {role}")

    def _change(self, pair: Paired, assessment: Assessment) -> Change:
        standing = assessment.standings.get(pair.name, "shown")
        return Change(
            baseline=float(pair.before.mean()),
            candidate=float(pair.after.mean()),
            delta=pair.delta,
            ci=pair.ci,
            p=pair.p,
            regressed=standing in _REGRESSED,
            standing=standing,
            direction=pair.measure.direction,
            tolerance=pair.tolerance(self.plan.gate) if pair.name in self.core else None,
            scored=len(pair.rows),
            total=pair.total,
            retry_p=assessment.retry_p.get(pair.name),
        )

    @cached_property
    def _breaches(self) -> list[str]:
        """Failures that no amount of sampling could excuse."""
        crossed = [explain.red_lines(self._new_red_lines)] if self._new_red_lines else []
        return crossed + missed_bounds(self.candidate.table, self.plan)

    @cached_property
    def _new_red_lines(self) -> list[str]:
        rows, old = self.pairing.rows, self.baseline.table.red_lines
        newly = np.zeros(len(rows), bool)
        for name, crossed in self.candidate.table.red_lines.items():
            newly |= crossed[rows] & ~old[name][self.pairing.partners[rows]] if name in old else crossed[rows]
        return self.candidate.table.names(rows[newly])

    def _moves(self) -> dict[str, list[str]]:
        rows, old, new = self.pairing.rows, self.baseline.table, self.candidate.table
        partners = self.pairing.partners[rows]
        was, now = old.verdicts[partners], new.verdicts[rows]
        lost: Flags = np.zeros(len(new), bool)
        lost[rows] = (new.fails[rows] > old.fails[partners]) & (new.passes[rows] < old.passes[partners])
        for pair in self.core.values():
            if span := pair.measure.span:
                fell = pair.sign * (pair.before - pair.after) > self.plan.gate.allows(pair.name, span) + 1e-9
                lost[pair.rows[fell]] = True
        failing, passing = (was == PASS) & (now == FAIL), (was == FAIL) & (now == PASS)
        return {
            "newly_failing": new.names(rows[failing]),
            "newly_passing": new.names(rows[passing]),
            "worse": new.names(rows[lost[rows] & ~failing & ~passing]),
        }

    def _doubts(self, covered: Coverage) -> list[str]:
        pairing = self.pairing
        if not len(pairing.rows):
            return ["The two runs have no unedited case in common."]
        doubts = covered.doubts(self.plan) + doubts_about(self.baseline) + doubts_about(self.candidate)
        # As many added as removed are most likely the same cases under new ids.
        if len(pairing.edited) + min(len(pairing.added), len(pairing.removed)) > len(pairing.rows):
            doubts.append(f"Most cases were edited since the baseline, and only {len(pairing.rows):,} can be compared.")
        return doubts or ([] if self.core else ["No grader gives a metric to compare. Give scores a `pass_at`."])

    @cached_property
    def _skewed(self) -> list[str]:
        """Rates whose drop would be gone if the pending cases went the candidate's way."""
        names = []
        for name, pair in self.core.items():
            if is_skewed(name, len(pair.rows), pair.total, self.plan):
                old, new = (table.column(name, rows) for table, rows in self._sides)
                allowed = self.plan.gate.allows(name, 1) + 1e-9
                names += [name] if at_best(old, 0) - at_best(new, 1) <= allowed < pair.drop else []
        return names

    @property
    def _sides(self) -> tuple[Side, Side]:
        rows = self.pairing.rows
        return (self.baseline.table, self.pairing.partners[rows]), (self.candidate.table, rows)

    def _tags(self) -> list[TagChange]:
        """By `pass_rate`; where no grader decides, by the metric that fell most."""
        ranked = sorted(self.core.values(), key=lambda pair: -pair.drop / (pair.measure.span or np.inf))
        if not (lead := self.core.get("pass_rate") or next(iter(ranked), None)):
            return []
        found = {
            tag: self.pairing.metric(lead.name, lead.measure, rows) for tag, rows in self.candidate.table.tags.items()
        }
        pairs = {tag: pair for tag, pair in found.items() if pair}
        changes = [
            TagChange(
                tag=tag,
                cases=len(pair.rows),
                metric=lead.name,
                baseline=float(pair.before.mean()),
                candidate=float(pair.after.mean()),
                delta=pair.delta,
                ci=pair.ci,
                p=pair.p,
                p_holm=adjusted,
                worse=lead.sign * pair.delta < -1e-9,
            )
            for (tag, pair), adjusted in zip(pairs.items(), holm([pair.p for pair in pairs.values()]), strict=True)
        ]
        return sorted(changes, key=lambda change: (round(lead.sign * change.delta, 9), -change.cases, change.tag))
