"""What waits for a person, and the labels that people give: for a grader, for a whole answer, or for a pair."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
from pydantic import Field

from markscheme.core.errors import MarkschemeError, NeedsReason, Pending, nearest, not_found, suggest
from markscheme.core.jsontext import as_text
from markscheme.core.label import WITHDRAWN, Label, by_case, whole_answer_meaning
from markscheme.core.media import input_text
from markscheme.core.pairs import OUTCOMES, PairedAttempts
from markscheme.core.plan import Run
from markscheme.core.reasoning import split_reasoning
from markscheme.core.results import Value
from markscheme.core.secrets import redact
from markscheme.core.settings import DataFile, Invalid, Settings
from markscheme.core.templates import names_in
from markscheme.core.text import scrub
from markscheme.core.traces import InvalidTrace, as_trace, read_trace
from markscheme.core.values import WHOLE_ANSWER, Attempt, Graded, Judgment, Record, combined, word_for
from markscheme.graders import Grader, Scope, Subject
from markscheme.graders.asking import judged_text
from markscheme.graders.checks.base import MissingValue
from markscheme.graders.rubric import Rubric
from markscheme.graders.rubric_judge import JUDGE_NAMES
from markscheme.jobs.stored_results import load_scored
from markscheme.labels.labels_file import EvalLabels, as_word
from markscheme.spec.row import LABELS, Row, as_name
from markscheme.spec.rows import read_rows
from markscheme.spec.writing import changing_files
from markscheme.store.database import Database, now
from markscheme.store.labels import GraderVersion, RunGraders, labelled_positions, labels_of_cases, list_draws
from markscheme.store.records import read_records, record_of, records_of
from markscheme.store.runs import positions_in

# What running again is unlikely to fix.
_FOR_PEOPLE = (
    "needs_review",
    "judge_unsure",
    "unreadable_reply",
    "quote_not_in_evidence",
    "evidence_too_long",
    "too_many_claims",
)

# What every review shows, or what is the same for every answer.
_ALWAYS_SHOWN = JUDGE_NAMES | {"answer", "output", "input", "expected", "evidence"}


class ReviewItem(Value):
    """One question about one answer. In a blind sample, `variant` and the judge's view are None."""

    run: str
    variant: str | None
    case: str
    sample: int
    grader: str = Field(description="`whole answer` for a label that is for no grader.")
    question: str
    labels: list[str]
    input: str
    expected: str | None
    answer: str
    evidence: list[dict[str, str]]
    also_judged: dict[str, str] = Field({}, description="What else the judge is shown, such as `final_state`.")
    problem: str | None
    judge_reason: str | None
    dispute: str | None = Field(None, description="Where the reviewers are tied, each one's label and reason.")


class ReviewQueue(Value):
    waiting: int = Field(description="Cases that wait for a person; in a blind sample, labels still to give.")
    done: int = Field(0, description="In a blind sample, the labels given so far.")
    items: list[ReviewItem]


class _WholeAnswer(Grader):
    """Stands in for a grader where a person labels the answer as a whole."""

    def question(self, name: str) -> str:
        return "Is this a good answer?"

    def labels(self, name: str) -> list[str]:
        return ["pass", "fail"]

    def labelled(self, name: str, label: str) -> Judgment:
        return whole_answer_meaning(label)


