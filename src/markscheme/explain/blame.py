"""Finds the commit, and then the edit, that broke each case."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, cast

from pydantic import Field

from markscheme.core.errors import MarkschemeError, Stop
from markscheme.core.jsontext import as_text
from markscheme.core.plan import Plan, Run, Usage
from markscheme.core.results import Estimate, Value
from markscheme.core.secrets import redact
from markscheme.core.text import counted
from markscheme.core.values import Case, Graded, Record
from markscheme.execution.engine import Engine
from markscheme.execution.estimate import estimate
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.git import Repository
from markscheme.execution.versions.loaded_variants import LoadedVariant, load_settings, load_variant
from markscheme.execution.versions.version import Origin, Versions
from markscheme.explain.cause_search import (
    BLAME_CASE_LEVEL,
    Change,
    Search,
    Step,
    StepSamples,
    Version,
    Why,
    typical_samples,
)
from markscheme.explain.edits import VariantEdits
from markscheme.explain.probes import SAMPLES_APART, Mixtures, Prober, Signal, scaled, spent_by
from markscheme.explain.request_edits import RequestEdits, SentCall
from markscheme.gate.outcomes import attempt_values
from markscheme.jobs.execute import execute
from markscheme.jobs.git_baseline import GIT, checked_draft, variant_at
from markscheme.jobs.job import ComparisonJob
from markscheme.jobs.lifecycle import resumable, store_suite
from markscheme.jobs.resampling import uses_known_servers
from markscheme.jobs.stored_results import load_comparison
from markscheme.spec.suite import Suite
from markscheme.store.calls import requests_under, reusable_replies
from markscheme.store.database import Database
from markscheme.store.records import records_of
from markscheme.variants import read_variant

WORKING_TREE = "working tree"
MOST_OPEN_COMMITS = 3  # beside the baseline and the working tree
_MOST_TAKEN_BACK_ALONE = 20

_NO_CALLS = "No model call of it was seen."
_SAME_SETTINGS = "The variant's settings are the same on both sides."
_SAME_REQUESTS = "Its prompts, tools, model and parameters are the same on both sides."
_FAILS_ANYWAY = "It fails also with the earlier prompts, tools, model and parameters."
_OTHER_SERVER = "It calls another server, so the earlier model and parameters could not be tried."
_ONLY_TOGETHER = "No single edit to its requests was shown to break it."
_NOTES: dict[Why | None, str] = {None: _SAME_REQUESTS, "not_reproduced": _FAILS_ANYWAY}


def _is_none(value: object) -> bool:
    return value is None


class Cause(Value):
    variant: str
    edit: str | None = Field(None, description="None where no single edit explains it.")
    commit: str | None = Field(None, exclude_if=_is_none, description="Its full id, or `working tree`.")
    subject: str | None = Field(None, exclude_if=_is_none)
    in_code: bool = Field(False, description="No difference in the requests explains it, so the cause is in the code.")
    note: str | None = Field(None, description="Why no line of the requests is named.")
    cases: list[str]
    evidence: dict[str, str] = Field(description="Each case's good samples without it and with it, as in `6/6 → 0/6`.")

    def of_cases(self, evidence: Mapping[str, StepSamples | str], **changes: Any) -> "Cause":
        shown = {case: str(item) for case, item in evidence.items()}
        return self.model_copy(update={"cases": list(shown), "evidence": shown, **changes})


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


# The three kinds of change


class Commits:
    """A version is a commit, or WORKING_TREE."""

    are_separable = False
    samples_at_once = 3
    most_open: int | None = MOST_OPEN_COMMITS

    def __init__(self, suite: Suite, versions: Versions, names: Sequence[str], ref: str) -> None:
        """`names` are the variant's today and at `ref`."""
        self._suite = suite
        self._versions = versions
        self._names = names
        self._already_open = {origin.version for origin in versions.origins_at_commits()}
        repository = Repository.of(suite.config.root.resolve())
        self._first = repository.commit(ref)
        commits = repository.commits_since(self._first)
        self.count = len(commits)
        self._subjects = {commit.id: commit.subject for commit in commits}
        self._parents = {commit.id: commit.parent for commit in commits if commit.parent}
        if repository.is_dirty() or not commits:
            self._subjects[WORKING_TREE] = "Changes not yet committed"
            self._parents[WORKING_TREE] = repository.commit("HEAD")
        self.changes: Sequence[Change] = list(self._subjects)

    def version(self, made: Sequence[Change]) -> Version:
        return made[-1] if made else self._first

    def steps(self, change: Change) -> list[Step]:
        return [Step(change, self._parents[str(change)], change)] if change in self._parents else []

    def open(self, version: Version) -> VariantRun | None:
        with contextlib.suppress(MarkschemeError):
            if version != WORKING_TREE:
                found = (variant_at(self._suite, name, str(version), self._versions) for name in self._names)
                return next(filter(None, found), None)
            loaded = load_variant(self._suite.config, self._names[0], self._versions)
            return checked_draft(self._suite, loaded, loaded.name, False, self._versions)
        return None

    def close(self, version: Version) -> None:
        for origin in self._versions.origins_at_commits():
            if origin.version.commit == version and origin.version not in self._already_open:
                origin.version.close()

    def label(self, version: Version) -> object:
        return version

    def naming(self, cause: object) -> dict[str, Any]:
        return {"commit": cause, "subject": self._subjects[str(cause)]}


