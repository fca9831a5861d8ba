"""A whole suite, read once and checked before anything is called. Only its index stays in memory."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markscheme.core.errors import MarkschemeError, NothingChosen, not_found, suggest
from markscheme.core.jsontext import digest
from markscheme.core.plan import MetricSpec, Plan, System
from markscheme.core.secrets import redact, redact_value
from markscheme.core.settings import Invalid
from markscheme.core.templates import names_in_expression
from markscheme.core.values import Case
from markscheme.graders import Grader, NamedGrader
from markscheme.graders.checks import CHECKS_VERSION
from markscheme.graders.kinds import runs_users_code
from markscheme.models.model import Model
from markscheme.spec.cases import CaseReader
from markscheme.spec.config import Config
from markscheme.spec.row import Row
from markscheme.variants import Variant


@dataclass
class Suite:
    config: Config
    reader: CaseReader
    ids: list[str] = field(default_factory=list)
    groups: dict[int, str] = field(default_factory=dict)  # by position
    selected: list[int] = field(default_factory=list)  # the positions that --tag and --limit leave
    judges: dict[str, dict[str, Any]] = field(default_factory=dict)
    judge_models: list[Model] = field(default_factory=list)
    code: dict[str, str] = field(default_factory=dict)
    red_lines: set[str] = field(default_factory=set)
    case_scales: dict[str, MetricSpec] = field(default_factory=dict)
    runs_users_code: bool = False  # to grade
    cases_digest: str = ""

    @property
    def body(self) -> dict[str, Any]:
        graders = {name: grader.revision for name, grader in self.config.graders.items()}
        return {"task": self.config.task, "graders": graders, "cases": self.cases_digest}

    @property
    def revision(self) -> str:
        return digest(self.body)

    def cases(self) -> Iterator[Case]:
        """Reads the file again, and makes sure that it is still the one that was checked."""
        hasher = hashlib.sha256()
        for case, _ in self.reader.cases():
            hasher.update(case.revision.encode())
            yield case
        if hasher.hexdigest() != self.cases_digest:
            raise MarkschemeError("The cases changed while they were being read. Run again.")

    def graders_for(self, case: Case) -> list[NamedGrader]:
        return self.reader.graders_for(case)

    def plan(self, variant: dict[str, Any], system: System, fresh: bool = False) -> Plan:
        config = self.config
        plan = Plan(
            variant=variant,
            conversation=config.conversation.record(config.root) if config.conversation else None,
            system=system,
            graders=self.body["graders"],
            judges=self.judges,
            measures=config.measures,
            aggregates={name: spec for item in config.graders.values() for name, spec in item.aggregates.items()},
            conditions={
                name: item.grader.when
                for item in config.graders.values()
                for name in (item.scope.name, *item.measures)
                if item.grader.when
            },
            case_scales=self.case_scales,
            samples=config.samples,
            gate=config.gate,
            fresh=fresh,
            code=self.code,
            checks=CHECKS_VERSION,
            red_lines=sorted(self.red_lines),
            preferences=[name for name, item in config.graders.items() if item.grader.compares_pairs],
        )
        # As it will be stored, so that reports and baseline files are the same whether or not it is read back.
        as_text = plan.model_dump_json()
        if redact(as_text, only_keys=True) == as_text:
            return plan
        return Plan.read(redact_value(plan.model_dump(mode="json", exclude_unset=True), only_keys=True))

    def system(self, variant: Variant, root: Path) -> System:
        """In a conversation, a variant is also shown the fields that the user's messages are made from."""
        system = variant.describe(root)
        conversation = self.config.conversation
        if not conversation or system.reads is None:
            return system
        return system.model_copy(update={"reads": sorted({*system.reads, *conversation.fields_read()})})


