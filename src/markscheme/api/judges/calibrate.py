"""`calibrate`: hold judges against people's labels."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from markscheme.analysis.calibration import Agreement, Labelled, agreement
from markscheme.api.blocking import blocking
from markscheme.api.comparisons.baselines import named_runs
from markscheme.api.comparisons.run import checked
from markscheme.api.comparisons.setup import Names, as_list
from markscheme.api.judges.label_file import Label, read_labels
from markscheme.api.judges.questions import Question, Questions
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, Stop, not_found
from markscheme.core.jsontext import digest, dumps
from markscheme.core.plan import MetricSpec, Run
from markscheme.core.settings import Invalid
from markscheme.core.tasks import gather
from markscheme.core.values import Judgment
from markscheme.graders import NamedGrader, Scope, Subject, make_grader
from markscheme.graders.criteria import Criterion
from markscheme.llm.model import Model
from markscheme.runner.engine import Engine, Options, RunContext
from markscheme.runner.progress import OnProgress
from markscheme.store.database import Database
from markscheme.store.records import read_records
from markscheme.store.reviews import reviewed_positions
from markscheme.suite.config import Config

OWN_CRITERIA = "the cases' own criteria"


@dataclass
class _Group:
    """One judge on one question."""

    judge: str
    grader: str
    run: str
    scale: MetricSpec | None
    rows: dict[tuple[str, str, int, str, str], Labelled | None] = field(default_factory=dict)  # None if left pending


async def calibrate_async(
    runs: Names = (),
    *,
    labels: str | os.PathLike[str] | None = None,
    grader: str | None = None,
    judges: Sequence[str | Mapping[str, Any]] = (),
    encoding: str = "utf-8",
    concurrency: int = 8,
    project: ProjectLike = None,
    progress: OnProgress | None = None,
) -> list[Agreement]:
    """How well each judge agrees with people: with the runs' reviews, or with a file of labels.

    `judges` are further models, asked the same questions about the same answers. No run is changed.
    """
    workspace = open_project(project)
    db, chosen = workspace.store, named_runs(workspace, as_list(runs))
    found = list(reviews_of(db, chosen)) if labels is None else read_labels(db, chosen, labels, encoding)
    if not found:
        raise MarkschemeError(
            "These runs have no labels from people. "
            "Label a sample (markscheme review --draw 50), or give --labels FILE."
        )
    if grader is not None:
        names = {label.question.name for label in found}
        if not (found := [label for label in found if grader in (label.question.name, label.question.owner)]):
            raise not_found("labelled grader", grader, sorted(names))
    groups = _stored_groups(found)
    if judges:
        options = checked(Options(concurrency, progress=progress))
        groups += await _asked_groups(workspace, found, [judges] if isinstance(judges, str) else judges, options)
    if not groups:
        raise MarkschemeError("People alone decided these graders, so there is no judge to measure. Try one: --judge")
    return _agreements(groups)


calibrate = blocking(calibrate_async)


def agreements_of(db: Database, runs: Sequence[Run]) -> list[Agreement]:
    """From reviews alone. Empty where there are none."""
    return _agreements(_stored_groups(list(reviews_of(db, runs))))


def reviews_of(db: Database, runs: Sequence[Run]) -> Iterator[Label]:
    for run in runs:
        questions = Questions(db, run)
        for record in read_records(db, run, reviewed_positions(db, run)):
            asked = (question for graded in record.attempts for question in questions.of(record, graded))
            yield from (Label(question, question.person) for question in asked if question.person)


def _agreements(groups: list[_Group]) -> list[Agreement]:
    names = [(group.judge, group.grader) for group in groups]
    results = []
    for group in sorted(groups, key=lambda group: group.grader):
        judge = group.judge if names.count((group.judge, group.grader)) == 1 else f"{group.judge} ({group.run})"
        rows = [row for row in group.rows.values() if row]
        results.append(agreement(judge, group.grader, rows, len(group.rows) - len(rows), group.scale))
    return results


def _stored_groups(labels: Sequence[Label]) -> list[_Group]:
    groups: dict[str, _Group] = {}
    for label in labels:
        question, plan = label.question, label.question.run.plan
        if question.machine.source == "model":
            own = [judge for name, judge in plan.judges.items() if name not in plan.graders]
            settings = [plan.judges[question.owner]] if question.owner in plan.judges else own
            model = question.machine.detail.get("model") or (settings[0]["model"] if settings else "the judge")
            _add(groups, digest([model, settings]), model, question.run.id, label, question.machine)
    return list(groups.values())


async def _asked_groups(
    workspace: Workspace, labels: Sequence[Label], judges: Sequence[str | Mapping[str, Any]], options: Options
) -> list[_Group]:
    config = workspace.config()
    models = [_model(config, judge) for judge in judges]
    made: dict[tuple[int, str, str], NamedGrader] = {}
    jobs = []
    for number, model in enumerate(models):
        for label in labels:
            question = label.question
            if (key := (number, question.owner, dumps(question.definition))) not in made:
                made[key] = _with_judge(config, question, model)
            jobs.append((number, label, made[key]))
    judgments: dict[int, Judgment] = {}
    async with Engine(workspace.store, workspace.root, options, models) as engine:
        context, queue = RunContext(engine, "calibrate"), enumerate(jobs)
        engine.progress.stage, engine.progress.total = "Judging", len(jobs)

        async def worker() -> None:
            for place, (_, label, grader) in queue:
                question = label.question
                given = await grader.grade(Subject(question.record.case, question.graded.attempt), context)
                judgments[place] = next(item for item in given if item.grader == question.name)
                engine.progress.done += 1
                engine.report()

        try:
            await gather([worker() for _ in range(max(32, options.concurrency))])
        except Stop as stop:
            raise MarkschemeError(str(stop)) from None
        finally:
            engine.writer.flush()
    groups: dict[str, _Group] = {}
    for place, (number, label, _) in enumerate(jobs):
        _add(groups, str(number), models[number].model, f"--judge {number + 1}", label, judgments[place])
    return list(groups.values())


def _model(config: Config, judge: str | Mapping[str, Any]) -> Model:
    """A bare name is looked for on the server that the eval file uses for it, or for its provider's judge."""
    model = Model.read({"model": judge} if isinstance(judge, str) else dict(judge), "--judge")
    if not isinstance(judge, str):
        return model
    judges = [known for known in (config.judge, *(grader.judge for grader in config.graders.values())) if known]
    for known in judges:
        if known.model == model.model:
            return known
    near = next((known for known in judges if known.provider == model.provider), model)
    return model.model_copy(update={"base_url": near.base_url, "api_key_env": near.api_key_env})


