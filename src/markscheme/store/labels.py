"""People's labels, the random samples drawn for them to label, and what `align` and `discover` made of them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import sqlalchemy as sa

from markscheme.core.errors import MarkschemeError
from markscheme.core.jsontext import dumps
from markscheme.core.label import Label, by_case, current_labels, whole_answer_meaning
from markscheme.core.plan import Run
from markscheme.core.settings import Settings
from markscheme.core.text import scrub
from markscheme.core.values import WHOLE_ANSWER, Attempt, Case, Graded, Judgment, Record, word_for
from markscheme.graders import Grader, read_grader
from markscheme.store.database import Database, now
from markscheme.store.revisions import bodies, pages
from markscheme.store.schema import align_tries, attempts, cache, draws, label_files, labels, suite_cases

PROBES = " (blame)"  # added to the eval's name for the runs that `blame` makes, which share the eval's labels
_COUNTS = labels.c.place != "removed"


@dataclass(frozen=True)
class GraderVersion:
    """A grader under one wording: today's, or the one that a stored run had."""

    owner: str  # the grader's name; a rubric with several scores gives judgments called `owner.score`
    revision: str
    definition: dict[str, Any]
    shared: bool  # it is the eval's, and not one case's own

    @cached_property
    def grader(self) -> Grader:
        return _grader(dumps(self.definition))

    def judgment(self, label: Label, name: str) -> Judgment:
        """Raises MarkschemeError if the label is not one that this grader takes."""
        meaning = self.grader.labelled(name, label.label)
        return label.as_judgment(meaning, self.revision, self.grader.gives_scores(name))


@lru_cache(4096)
def _grader(definition: str) -> Grader:
    """A check is not rebuilt: nobody can overrule one, and its code may be gone."""
    data = json.loads(definition)
    return Grader() if "check" in data or isinstance(data.get("by"), dict) else read_grader(data)


class RunGraders:
    """The graders of a stored run, as they were then."""

    def __init__(self, db: Database, run: Run) -> None:
        stored = bodies(db, run.plan.graders.values())
        self._shared = {
            name: GraderVersion(name, revision, stored[revision], shared=True)
            for name, revision in run.plan.graders.items()
        }

    def behind(self, case: Case, judgment: Judgment) -> GraderVersion:
        name = judgment.grader
        owners = [owner for owner in (*self._shared, *case.graders) if name == owner or name.startswith(f"{owner}.")]
        owner = max(owners, key=len)
        if owner in case.graders:
            return GraderVersion(owner, judgment.revision, case.graders[owner], shared=False)
        return self._shared[owner]


class RunLabels:
    """Finds the labels of a run's answers."""

    def __init__(self, db: Database, run: Run) -> None:
        self._db = db
        self._run = run
        self._has_any = db.scalar(sa.select(labels.c.id).where(_of_eval(run), _COUNTS).limit(1)) is not None

    @cached_property
    def _graders(self) -> RunGraders:
        return RunGraders(self._db, self._run)

    def add_to(self, records: Sequence[Record]) -> None:
        """Appends to each attempt's history the labels that count for it."""
        if not self._has_any:
            return
        found = by_case(labels_of_cases(self._db, self._run, [record.case.id for record in records]))
        for record in records:
            for graded in record.attempts if record.case.id in found else ():
                about = [label for label in found[record.case.id] if label.is_about(record.case, graded.attempt)]
                if about and graded.history:
                    graded.history.extend(self._judgments(record.case, graded, about))

    def _judgments(self, case: Case, graded: Graded, about: list[Label]) -> list[Judgment]:
        judged = graded.counting(people=False)
        revisions = {name: judgment.revision for name, judgment in judged.items()}
        by_name: dict[str, list[Label]] = {}
        for label in about:
            name = label.name_among(revisions)
            if label.grader is None or (name in judged and label.revision in (None, revisions[name])):
                by_name.setdefault(name, []).append(label)
        judgments = []
        for name, own in by_name.items():
            for label in current_labels(own):
                with suppress(MarkschemeError):  # it names no revision, and this run's grader has other labels
                    if label.grader is None:
                        judgments.append(label.as_judgment(whole_answer_meaning(label.label)))
                    else:
                        judgments.append(self._graders.behind(case, judged[name]).judgment(label, name))
        return judgments


def labels_state(db: Database, run: Run) -> str:
    """Changes whenever a label of the run's eval is added, edited or withdrawn, of a pair too."""
    # The counts still change where another machine's clock is ahead.
    query = sa.select(labels.c.place, sa.func.count(), sa.func.max(labels.c.changed_at)).where(_of_eval(run))
    return dumps(sorted(map(list, db.rows(query.group_by(labels.c.place)))))


