"""Measures judges against people's labels. The command line, the web app and `align` all use this."""

import dataclasses
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, Stop, not_found
from markscheme.core.jsontext import digest, dumps
from markscheme.core.label import WITHDRAWN, Label, by_case, current_labels
from markscheme.core.pairs import PairJudgment, Winner, judges_judgment, peoples_winner
from markscheme.core.plan import MetricSpec, Run
from markscheme.core.settings import Invalid
from markscheme.core.tasks import gather
from markscheme.core.text import counted
from markscheme.core.values import Case, Judgment, combined
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.graders import Grader, NamedGrader, Scope, Subject, make_grader
from markscheme.graders.criteria import Criterion
from markscheme.labels.agreement import NO_JUDGE, Agreement, ComparedLabel, agreement, people_alpha
from markscheme.models.model import Model, Price
from markscheme.spec.config import Config
from markscheme.spec.suite import Suite, load_suite
from markscheme.store.database import Database
from markscheme.store.labels import (
    GraderVersion,
    RunGraders,
    judgments_of_labelled,
    labelled_positions,
    save_judgments_of_labelled,
)
from markscheme.store.pairs import judges_histories
from markscheme.store.records import read_records, records_of
from markscheme.store.revisions import positions_of
from markscheme.store.runs import list_runs

OWN_CRITERIA = "the cases' own criteria"
_RUNS_SEARCHED = 200
_PAIR_SCORES: dict[Winner, float] = {"first": 1.0, "tie": 0.5, "second": 0.0}
ModelSetting = str | Mapping[str, Any]


@dataclass(frozen=True)
class LabelledAnswer:
    """One grader's question about one answer, or one pair, with the labels that count."""

    subject: Subject
    name: str  # of the judgment
    version: GraderVersion
    labels: list[Label]
    older_wording: bool  # they were given before the rule was reworded

    @property
    def grader(self) -> Grader:
        return self.version.grader

    @property
    def is_pair(self) -> bool:
        return self.labels[0].other_answer is not None

    @cached_property
    def reviews(self) -> list[Judgment]:
        if self.is_pair:
            return [label.as_judgment(self.pair_judgment(label.pair_judgment())) for label in self.labels]
        return [self.version.judgment(label, self.name) for label in self.labels]

    @cached_property
    def people(self) -> Judgment:
        if self.is_pair:
            winner = peoples_winner([label.pair_judgment() for label in self.labels])
            return self.pair_judgment(PairJudgment("", winner))
        return combined(self.reviews)

    @property
    def disputed(self) -> bool:
        return self.people.outcome == "pending"

    @property
    def measure(self) -> MetricSpec:
        return self.grader.measures(self.version.owner).get(self.name) or MetricSpec()

    @property
    def scale(self) -> MetricSpec | None:
        """None where the judge gives verdicts only."""
        return self.measure if self.grader.gives_scores(self.name) else None

    @cached_property
    def key(self) -> str:
        """The same for the same question about the same answer, in any clone."""
        label = self.labels[-1]
        seen = label.model_dump(include={"answer", "other_answer", "evidence", "trace", "attempt"})
        return digest([self.subject.case.variables() | {"tags": []}, seen, self.name, self.version.revision])

    def pair_judgment(self, given: PairJudgment) -> Judgment:
        """A judgment of the pair, in the form of a judgment of the labelled answer."""
        if given.winner is None:
            return Judgment(self.name, reason=given.reason, problem=given.problem)
        label = self.labels[-1]
        outcome = label.pair.outcome(given.winner, label.answer)
        return Judgment(self.name, outcome, score=_PAIR_SCORES[given.winner], reason=given.reason)

    def compared_with(self, judged: Judgment | None, run: Run | None = None) -> ComparedLabel | None:
        """None where the judge or the people left it undecided."""
        human = self.people
        if judged is None or judged.score is None or human.score is None:
            return None
        return ComparedLabel(
            run=run.id if run else "",
            variant=run.variant if run else self.labels[-1].variant,
            case=self.subject.case.id,
            sample=self.subject.attempt.sample,
            grader=self.name,
            judge_label=self._said(judged),
            human_label=self._said(human),
            judge_score=judged.score,
            human_score=human.score,
            judge_passed=_passed(judged),
            human_passed=_passed(human),
            reason=judged.reason,
            gap=abs(judged.score - human.score) / (self.measure.span or 1),
            older_wording=self.older_wording,
        )

    def _said(self, judgment: Judgment) -> str:
        return judgment.verdict if judgment.verdict and not self.scale else f"{judgment.score:.3g}"