@dataclass(frozen=True)
class ReviewQuestion:
    """What a person can be asked about one stored attempt."""

    run: Run
    record: Record
    graded: Graded
    name: str  # of the judgment, which for a rubric with several scores is `grader.score`
    version: GraderVersion | None  # None for the whole answer

    @property
    def grader(self) -> Grader:
        return self.version.grader if self.version else _WholeAnswer()

    @property
    def owner(self) -> str:
        return self.version.owner if self.version else self.name

    @property
    def machine(self) -> Judgment:
        return self.graded.counting(people=False)[self.name] if self.version else Judgment(self.name)

    @property
    def person(self) -> Judgment | None:
        """What people decided together. It is pending while they are tied."""
        reviews = self.graded.reviews(self.name)
        return combined(reviews) if reviews else None

    @property
    def disputed(self) -> bool:
        return self.person is not None and self.person.outcome == "pending"

    @property
    def decided(self) -> bool:
        return self.person is not None and self.person.outcome != "pending"

    def label(self, word: str, reviewer: str, reason: str = "") -> Label:
        """Not yet stored, and with no time. Raises MarkschemeError if the grader does not take this word."""
        grader = self.grader
        if word != WITHDRAWN:
            word = word_for(grader.labelled(self.name, word), grader.gives_scores(self.name))
        return Label.of(
            self.record.case,
            self.graded.attempt,
            grader=self.name if self.version else None,
            label=word,
            reviewer=_stored_text(reviewer),
            reason=_stored_text(reason),
            run=self.run.id,
            variant=self.run.variant,
            revision=self.version.revision if self.version else None,
            choices=grader.labels(self.name) if self.version else None,
        )

    def shown(self, blind: bool) -> Attempt:
        attempt = self.graded.attempt
        return _without_its_variant(attempt, keep_reasoning=self.grader.is_red_line) if blind else attempt

    def item(self, blind: bool = False) -> ReviewItem:
        case = self.record.case
        attempt = self.shown(blind)
        tie = self.person if self.disputed and not blind else None
        return ReviewItem(
            run=self.run.id,
            variant=None if blind else self.run.variant,
            case=case.id,
            sample=attempt.sample,
            grader=self.name,
            question=self.grader.question(self.name),
            labels=self.grader.labels(self.name),
            input=input_text(case.input),
            expected=None if case.expected is None else as_text(case.expected),
            answer=attempt.answer,
            evidence=attempt.evidence or [],
            also_judged=also_judged(self.grader, Subject(case, attempt)),
            problem=None if blind else "disputed" if tie else self.machine.problem,
            judge_reason=None if blind or self.machine.source != "model" else self.machine.reason,
            dispute=tie.reason if tie else None,
        )


def _without_its_variant(attempt: Attempt, keep_reasoning: bool) -> Attempt:
    """Only what the system did. Its prompts, or that it reasons aloud, would tell which variant it is."""
    answer = attempt.answer if keep_reasoning else split_reasoning(attempt.answer)[0]
    try:
        messages = read_trace(attempt.trace or [])
    except InvalidTrace:  # the prompts cannot be told from the rest
        messages = []
    roles = {"user", "assistant", "tool"}
    # In a conversation that we held, the user's messages are the case's or the simulated user's. Elsewhere the
    # first is the filled-in prompt, and in the calls of the user's own code any may be.
    if attempt.ended not in ("script", "done", "max_turns"):
        messages = list(dropwhile(lambda message: message.role != "assistant", messages))
        if attempt.trace_is_derived:
            roles.remove("user")
    kept = [replace(message, original=None) for message in messages if message.role in roles]
    return replace(attempt, answer=answer, trace=as_trace(kept) if attempt.trace is not None else None)


def also_judged(grader: Grader, subject: Subject) -> dict[str, str]:
    """What a judge is shown besides the input, the answer, `expected` and the evidence, by its expression."""
    expressions = [getattr(grader, "of", "answer")]
    if isinstance(grader, Rubric):
        template = grader.judge_prompt or grader.default_prompt(Scope("score", Path()))
        expressions += sorted(names_in(template))
    shown = {}
    for expression in expressions:
        if expression not in _ALWAYS_SHOWN:
            try:
                shown[expression] = judged_text(expression, subject)
            except (MissingValue, Pending) as missing:
                shown[expression] = str(missing)
    return shown


