"""A file of people's labels, matched with the stored answers that they are about."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from markscheme.api.judges.questions import Question, Questions
from markscheme.core.errors import MarkschemeError, suggest
from markscheme.core.plan import Run
from markscheme.core.settings import DataFile, Invalid, Settings
from markscheme.core.text import scrub
from markscheme.core.values import Judgment, review_subject
from markscheme.spec.labels import as_label, review_detail
from markscheme.spec.row import LABELS, Row, as_name
from markscheme.spec.rows import JSONL, read_rows
from markscheme.store.database import Database
from markscheme.store.records import record_of, records_of


class _LabelRow(Settings):
    case: str
    grader: str
    label: str
    variant: str | None = None
    sample: int = Field(1, ge=1)
    reason: str = ""
    reviewer: str = ""


@dataclass(frozen=True)
class Label:
    question: Question
    judgment: Judgment
    reason: str = ""
    reviewer: str = ""

    def review(self, at: str | None, overrule: bool = False, in_file: bool = False) -> Judgment:
        """As it is stored."""
        question, revision = self.question, self.question.machine.revision
        return dataclasses.replace(
            self.judgment,
            reason=scrub(self.reason.strip()),
            source="human",
            revision=revision,
            reviewer=scrub(self.reviewer.strip()),
            subject=review_subject(question.record.case, question.graded.attempt, question.name, revision),
            detail=review_detail(at, question.grader.gives_scores(question.name), overrule, in_file),
        )


def holds_answers(path: Path, encoding: str, by_hand: bool) -> bool:
    """Whether it has the form of an eval's labels file. One written `by_hand` need not name graders' revisions."""
    rows = read_rows(path.parent, DataFile(file=path.name, encoding=encoding), LABELS)
    first = next(rows, None) if path.suffix.lower() in JSONL else None
    return first is not None and "answer" in first.data and (by_hand or "revision" in first.data)


def read_labels(
    db: Database, runs: Sequence[Run], path: str | os.PathLike[str], encoding: str, reviewer: str = ""
) -> list[Label]:
    """`reviewer` gave the labels that name nobody."""
    by_run: dict[str, dict[str, list[tuple[_LabelRow, Row]]]] = {run.id: {} for run in runs}
    for label, row in _rows(path, encoding):
        matching = [run for run in runs if label.variant in (None, run.variant, run.id)]
        variants = list(dict.fromkeys(run.variant for run in runs))
        if label.variant is None and len(variants) > 1:
            raise row.error(Invalid((), f"the label has no `variant`. {suggest('', variants)}"))
        if not matching:
            hint = suggest(label.variant or "", variants)
            raise row.error(Invalid(("variant",), f"none of these runs is of `{label.variant}`. {hint}"))
        for run in matching:
            by_run[run.id].setdefault(label.case, []).append((label, row))
    labels = [label for run in runs for label in _matched(db, run, by_run[run.id], reviewer)]
    if not labels:
        raise MarkschemeError(f"{os.fspath(path)} has no labels.")
    return labels


def _rows(path: str | os.PathLike[str], encoding: str) -> Iterator[tuple[_LabelRow, Row]]:
    for row in read_rows(Path.cwd(), DataFile(file=os.fspath(path), encoding=encoding), LABELS):
        given = {key: value for key, value in row.data.items() if key in LABELS.keys and value not in (None, "")}
        if "label" in row.data and "label" not in given:
            continue  # a sheet that is still being filled in
        try:
            names = {key: as_name(given[key], key) for key in ("case", "grader", "variant") if key in given}
            yield _LabelRow.read(given | names | ({"label": as_label(given["label"])} if "label" in given else {})), row
        except Invalid as invalid:
            raise row.error(invalid) from None


def _matched(db: Database, run: Run, by_case: dict[str, list[tuple[_LabelRow, Row]]], reviewer: str) -> Iterator[Label]:
    questions = Questions(db, run)
    found = {record.case.id: record for record in records_of(db, run, list(by_case), brief=False)}
    for case, rows in by_case.items():
        seen: dict[tuple[str, int, str], tuple[Judgment, str]] = {}
        for label, row in rows:
            try:
                question = questions.find(found.get(case) or record_of(db, run, case), label.sample, label.grader)
                judgment = question.grader.labelled(label.grader, label.label)
            except MarkschemeError as error:
                raise MarkschemeError(f"{row.where}: {error}") from None
            name = label.reviewer.strip() or reviewer.strip()
            if (key := (label.grader, label.sample, name)) not in seen:
                seen[key] = judgment, row.where
                yield Label(question, judgment, label.reason, name)
            elif seen[key][0] != judgment:
                advice = "Keep one, or name the `reviewer` of each."
                raise MarkschemeError(f"{row.where}: this label contradicts the one at {seen[key][1]}. {advice}")
