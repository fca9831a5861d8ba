"""Chooses the variants, cases and baseline of a run, and refuses what it can before anything is called."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from markscheme.core import limits
from markscheme.core.errors import MarkschemeError, NotFound, NothingChosen, not_found
from markscheme.core.plan import Run
from markscheme.core.settings import Invalid
from markscheme.core.text import counted
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.loaded_variants import EarlierEval, LoadedVariant, earlier_eval, load_variant
from markscheme.execution.versions.version import Versions
from markscheme.gate.comparable import require_same_asking
from markscheme.gate.score_table import FAIL, PENDING
from markscheme.jobs.baseline_file import read_baseline
from markscheme.jobs.eval_changes import changed_eval
from markscheme.jobs.git_baseline import GIT, draft, earlier_selves, git_lineups
from markscheme.jobs.job import ComparisonJob, JobRequest, Lineup, OpenProject
from markscheme.jobs.named_runs import file_in_folder, named_baseline
from markscheme.jobs.stored_results import load_scored
from markscheme.spec.config import Config
from markscheme.spec.suite import Suite, load_suite
from markscheme.spec.warnings import suite_warnings
from markscheme.store import runs
from markscheme.store.revisions import positions_of

Names = Sequence[str] | str


def as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def set_up(project: OpenProject, files: ExitStack, request: JobRequest) -> ComparisonJob:
    """Everything that can be refused is refused here, before any call."""
    versions = files.enter_context(Versions(project.root, request.is_dry_run))
    config = project.config()
    names = _chosen_variants(config, request)
    named = request.baseline or (_unfinished_baseline(project, names) if request.resume is True else None)
    if named and named.startswith(GIT) and named not in config.variants:
        earlier = earlier_eval(config, named.removeprefix(GIT), versions)
        job = _against_a_revision(project, earlier, names, request)
    elif named and _is_folder_of_baselines(config, named):
        job = _against_a_folder(project, config, Path(named), names, versions, request)
    else:
        baseline = _baseline(project, config, names, named, request.samples)
        job = _against(project, config, baseline, names, versions, request)
    has_fewer_cases = (request.cases or request.failed) and len(job.suite.selected) < len(job.suite.ids)
    if has_fewer_cases or request.samples not in (None, config.samples.n):
        _mark_partial(job)
    if request.early_seed is not None and not any(lineup.baseline for lineup in job.lineups):
        raise MarkschemeError("`--stop-early` needs a baseline to lose to. Run two variants, or give `--baseline`.")
    return job


def _mark_partial(job: ComparisonJob) -> None:
    for item in job.to_run:
        item.run = item.run.model_copy(update={"plan": item.run.plan.model_copy(update={"partial": True})})
        item.notes.append("This run is partial. It cannot be a baseline, and it is left out of trends.")


def _chosen_variants(config: Config, request: JobRequest) -> list[str]:
    if request.limit is not None and request.limit < 1:
        raise MarkschemeError("`--limit` should be 1 or more.")
    if request.samples is not None and not 1 <= request.samples <= limits.SAMPLES:
        raise MarkschemeError(f"`--samples` should be from 1 to {limits.SAMPLES:,}.")
    if request.spares is not None and (request.cases or request.failed or request.samples):
        raise MarkschemeError("A run with `--case`, `--failed` or `--samples` is partial, so it cannot be a baseline.")
    names = as_list([full for name in request.variants for full in config.variant_names(name)]) or list(config.variants)
    if not names:
        example = 'variants: {first: {model: "openai:gpt-6-luna"}}'
        raise config.document.error(Invalid(("variants",), f"there is nothing to run. Add one: {example}"))
    for name in names:
        if name not in config.variants:
            raise NothingChosen(str(not_found("variant", name, config.variants)))
    if request.spares is not None and len(names) > 1 and not request.saves_to_folder:
        raise MarkschemeError(f"`--save-baseline` saves one variant. Choose it, as in `--variant {names[0]}`.")
    return names


def _against_a_revision(
    project: OpenProject, earlier: EarlierEval, names: list[str], request: JobRequest
) -> ComparisonJob:
    versions = earlier.versions
    chosen = [load_variant(earlier.today, name, versions) for name in names]
    selves = earlier_selves(earlier, names)
    _prepare(earlier.today, chosen, selves.variants.values())
    both_sides = [*chosen, *selves.variants.values()]
    changed = changed_eval(earlier, [loaded.variant for loaded in both_sides])
    suite = _suite(project, changed.config, chosen, names, request)
    candidates = _drafts(project, suite, chosen, versions, request)
    return ComparisonJob(suite, git_lineups(suite, earlier, selves, changed, candidates), versions, request)


def _is_folder_of_baselines(config: Config, named: str) -> bool:
    """A variant may have the name of a package's folder."""
    return named not in config.variants and Path(named).is_dir()