class SettingMixtures(Mixtures):
    """The old settings of a variant, with some of the edits that lead to the new ones."""

    def __init__(self, suite: Suite, versions: Versions, edits: VariantEdits, origin: Origin | None = None) -> None:
        """`origin` is the version whose code they all run. Without one, each runs what its settings name."""
        self._suite = suite
        self._versions = versions
        self._edits = edits
        self._origin = origin
        self.count = len(edits.edits)
        self.changes: Sequence[Change] = range(self.count)

    @classmethod
    def between(cls, suite: Suite, versions: Versions, old: Run, new: Run, stored: Sequence[bool]) -> "SettingMixtures":
        """`stored` says of each side whether it was named as a stored run, and not as one of today's variants."""
        before = _settings(suite, old, stored[0])
        after = _settings(suite, new, stored[1])
        names = f"`{old.variant}` and `{new.variant}`"
        if type(read_variant(before)) is not type(read_variant(after)):
            raise MarkschemeError(f"{names} are variants of different kinds, so no edits lead from one to the other.")
        edits = VariantEdits(before, after)
        if not edits.edits:
            raise MarkschemeError(
                f"{names} have the same settings. To search the commits that changed their code, run "
                "`markscheme blame --baseline git:REF`."
            )
        return cls(suite, versions, edits)

    def steps(self, change: Change) -> list[Step]:
        return _alone_then_with(change, self._edits.paragraph_of(cast(int, change)))

    def open(self, version: Version) -> VariantRun | None:
        edits = cast(frozenset[int], version)
        name = f"edits {', '.join(str(edit + 1) for edit in sorted(edits)) or 'none'}"
        settings = self._edits.applied(edits)
        with contextlib.suppress(MarkschemeError):
            if self._origin:
                variant = read_variant(settings)
                loaded = LoadedVariant(name, variant, variant.definition(), self._origin)
            else:
                loaded = load_settings(self._suite.config, name, settings, self._versions)
            return checked_draft(self._suite, loaded, name, False, self._versions)
        return None

    def naming(self, cause: object) -> dict[str, Any]:
        return {"edit": redact(self._edits.describe(cast(frozenset[int], cause)))}


class RequestMixtures(Mixtures):
    """The new side's code, with only some of the edits that its requests have."""

    def __init__(self, new: VariantRun, edits: RequestEdits) -> None:
        self._new = new
        self._edits = edits

    def steps(self, change: Change) -> list[Step]:
        return _alone_then_with(change, self._edits.paragraph_of(str(change)))

    def open(self, version: Version) -> VariantRun:
        return replace(self._new, rewrite=self._edits.keeping(cast(frozenset[str], version)))

    def naming(self, cause: object) -> dict[str, Any]:
        return {"edit": redact(self._edits.describe(cast(frozenset[str], cause)))}


def _alone_then_with(edit: Change, paragraph: Collection[Change]) -> list[Step]:
    """An edit is tested without the others, so that none of them can explain the result."""
    narrowest_first = dict.fromkeys([frozenset([edit]), frozenset(paragraph)])
    return [Step(edits, frozenset(), edits) for edits in narrowest_first]


