"""`--baseline git:REF`: each variant beside itself as it was at a revision."""

from collections.abc import Mapping

from markscheme.core.errors import MarkschemeError
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.loaded_variants import EarlierEval, LoadedVariant, earlier_eval
from markscheme.execution.versions.version import Versions
from markscheme.jobs.eval_changes import eval_changes
from markscheme.jobs.lifecycle import draft_run
from markscheme.spec.answers import RecordedAnswers
from markscheme.spec.suite import Suite, check_variants

GIT = "git:"


def variant_at(suite: Suite, name: str, ref: str, versions: Versions, fresh: bool = False) -> VariantRun | None:
    """A variant as it was at a revision, ready for `execute_runs` on today's suite until `versions` is closed.

    None if it did not exist then. Raises MarkschemeError if it cannot start.
    """
    earlier = earlier_eval(suite.config, ref, versions)
    loaded = earlier.variant(name)
    return _earlier_run(suite, earlier, loaded, fresh) if loaded else None


def with_earlier_runs(
    suite: Suite, earlier: EarlierEval, old: Mapping[str, LoadedVariant | None], candidates: list[VariantRun]
) -> list[VariantRun]:
    """Each candidate after its own baseline, which its run names."""
    baselines = {
        name: _earlier_run(suite, earlier, loaded, candidates[0].run.plan.fresh)
        for name, loaded in old.items()
        if loaded
    }
    since, notes = eval_changes(earlier)
    variant_runs = []
    for candidate in candidates:
        run, baseline = candidate.run, baselines.get(candidate.run.variant)
        plan = run.plan.model_copy(update={"since": since})
        candidate.run = run.model_copy(update={"plan": plan, "baseline": baseline and baseline.run.id})
        candidate.notes += [*earlier.notes, *notes]
        if not baseline:
            candidate.notes.append(f"`{run.variant}` did not exist in {earlier.origin.shown}, so it is gated alone.")
        variant_runs += [baseline, candidate] if baseline else [candidate]
    return variant_runs


def draft(suite: Suite, loaded: LoadedVariant, name: str, fresh: bool, versions: Versions) -> VariantRun:
    """The run of a prepared variant, not yet stored."""
    variant = loaded.variant
    with loaded.origin.running():
        plan = suite.plan(loaded.definition, suite.system(variant, loaded.root), fresh)
    plan = plan.model_copy(update={"version": loaded.origin.version.record})
    run = draft_run(suite, name, plan, len(suite.selected))
    variant_run = VariantRun(run, variant, notes=list(loaded.notes), origin=loaded.origin)
    if source := variant.answers_file:
        recorded = RecordedAnswers(loaded.root, source, suite.reader.names_read)
        versions.closing(recorded.close)
        variant_run.recorded = recorded.answer
        variant_run.notes += recorded.mismatches(suite.ids, suite.selected, suite.config.samples.n)
    return variant_run


def _earlier_run(suite: Suite, earlier: EarlierEval, loaded: LoadedVariant, fresh: bool) -> VariantRun:
    name = f"{loaded.name}@{earlier.ref}"
    if name in suite.config.variants:
        raise MarkschemeError(f"The baseline would be called `{name}`, as a variant is. Rename that variant.")
    return checked_draft(suite, loaded, name, fresh, earlier.versions)


def checked_draft(suite: Suite, loaded: LoadedVariant, name: str, fresh: bool, versions: Versions) -> VariantRun:
    """For a variant that the suite was not loaded with. Raises MarkschemeError unless it can take every case."""
    loaded.prepare(suite.config)
    for model in loaded.variant.models():
        model.check()
    selected = set(suite.selected)
    for position, (case, row) in enumerate(suite.reader.cases()):
        if position in selected:
            check_variants(suite.config, {name: loaded.variant}, case, row)
    return draft(suite, loaded, name, fresh, versions)
