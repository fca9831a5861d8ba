"""Reads what the stored runs show about each case and grader, for `audit`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations

from markscheme.core.jsontext import digest
from markscheme.core.plan import Plan, Run
from markscheme.core.text import shorten
from markscheme.core.values import WHOLE_ANSWER, Attempt, Case, Graded, Judgment, Record
from markscheme.explain import suspects
from markscheme.gate.outcomes import attempt_values, is_empty
from markscheme.graders.base import ANY_FIELD
from markscheme.spec.field_use import fields_read
from markscheme.spec.suite import Suite
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.runs import list_runs

_RUNS_OF_A_VARIANT = 20
_MOST_RECORDS = 200_000  # past this many, only each variant's latest run is read
_CASES_FOR_PROMPTS = 30


def _runs_to_read(db: Database, eval: str) -> Iterator[Run]:
    """Newest first. A run that was graded again is read once, from its newest copy."""
    taken: Counter[str] = Counter()
    records = 0
    sources = set()
    for run in list_runs(db, eval, limit=2000):
        is_replaced = run.id in sources or (run.rejudged_from is not None and run.rejudged_from in sources)
        if run.status == "running":
            continue
        sources.add(run.rejudged_from)
        if not is_replaced and taken[run.variant] < (_RUNS_OF_A_VARIANT if records < _MOST_RECORDS else 1):
            taken[run.variant] += 1
            records += run.total
            yield run


@dataclass(frozen=True, slots=True)
class Repeat:
    answer: str  # a digest of all that graders may see
    value: float  # as a share of the range
    judge_wavered: bool


@dataclass
class RunEvidence:
    """What the runs show. A judgment counts only while its case and its grader are as they were."""

    suite: Suite
    cases: dict[str, Case]
    runs: int = 0
    outdated: set[str] = field(default_factory=set)  # variants with a run whose graders have been edited since
    votes: dict[str, dict[str, Counter[str]]] = field(default_factory=dict)  # by case, then variant
    wordings: dict[tuple[str, str, str], str] = field(default_factory=dict)  # by case, variant and key of an answer
    repeats: dict[str, dict[str, list[Repeat]]] = field(default_factory=dict)  # by case, then version of a variant
    resamples: Counter[str] = field(default_factory=Counter)
    resample_costs: dict[str, float] | None = field(default_factory=dict)  # None if any is unknown
    judged: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    together: Counter[tuple[str, str, bool, bool]] = field(default_factory=Counter)  # two graders, and if each passed
    passed_empty: dict[str, str] = field(default_factory=dict)  # by grader, a case where it did
    call_keys: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by variant, then case
    metric: str | None = None
    _seen: set[tuple[str, str, str]] = field(default_factory=set)
    _answers: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.labels = suspects.labels_of(list(self.cases.values()))
        graders = self.suite.config.graders.values()
        reading = [grader for grader in graders if fields_read(grader) & {"expected", ANY_FIELD}]
        self._read_expected = {name for grader in reading for name in grader.measures}
        self._shared = {name for grader in graders for name in grader.measures}

    def read_runs(self, db: Database) -> None:
        for run in _runs_to_read(db, self.suite.config.name):
            self._read(db, run)

    def _read(self, db: Database, run: Run) -> None:
        self.runs += 1
        plan = run.plan
        current: set[str] = set()
        for name, grader in self.suite.config.graders.items():
            if plan.graders.get(name) == grader.revision and plan.judges.get(name) == self.suite.judges.get(name):
                current.update(grader.measures)
            elif name in plan.graders:
                self.outdated.add(run.variant)
        stale = plan.measures.keys() - current
        # One variant at two commits is one witness of what the right answer is, but not one system.
        witness = run.variant.partition("@")[0] if "ref" in plan.variant else run.variant
        system = digest([plan.variant, plan.version.id if plan.version else plan.system.code])
        keys = self.call_keys.setdefault(run.variant, {}) if run.variant not in self.call_keys else None

        for is_resample in (False, True):
            for record in read_records(db, run, resamples=is_resample):
                case = self.cases.get(record.case.id)
                if not case or not record.attempts or case.revision != record.revision:
                    continue
                if keys is not None and len(keys) < _CASES_FOR_PROMPTS:
                    keys.setdefault(case.id, [call["key"] for call in record.attempts[0].attempt.calls or ()])
                for graded in (item for item in record.attempts if not item.attempt.problem):
                    judgments = {name: item for name, item in graded.counting().items() if name not in stale}
                    if graded.attempt.sample > plan.samples.n + plan.spares:
                        self._add_resample(case, graded.attempt)
                    self._add_vote(case, witness, graded, judgments)
                    self._add_repeat(record, system, graded, plan)
                    self._add_judgments(case, graded.attempt, judgments)

    def _add_resample(self, case: Case, attempt: Attempt) -> None:
        self.resamples[case.id] += 1
        if attempt.cost is None:
            self.resample_costs = None
        elif self.resample_costs is not None:
            self.resample_costs[case.id] = self.resample_costs.get(case.id, 0) + attempt.cost

    def _add_vote(self, case: Case, variant: str, graded: Graded, judgments: Mapping[str, Judgment]) -> None:
        """Only graders that know the expected answer can be wrong about it."""
        attempt = graded.attempt
        about = self._read_expected if case.expected is not None else set()
        deciding = [item for name, item in judgments.items() if name in about or name not in self._shared]
        outcomes = {item.outcome for item in deciding if item.grader != WHOLE_ANSWER}
        if "fail" not in outcomes:
            key = suspects.PASSED if "pass" in outcomes and "pending" not in outcomes else None
        elif attempt.error or attempt.refused or attempt.completeness == "partial" or not attempt.answer.strip():
            key = None
        elif any(item.source == "human" and item.outcome == "fail" for item in deciding):
            key = None  # a person has looked, and agrees that the answer is wrong
        else:
            key = suspects.answer_key(case, graded, self.labels)
            self.wordings.setdefault((case.id, variant, key), shorten(attempt.answer, 200))
        if key is not None:
            self.votes.setdefault(case.id, {}).setdefault(variant, Counter())[key] += 1

    def _add_repeat(self, record: Record, system: str, graded: Graded, plan: Plan) -> None:
        attempt = graded.attempt
        values = attempt_values(record.case, graded, plan, people=False)
        scored = [name for name in plan.core if values.get(name) is not None and plan.metrics[name].span]
        self.metric = self.metric or next(iter(scored), None)
        if self.metric not in scored:
            return
        assert self.metric
        # A reply that was reused, or a recorded answer that was read again, is not a new draw.
        can_vary = plan.system.can_resample
        draw = (attempt.requests or attempt.call) if can_vary else f"{attempt.sample} {digest(attempt.answer)}"
        served = sorted({call["served"] or "" for call in attempt.calls or ()})
        system = digest([system, served, plan.graders, plan.judges])
        if draw and (record.case.id, system, draw) in self._seen:
            return
        self._seen.add((record.case.id, system, draw or ""))

        measure = plan.metrics[self.metric]
        share = ((values[self.metric] or 0) - measure.low) / (measure.span or 1)
        opinions = [item.detail.get("opinions", ()) for item in graded.history]
        wavered = any(len({opinion["verdict"] for opinion in given}) > 1 for given in opinions)
        own = self.repeats.setdefault(record.case.id, {}).setdefault(system, [])
        own.append(Repeat(_what_was_graded(attempt), share, wavered))

    def _add_judgments(self, case: Case, attempt: Attempt, judgments: Mapping[str, Judgment]) -> None:
        """Each different answer counts once."""
        answer = (case.id, digest([_what_was_graded(attempt), sorted(judgments)]))
        if attempt.error or answer in self._answers:
            return
        self._answers.add(answer)
        passed = {}
        for name in sorted(self._shared & judgments.keys()):
            judgment = judgments[name]
            measure = self.suite.config.measures[name]
            if judgment.outcome in ("pass", "fail"):
                passed[name] = judgment.outcome == "pass"
            elif judgment.outcome is None and judgment.score is not None and measure.span:
                passed[name] = judgment.score == (measure.low if measure.direction == "lower" else measure.high)
        for name, did_pass in passed.items():
            self.judged[name] += 1
            self.failed[name] += not did_pass
            if did_pass and is_empty(attempt):
                self.passed_empty.setdefault(name, case.id)
        self.together.update((a, b, passed[a], passed[b]) for a, b in combinations(passed, 2))


def _what_was_graded(attempt: Attempt) -> str:
    return digest([attempt.answer.strip(), attempt.trace, attempt.final_state, attempt.evidence, attempt.error])