def _settings(suite: Suite, run: Run, is_stored: bool) -> dict[str, Any]:
    config = suite.config
    variant = read_variant(run.plan.variant) if is_stored else config.variants[run.variant]
    if not variant.can_resample:
        raise MarkschemeError(f"`{run.variant}` has recorded answers, so it cannot be run with some edits left out.")
    if is_stored and not (variant.is_stored_whole and uses_known_servers(variant, config.models())):
        raise MarkschemeError(
            f"The run {run.id} of `{run.variant}` cannot be called again from what is stored of it. "
            "Add its settings to the eval as a variant, and name that."
        )
    return dict(run.plan.variant) if is_stored or variant.ref or variant.root else variant.written()


# The search


@dataclass(frozen=True)
class _Pair:
    old: VariantRun
    new: VariantRun
    changes: Commits | SettingMixtures


@dataclass
class BlameJob:
    """A comparison, and then a search for each of its candidates."""

    comparison: ComparisonJob
    pairs: list[_Pair]
    baseline: str

    @classmethod
    def over_commits(cls, comparison: ComparisonJob, baseline: str) -> "BlameJob":
        sides = [
            (lineup.baseline, new) for lineup in comparison.lineups for new in lineup.candidates if lineup.baseline
        ]
        if not sides or not all(side.can_resample for pair in sides for side in pair):
            raise MarkschemeError(
                f"`blame` needs a variant that existed at {baseline} and can be called. Choose one with `--variant`."
            )
        ref = baseline.removeprefix(GIT)
        pairs = []
        for old, new in sides:
            names = [new.run.variant, old.run.variant.rpartition("@")[0]]  # it may have been renamed
            pairs.append(_Pair(old, new, Commits(comparison.suite, comparison.versions, names, ref)))
        return cls(comparison, pairs, baseline)

    @classmethod
    def over_edits(cls, comparison: ComparisonJob, stored: Sequence[Run] = ()) -> "BlameJob":
        """`stored` has the two runs where there is nothing to run."""
        if stored:
            old, new = map(VariantRun, stored)
            are_stored = [True, True]
        else:
            (lineup,) = comparison.lineups
            assert lineup.baseline, "one was named"
            old = lineup.baseline
            new = lineup.candidates[0]
            are_stored = [lineup.is_stored, False]
        changes = SettingMixtures.between(comparison.suite, comparison.versions, old.run, new.run, are_stored)
        return cls(comparison, [_Pair(old, new, changes)], old.run.variant)

    async def run(self, db: Database, engine: Engine) -> Blame:
        suite = self.comparison.suite
        store_suite(db, suite)
        stopped = await execute(db, engine, self.comparison) if self.comparison.lineups else None
        baselines = {new.id: old for old, new in self.comparison.gated}  # a stored one may have been graded again
        blamers = []
        try:
            for pair in self.pairs if not stopped else ():
                old = baselines.get(pair.new.run.id) or pair.old.run
                blamers.append(_Blamer(db, suite, engine, self.comparison.versions, old, pair.new.run))
                await blamers[-1].search(pair.changes)
        except Stop as stop:
            stopped = str(stop)
        return Blame(
            eval=suite.config.name,
            baseline=self.baseline,
            candidates=[pair.new.run.variant for pair in self.pairs],
            searched=self.pairs[0].changes.count,
            causes=sorted((cause for item in blamers for cause in item.causes), key=lambda cause: -len(cause.cases)),
            unexplained=[case for item in blamers for case in item.unexplained],
            usage=spent_by(engine),
            stopped=stopped,
        )

    async def estimate(self, db: Database | None) -> Estimate:
        suite = self.comparison.suite
        changes = self.pairs[0].changes
        each = typical_samples(len(changes.changes)) + (typical_samples(4) if isinstance(changes, Commits) else 0)
        found = {item.run.id: resumable(db, suite, item.run) if db else None for item in self.comparison.to_run}
        if not db or not all(run and run.status == "finished" for run in found.values()):
            first = await estimate(suite, self.comparison.to_run, db, fresh=False)
            note = f"This is the first comparison. The search adds about {each} answers for each lost case."
            return first.model_copy(update={"notes": [*first.notes, note]})

        lost = set()
        for pair in self.pairs:
            lost.update(_lost_cases(db, *(found.get(side.run.id) or side.run for side in (pair.old, pair.new))))
        chosen = replace(suite, selected=[at for at, case in enumerate(suite.ids) if case in lost])
        new = self.pairs[0].new
        called = new if new.variant else changes.open(changes.version(changes.changes))
        one_run = await estimate(chosen, [called] if called else [], db, fresh=True)
        note = f"This is {each} answers for each lost case. A noisy case takes more, and stored answers are reused."
        return scaled(one_run, each / suite.config.samples.n, note)


