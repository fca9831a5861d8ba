"""Advice on how graders are written, found without calling a model."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from markscheme.core.jsontext import digest
from markscheme.core.templates import TemplateError, evaluate
from markscheme.core.values import Case
from markscheme.graders import NamedGrader
from markscheme.graders.checks.wording import Contains
from markscheme.graders.criteria import Criterion
from markscheme.spec.field_use import comparison_in
from markscheme.spec.lint.advice import advise
from markscheme.spec.lint.rule import Advice, Rule
from markscheme.spec.row import ShortRows
from markscheme.spec.suite import Suite
from markscheme.spec.warnings import eval_warnings

__all__ = ["Finding", "lint_suite"]


def forbids_only_all(named: NamedGrader, case: Case | None = None) -> Advice | None:
    """Without a case, only a list in the grader itself is seen."""
    check = comparison_in(named.grader)
    if not isinstance(check, Contains) or not check.negate or check.match == "any":
        return None
    value = check.value
    if value is None and case:
        with contextlib.suppress(TemplateError):
            value = evaluate(check.value_from, case.variables())
    if not isinstance(value, list) or len(value) < 2:
        return None
    return Advice(
        "forbids-only-all",
        f"It fails only an answer that contains all {len(value)} values. An answer with some of them passes.",
        "To forbid each of them, add `match: any`.",
    )


@dataclass(frozen=True)
class Finding:
    where: str  # `file:line`
    case: str | None
    grader: str | None
    rule: str
    message: str
    fix: str


def lint_suite(suite: Suite) -> list[Finding]:
    """The eval's own graders first, then each case's, then the suite as a whole."""
    config = suite.config
    shared: dict[str, tuple[str, Rule]] = {}
    findings = [
        Finding(config.document.where(("graders", name)), None, name, *advice)
        for name, advice in _advice(config.graders.values(), frozenset(config.graders), shared)
    ]
    for item in eval_warnings(config):
        grader = str(item.path[1]) if item.path[0] == "graders" else None
        findings.append(
            Finding(config.document.where(item.path), None, grader, "not-filled-in", item.message, item.fix)
        )
    unadvised = {name: named for name, named in config.graders.items() if not forbids_only_all(named)}
    outcomes: set[str | None] = set()
    for case, row in suite.reader.cases():
        names = frozenset((*config.graders, *case.graders))
        findings += [
            Finding(row.place(("graders", name)), case.id, name, *advice)
            for name, advice in _advice(suite.reader.own_graders(case), names, dict(shared), case)
        ]
        for name, named in list(unadvised.items()):  # its list comes from the cases; say so once
            if advice := forbids_only_all(named, case):
                findings.append(Finding(config.document.where(("graders", name)), None, name, *advice))
                del unadvised[name]
        if len(outcomes) < 2:
            expects = case.expected is not None or case.graders
            outcomes.add(digest([case.expected, case.graders]) if expects else None)
    short = suite.reader.short_rows
    if short.first and short.message:
        findings.append(Finding(short.first.where, None, None, "short-row", short.message, ShortRows.FIX))
    # With no `variants` at all, its criteria are still being written.
    if not config.variants and "variants" in config.document.value:
        message = "The eval has no variant, so there is nothing to run."
        findings.append(
            Finding(config.document.where(("variants",)), None, None, "no-variant", message, "Add one to `variants`.")
        )
    if len(suite.ids) > 1 and len(outcomes) == 1 and None not in outcomes:
        message = f"All {len(suite.ids):,} cases expect the same outcome, so one fixed answer would pass them all."
        fix = "Add cases where the right answer is a different one."
        findings.append(Finding(config.document.where(("cases",)), None, None, "same-outcome", message, fix))
    return findings


def _advice(
    graders: Iterable[NamedGrader], names: frozenset[str], seen: dict[str, tuple[str, Rule]], case: Case | None = None
) -> Iterator[tuple[str, Advice]]:
    """`seen` holds the rules that already apply to the same answers, and gains these."""
    for named in graders:
        name = named.scope.name
        grader = named.grader
        if about_a_list := forbids_only_all(named, case):
            yield name, about_a_list
        if not isinstance(grader, Criterion) or grader.by not in ("judge", "human"):
            continue
        kind = "must" if grader.must else "must_not" if grader.must_not else "states"
        rule = Rule(kind, getattr(grader, kind), for_person=grader.by == "human")
        yield from ((name, advice) for advice in advise(rule, names - {name}))
        first, twin = seen.setdefault(rule.essence, (name, rule))
        if first == name:
            continue
        if (twin.kind == "must_not") == (kind == "must_not"):
            message = f"It says the same as `{first}`, so one fault would count twice."
        else:
            message = f"It has the same words as `{first}`, but one is required and the other forbidden."
        yield name, Advice("duplicate", message, "Delete one of the two.")