def _passed(judgment: Judgment) -> bool | None:
    """Citation support has a verdict even where it decides nothing."""
    return {"pass": True, "supported": True, "fail": False, "unsupported": False}.get(
        judgment.outcome or judgment.verdict or ""
    )


def _labelled(subject: Subject, name: str, version: GraderVersion, labels: Sequence[Label]) -> list[LabelledAnswer]:
    """`labels` are all about this question and answer. Those of an older wording count only where no other does.

    Where one reviewer labelled the answer for several variants at once, none is newer, so each variant's count apart.
    """
    moments = {(label.reviewer, label.at) for label in labels}
    if len(moments) == len({(label.reviewer, label.at, label.variant) for label in labels}):
        groups = [list(labels)]
    else:
        variants = dict.fromkeys(label.variant for label in labels)
        groups = [[label for label in labels if label.variant == variant] for variant in variants]
    answers = []
    for group in groups:
        current = current_labels(group)
        todays = current_labels(label for label in group if label.revision in (None, version.revision))
        if todays or current:
            answers.append(LabelledAnswer(subject, name, version, todays or current, older_wording=not todays))
    return answers


def _fits(label: Label, name: str, version: GraderVersion) -> bool:
    """Whether the grader still offers the labels that the reviewer chose from."""
    grader = version.grader
    if label.other_answer is not None or grader.compares_pairs:
        return label.other_answer is not None and grader.compares_pairs
    if label.choices not in (None, grader.labels(name)):
        return False
    with suppress(MarkschemeError):
        return label.label == WITHDRAWN or bool(grader.labelled(name, label.label))
    return False


def _with_graders(suite: Suite, labels: Iterable[Label]) -> Iterator[tuple[Case, str, NamedGrader, list[Label]]]:
    """Each case's labels for each of today's graders. A removed case's labels are kept if they hold its input."""
    waiting = by_case(label for label in labels if label.grader is not None)
    cases = [(case, suite.graders_for(case), waiting.pop(case.id)) for case in suite.cases() if case.id in waiting]
    for id, own in waiting.items():
        held = [label for label in own if label.input is not None]
        cases.append((Case(id, None), list(suite.config.graders.values()), held))
    for case, graders, own in cases:
        by_name = {name: named for named in graders for name in named.measures or [named.scope.name]}
        revisions = {name: named.revision for name, named in by_name.items()}
        grouped: dict[str, list[Label]] = {}
        for label in own:
            grouped.setdefault(label.name_among(revisions), []).append(label)
        for name, group in grouped.items():
            if name in by_name:
                yield case, name, by_name[name], group


def check_labels(suite: Suite, labels: Sequence[Label]) -> None:
    """Refuses a line of the labels file that today's wording of its grader cannot take."""
    for case, name, named, group in _with_graders(suite, labels):
        for label in group:
            try:
                label.seen(case)
                is_todays = label.revision in (None, named.revision) and label.other_answer is None
                if is_todays and label.label != WITHDRAWN and label.choices in (None, named.grader.labels(name)):
                    named.grader.labelled(name, label.label)
            except MarkschemeError as error:
                raise MarkschemeError(f"{label.where}: {error}") from None


def for_todays_graders(suite: Suite, labels: Sequence[Label]) -> tuple[list[tuple[LabelledAnswer, NamedGrader]], int]:
    """Each labelled answer with today's grader, and the number of labels that no grader of today fits."""
    found = []
    left_out = sum(label.grader is not None for label in labels)
    for case, name, named, group in _with_graders(suite, labels):
        owner = named.scope.name
        version = GraderVersion(owner, named.revision, named.definition, shared=owner not in case.graders)
        # The fullest first, since a line that holds only the answer's text is about all that have that text.
        waiting = sorted((label for label in group if _fits(label, name, version)), key=lambda item: item.trace is None)
        left_out -= len(waiting)
        while waiting:
            first = waiting[0]
            subject = Subject(*first.seen(case))
            same = [label for label in waiting if label is first or _is_about_the_same(label, first, subject)]
            found += [(answer, named) for answer in _labelled(subject, name, version, same)]
            taken = set(map(id, same))
            waiting = [label for label in waiting if id(label) not in taken]
    return found, left_out


def _is_about_the_same(label: Label, first: Label, subject: Subject) -> bool:
    return label.pair == first.pair if first.other_answer is not None else label.is_about(subject.case, subject.attempt)


