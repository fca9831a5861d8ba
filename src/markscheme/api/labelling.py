"""People's labels, and what is made from them: `review`, `calibrate`, `align`, `discover` and `generate`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from markscheme.api.blocking import blocking
from markscheme.api.comparisons.run import checked
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core import limits
from markscheme.core.errors import MarkschemeError
from markscheme.core.label import Label
from markscheme.core.plan import Gate, Run
from markscheme.core.results import Estimate
from markscheme.core.settings import DataFile
from markscheme.core.values import Case, Judgment
from markscheme.execution.engine import Options
from markscheme.execution.progress import OnProgress
from markscheme.jobs.named_runs import named_run, named_runs, require_finished
from markscheme.jobs.setup import Names, as_list
from markscheme.labels.agreement import NO_JUDGE, Agreement, kappa_gate
from markscheme.labels.align import align_grader, estimate_alignment, rule_to_align, save_alignment
from markscheme.labels.blind_sample import draw_cases, latest_draw, queue_of_draw
from markscheme.labels.calibration import Calibration, check_labels
from markscheme.labels.discover import Discovery, apply_modes, discover_modes, reasons_for
from markscheme.labels.drafting import writing_model
from markscheme.labels.generate import Generated, decide_drafts, generate_drafts, read_drafts
from markscheme.labels.judge_change import Alignment
from markscheme.labels.labels_file import as_word, read_labels
from markscheme.labels.review import (
    ReviewQueue,
    enter_sheet,
    find_question,
    label_answer,
    label_pair,
    paired_attempts,
    queue_of,
    read_sheet,
)
from markscheme.spec.edit import file_version, require_yaml
from markscheme.spec.row import LABELS
from markscheme.spec.rows import JSONL, read_rows
from markscheme.spec.suite import load_suite
from markscheme.store.runs import list_runs


def review_queue(runs: Names = (), *, limit: int = 20, project: ProjectLike = None) -> ReviewQueue:
    """What waits for a person in these runs, or in the latest run of each variant."""
    workspace = open_project(project)
    return queue_of(workspace.store, named_runs(workspace, as_list(runs)), limit)


def review(
    run: str,
    case: str,
    grader: str | None = None,
    label: str | float | bool | None = None,
    *,
    reviewer: str,
    reason: str = "",
    sample: int = 1,
    baseline: str | None = None,
    project: ProjectLike = None,
) -> Judgment:
    """Add a person's label, which outranks the judge's. The first label against the judge's verdict needs a reason.

    With no `grader` it is `pass` or `fail`, for the whole answer. For a `prefer` grader it is `win`, `tie` or
    `loss`, against `baseline` or the baseline that the run had. `withdrawn` takes back the reviewer's label.
    """
    if label is None:
        raise MarkschemeError('Give the label, as in review(run, case, label="fail", reviewer=name).')
    workspace = open_project(project)
    chosen = named_run(workspace, run)
    if grader not in chosen.plan.preferences and baseline is None:
        question = find_question(workspace.store, chosen, case, sample, grader)
        return label_answer(workspace.labels, question, as_word(label), reviewer, reason)
    other = baseline or chosen.baseline
    if not other:
        raise MarkschemeError(f"`{grader}` judges pairs, and `{run}` had no baseline. Name one with --baseline.")
    attempts = paired_attempts(workspace.store, named_run(workspace, other), chosen, case, sample)
    return label_pair(workspace.labels, chosen, attempts, grader or "", as_word(label), reviewer, reason)


def people_on(run: str, case: str, grader: str | None, sample: int, project: ProjectLike) -> Judgment | None:
    """What people have decided together about an answer. None where it has no label, or the grader judges pairs."""
    workspace = open_project(project)
    return find_question(workspace.store, named_run(workspace, run), case, sample, grader).person


def review_file(
    labels: str | os.PathLike[str],
    runs: Names = (),
    *,
    reviewer: str,
    encoding: str = "utf-8",
    project: ProjectLike = None,
) -> int:
    """Enter a file of `{case, variant, grader, label}` rows as labels, all or none. Returns how many were new."""
    workspace = open_project(project)
    return enter_sheet(workspace.labels, named_runs(workspace, as_list(runs)), labels, encoding, reviewer)


def save_labels(project: ProjectLike = None) -> int:
    """Add to the eval's `labels` file the labels that only the store has. Returns how many were added."""
    workspace = open_project(project)
    workspace.document()
    if workspace.labels_file is None:
        raise MarkschemeError(f"The eval has no labels file. Add this to {workspace.path.name}: labels: labels.jsonl")
    return workspace.labels.save_to_file()


