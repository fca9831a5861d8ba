"""`--baseline git:REF`: each variant beside itself as it was at a revision."""

from collections.abc import Iterable
from dataclasses import dataclass

from markscheme.core.errors import MarkschemeError
from markscheme.execution.variant_run import VariantRun
from markscheme.execution.versions.loaded_variants import EarlierEval, LoadedVariant, earlier_eval, entries
from markscheme.execution.versions.version import Versions
from markscheme.jobs.eval_changes import ChangedEval
from markscheme.jobs.job import Lineup
from markscheme.jobs.lifecycle import draft_run
from markscheme.spec.answers import RecordedAnswers
from markscheme.spec.suite import Suite, check_variants

GIT = "git:"


def variant_at(suite: Suite, name: str, ref: str, versions: Versions, fresh: bool = False) -> VariantRun | None:
    """A variant as it was at a revision, ready for a job on today's suite until `versions` is closed.

    None if it did not exist then. Raises MarkschemeError if it cannot start.
    """
    earlier = earlier_eval(suite.config, ref, versions)
    loaded = earlier.variant(name)
    return _earlier_run(suite, earlier, loaded, fresh) if loaded else None


@dataclass(frozen=True)
class EarlierSelves:
    """What each of today's variants is compared with."""

    variants: dict[str, LoadedVariant]  # by today's name
    unpaired: list[str]  # those of the revision that are gone, and that no variant clearly continues


def earlier_selves(earlier: EarlierEval, names: Iterable[str]) -> EarlierSelves:
    """A new name continues one that is gone if only those two have the same entry, or if there are no others."""
    today = entries(earlier.today.document)
    gone = [name for name in earlier.entries if name not in today]
    new = [name for name in today if name not in earlier.entries]
    old_names = {name: name for name in today if name in earlier.entries}
    for name in list(new):
        same = [other for other in gone if earlier.entries[other] == today[name]]
        if len(same) == 1 and [today[other] for other in new].count(today[name]) == 1:
            old_names[name] = same[0]
            gone.remove(same[0])
            new.remove(name)
    if len(gone) == len(new) == 1:
        old_names[new[0]] = gone.pop()
    loaded = {name: earlier.variant(old_names[name]) for name in names if name in old_names}
    return EarlierSelves({name: item for name, item in loaded.items() if item}, gone)


def git_lineups(
    suite: Suite, earlier: EarlierEval, selves: EarlierSelves, changed: ChangedEval, candidates: list[VariantRun]
) -> list[Lineup]:
    """Each candidate with its own baseline, and then those that have none."""
    lineups = []
    alone = []
    since = changed.changes.model_copy(update={"unpaired": selves.unpaired})
    for candidate in candidates:
        run = candidate.run
        candidate.run = run.model_copy(update={"plan": run.plan.model_copy(update={"since": since})})
        candidate.notes += [*earlier.notes, *changed.notes]
        if loaded := selves.variants.get(run.variant):
            lineups.append(Lineup([candidate], _earlier_run(suite, earlier, loaded, run.plan.fresh)))
        else:
            candidate.notes.append(f"`{run.variant}` did not exist in {earlier.origin.shown}, so it is gated alone.")
            alone.append(candidate)
    return [*lineups, Lineup(alone)] if alone else lineups


def draft(suite: Suite, loaded: LoadedVariant, name: str, fresh: bool, versions: Versions) -> VariantRun:
    """The run of a prepared variant, not yet stored."""
    variant = loaded.variant
    with loaded.origin.running():
        system = suite.system(variant, loaded.root)
    plan = suite.plan(loaded.definition, system, fresh)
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