async def judge_answers(
    context: RunContext, stage: str, jobs: Sequence[tuple[LabelledAnswer, NamedGrader]]
) -> list[Judgment | None]:
    """Each grader's judgment of its answer, or None where it gives none. Raises Stop."""
    engine = context.engine
    judgments: list[Judgment | None] = [None] * len(jobs)
    queue = enumerate(jobs)
    engine.progress.stage = stage
    engine.progress.done = 0
    engine.progress.total = len(jobs)
    engine.report(at_once=True)

    async def worker() -> None:
        for place, (answer, named) in queue:
            if answer.is_pair:
                given = await named.grader.grade_pair(named.scope, answer.labels[-1].pair, "", context)
                judgments[place] = answer.pair_judgment(given)
            else:
                each = await named.grade(answer.subject, context)
                judgments[place] = next((item for item in each if item.grader == answer.name), None)
            engine.progress.done += 1
            engine.report()

    await gather([worker() for _ in range(max(32, engine.options.concurrency))])
    return judgments


@asynccontextmanager
async def asking_models(
    db: Database, root: Path, options: Options, models: Iterable[Model], prices: Mapping[str, Price], command: str
) -> AsyncIterator[RunContext]:
    """For a command that calls models and makes no run. Its calls are stored under the command's name."""
    async with Engine(db, root, options, models, prices) as engine:
        try:
            yield RunContext(engine, command)
        except Stop as stop:
            raise MarkschemeError(str(stop)) from None


def named_model(config: Config, setting: ModelSetting, flag: str) -> Model:
    """A bare name is looked for on the server that the eval file uses for it, or for its provider's judge."""
    model = Model.read({"model": setting} if isinstance(setting, str) else dict(setting), flag)
    if not isinstance(setting, str):
        return model
    judges = [known for known in (config.judge, *(grader.judge for grader in config.graders.values())) if known]
    for known in judges:
        if known.model == model.model:
            return known
    near = next((known for known in judges if known.provider == model.provider), model)
    return model.model_copy(update={"base_url": near.base_url, "api_key_env": near.api_key_env})


@dataclass(frozen=True)
class _Judge:
    key: str  # the same for judgments that belong in one table
    model: str
    origin: str = field(compare=False)  # tells apart two judges of one model


_NOBODY = _Judge("", NO_JUDGE, "")


@dataclass
class _Row:
    """One judge on one labelled answer."""

    judge: _Judge
    answer: LabelledAnswer
    named: NamedGrader | None = None  # to ask, where no judgment is stored
    judgment: Judgment | None = None
    run: Run | None = None  # that has the judgment

    @property
    def is_open(self) -> bool:
        return self.named is not None and self.judgment is None


@dataclass(frozen=True)
class MeasuredJudge:
    agreement: Agreement
    grader: Grader
    rows: list[ComparedLabel]  # every compared answer, where `agreement` has only the disagreements
    answers: list[LabelledAnswer]  # one for each of `rows`