class Questions:
    def __init__(self, db: Database, run: Run) -> None:
        self.run = run
        self._graders = RunGraders(db, run)

    def of(self, record: Record, graded: Graded) -> list[ReviewQuestion]:
        """One for each judgment of a check or a judge."""
        return [
            ReviewQuestion(self.run, record, graded, name, self._graders.behind(record.case, judgment))
            for name, judgment in graded.counting(people=False).items()
        ]

    def whole(self, record: Record, graded: Graded) -> ReviewQuestion:
        return ReviewQuestion(self.run, record, graded, WHOLE_ANSWER, None)

    def find(self, record: Record, sample: int, name: str | None) -> ReviewQuestion:
        """With no `name`, about the whole answer."""
        graded = next((item for item in record.attempts if item.attempt.sample == sample), None)
        if graded is None or not graded.history:
            raise MarkschemeError(f"The run {self.run.id} has no graded sample {sample} of `{record.case.id}`.")
        if name is None or name == WHOLE_ANSWER:
            return self.whole(record, graded)
        judged = graded.counting(people=False)
        if name not in judged:
            raise not_found(f"grader of `{record.case.id}` called", name, judged)
        return ReviewQuestion(self.run, record, graded, name, self._graders.behind(record.case, judged[name]))


def find_question(db: Database, run: Run, case: str, sample: int, grader: str | None) -> ReviewQuestion:
    return Questions(db, run).find(record_of(db, run, case), sample, grader)


def queue_of(db: Database, runs: Sequence[Run], limit: int, skip: int = 0) -> ReviewQueue:
    """What the judges could not decide, and what reviewers dispute."""
    waiting = []
    for run in runs:
        table = load_scored(db, run).table
        flags = [np.zeros(len(table), bool), *(table.problems[name] for name in _FOR_PEOPLE if name in table.problems)]
        waiting.append(table.positions[np.any(flags, axis=0)].tolist())
    items = (item for run, positions in zip(runs, waiting, strict=True) for item in _waiting(db, run, positions))
    return ReviewQueue(waiting=sum(map(len, waiting)), items=list(islice(items, skip, skip + limit)))


def _waiting(db: Database, run: Run, positions: list[int]) -> Iterator[ReviewItem]:
    questions = Questions(db, run)
    for record in read_records(db, run, positions, brief=True):
        for graded in record.attempts:
            for question in (*questions.of(record, graded), questions.whole(record, graded)):
                counting = question.person or question.machine
                if counting.outcome == "pending" and counting.problem in _FOR_PEOPLE:
                    yield question.item()


def unread_answers(db: Database, run: Run, limit: int, skip: int = 0) -> ReviewQueue:
    """For reading a run from start to end: the cases whose first answer has no label as a whole, or no reason why
    it failed."""
    questions = Questions(db, run)
    positions = positions_in(db, run)
    labelled = sorted(set(labelled_positions(db, run)).intersection(positions))
    read = {record.position for record in read_records(db, run, labelled, brief=True) if _is_read(questions, record)}
    unread = [position for position in positions if position not in read]
    records = (record for record in read_records(db, run, unread[skip:], brief=True) if _is_graded(record))
    items = [questions.whole(record, record.attempts[0]).item() for record in islice(records, limit)]
    return ReviewQueue(waiting=len(unread) if items or skip else 0, done=len(read), items=items)


def _is_graded(record: Record) -> bool:
    return bool(record.attempts and record.attempts[0].history)


def _is_read(questions: Questions, record: Record) -> bool:
    person = questions.whole(record, record.attempts[0]).person if _is_graded(record) else None
    return person is not None and (person.outcome == "pass" or (person.outcome == "fail" and bool(person.reason)))