def load_suite(
    config: Config,
    variants: Mapping[str, Variant] | None = None,
    tags: Sequence[str] = (),
    limit: int | None = None,
    ids: Collection[str] | None = None,
) -> Suite:
    """`variants` are checked to be able to take every selected case. It has one of `tags`, and is among `ids`."""
    suite = Suite(config, CaseReader(config))
    for name, grader in config.graders.items():
        suite.runs_users_code |= runs_users_code(grader)
        suite.red_lines.update(grader.measures if grader.grader.is_red_line else ())
        if grader.judge:
            suite.judge_models.append(grader.judge)
            suite.judges[name] = _judge_record(suite, grader.judge, grader.grader.prompt_hash(grader.scope))
    hasher = hashlib.sha256()
    places: dict[str, str] = {}
    fields: set[str] = set()
    all_tags: set[str] = set()
    unused = {name: named.grader for name, named in config.graders.items() if named.grader.when}
    for position, (case, row) in enumerate(suite.reader.cases()):
        unused = {name: grader for name, grader in unused.items() if not grader.applies_to(case)}
        if case.id in places:
            raise MarkschemeError(f"{row.where}: duplicate id `{case.id}`; it was first used at {places[case.id]}.")
        places[case.id] = row.where
        hasher.update(case.revision.encode())
        fields.update(case.fields)
        all_tags.update(case.tags)
        if case.group is not None:
            suite.groups[position] = case.group
        check_own_fields(suite.reader, case, row)
        _note_own_graders(suite, case)
        has_tag = not tags or any(tag in case.tags for tag in tags)
        if has_tag and (ids is None or case.id in ids) and len(suite.selected) != limit:
            suite.selected.append(position)
            check_variants(config, variants or {}, case, row)
    suite.ids = list(places)
    suite.cases_digest = hasher.hexdigest()

    if not places:
        raise config.document.error(Invalid(("cases",), "there are no cases."))
    for tag in set(tags) - all_tags:
        raise NothingChosen(str(not_found("tag", tag, sorted(all_tags))))
    for tag in config.gate.tag_rules.keys() - all_tags - config.kept_tags:
        problem = f"no case has the tag `{tag}`. {suggest(tag, sorted(all_tags))}"
        raise config.document.error(Invalid(("gate", "tags", tag), problem))
    for name, grader in config.graders.items():
        try:
            _check_condition(grader.grader, fields, is_used=name not in unused)
            grader.grader.check_fields(fields)
        except Invalid as invalid:
            raise config.document.error(invalid.under("graders", name)) from None
    try:
        if config.conversation:
            config.conversation.check_fields(fields)
    except Invalid as invalid:
        raise config.document.error(invalid.under("conversation")) from None
    return suite


def _check_condition(grader: Grader, fields: Collection[str], is_used: bool = True) -> None:
    """A mistake in `when` would switch the grader off without a word."""
    known = {"id", "input", "expected", "tags", "group", *fields}
    for name in sorted(names_in_expression(grader.when) - known if grader.when else ()):
        problem = f"it sees only the case, and no case has `{name}`. {suggest(name, sorted(known))}"
        raise Invalid(("when",), problem)
    if not is_used:
        raise Invalid(("when",), "it is true for no case, so this grader would check nothing. Fix it, or remove it.")


def check_own_fields(reader: CaseReader, case: Case, row: Row) -> None:
    for grader in reader.own_graders(case):
        try:
            if grader.grader.compares_pairs:
                raise Invalid((), "it compares two variants over the suite. Move it to the eval's `graders`.")
            _check_condition(grader.grader, case.fields.keys())
            grader.grader.check_fields(case.fields)
        except Invalid as invalid:
            raise row.error(invalid.under("graders", grader.scope.name)) from None


def _judge_record(suite: Suite, judge: Model, prompt: str | None) -> dict[str, Any]:
    return judge.recorded(suite.config.root) | {"prompt": prompt}


def _note_own_graders(suite: Suite, case: Case) -> None:
    for grader in suite.reader.own_graders(case):
        suite.runs_users_code = suite.runs_users_code or runs_users_code(grader)
        for key, measure in grader.measures.items():
            if measure.span and (measure.low, measure.high, measure.direction) != (0, 1, "higher"):
                # Cases may use one name for graders with different scales. Then it has the widest.
                known = suite.case_scales.get(key, measure)
                ends = {"low": min(known.low, measure.low), "high": max(known.high or 0, measure.high or 0)}
                suite.case_scales[key] = measure.model_copy(update=ends)
            elif not measure.span:
                suite.case_scales.setdefault(key, measure)
        suite.red_lines.update(grader.measures if grader.grader.is_red_line else ())
        # A case's revision covers its graders' words, but not the judge, task or code that they lean on.
        name = f"the cases' own {type(grader.grader).__name__.lower()} graders"
        if grader.judge is suite.config.judge and grader.judge and name not in suite.judges:
            suite.judges[name] = _judge_record(suite, grader.judge, grader.grader.shared_prompt_hash(grader.scope))
        for check in (grader.definition, grader.definition.get("by")):
            if isinstance(check, dict) and "code" in check:
                suite.code[check["value"]] = check["code"]
        if grader.judge and grader.judge not in suite.judge_models:
            suite.judge_models.append(grader.judge)


def check_variants(config: Config, variants: Mapping[str, Variant], case: Case, row: Row) -> None:
    if case.id in config.kept_roots:  # it was checked against the revision's files before it was kept
        return
    for name, variant in variants.items():
        try:
            if not config.conversation or variant.answers_file:
                variant.check_case(case)
            elif variant.can_converse:
                variant.check_turn(config.conversation.first_turn(case))
            else:
                raise ValueError("its kind cannot take part in a conversation")
        except ValueError as error:
            known = ", ".join(case.variables())
            raise MarkschemeError(
                f"{row.where}: the variant `{name}` cannot be filled in for the case `{case.id}`: {error}. "
                f"The case has: {known}."
            ) from None