def _lost_cases(db: Database, old: Run, new: Run) -> list[str]:
    comparison = load_comparison(db, old, new)
    return [case for case in comparison.lost_cases if case not in comparison.accepted]


class _Blamer:
    """Searches one candidate against its baseline. `causes` holds what was shown so far, also if the work stops."""

    def __init__(self, db: Database, suite: Suite, engine: Engine, versions: Versions, old: Run, new: Run) -> None:
        self.causes: list[Cause] = []
        self.unexplained: list[Unexplained] = []
        self._db = db
        self._suite = suite
        self._engine = engine
        self._versions = versions
        self._old = old
        self._new = new
        self._signals: dict[str, Signal] = {}

    async def search(self, changes: Commits | SettingMixtures) -> None:
        lost = _lost_cases(self._db, self._old, self._new)
        self._read_signals(lost)
        stage = f"Searching {counted(len(self._signals), 'case')}"
        with self._prober(changes, self._signals, stage, within=None) as prober:
            search = Search(changes, prober.sample, BLAME_CASE_LEVEL)
            unnamed = Cause(variant=self._new.variant, cases=[], evidence={})
            try:
                await search.run(dict.fromkeys(self._signals, changes.changes))
            finally:
                found = search.findings.causes
                causes = {step: unnamed.of_cases(found[step], **changes.naming(step.cause)) for step in found}
                self.causes += causes.values()
            self._note_unexplained(lost, search)

            for step, cause in causes.items():
                narrower = await self._to_the_line(prober, step, cause)
                self.causes.remove(cause)
                self.causes += narrower

    def _read_signals(self, lost: list[str]) -> None:
        today = set(self._suite.ids)
        before = {record.case.id: record for record in records_of(self._db, self._old, lost)}
        for record in records_of(self._db, self._new, lost):
            case = record.case.id
            signal = signal_of(before[case], record, self._new.plan) if case in before and case in today else None
            if signal:
                self._signals[case] = signal

    def _note_unexplained(self, lost: list[str], search: Search) -> None:
        findings = search.findings
        for case in lost:
            why = findings.unexplained.get(case) if case in self._signals else "not_scored"
            if why:
                commits = [change for change in findings.among.get(case, ()) if isinstance(change, str)]
                self.unexplained.append(Unexplained(variant=self._new.variant, case=case, why=why, commits=commits))

    def _prober(
        self,
        changes: Commits | SettingMixtures | RequestMixtures,
        cases: Collection[str],
        stage: str,
        within: Cause | None,
    ) -> Prober:
        return Prober(
            self._db,
            self._suite,
            self._engine,
            changes,
            {case: self._signals[case] for case in cases},
            stands_on=[self._old.id, self._new.id, within and [within.commit, within.edit]],
            stage=stage,
            first_sample=SAMPLES_APART * (2 if within else 1),
            keeps_examples=not within,
        )

    async def _to_the_line(self, prober: Prober, step: Step, cause: Cause) -> list[Cause]:
        """What a commit, or a change to the code that a variant names, did to the requests."""
        sides = prober.opened([step.before, step.after])
        if len(sides) < 2:  # it ran a moment ago, but cannot be started again
            return [cause]
        before = sides[step.before].variant
        after = sides[step.after]
        assert before and after.variant
        if after.variant.models():  # its settings are its requests
            if cause.edit or not before.models():
                return [cause]
            old, new = (_without_origin(side.written_out()) for side in (before, after.variant))
            settings = SettingMixtures(self._suite, self._versions, VariantEdits(old, new), after.origin)
            same = {} if settings.changes else dict.fromkeys(cause.cases, _SAME_SETTINGS)
            return await self._narrowed(cause, settings, dict.fromkeys(cause.cases, settings.changes), same)

        edits = RequestEdits()
        notes = {}
        for case in cause.cases:
            old_calls = self._calls_of(prober.example(step.before, case, 1))
            new_calls = self._calls_of(prober.example(step.after, case, 0))
            edits.add(case, as_text(prober.case(case).input), old_calls, new_calls)
            if not old_calls and not new_calls:
                notes[case] = _NO_CALLS
            elif case in edits.with_another_server:
                notes[case] = _OTHER_SERVER
        if cause.edit and list(notes.values()) == [_NO_CALLS] * len(cause.cases):
            return [cause]
        return await self._narrowed(cause, RequestMixtures(after, edits), edits.of_case, notes)

    def _calls_of(self, graded: Graded | None) -> list[SentCall]:
        keys = [call["key"] for call in graded.attempt.calls or ()] if graded else []
        bodies = requests_under(self._db, keys)
        replies = {key: stored.reply for key, stored in reusable_replies(self._db, keys).items()}
        return [SentCall(bodies[key], replies[key].text if key in replies else "") for key in keys if key in bodies]

    async def _narrowed(
        self,
        cause: Cause,
        changes: SettingMixtures | RequestMixtures,
        candidates: Mapping[str, Sequence[Change]],
        notes: Mapping[str, str],
    ) -> list[Cause]:
        with self._prober(changes, cause.cases, "Searching the edits", within=cause) as prober:
            search = Search(changes, prober.sample, BLAME_CASE_LEVEL)
            findings = await search.run(candidates)
            # The new code may need some of the edits, such as a new format. Then it fails with all taken back.
            await search.test(_each_taken_back({case: candidates[case] for case in findings.unexplained}))

        by_edits: dict[object, dict[str, StepSamples]] = {}
        for step, evidence in findings.causes.items():
            by_edits.setdefault(step.cause, {}).update(evidence)
        narrower = [cause.of_cases(evidence, **changes.naming(edits)) for edits, evidence in by_edits.items()]
        rest: dict[str, dict[str, str]] = {}
        for case in (case for case in cause.cases if not any(case in item.cases for item in narrower)):
            note = _NOTES.get(findings.unexplained.get(case), _ONLY_TOGETHER)
            rest.setdefault(notes.get(case, note), {})[case] = cause.evidence[case]
        for note, own in rest.items():
            narrower.append(cause.of_cases(own, note=note, in_code=note not in (_ONLY_TOGETHER, _OTHER_SERVER)))
        return narrower


