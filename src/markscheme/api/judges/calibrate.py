"""`calibrate`: measure judges against people's labels."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markscheme.analysis.calibration import NO_JUDGE, Agreement, agreement, kappa_gate
from markscheme.analysis.reviewer_agreement import people_alpha
from markscheme.api.blocking import blocking
from markscheme.api.comparisons.baselines import named_runs
from markscheme.api.comparisons.run import checked
from markscheme.api.comparisons.setup import Names, as_list
from markscheme.api.judges.kept_labels import known_labels, labels_file
from markscheme.api.judges.label_file import Label, holds_answers, read_labels
from markscheme.api.judges.labelled_answers import InRun, LabelledAnswer, from_labels, from_rows, in_runs, judge_answers
from markscheme.api.judges.pair_calibration import LabelledPair, judge_labelled, pair_agreement, pairs_by_grader
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, Stop, not_found
from markscheme.core.jsontext import digest, dumps
from markscheme.core.plan import Gate, Run
from markscheme.core.settings import Invalid
from markscheme.core.text import counted
from markscheme.core.values import Judgment
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.execution.progress import OnProgress
from markscheme.graders import NamedGrader, Scope, make_grader
from markscheme.graders.criteria import Criterion
from markscheme.models.model import Model
from markscheme.spec.config import Config
from markscheme.spec.labels import LabelRow, read_label_rows
from markscheme.spec.suite import load_suite
from markscheme.store.database import Database
from markscheme.store.runs import list_runs

OWN_CRITERIA = "the cases' own criteria"
JudgeSetting = str | Mapping[str, Any]


@dataclass(frozen=True)
class _Judge:
    key: str  # the same for judgments that belong in one table
    model: str
    origin: str = field(compare=False)  # tells apart two judges of one model


_NOBODY = _Judge("", NO_JUDGE, "")
_Judged = tuple[_Judge, LabelledAnswer, Judgment | None]
_Job = tuple[_Judge, LabelledAnswer, NamedGrader]


async def calibrate_async(
    runs: Names = (),
    *,
    labels: str | os.PathLike[str] | None = None,
    grader: str | None = None,
    judges: Sequence[str | Mapping[str, Any]] = (),
    min_kappa: float | None = None,
    encoding: str = "utf-8",
    concurrency: int = 8,
    project: ProjectLike = None,
    progress: OnProgress | None = None,
) -> list[Agreement]:
    """How well each judge agrees with people: with the eval's labels file, the runs' reviews, or `labels`.

    `judges` are further models, asked the same questions about the same answers. With `min_kappa`, each result
    has a `gate`. No run is changed.
    """
    if min_kappa is not None and not -1 <= min_kappa <= 1:
        raise MarkschemeError("`--min-kappa` should be from -1 to 1, such as 0.6.")
    workspace, names, notes = open_project(project), as_list(runs), list[str]()
    options, judges = checked(Options(concurrency, progress=progress)), [judges] if isinstance(judges, str) else judges
    pairs = pairs_by_grader(workspace, names, grader, notes) if labels is None else {}
    judged: list[_Judged] = []
    jobs: list[_Job] = []
    if not names and (rows := _rows_with_answers(workspace, labels, encoding)) is not None:
        found, left_out = from_rows(load_suite(workspace.config()), rows)
        if left_out:
            notes.append(
                f"Left out: {counted(left_out, 'label')} whose grader or case is gone, or whose scale changed."
            )
        answers = _chosen([answer for answer, _ in found], grader, notes, bool(pairs))
        for answer, named in (pair for pair in found if _is_chosen(pair[0], grader)):
            if model := named.judge:
                jobs.append((_Judge(dumps(model.identity()), model.model, "the eval file"), answer, named))
            else:
                judged.append((_NOBODY, answer, None))
    else:
        db, chosen = workspace.store, named_runs(workspace, names)
        if labels is None:
            stored = list(in_runs(db, chosen, known_labels(workspace)))
        else:
            stored = list(from_labels(read_labels(db, chosen, labels, encoding)))
        answers = _chosen([answer for answer, _ in stored], grader, notes, bool(pairs))
        judged += _as_stored(pair for pair in stored if _is_chosen(pair[0], grader))
    if judges:
        jobs += _further_jobs(workspace.config(), answers, judges)
    if jobs:
        judged += await _ask(workspace, jobs, options, notes)
    results = _agreements(judged)
    for name, labelled in pairs.items():
        results += await _ask_about_pairs(workspace, name, labelled, judges, options, notes)
    if not results:
        raise MarkschemeError("People alone decided these graders, so there is no judge to measure. Try one: --judge")
    if min_kappa is not None:
        results = _gated(results, min_kappa, workspace.config().gate if workspace.has_eval else Gate())
    return [item.model_copy(update={"notes": notes}) for item in results]


calibrate = blocking(calibrate_async)


def agreements_of(db: Database, runs: Sequence[Run]) -> list[Agreement]:
    """Of the judges, from the runs' reviews alone. Empty where there are none."""
    return [item for item in _agreements(_as_stored(in_runs(db, runs))) if item.judge != NO_JUDGE]


