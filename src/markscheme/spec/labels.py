"""The eval's labels file: a line for each label that a person gave, with the answer that it is about.

No meaning depends on the order of the lines, since a merge may put them in any order.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from markscheme.core.errors import MarkschemeError
from markscheme.core.pairs import OUTCOMES, Pair, PairJudgment
from markscheme.core.reviews import label_of
from markscheme.core.settings import DataFile, Invalid, Settings
from markscheme.core.text import scrub
from markscheme.core.values import Attempt, Case, Judgment, review_subject
from markscheme.graders import Grader, NamedGrader, Subject
from markscheme.spec.row import LABELS, as_name
from markscheme.spec.rows import JSONL, read_rows
from markscheme.spec.suite import Suite
from markscheme.spec.yaml_file import Document

# A row has a key of its own for the first of these, and no judge sees the rest.
_NOT_UNDER_ATTEMPT = {"answer", "sample", "evidence", "trace", "latency_ms", "tokens", "cost", "call"}


def _in_utc(stamp: str) -> str:
    """Times are compared as text, so all are written alike."""
    try:
        moment = datetime.fromisoformat(stamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError):
        raise ValueError("it should be a time, such as 2026-03-01T09:30:00Z") from None


class LabelRow(Settings):
    model_config = ConfigDict(extra="ignore")  # a colleague's newer version may write more

    case: str
    grader: str
    label: str
    reviewer: str = ""
    reason: str = ""
    overrule: bool = False
    at: Annotated[str, AfterValidator(_in_utc)] | None = None
    variant: str = ""
    sample: int = Field(1, ge=1)
    revision: str | None = None  # of the grader; None stands for today's
    choices: list[str] | None = None  # the labels that the reviewer chose from
    answer: str
    evidence: list[dict[str, str]] | None = None
    other_answer: str | None = None  # for a `prefer` grader: `label` says how `answer` did against this one
    trace: Any = None
    attempt: dict[str, Any] = Field({})  # whatever else a judge may see of the attempt
    input: Any = None  # None stands for today's case, with its `expected` and fields
    expected: Any = None
    fields: dict[str, Any] = Field({})
    where: str = Field("", exclude=True)

    @classmethod
    def of(cls, review: Judgment, subject: Subject, variant: str, grader: Grader) -> "LabelRow":
        case, attempt = subject.case, subject.attempt
        rest = (field for field in dataclasses.fields(attempt) if field.name not in _NOT_UNDER_ATTEMPT)
        return cls(
            case=case.id,
            grader=review.grader,
            label=label_of(review, grader.gives_scores(review.grader)),
            reviewer=review.reviewer or "",
            reason=review.reason,
            overrule=review.detail.get("role") == "overrule",
            at=review.detail.get("at"),
            variant=variant,
            sample=attempt.sample,
            revision=review.revision,
            choices=grader.labels(review.grader),
            answer=attempt.answer,
            evidence=attempt.evidence,
            trace=attempt.trace,
            attempt={field.name: value for field in rest if (value := getattr(attempt, field.name)) != field.default},
            input=case.input,
            expected=case.expected,
            fields=dict(case.fields),
        )

    def subject(self, today: Case) -> Subject:
        """What the reviewer looked at. `today` is the case of this id, which may have been edited since."""
        held = {"input": self.input, "expected": self.expected, "fields": self.fields}
        try:
            base = _attempts().validate_python(self.attempt | {"answer": ""}) if self.attempt else Attempt("")
        except ValidationError:
            raise MarkschemeError(f"{self.where}: `attempt` cannot be read. Remove that key.") from None
        return Subject(
            today if self.input is None else dataclasses.replace(today, **held),
            dataclasses.replace(base, answer=self.answer, sample=self.sample, evidence=self.evidence, trace=self.trace),
        )

    def review(self, subject: Subject, name: str, grader: Grader, revision: str) -> Judgment:
        """The label as a judgment called `name`, of the grader at this revision."""
        try:
            judgment = grader.labelled(name, self.label)
        except MarkschemeError as error:
            raise MarkschemeError(f"{self.where}: {error}") from None
        return dataclasses.replace(
            judgment,
            reason=scrub(self.reason),
            source="human",
            revision=revision,
            reviewer=scrub(self.reviewer.strip()),
            subject=review_subject(subject.case, subject.attempt, name, revision),
            detail=review_detail(self.at, grader.gives_scores(name), self.overrule, in_file=True),
        )

    @property
    def pair(self) -> Pair:
        return Pair(self.input, *sorted((self.answer, self.other_answer or "")))

    def pair_judgment(self, eval: str, revision: str, in_file: bool) -> PairJudgment:
        """`revision` is today's, for a row that names none."""
        subject, winner = self.pair.subject(self.revision or revision), self.pair.winner(self.label, self.answer)
        detail = {"eval": eval, "in_file": in_file, "row": self.written()}
        author = scrub(self.reviewer.strip())
        return PairJudgment(subject, winner, self.reason, source="human", author=author, detail=detail)