def _against_a_folder(
    project: OpenProject, config: Config, folder: Path, names: list[str], versions: Versions, request: JobRequest
) -> ComparisonJob:
    """Each variant against its own baseline file."""
    job = _against(project, config, None, names, versions, request)
    lineups = []
    for item in job.lineups[0].candidates:
        try:
            stored = read_baseline(project.store, file_in_folder(folder, project, item.run.variant))
            require_same_asking(stored, item.run.plan)
            lineups.append(Lineup([item], VariantRun(stored), is_stored=True))
        except MarkschemeError as error:
            if not request.saves_to_folder:
                raise
            item.notes.append(f"`{item.run.variant}` has no baseline that can be used, so it is gated alone. {error}")
            lineups.append(Lineup([item]))
    return dataclasses.replace(job, lineups=lineups)


def _against(
    project: OpenProject,
    config: Config,
    baseline: Run | str | None,
    names: list[str],
    versions: Versions,
    request: JobRequest,
) -> ComparisonJob:
    """`baseline` is a stored run, or a variant that is run beside the others."""
    if isinstance(baseline, str):
        names = [baseline, *(name for name in names if name != baseline)]
    chosen = [load_variant(config, name, versions) for name in names]
    _prepare(config, chosen, ())
    suite = _suite(project, config, chosen, names[1:] if isinstance(baseline, str) else names, request)
    drafts = _drafts(project, suite, chosen, versions, request)
    if isinstance(baseline, str):
        lineup = Lineup(drafts[1:], drafts[0])
    elif baseline:
        require_same_asking(baseline, drafts[0].run.plan)
        lineup = Lineup(drafts, VariantRun(baseline), is_stored=True)
    else:
        lineup = Lineup(drafts)
    return ComparisonJob(suite, [lineup], versions, request)


def _prepare(config: Config, chosen: list[LoadedVariant], earlier: Iterable[LoadedVariant]) -> None:
    for loaded in (*chosen, *earlier):
        loaded.begin()
    for loaded in chosen:
        loaded.prepare(config)


def _suite(
    project: OpenProject, config: Config, chosen: list[LoadedVariant], candidates: list[str], request: JobRequest
) -> Suite:
    if request.samples:
        config = dataclasses.replace(config, samples=config.samples.with_count(request.samples))
    ids = set(request.cases) if request.cases or request.failed else None
    if ids is not None and request.failed:
        ids.update(case for name in candidates for case in _failed_last_time(project, name))
    suite = load_suite(config, {loaded.name: loaded.variant for loaded in chosen}, request.tags, request.limit, ids)
    unknown = [case for case in request.cases if case not in suite.ids]
    if unknown:
        raise NothingChosen(str(not_found("case", unknown[0], suite.ids)))
    if not suite.selected:
        which = "failed when it was last run" if request.failed else "was named"
        raise NothingChosen(f"There is nothing to run: no case {'with those tags ' * bool(request.tags)}{which}.")
    return suite