def reviews_of(db: Database, runs: Sequence[Run]) -> Iterator[Label]:
    """What people decided together, for each answer that they labelled and do not dispute."""
    return (Label(question, answer.people) for answer, question in in_runs(db, runs) if not answer.disputed)


def _rows_with_answers(
    workspace: Workspace, labels: str | os.PathLike[str] | None, encoding: str
) -> list[LabelRow] | None:
    """None where the labels are about the answers in stored runs."""
    if labels is None:
        return known_labels(workspace) if labels_file(workspace) else None
    path = Path(labels).absolute()
    has_runs = workspace.has_store and bool(list_runs(workspace.store, workspace.name, limit=1))
    own = path == labels_file(workspace) or not has_runs
    return read_label_rows(path, encoding) if holds_answers(path, encoding, by_hand=own) else None


def _is_chosen(answer: LabelledAnswer, grader: str | None) -> bool:
    return grader in (None, answer.name, answer.owner)


def _chosen(
    answers: list[LabelledAnswer], grader: str | None, notes: list[str], optional: bool
) -> list[LabelledAnswer]:
    chosen = [answer for answer in answers if _is_chosen(answer, grader)]
    if chosen or optional:
        return chosen
    if not answers:
        advice = "Label a sample (markscheme review --draw 50), or give --labels FILE."
        raise MarkschemeError(" ".join(["There are no labels from people.", *notes, advice]))
    raise not_found("labelled grader", grader or "", sorted({answer.name for answer in answers}))


def _as_stored(stored: Iterable[InRun]) -> Iterator[_Judged]:
    for answer, question in stored:
        plan, machine = question.run.plan, question.machine
        if machine.source != "model":
            yield _NOBODY, answer, None
            continue
        own = [judge for name, judge in plan.judges.items() if name not in plan.graders]
        settings = [plan.judges[question.owner]] if question.owner in plan.judges else own
        model = machine.detail.get("model") or (settings[0]["model"] if settings else "the judge")
        yield _Judge(digest([model, settings]), model, question.run.id), answer, machine


def _further_jobs(config: Config, answers: Sequence[LabelledAnswer], judges: Sequence[JudgeSetting]) -> Iterator[_Job]:
    for number, model in enumerate([named_model(config, judge, "--judge") for judge in judges], 1):
        made: dict[tuple[str, str], NamedGrader] = {}
        for answer in answers:
            if (key := (answer.owner, dumps(answer.definition))) not in made:
                made[key] = _with_judge(config, answer.owner, answer.definition, model)
            yield _Judge(str(number), model.model, f"--judge {number}"), answer, made[key]


def named_model(config: Config, setting: JudgeSetting, flag: str) -> Model:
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


def _with_judge(config: Config, name: str, definition: dict[str, Any], model: Model) -> NamedGrader:
    definition = {key: value for key, value in definition.items() if key not in ("judge", "by")}
    try:
        return make_grader(definition, Scope(name, config.root, config.task, model))
    except Invalid as invalid:
        raise MarkschemeError(f"`{name}`: {invalid} Or choose the graders with --grader.") from None