@cache
def _attempts() -> TypeAdapter[Attempt]:
    return TypeAdapter(Attempt)


def review_detail(at: str | None, scale: bool, overrule: bool = False, in_file: bool = False) -> dict[str, Any]:
    flags = {"scale": scale, "in_file": in_file}
    return {"at": at, "role": "overrule" if overrule else "label"} | {key: True for key in flags if flags[key]}


def as_label(value: Any) -> str:
    return (str(value) if isinstance(value, bool) else as_name(value, "label")).lower()


def labels_path(eval_file: Path, document: Document) -> Path | None:
    """Read apart from the rest, so that people can review while another part of the eval file is being fixed."""
    name = document.value.get("labels") if isinstance(document.value, dict) else None
    if name is None:
        return None
    if not isinstance(name, str) or not name.isprintable() or Path(name).suffix.lower() not in JSONL:
        advice = "To enter labels from another kind of file, use `markscheme review --labels FILE`."
        raise document.error(Invalid(("labels",), f"it should name a .jsonl file, such as labels.jsonl. {advice}"))
    return eval_file.parent / name


def read_label_rows(path: Path | None, encoding: str = "utf-8", pairs: bool = False) -> list[LabelRow]:
    """The labels of single answers, or else of pairs, oldest first. The file need not exist yet."""
    if path is None or not path.exists():
        return []
    rows = []
    for row in read_rows(path.parent, DataFile(file=path.name, encoding=encoding), LABELS):
        given = {key: value for key, value in row.data.items() if value is not None}
        try:
            if "answer" not in given and "label" in given:
                advice = "Move such rows to another file, and enter it with `markscheme review --labels FILE`."
                raise Invalid((), f"the row does not hold the `answer` that was labelled. {advice}")
            names = {key: as_name(given[key], key) for key in ("case", "grader") if key in given}
            label = {"label": as_label(given["label"])} if "label" in given else {}
            read = LabelRow.read(given | names | label | {"where": row.where})
            if read.other_answer is not None and (read.label not in OUTCOMES or read.input is None):
                raise Invalid((), "a row with `other_answer` needs its `input`, and the label win, tie or loss.")
            rows += [read] if (read.other_answer is not None) == pairs else []
        except Invalid as invalid:
            raise row.error(invalid) from None
    return sorted(rows, key=lambda row: (row.at or "", row.variant, row.sample, row.label, row.overrule, row.reason))


def by_case(rows: Sequence[LabelRow]) -> dict[str, list[LabelRow]]:
    grouped: dict[str, list[LabelRow]] = {}
    for row in rows:
        grouped.setdefault(row.case, []).append(row)
    return grouped


@dataclasses.dataclass(frozen=True)
class MatchedRow:
    """A row with the grader that asks its question today."""

    row: LabelRow
    subject: Subject
    name: str  # of the judgment
    grader: NamedGrader

    @property
    def older_wording(self) -> bool:
        return self.row.revision not in (None, self.grader.revision)

    def review(self) -> Judgment:
        return self.row.review(self.subject, self.name, self.grader.grader, self.grader.revision)


def match_rows(suite: Suite, rows: Sequence[LabelRow]) -> Iterator[MatchedRow]:
    """Leaves out a row whose grader is gone, or now offers other labels to choose from."""
    waiting = by_case(rows)
    for case in suite.cases() if rows else ():
        if own := waiting.pop(case.id, None):
            yield from _match(case, suite.graders_for(case), own)
    for id, own in waiting.items():  # a removed case's labels still measure the judge, if the rows hold its input
        held = [row for row in own if row.input is not None]
        yield from _match(Case(id, None), list(suite.config.graders.values()), held)


def _match(case: Case, graders: list[NamedGrader], rows: list[LabelRow]) -> Iterator[MatchedRow]:
    by_name = {name: grader for grader in graders for name in grader.measures}
    # A case's own criteria are numbered, so adding one can give its name to another.
    by_revision = {grader.revision: name for name, grader in by_name.items() if len(grader.measures) == 1}
    for row in rows:
        name = row.grader
        if name not in by_name or by_name[name].revision != row.revision:
            name = by_revision.get(row.revision or "", name)
        if (grader := by_name.get(name)) and row.choices in (None, grader.grader.labels(name)):
            yield MatchedRow(row, row.subject(case), name, grader)