class Calibration:
    """Collects labelled answers and judges' judgments of them. Only `ask` calls a model."""

    def __init__(self, db: Database, grader: str | None = None) -> None:
        self.notes: list[str] = []
        self._db = db
        self._only = grader
        self._rows: list[_Row] = []
        self._names: set[str] = set()  # of every labelled grader, chosen or not

    @classmethod
    def of(
        cls,
        db: Database,
        eval: str | None,
        config: Config | None,
        runs: Sequence[Run],
        labels: Sequence[Label],
        grader: str | None = None,
        load: Callable[[Config], Suite] = load_suite,
    ) -> "Calibration":
        """Of the judges that `runs` had, or with none of today's. With no `config` either, of every stored run's."""
        calibration = cls(db, grader)
        if config and not runs:
            calibration.add_todays(config, labels, load)
            return calibration
        calibration.add_runs(runs or list_runs(db, eval, limit=_RUNS_SEARCHED)[::-1], labels)
        if config:  # a pair belongs to no single run, so the runs stand for their variants
            variants = {run.variant for run in runs}
            pairs = [label for label in labels if label.other_answer is not None and label.variant in variants]
            calibration.add_todays(config, pairs, load)
        return calibration

    def add_todays(self, config: Config, labels: Sequence[Label], load: Callable[[Config], Suite]) -> None:
        """Today's judges, on every answer that these labels hold."""
        if not any(label.grader for label in labels):
            return
        suite = load(config)
        found, left_out = for_todays_graders(suite, labels)
        if left_out:
            gone = "whose grader or case is gone, or whose scale changed"
            self.notes.append(f"Left out: {counted(left_out, 'label')} {gone}.")
        rows = []
        for answer, named in found:
            if not self._is_chosen(answer):
                continue
            if named.judge:
                rows.append(
                    _Row(_Judge(dumps(named.judge.identity()), named.judge.model, "the eval file"), answer, named)
                )
            else:
                rows.append(_Row(_NOBODY, answer))
        self._rows += rows
        self._find_pair_judgments(suite, [row for row in rows if row.answer.is_pair])
        waiting = [row for row in rows if row.is_open and not row.answer.is_pair]
        for run in list_runs(self._db, config.name, limit=_RUNS_SEARCHED) if waiting else ():
            self._find_judgments(suite, run, waiting)
            waiting = [row for row in waiting if row.is_open]

    def add_runs(self, runs: Sequence[Run], labels: Sequence[Label]) -> None:
        """The judges that these runs had, on those of their answers that these labels are about."""
        labels_of = by_case(label for label in labels if label.grader is not None)
        for run in runs:
            graders = RunGraders(self._db, run)
            for record in records_of(self._db, run, list(labels_of), brief=False):
                for graded in record.attempts:
                    subject = Subject(record.case, graded.attempt)
                    about = [
                        label for label in labels_of[record.case.id] if label.is_about(record.case, graded.attempt)
                    ]
                    judged = graded.counting(people=False) if about else {}
                    revisions = {name: judgment.revision for name, judgment in judged.items()}
                    for name, judgment in judged.items():
                        version = graders.behind(record.case, judgment)
                        own = [one for one in about if one.name_among(revisions) == name and _fits(one, name, version)]
                        for answer in filter(self._is_chosen, _labelled(subject, name, version, own)):
                            self._rows.append(_Row(_judge_in(run, version, judgment), answer, None, judgment, run))

    def add_judges(self, config: Config, judges: Sequence[ModelSetting]) -> None:
        """Further judges, to be asked the same questions about the same answers."""
        answers = [row.answer for row in self._rows]
        for number, setting in enumerate(judges, 1):
            model = named_model(config, setting, "--judge")
            judge = _Judge(str(number), model.model, f"--judge {number}")
            made: dict[tuple[str, str], NamedGrader] = {}
            for answer in answers:
                key = answer.version.owner, answer.version.revision
                if key not in made:
                    made[key] = _with_judge(config, answer.version, model)
                self._rows.append(_Row(judge, answer, made[key]))

    def require_labels(self) -> None:
        if self._rows:
            return
        if self._names:
            raise not_found("labelled grader", self._only or "", sorted(self._names))
        advice = "Label a sample (markscheme review --draw 50), or give --labels FILE."
        raise MarkschemeError(" ".join(["There are no labels from people for a grader.", *self.notes, advice]))

    async def ask(self, root: Path, options: Options, prices: Mapping[str, Price]) -> None:
        """Has the judges judge what no run holds. A request that was made before costs nothing."""
        rows = [row for row in self._rows if row.is_open]
        jobs = [(row.answer, row.named) for row in rows if row.named]
        if not jobs:
            return
        models = {row.judge.key: row.named.judge for row in rows if row.named and row.named.judge}
        async with asking_models(self._db, root, options, models.values(), prices, "calibrate") as context:
            judgments = await judge_answers(context, "Judging", jobs)
        self.notes += context.notes
        for row, judgment in zip(rows, judgments, strict=True):
            row.judgment = judgment
        save_judgments_of_labelled(self._db, {_asked_key(row): row.judgment for row in rows if row.judgment})

    def recall(self) -> None:
        """In place of `ask`: takes what the judges said when they were last asked."""
        rows = {_asked_key(row): row for row in self._rows if row.is_open}
        for key, judgment in judgments_of_labelled(self._db, rows).items():
            rows[key].judgment = judgment
        for row in self._rows:  # rows of one answer that count apart share a key
            if row.is_open:
                row.judgment = rows[_asked_key(row)].judgment
        unasked = sum(row.is_open for row in self._rows)
        if unasked:
            answers = counted(unasked, "labelled answer")
            self.notes.append(f"The judge has not been asked about {answers}. Run `markscheme calibrate` to ask it.")

    def results(self) -> list[MeasuredJudge]:
        tables: dict[tuple[_Judge, str, str], dict[object, _Row]] = {}
        for row in self._rows:
            answer = row.answer
            version = answer.version
            name = OWN_CRITERIA if not version.shared and isinstance(answer.grader, Criterion) else answer.name
            question = dumps([version.revision if version.shared else None, answer.measure.low, answer.measure.high])
            # Another run's copy of the same answer has the same labels, which count once.
            labels = answer.name, *(label.id for label in answer.labels)
            tables.setdefault((row.judge, name, question), {})[labels] = row
        titles = [(judge.model, name) for judge, name, _ in tables]
        results = []
        for (judge, name, _), rows in sorted(tables.items(), key=lambda table: table[0][1]):
            is_unique = titles.count((judge.model, name)) == 1 or judge == _NOBODY
            result = self._measured(
                judge.model if is_unique else f"{judge.model} ({judge.origin})", name, [*rows.values()]
            )
            if judge != _NOBODY or result.agreement.statistics:
                results.append(result)
        return results

    def _measured(self, judge: str, name: str, rows: list[_Row]) -> MeasuredJudge:
        rows = sorted(rows, key=lambda row: row.answer.subject.case.id)
        answers = [row.answer for row in rows]
        scale = answers[0].scale
        asked = [] if judge == NO_JUDGE else rows
        compared = []
        compared_answers = []
        for row in asked:
            both = row.answer.compared_with(row.judgment, row.run)
            if both:
                compared.append(both)
                compared_answers.append(row.answer)
        disputed = sum(answer.disputed for answer in answers)
        unscored = 0 if judge == NO_JUDGE else len(answers) - disputed - len(compared)
        given = [
            (answer.subject.case.id, [review.score if scale else review.verdict for review in answer.reviews])
            for answer in answers
        ]
        alpha = people_alpha(given, bool(scale))
        result = agreement(judge, name, compared, unscored, scale, alpha, disputed, answers[0].is_pair)
        result = result.model_copy(update={"notes": self.notes})
        return MeasuredJudge(result, answers[0].grader, compared, compared_answers)

    def _is_chosen(self, answer: LabelledAnswer) -> bool:
        self._names.add(answer.name)
        return self._only in (None, answer.name, answer.version.owner)

    def _find_judgments(self, suite: Suite, run: Run, rows: Sequence[_Row]) -> None:
        """Takes from the run what today's judge said there, under today's wording."""
        rows_of: dict[str, list[_Row]] = {}
        for row in rows:
            owner = row.answer.version.owner
            if _judge_settings(run.plan.judges, run.plan.graders, owner) == _judge_settings(
                suite.judges, suite.config.graders, owner
            ):
                rows_of.setdefault(row.answer.subject.case.id, []).append(row)
        if not rows_of:
            return
        positions = set(positions_of(self._db, run.suite, rows_of).values()) & set(labelled_positions(self._db, run))
        for record in read_records(self._db, run, sorted(positions), brief=True):
            for graded in record.attempts:
                for row in rows_of[record.case.id]:
                    answer = row.answer
                    judgment = graded.counting(people=False).get(answer.name)
                    if not row.is_open or not judgment or judgment.revision != answer.version.revision:
                        continue
                    is_final = judgment.score is not None or judgment.problem == "judge_unsure"
                    if is_final and all(label.is_about(record.case, graded.attempt) for label in answer.labels):
                        row.answer = dataclasses.replace(answer, subject=Subject(record.case, graded.attempt))
                        row.judgment = judgment
                        row.run = run

    def _find_pair_judgments(self, suite: Suite, rows: Sequence[_Row]) -> None:
        subjects = [row.answer.labels[-1].pair.subject(row.answer.version.revision) for row in rows]
        histories = judges_histories(self._db, subjects)
        for row, subject in zip(rows, subjects, strict=True):
            given = judges_judgment(histories.get(subject, []), digest(suite.judges[row.answer.name]))
            if given and given.winner:
                row.judgment = row.answer.pair_judgment(given)


def _asked_key(row: _Row) -> str:
    assert row.named, "only a row with a grader is asked"
    return digest([row.answer.key, row.judge.key, row.named.grader.prompt_hash(row.named.scope)])


def _judge_settings(judges: Mapping[str, Any], shared: Mapping[str, Any], owner: str) -> list[Any]:
    """A plan records one judge for each of the eval's graders, and one for each kind of the cases' own."""
    return [judges[owner]] if owner in judges else [judge for name, judge in judges.items() if name not in shared]


def _judge_in(run: Run, version: GraderVersion, judgment: Judgment) -> _Judge:
    if judgment.source != "model":
        return _NOBODY
    settings = _judge_settings(run.plan.judges, run.plan.graders, version.owner)
    model = judgment.detail.get("model") or (settings[0]["model"] if settings else "the judge")
    return _Judge(digest([model, settings]), model, run.id)


def _with_judge(config: Config, version: GraderVersion, model: Model) -> NamedGrader:
    definition = {key: value for key, value in version.definition.items() if key not in ("judge", "by")}
    try:
        return make_grader(definition, Scope(version.owner, config.root, config.task, model))
    except Invalid as invalid:
        raise MarkschemeError(f"`{version.owner}`: {invalid} Or choose the graders with --grader.") from None