@asynccontextmanager
async def _asking(
    workspace: Workspace, graders: Iterable[NamedGrader], options: Options, notes: list[str]
) -> AsyncIterator[RunContext]:
    async with Engine(
        workspace.store, workspace.root, options, filter(None, (item.judge for item in graders))
    ) as engine:
        try:
            yield RunContext(engine, "calibrate", notes)
        except Stop as stop:
            raise MarkschemeError(str(stop)) from None


async def _ask(workspace: Workspace, jobs: Sequence[_Job], options: Options, notes: list[str]) -> list[_Judged]:
    async with _asking(workspace, {judge.key: grader for judge, _, grader in jobs}.values(), options, notes) as context:
        judgments = await judge_answers(context, "Judging", [(answer, grader) for _, answer, grader in jobs])
    return [(judge, answer, judgment) for (judge, answer, _), judgment in zip(jobs, judgments, strict=True)]


async def _ask_about_pairs(
    workspace: Workspace,
    name: str,
    pairs: Sequence[LabelledPair],
    judges: Sequence[JudgeSetting],
    options: Options,
    notes: list[str],
) -> list[Agreement]:
    config, results = workspace.config(), []
    own = config.graders[name]
    further = [_with_judge(config, name, own.definition, named_model(config, judge, "--judge")) for judge in judges]
    async with _asking(workspace, [own, *further], options, notes) as context:
        for grader in (own, *further):
            judgments = {item.subject: item for item in await judge_labelled(context, grader, pairs)}
            results.append(pair_agreement(grader.judge.model if grader.judge else NO_JUDGE, name, pairs, judgments, {}))
    return results


def _agreements(judged: Iterable[_Judged]) -> list[Agreement]:
    groups: dict[tuple[_Judge, str, str], dict[object, tuple[LabelledAnswer, Judgment | None]]] = {}
    for judge, answer, judgment in judged:
        name = OWN_CRITERIA if not answer.shared and isinstance(answer.grader, Criterion) else answer.name
        question = dumps([answer.definition if answer.shared else None, answer.measure.low, answer.measure.high])
        # A rerun's copy of the same answer is one label, not two.
        place = answer.variant, answer.subject.case.id, answer.subject.attempt.sample, answer.name
        groups.setdefault((judge, name, question), {})[*place, answer.subject.attempt.answer] = answer, judgment
    names = [(judge.model, name) for judge, name, _ in groups]
    results = []
    for (judge, name, _), group in sorted(groups.items(), key=lambda item: item[0][1]):
        unique = names.count((judge.model, name)) == 1 or judge == _NOBODY
        shown = judge.model if unique else f"{judge.model} ({judge.origin})"
        result = agreement_on(shown, name, list(group.values()))
        results += [result] if judge != _NOBODY or result.statistics else []
    return results


def agreement_on(judge: str, name: str, judged: Sequence[tuple[LabelledAnswer, Judgment | None]]) -> Agreement:
    """Of one judge on one question."""
    answers, scale = [answer for answer, _ in judged], judged[0][0].scale
    rows = [row for answer, judgment in judged if (row := answer.compared_with(judgment))]
    disputed = sum(answer.disputed for answer in answers)
    given = [(item.subject.case.id, [r.score if scale else r.verdict for r in item.reviews]) for item in answers]
    unscored = 0 if judge == NO_JUDGE else len(answers) - disputed - len(rows)
    return agreement(judge, name, rows, unscored, scale, people_alpha(given, bool(scale)), disputed)


def _gated(results: list[Agreement], least: float, gate: Gate) -> list[Agreement]:
    """A grader that people alone decide has no judge to gate. If all are such, nothing was checked."""
    judged = any(item.judge != NO_JUDGE for item in results)
    return [
        item
        if judged and item.judge == NO_JUDGE
        else item.model_copy(update={"gate": kappa_gate(item, least, gate.coverage_needed)})
        for item in results
    ]