def draw_sample(
    size: int,
    runs: Sequence[str] = (),
    *,
    grader: str | None = None,
    seed: int | None = None,
    project: ProjectLike = None,
) -> ReviewQueue:
    """Draw `size` cases at random, the same in each run, for people to label without seeing the judge's verdict."""
    workspace = open_project(project)
    chosen = [require_finished(run) for run in named_runs(workspace, as_list(runs))]
    return draw_cases(workspace.store, chosen, size, grader, seed)


def blind_queue(*, limit: int = 20, reviewer: str | None = None, project: ProjectLike = None) -> ReviewQueue:
    """What is still to be labelled in the latest sample, by anyone or by `reviewer`, in the order to label it in."""
    workspace = open_project(project)
    return queue_of_draw(workspace.store, latest_draw(workspace.store, workspace.name or ""), limit, reviewer)


async def calibrate_async(
    runs: Names = (),
    *,
    labels: str | os.PathLike[str] | None = None,
    grader: str | None = None,
    judges: Sequence[str | Mapping[str, Any]] = (),
    min_kappa: float | None = None,
    encoding: str = "utf-8",
    budget: float | None = None,
    concurrency: int = 8,
    project: ProjectLike = None,
    progress: OnProgress | None = None,
) -> list[Agreement]:
    """How well each judge agrees with people's labels, or with those in the file `labels`.

    With `runs`, it measures the judges that those runs had; else today's. `judges` are further models, asked the
    same questions about the same answers. With `min_kappa`, each result has a `gate`. No run is changed.
    """
    if min_kappa is not None and not -1 <= min_kappa <= 1:
        raise MarkschemeError("`--min-kappa` should be from -1 to 1, such as 0.6.")
    workspace = open_project(project)
    options = checked(Options(concurrency=concurrency, budget=budget, progress=progress))
    names = as_list(runs)
    if labels is None or (not names and _holds_answers(workspace, Path(labels).absolute(), encoding)):
        given = workspace.labels.all() if labels is None else _read_other_file(workspace, Path(labels), encoding)
        config = workspace.config() if workspace.has_eval and (not names or _has_pairs(given)) else None
        chosen = named_runs(workspace, names) if names else []
        calibration = Calibration.of(workspace.store, workspace.name, config, chosen, given, grader)
    else:
        config = None
        chosen = named_runs(workspace, names)
        calibration = Calibration(workspace.store, grader)
        calibration.add_runs(chosen, [label for _, label in read_sheet(workspace.store, chosen, labels, encoding)])
    calibration.require_labels()
    if judges:
        config = workspace.config()
        calibration.add_judges(config, [judges] if isinstance(judges, str) else judges)
    await calibration.ask(workspace.root, options, config.prices if config else {})
    results = [measured.agreement for measured in calibration.results()]
    if not results:
        raise MarkschemeError("People alone decided these graders, so there is no judge to measure. Try one: --judge")
    if min_kappa is None:
        return results
    return _gated(results, min_kappa, workspace.config().gate if workspace.has_eval else Gate())


calibrate = blocking(calibrate_async)


def _has_pairs(labels: Sequence[Label]) -> bool:
    return any(label.other_answer is not None for label in labels)


def _holds_answers(workspace: Workspace, path: Path, encoding: str) -> bool:
    """Whether it has the form of a labels file. Where there are runs, a sheet may show the answers too."""
    if path.suffix.lower() not in JSONL:
        return False
    first = next(read_rows(path.parent, DataFile(file=path.name, encoding=encoding), LABELS), None)
    if first is None or "answer" not in first.data:
        return False
    has_runs = bool(list_runs(workspace.store, workspace.name, limit=1))
    return "revision" in first.data or path == workspace.labels_file or not has_runs


def _read_other_file(workspace: Workspace, path: Path, encoding: str) -> list[Label]:
    labels = read_labels(path.absolute(), encoding)
    check_labels(load_suite(workspace.config()), labels)
    return labels


def _gated(results: list[Agreement], least: float, gate: Gate) -> list[Agreement]:
    """A grader that people alone decide has no judge to gate. If all are such, nothing was checked."""
    has_judge = any(item.judge != NO_JUDGE for item in results)
    return [
        item
        if has_judge and item.judge == NO_JUDGE
        else item.model_copy(update={"gate": kappa_gate(item, least, gate.coverage_needed)})
        for item in results
    ]


