"""`align`: propose a clearer rule from people's labels, and measure it on labels that the proposal did not see."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from markscheme.analysis.alignment import FEWEST_CASES, Alignment, JudgeChange, is_held_out, judge_change, unit_of
from markscheme.api.blocking import blocking
from markscheme.api.comparisons.run import checked
from markscheme.api.judges.calibrate import named_model
from markscheme.api.judges.kept_labels import known_labels
from markscheme.api.judges.labelled_answers import LabelledAnswer, from_rows, judge_answers
from markscheme.api.judges.rewording import Rule, error_in, propose
from markscheme.api.project import ProjectLike, Workspace, open_project
from markscheme.core.errors import MarkschemeError, NotFound, Pending, Stop, not_found
from markscheme.core.jsontext import digest
from markscheme.core.settings import Invalid
from markscheme.core.text import counted, listed
from markscheme.core.values import Judgment
from markscheme.execution.engine import Engine, Options, RunContext
from markscheme.execution.progress import OnProgress
from markscheme.graders import NamedGrader, make_grader
from markscheme.models.model import Model
from markscheme.spec.config import Config
from markscheme.spec.edit import file_version, require_yaml, save_grader
from markscheme.spec.includes import with_files
from markscheme.spec.suite import load_suite
from markscheme.store.align_tries import AlignTry, list_tries, save_try


async def align_async(
    grader: str,
    *,
    model: str | Mapping[str, Any] | None = None,
    again: bool = False,
    apply: bool = False,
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
    version, config = file_version(workspace.path) if apply else "", workspace.config()
    rule = _rule(config, grader)
    assert rule.named.judge, "Rule refuses a grader with no judge"
    writer = rule.named.judge if model is None else named_model(config, model, "--model")
    if writer.provider == "local":
        raise MarkschemeError(f"`{writer.model}` cannot write a proposal. Name a language model: --model MODEL")
    aligner = _Aligner(workspace, config, rule, _labelled(workspace, config, rule.name))
    options = checked(Options(concurrency, progress=progress))
    async with Engine(workspace.store, workspace.root, options, [rule.named.judge, writer]) as engine:
        try:
            result = await aligner.run(context := RunContext(engine, "align"), writer, again)
        except Stop as stop:
            raise MarkschemeError(str(stop)) from None
    if applied := apply and result.recommended:
        after = result.after or {}
        changes = {key: after.get(key) for key in (*result.before, *after) if after.get(key) != result.before.get(key)}
        save_grader(workspace.path, version, rule.named.scope.name, changes)
    return result.model_copy(update={"applied": applied, "notes": context.notes})


align = blocking(align_async)


def _rule(config: Config, name: str) -> Rule:
    owners = {judgment: named for named in config.graders.values() for judgment in named.measures}
    if name not in owners and name in config.graders:
        raise MarkschemeError(f"`{name}` has several scores. Name one: {listed(list(config.graders[name].measures))}.")
    if name not in owners:
        raise NotFound(f"{not_found('grader', name, owners)} A case's own criteria cannot be aligned.")
    return Rule(name, owners[name], config.document.value["graders"][owners[name].scope.name])


def _labelled(workspace: Workspace, config: Config, name: str) -> list[LabelledAnswer]:
    """In an order that depends on nothing else, so that the same labels make the same request."""
    found, _ = from_rows(load_suite(config), known_labels(workspace))
    answers = [answer for answer, _ in found if answer.name == name and answer.shared and not answer.disputed]
    if (units := len({unit_of(answer.subject.case) for answer in answers})) < FEWEST_CASES:
        raise MarkschemeError(
            f"`{name}` has labels on {counted(units, 'case')}, counting a group as one, and `align` needs at least "
            f"{FEWEST_CASES}. Label {FEWEST_CASES - units} more: `markscheme review --draw N --grader {name}`. "
            "It takes about 300 labels to show a gain in accuracy from 0.8 to 0.9."
        )
    if len({answer.people.score for answer in answers}) == 1:
        raise MarkschemeError(f"All labels of `{name}` are the same. Label both good and bad answers.")
    return sorted(answers, key=lambda answer: answer.people.subject or "")


class _Aligner:
    def __init__(self, workspace: Workspace, config: Config, rule: Rule, answers: Sequence[LabelledAnswer]) -> None:
        self._db, self._config, self._rule = workspace.store, config, rule
        self._held_out = [answer for answer in answers if is_held_out(unit_of(answer.subject.case))]
        self._learning = [answer for answer in answers if not is_held_out(unit_of(answer.subject.case))]

    async def run(self, context: RunContext, writer: Model, again: bool) -> Alignment:
        rule, learning = self._rule, self._learning
        result = Alignment(
            grader=rule.name, summary="", before=rule.written, learned_from=len(learning), held_out=len(self._held_out)
        )
        if older := sum(answer.older_wording for answer in (*learning, *self._held_out)):
            context.note(f"Given under an older wording of the rule: {counted(older, 'label')}.")
        judgments = await self._judged(context, "Judging", learning, rule.named)
        shown = [(a, j) for a, j in zip(learning, judgments, strict=True) if j and a.compared_with(j)]
        if not any(map(error_in, shown)):
            summary = f"No proposal: the judge agrees with the {counted(len(shown), 'label')} that a proposal may see."
            return result.model_copy(update={"summary": summary})

        tries = list_tries(self._db, self._config.name, rule.name)
        draw = max((tried.draw + again for tried in tries), default=0)
        try:
            proposal = await propose(context, writer, rule, shown, draw)
        except Pending as pending:
            raise MarkschemeError(f"{writer.model} gave no proposal. {pending} To ask another: --model MODEL") from None
        result = result.model_copy(update={"reason": proposal.reason})
        if not (changes := rule.changes(proposal)):
            self._count_try(tries, AlignTry(draw=draw, measured=None))
            return result.model_copy(update={"summary": "No proposal: the model would keep the rule as it is."})

        after = {key: value for key, value in (rule.written | changes).items() if value is not None}
        candidate = self._candidate(after)
        number = self._count_try(tries, AlignTry(draw=draw, measured=self._measurement(candidate)))
        change = await self._measure(context, candidate, number)
        found = {"after": after, "change": change, "tries": number}
        return result.model_copy(update=found | {"summary": change.summary, "recommended": change.recommended})

    def _candidate(self, settings: dict[str, Any]) -> NamedGrader:
        scope = dataclasses.replace(self._rule.named.scope, prepared={})
        try:
            candidate = make_grader(with_files(settings, self._config.root), scope)
        except Invalid as invalid:
            raise MarkschemeError(f"The proposal cannot be used: {invalid} To ask for another: --again") from None
        name = self._rule.name
        if candidate.grader.labels(name) != self._rule.named.grader.labels(name):
            raise MarkschemeError("The proposal cannot be used: it changes the scale. To ask for another: --again")
        return candidate

    def _measurement(self, candidate: NamedGrader) -> str:
        """The same proposal on more labels is another try, or one could add labels until chance favoured it."""
        old = self._rule.named
        labels = [(answer.people.subject, answer.people.score) for answer in self._held_out]
        return digest([old.revision, candidate.revision, old.judge and old.judge.identity(), self._config.task, labels])

    def _count_try(self, earlier: list[AlignTry], tried: AlignTry) -> int:
        """Its number. A measurement that is shown again keeps the number that it had."""
        if tried not in earlier:
            save_try(self._db, self._config.name, self._rule.name, tried)
        measured = list(dict.fromkeys(item.measured for item in (*earlier, tried) if item.measured))
        return measured.index(tried.measured) + 1 if tried.measured else 0

    async def _measure(self, context: RunContext, candidate: NamedGrader, number: int) -> JudgeChange:
        answers = self._held_out
        old = await self._judged(context, "Measuring the old judge", answers, self._rule.named)
        new = await judge_answers(context, "Measuring the new judge", [(answer, candidate) for answer in answers])
        judged = [
            (unit_of(answer.subject.case), answer.compared_with(before), answer.compared_with(after))
            for answer, before, after in zip(answers, old, new, strict=True)
        ]
        change = judge_change(judged, answers[0].scale, number)
        if left_out := len(answers) - change.labels:
            context.note(f"Left out: {counted(left_out, 'held-out label')} that the old judge did not score.")
        if change.unscored:
            context.note(f"Counted as wrong: {counted(change.unscored, 'answer')} that the new judge did not score.")
        return change

    async def _judged(
        self, context: RunContext, stage: str, answers: Sequence[LabelledAnswer], named: NamedGrader
    ) -> list[Judgment | None]:
        judgments = await judge_answers(context, stage, [(answer, named) for answer in answers])
        if not any(judgment and judgment.score is not None for judgment in judgments):
            cause = next((judgment.reason for judgment in judgments if judgment), "Label more cases.")
            raise MarkschemeError(f"The judge scored none of {counted(len(answers), 'labelled answer')}. {cause}")
        return judgments