def _without_origin(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in ("ref", "root")}


def _each_taken_back(candidates: Mapping[str, Sequence[Change]]) -> dict[Change, tuple[list[Step], list[str]]]:
    """For each edit, the step from having all the others to having it too."""
    everything = frozenset(edit for own in candidates.values() for edit in own)
    tests: dict[Change, tuple[list[Step], list[str]]] = {}
    for case, own in candidates.items():
        for edit in own if len(own) <= _MOST_TAKEN_BACK_ALONE else ():
            step = Step(frozenset([edit]), everything - {edit}, everything)
            tests.setdefault(edit, ([step], []))[1].append(case)
    return tests


def signal_of(old: Record, new: Record, plan: Plan) -> Signal | None:
    """Gives 1 for a sample that is as the baseline's were, and 0 for one like the candidate's.

    None if the case got worse in no way that one sample shows, as when it only lost a `prefer` pair.
    """
    lines = _crossed(new.attempts) - _crossed(old.attempts)
    thresholds = {}
    for name in (name for name in plan.core if plan.metrics[name].direction != "shown"):
        sign = 1 if plan.metrics[name].direction == "higher" else -1
        was = _scores(old, name, plan)
        now = _scores(new, name, plan)
        if was and now and sign * fmean(now) < sign * fmean(was):
            thresholds[name] = (sign, (fmean(was) + fmean(now)) / 2)
    if "pass_rate" in thresholds:
        thresholds = {"pass_rate": thresholds["pass_rate"]}
    crashes = any(graded.attempt.error for graded in new.attempts)

    def signal(case: Case, graded: Graded) -> float | None:
        if graded.attempt.problem:
            return None
        if graded.attempt.error:  # unless the candidate crashes, that is another fault
            return 0.0 if crashes else None
        if lines:
            return float(not lines & _crossed([graded]))
        values = attempt_values(case, graded, plan)
        is_good = True
        for name, (sign, middle) in thresholds.items():
            value = values.get(name)
            if value is None:
                return None
            is_good &= sign * (value - middle) > 0
        return float(is_good)

    return signal if lines or thresholds or crashes else None


def _crossed(attempts: Sequence[Graded]) -> set[str]:
    return {name for graded in attempts for name, judgment in graded.counting().items() if judgment.red_line}


def _scores(record: Record, metric: str, plan: Plan) -> list[float]:
    values = (attempt_values(record.case, graded, plan).get(metric) for graded in record.attempts)
    return [value for value in values if value is not None]