def labelled_positions(db: Database, run: Run) -> list[int]:
    """The cases in which an answer has the text of a labelled one. No other has a label that counts."""
    in_suite = sa.and_(suite_cases.c.suite == run.suite, suite_cases.c.case_id == labels.c.case_id)
    same_answer = sa.exists().where(
        attempts.c.run == run.id, attempts.c.position == suite_cases.c.position, attempts.c.answer == labels.c.answer
    )
    query = sa.select(suite_cases.c.position).join_from(labels, suite_cases, in_suite)
    return sorted({position for (position,) in db.rows(query.where(_of_eval(run), _COUNTS, same_answer))})


def labels_of_cases(db: Database, run: Run, cases: Iterable[str]) -> list[Label]:
    """The labels of any answers to these cases, in the run's eval."""
    return [label for page in pages(cases) for label in _select(db, _of_eval(run), labels.c.case_id.in_(page), _COUNTS)]


def all_labels(db: Database, eval: str | None) -> list[Label]:
    """Of this eval, or with None of every eval. Replaced and withdrawn labels are among them."""
    return _select(db, _COUNTS, sa.true() if eval is None else labels.c.eval == eval)


def save_labels(db: Database, connection: sa.Connection, eval: str, given: Iterable[Label]) -> None:
    changed_at = now()
    for page in pages({label.id: label for label in given}.values()):
        connection.execute(db.insert(labels, replace=True), [label_row(eval, label, changed_at) for label in page])


def label_row(eval: str, label: Label, changed_at: str) -> dict[str, Any]:
    return {
        "eval": eval,
        "id": label.id,
        "case_id": label.case,
        "answer": scrub(label.answer) if label.other_answer is None else None,
        "place": "file" if label.in_file else "store",
        "changed_at": changed_at,
        "body": dumps(label.written()),
    }


def file_digest(db: Database, eval: str) -> str | None:
    """Of the eval's labels file, as it was when it was last copied."""
    found: str | None = db.scalar(sa.select(label_files.c.digest).where(label_files.c.eval == eval))
    return found


def save_file_digest(db: Database, eval: str, digest: str) -> None:
    with db.begin() as connection:
        connection.execute(db.insert(label_files, replace=True), {"eval": eval, "digest": digest})


def ids_in_file(db: Database, eval: str) -> set[str]:
    return {id for (id,) in db.rows(sa.select(labels.c.id).where(labels.c.eval == eval, labels.c.place == "file"))}


def copy_file_changes(db: Database, eval: str, added: Sequence[Label], deleted: Collection[str]) -> None:
    """A label that only the store had is replaced by its line, so that deleting the line withdraws it."""
    newest: dict[object, str] = {}
    for label in added:
        newest[label.identity] = max(label.at or "", newest.get(label.identity, ""))
    replaced = [
        label.id
        for label in _select(db, labels.c.eval == eval, labels.c.place == "store")
        if label.identity in newest and (label.at or "") <= newest[label.identity]
    ]
    with db.begin() as connection:
        for page in pages([*deleted, *replaced]):
            # The row stays, so that a baseline file which holds the label cannot bring it back.
            removal = labels.update().where(labels.c.eval == eval, labels.c.id.in_(page))
            connection.execute(removal.values(place="removed", changed_at=now()))
        save_labels(db, connection, eval, added)


def adopt_judgments(db: Database, run: Run, answered: Iterable[tuple[Case, Attempt, Sequence[Judgment]]]) -> None:
    """Store as labels the people's judgments that a baseline file holds, unless they are known already."""
    graders = RunGraders(db, run)
    given = []
    for case, attempt, judgments in answered:
        by_people = [judgment for judgment in judgments if judgment.source == "human"]
        # 0.1.0 wrote no `role`, and only its last label for each grader counted.
        last = {judgment.grader: judgment for judgment in by_people}
        for judgment in by_people:
            if "role" in judgment.detail or last[judgment.grader] is judgment:
                grader = None if judgment.grader == WHOLE_ANSWER else graders.behind(case, judgment).grader
                given.append(label_from(judgment, case, attempt, run.id, run.variant, grader))
    if given and file_digest(db, run.eval):
        given = [label for label in given if not label.in_file]
    cases = {label.case for label in given}
    stored = (label for page in pages(cases) for label in _select(db, _of_eval(run), labels.c.case_id.in_(page)))
    known = {(label.identity, label.at) for label in stored}
    new = [label for label in given if (label.identity, label.at) not in known]
    if new:
        with db.begin() as connection:
            save_labels(db, connection, run.eval, new)