def _failed_last_time(project: OpenProject, variant: str) -> set[str]:
    """By each case's latest verdict, so a case stays failed while runs of other cases follow."""
    has_failed: dict[str, bool] = {}
    for run in runs.list_runs(project.store, project.name, variant) if project.has_store else ():
        if run.plan.regraded or (run.plan.partial and run.status != "finished"):  # so that it can be resumed
            continue
        table = load_scored(project.store, run).table
        for case, verdict in zip(table.ids, table.verdicts.tolist(), strict=True):
            if verdict != PENDING:
                has_failed.setdefault(case, verdict == FAIL)
        options = run.plan.options
        if run.status == "finished" and not (run.plan.partial or (options and (options.tags or options.limit))):
            break
    return {case for case, failed in has_failed.items() if failed}


def _drafts(
    project: OpenProject, suite: Suite, chosen: list[LoadedVariant], versions: Versions, request: JobRequest
) -> list[VariantRun]:
    _require_own_name(project, suite)
    notes = list(_notes(project, suite))
    drafts = [draft(suite, loaded, loaded.name, request.fresh, versions) for loaded in chosen]
    for item in drafts:
        item.notes[:0] = notes
        is_saved = item is drafts[-1] or request.saves_to_folder
        spares = request.spares or 0 if is_saved and item.can_resample else 0
        plan = item.run.plan.model_copy(update={"options": request.options, "spares": spares})
        item.run = item.run.model_copy(update={"plan": plan})
    return drafts


def _baseline(
    project: OpenProject, config: Config, names: list[str], named: str | None, samples: int | None
) -> Run | str | None:
    """A stored run, or the name of a variant that is to be run now."""
    if named is None:
        pinned = runs.pinned(project.store, config.name) if project.has_store else None
        if pinned and samples not in (None, pinned.plan.samples.n):
            pinned = None  # it could not be compared
        return pinned or (min(names, key=[*config.variants, *names].index) if len(names) > 1 else None)
    if named in names and len(names) > 1:
        return named
    try:
        return named_baseline(project, named)
    except NotFound:
        if named in config.variants and named not in names:
            return named
        raise


def _unfinished_baseline(project: OpenProject, names: list[str]) -> str | None:
    """What the run that is being resumed was to be compared with, or it would end with no gate."""
    db = project.store
    for run in runs.list_runs(db, project.name, names[-1], limit=1):
        if since := run.plan.since:  # it may have stopped while resamples were being drawn, or by another variant
            return GIT + since.given
        rounds = runs.load_resampling(db, run.baseline or "", run.id)
        is_unfinished = run.status != "finished" or (
            rounds is not None and not rounds.finished and not rounds.stopped_on
        )
        if is_unfinished and (old := runs.get_run(db, run.baseline or "")):
            return old.variant if old.command == run.command else old.rejudged_from if old.plan.regraded else old.id
    return None


def _require_own_name(project: OpenProject, suite: Suite) -> None:
    """Evals with no `name` all have their file's. In a team's store, they would share pins and be pruned together."""
    config = suite.config
    if not project.db_url or config.document.value.get("name") or project.store.sqlite:
        return
    for latest in runs.list_runs(project.store, config.name, limit=1):
        if not positions_of(project.store, latest.suite, suite.ids):
            problem = f"this store has runs of another eval called `{config.name}`. Give this one a `name` of its own."
            raise config.document.error(Invalid((), problem))


def _notes(project: OpenProject, suite: Suite) -> Iterator[str]:
    yield from suite_warnings(suite)
    if len(suite.selected) < len(suite.ids):
        yield f"Only {len(suite.selected):,} of the suite's {counted(len(suite.ids), 'case')} were chosen to run."
    if project.has_store and not project.db_url and not runs.list_runs(project.store, suite.config.name, limit=1):
        for other in runs.list_runs(project.store, None, limit=1):
            if runs.pinned(project.store, other.eval):
                yield (
                    f"The pinned baseline here is of the eval `{other.eval}`, not `{suite.config.name}`, and "
                    "was not used."
                )