def _with_judge(config: Config, question: Question, model: Model) -> NamedGrader:
    definition = {key: value for key, value in question.definition.items() if key not in ("judge", "by")}
    try:
        return make_grader(definition, Scope(question.owner, config.root, config.task, model))
    except Invalid as invalid:
        raise MarkschemeError(f"`{question.owner}`: {invalid} Or choose the graders with --grader.") from None


def _add(groups: dict[str, _Group], judge_key: str, judge: str, origin: str, label: Label, judged: Judgment) -> None:
    question, human = label.question, label.judgment
    shared = question.owner in question.run.plan.graders
    name = OWN_CRITERIA if not shared and isinstance(question.grader, Criterion) else question.name
    measure = question.grader.measures(question.owner)[question.name]
    scored = question.grader.gives_scores(question.name)
    key = dumps([judge_key, name, judged.revision if shared else None, measure.low, measure.high])
    group = groups.setdefault(key, _Group(judge, name, origin, measure if scored else None))
    attempt = question.graded.attempt  # a rerun's copy of the same answer is one label, not two
    place = question.run.variant, question.record.case.id, attempt.sample, question.name, attempt.answer
    if judged.score is None or human.score is None:
        group.rows[place] = None
        return
    group.rows[place] = Labelled(
        run=question.run.id,
        variant=place[0],
        case=place[1],
        sample=place[2],
        grader=question.name,
        judge_label=_said(judged, scored),
        human_label=_said(human, scored),
        judge_score=judged.score,
        human_score=human.score,
        judge_passed=_passed(judged),
        human_passed=_passed(human),
        reason=judged.reason,
        gap=abs(judged.score - human.score) / (measure.span or 1),
    )


def _said(judgment: Judgment, scored: bool) -> str:
    return judgment.verdict if judgment.verdict and not scored else f"{judgment.score:.3g}"


def _passed(judgment: Judgment) -> bool | None:
    """Citation support has a verdict even where it decides nothing."""
    return {"pass": True, "supported": True, "fail": False, "unsupported": False}.get(
        judgment.outcome or judgment.verdict or ""
    )