def label_from(
    judgment: Judgment, case: Case, attempt: Attempt, run: str, variant: str, grader: Grader | None
) -> Label:
    """`grader` is None for a judgment of the whole answer."""
    name = judgment.grader
    return Label.of(
        case,
        attempt,
        grader=name if grader else None,
        label=word_for(judgment, grader is not None and grader.gives_scores(name)),
        reviewer=judgment.reviewer or "",
        reason=judgment.reason,
        overrule=judgment.detail.get("role") == "overrule",
        at=judgment.detail.get("at"),
        run=run,
        variant=variant,
        revision=judgment.revision or None,
        choices=grader.labels(name) if grader else None,
        in_file=bool(judgment.detail.get("in_file")),
    )


def _of_eval(run: Run) -> sa.ColumnElement[bool]:
    return labels.c.eval == run.eval.removesuffix(PROBES)


def _select(db: Database, *conditions: sa.ColumnElement[bool]) -> list[Label]:
    query = sa.select(labels.c.body, labels.c.place).where(*conditions).order_by(labels.c.changed_at, labels.c.id)
    return [Label.model_validate(json.loads(body) | {"in_file": place == "file"}) for body, place in db.rows(query)]


class BlindSample(Settings):
    """The same randomly chosen cases in each run, in the order in which they are to be labelled."""

    id: str
    eval: str
    created_at: str
    runs: list[str]
    grader: str | None  # None for every grader that a person may decide
    cases: list[str]


def save_draw(db: Database, draw: BlindSample) -> None:
    row = {"id": draw.id, "eval": draw.eval, "created_at": draw.created_at, "body": draw.model_dump_json()}
    with db.begin() as connection:
        connection.execute(draws.insert(), row)


def list_draws(db: Database, eval: str) -> list[BlindSample]:
    """Newest first."""
    query = sa.select(draws.c.body).where(draws.c.eval == eval).order_by(draws.c.created_at.desc())
    return [BlindSample.model_validate_json(body) for (body,) in db.rows(query)]


def save_judgments_of_labelled(db: Database, judgments: Mapping[str, Judgment]) -> None:
    """What `calibrate` asked a judge, by key, so that the web app can show it without a call."""
    for page in pages(judgments.items()):
        rows = [
            {"name": f"judged:{key}", "stamp": "", "body": dumps(vars(judgment) | {"detail": {}}).encode()}
            for key, judgment in page
        ]
        with db.begin() as connection:
            connection.execute(db.insert(cache, replace=True), rows)


def judgments_of_labelled(db: Database, keys: Iterable[str]) -> dict[str, Judgment]:
    found = {}
    for page in pages(f"judged:{key}" for key in keys):
        for name, body in db.rows(sa.select(cache.c.name, cache.c.body).where(cache.c.name.in_(page))):
            found[name.removeprefix("judged:")] = Judgment(**json.loads(body))
    return found


def save_discovery(db: Database, eval: str, stamp: str | None, body: str) -> None:
    """The eval's latest failure modes, for the notes and the model in `stamp`. None keeps the stamp that they have."""
    name = f"modes:{eval}"
    with db.begin() as connection:
        if stamp is None:
            connection.execute(cache.update().where(cache.c.name == name).values(body=body.encode()))
        else:
            connection.execute(db.insert(cache, replace=True), {"name": name, "stamp": stamp, "body": body.encode()})


def load_discovery(db: Database, eval: str, stamp: str | None) -> bytes | None:
    """With no `stamp`, whatever it was made from."""
    query = sa.select(cache.c.body).where(cache.c.name == f"modes:{eval}")
    body: bytes | None = db.scalar(query if stamp is None else query.where(cache.c.stamp == stamp))
    return body


class AlignTry(Settings):
    draw: int  # how often `again` had been asked for
    measured: str | None  # a digest of both judges and the held-out labels; None where nothing was proposed


def list_tries(db: Database, eval: str, grader: str) -> list[AlignTry]:
    """Oldest first."""
    query = sa.select(align_tries.c.body).where(align_tries.c.eval == eval, align_tries.c.grader == grader)
    return [AlignTry.model_validate_json(body) for (body,) in db.rows(query.order_by(align_tries.c.created_at))]


def save_try(db: Database, eval: str, grader: str, tried: AlignTry) -> None:
    row = {"eval": eval, "grader": grader, "created_at": now(), "body": tried.model_dump_json()}
    with db.begin() as connection:
        connection.execute(align_tries.insert(), row)