def label_answer(labels: EvalLabels, question: ReviewQuestion, word: str, reviewer: str, reason: str) -> Judgment:
    """Returns this person's own judgment. Given with a reason while the reviewers are tied, it is an overrule."""
    label = question.label(word, reviewer, reason)
    if word == WITHDRAWN:
        if not any(review.reviewer == label.reviewer for review in question.graded.reviews(question.name)):
            raise MarkschemeError(f"`{label.reviewer}` has no label on this answer to withdraw. Check --reviewer.")
        meaning = Judgment(question.name, WITHDRAWN)
    else:
        meaning = question.grader.labelled(question.name, word)
        machine = question.machine
        overrules = machine.score is not None and (machine.score, machine.outcome) != (meaning.score, meaning.outcome)
        if overrules and not label.reason and not question.person and not _is_blind(labels.db, question):
            raise NeedsReason("This overrules the judge's verdict, so it needs a reason.")
        label = label.model_copy(update={"overrule": question.disputed and bool(label.reason)})
    (label,) = _add(labels, question.run, [label])
    return label.as_judgment(meaning, label.revision or "", question.grader.gives_scores(question.name))


def _is_blind(db: Database, question: ReviewQuestion) -> bool:
    """Asking for a reason would tell someone who labels blind what the judge said."""
    draws = list_draws(db, question.run.eval)
    return any(question.run.id in draw.runs and question.record.case.id in draw.cases for draw in draws)


def paired_attempts(db: Database, baseline: Run, candidate: Run, case: str, sample: int) -> PairedAttempts:
    old = find_question(db, baseline, case, sample, None)
    new = find_question(db, candidate, case, sample, None)
    attempts = PairedAttempts(new.record.case, old.graded.attempt, new.graded.attempt)
    if attempts.problem or attempts.outcome_without_judge:
        raise MarkschemeError(f"There is nothing to choose in `{case}`: an answer is missing, or the two are the same.")
    return attempts


def label_pair(
    labels: EvalLabels, candidate: Run, attempts: PairedAttempts, grader: str, word: str, reviewer: str, reason: str
) -> Judgment:
    """`word` is for the candidate."""
    if grader not in candidate.plan.preferences:
        raise not_found("`prefer` grader", grader, candidate.plan.preferences)
    if word not in (*OUTCOMES, WITHDRAWN):
        raise MarkschemeError(f"Label a pair win, tie or loss, for the answer of `{candidate.variant}`.")
    other_answer, answer = attempts.answers
    label = Label(
        case=attempts.case.id,
        grader=grader,
        label=word,
        reviewer=_stored_text(reviewer),
        reason=_stored_text(reason),
        variant=candidate.variant,
        sample=attempts.candidate.sample,
        revision=candidate.plan.graders[grader],
        answer=answer,
        other_answer=other_answer,
        input=attempts.case.input,
    )
    (label,) = _add(labels, candidate, [label])
    return label.as_judgment(Judgment(grader, word), candidate.plan.graders[grader])


def enter_sheet(
    labels: EvalLabels, runs: Sequence[Run], path: str | os.PathLike[str], encoding: str, reviewer: str
) -> int:
    """All of its rows or none. Returns how many were new."""
    if labels.file and labels.file.resolve() == Path(path).resolve():
        name = labels.file.name
        raise MarkschemeError(f"{name} is the eval's own labels file. Its labels count without being entered.")
    rows = read_sheet(labels.db, runs, path, encoding, reviewer)
    return len(_add(labels, runs[0], [label for question, label in rows if not _was_given(question, label)]))


def _was_given(question: ReviewQuestion, label: Label) -> bool:
    scale = question.grader.gives_scores(question.name)
    own = [review for review in question.graded.reviews(question.name) if review.reviewer == label.reviewer]
    if not own:
        return label.label == WITHDRAWN
    return word_for(own[0], scale) == label.label and label.reason in ("", own[0].reason)