async def align_async(
    grader: str,
    *,
    model: str | Mapping[str, Any] | None = None,
    again: bool = False,
    apply: bool = False,
    budget: float | None = None,
    concurrency: int = 8,
    project: ProjectLike = None,
    progress: OnProgress | None = None,
) -> Alignment:
    """Propose a clearer rule from people's labels, and measure it on labels that the proposal did not see.

    `model` writes the proposal; the default is the grader's judge. A repeated call gives the same proposal, unless
    `again` asks for another. `apply` saves it in the eval file, if it is recommended.
    """
    workspace = open_project(project)
    if apply:
        require_yaml(workspace.document(), "`align --apply`")
    version = file_version(workspace.path) if apply else ""
    config = workspace.config()
    options = checked(Options(concurrency=concurrency, budget=budget, progress=progress))
    rule = rule_to_align(config, grader)
    result = await align_grader(workspace.labels, config, rule, model, again, options)
    if not apply or not result.recommended:
        return result
    return save_alignment(workspace.path, version, rule, result)


async def align_dry_run_async(grader: str, *, project: ProjectLike = None) -> Estimate:
    """About what `align` would ask of the grader's judge. Nothing is called."""
    workspace = open_project(project)
    config = workspace.config()
    return await estimate_alignment(workspace.labels, config, rule_to_align(config, grader))


align = blocking(align_async)


async def discover_async(
    run: str | None = None,
    *,
    model: str | Mapping[str, Any] | None = None,
    apply: bool = False,
    budget: float | None = None,
    concurrency: int = 8,
    project: ProjectLike = None,
    progress: OnProgress | None = None,
) -> Discovery:
    """Group the reasons why answers failed into failure modes, each with its cases and a draft criterion.

    The reasons are people's, or the judges' for an answer that has none. `run` limits them to one run's answers.
    `model` does the work; the default is the eval's judge. With neither, notes are grouped by the words that they
    share. `apply` adds the criteria, tags the cases and labels their answers, if the result is complete.
    """
    workspace = open_project(project)
    if apply:
        require_yaml(workspace.document(), "`discover --apply`")
    version = file_version(workspace.path) if apply else ""
    config = workspace.config()
    writer = writing_model(config, model)
    if apply and not (writer and config.judge):
        example = 'judge: {model: "openai:gpt-6.2-sol"}'
        raise MarkschemeError(f"`--apply` adds criteria, which need a judge. Add one to the eval file: {example}")
    options = checked(Options(concurrency=concurrency, budget=budget, progress=progress))
    runs = [named_run(workspace, run)] if run else _latest_runs(workspace)
    found = await discover_modes(workspace.labels, config, runs, run is not None, writer, options)
    if not apply or not found.complete or not found.modes:
        return found
    return apply_modes(workspace.labels, config, version, found, [mode.name for mode in found.modes])


discover = blocking(discover_async)


def _latest_runs(workspace: Workspace) -> list[Run]:
    return named_runs(workspace, []) if list_runs(workspace.store, workspace.name, limit=1) else []


async def generate_async(
    n: int = 20,
    *,
    documents: Sequence[str | os.PathLike[str]] = (),
    like: Names = (),
    about: str | None = None,
    model: str | Mapping[str, Any] | None = None,
    seed: int = 0,
    budget: float | None = None,
    concurrency: int = 8,
    project: ProjectLike = None,
    progress: OnProgress | None = None,
) -> Generated:
    """Have a model draft `n` cases: from the prompt, from `documents`, or as harder neighbours of the cases in `like`.

    `about` is an instruction that they are to test. `model` writes them; the default is the eval's judge. They count
    only after `accept_drafts`.
    """
    if not 1 <= n <= limits.DRAFTS:
        raise MarkschemeError(f"`--n` should be from 1 to {limits.DRAFTS:,}.")
    workspace = open_project(project)
    config = workspace.config()
    writer = writing_model(config, model)
    if writer is None:
        raise MarkschemeError(
            "`generate` needs a language model. Give --model MODEL, or add a `judge` to the eval file."
        )
    options = checked(Options(concurrency=concurrency, budget=budget, progress=progress))
    files = [Path(file).absolute() for file in ([documents] if isinstance(documents, str | os.PathLike) else documents)]
    reasons = reasons_for(as_list(like), workspace.labels, config, _latest_runs(workspace)) if like else {}
    return await generate_drafts(workspace.store, config, writer, n, files, reasons, about, seed, options)


generate = blocking(generate_async)


def accept_drafts(ids: Names = (), *, drop: Names = (), project: ProjectLike = None) -> list[Case]:
    """Move these drafts of `generate` to the eval's cases, and delete those in `drop`. `all` stands for every draft."""
    config = open_project(project).config()
    every = [str(draft.get("id")) for draft in read_drafts(config)]
    if not every:
        raise MarkschemeError("No draft is waiting. Write some: markscheme generate --n 20")
    accepted = every if as_list(ids) == ["all"] else as_list(ids)
    dropped = [id for id in every if id not in accepted] if as_list(drop) == ["all"] else as_list(drop)
    return decide_drafts(config, accepted, dropped, {})