def _add(labels: EvalLabels, run: Run, given: Sequence[Label]) -> list[Label]:
    """Dates them after every label of their case, even one from a machine whose clock is ahead."""
    if not all(label.reviewer for label in given):
        raise MarkschemeError("A label needs the reviewer's name.")
    earlier = by_case(labels_of_cases(labels.db, run, {label.case for label in given}))
    today = now()
    dated = []
    for label in given:
        latest = max((other.at or "" for other in earlier.get(label.case, [])), default="")
        at = today
        if at <= latest:
            at = (datetime.fromisoformat(latest) + timedelta(microseconds=1)).isoformat(timespec="microseconds")
        dated.append(label.model_copy(update={"at": at}))
    with changing_files() as changes:
        return labels.add(dated, run.eval, changes)


def _stored_text(text: str) -> str:
    return redact(scrub(text.strip()))


class _SheetRow(Settings):
    case: str
    grader: str | None = None
    label: str
    variant: str | None = None
    sample: int = Field(1, ge=1)
    reason: str = ""
    reviewer: str = ""


def read_sheet(
    db: Database, runs: Sequence[Run], path: str | os.PathLike[str], encoding: str, reviewer: str = ""
) -> list[tuple[ReviewQuestion, Label]]:
    """A file whose rows name answers by case and variant. `reviewer` gave the labels that name nobody."""
    variants = list(dict.fromkeys(run.variant for run in runs))
    by_run: dict[str, dict[str, list[tuple[_SheetRow, Row]]]] = {run.id: {} for run in runs}
    for given, row in _sheet_rows(path, encoding):
        matching = [run for run in runs if given.variant in (None, run.variant, run.id)]
        if given.variant is None and len(variants) > 1:
            raise row.error(Invalid((), f"the label has no `variant`. {suggest('', variants)}"))
        if not matching:
            hint = suggest(given.variant or "", variants)
            raise row.error(Invalid(("variant",), f"none of these runs is of `{given.variant}`. {hint}"))
        for run in matching:
            by_run[run.id].setdefault(given.case, []).append((given, row))
    found = [item for run in runs for item in _matched(db, run, by_run[run.id], reviewer)]
    if not found:
        raise MarkschemeError(f"{os.fspath(path)} has no labels.")
    return found


def _sheet_rows(path: str | os.PathLike[str], encoding: str) -> Iterator[tuple[_SheetRow, Row]]:
    for row in read_rows(Path.cwd(), DataFile(file=os.fspath(path), encoding=encoding), LABELS):
        given = {key: value for key, value in row.data.items() if key in LABELS.keys and value not in (None, "")}
        if "label" in row.data and "label" not in given:
            continue  # a sheet that is still being filled in
        try:
            for key in row.data.keys() - LABELS.keys if "grader" not in row.data else ():
                if nearest(key, ["grader"]):  # or its labels would be taken for labels of whole answers
                    raise Invalid((key,), "this key is not read. Did you mean `grader`?")
            given |= {key: as_name(given[key], key) for key in ("case", "grader", "variant") if key in given}
            if "label" in given:
                given["label"] = as_word(given["label"])
            yield _SheetRow.read(given), row
        except Invalid as invalid:
            raise row.error(invalid) from None


def _matched(
    db: Database, run: Run, rows_of: dict[str, list[tuple[_SheetRow, Row]]], reviewer: str
) -> Iterator[tuple[ReviewQuestion, Label]]:
    questions = Questions(db, run)
    records = {record.case.id: record for record in records_of(db, run, list(rows_of))}
    for case, rows in rows_of.items():
        seen: dict[object, tuple[str, str]] = {}
        for given, row in rows:
            try:
                question = questions.find(records.get(case) or record_of(db, run, case), given.sample, given.grader)
                label = question.label(given.label, given.reviewer.strip() or reviewer, given.reason)
            except MarkschemeError as error:
                raise MarkschemeError(f"{row.where}: {error}") from None
            key = label.grader, label.sample, label.reviewer
            if key not in seen:
                seen[key] = label.label, row.where
                yield question, label
            elif seen[key][0] != label.label:
                advice = "Keep one, or name the `reviewer` of each."
                raise MarkschemeError(f"{row.where}: this label contradicts the one at {seen[key][1]}. {advice}")
