"""Gives people's labels a table of their own, and moves into it those that runs and pairs held."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from markscheme.core.label import WITHDRAWN, Label
from markscheme.core.values import Attempt, Case, Judgment
from markscheme.store.database import now
from markscheme.store.labels import GraderVersion, label_from, label_row
from markscheme.store.media_rows import load_with_media
from markscheme.store.triggers import without_triggers

revision = "0003"
down_revision = "0002"

_REVIEWS = """
SELECT j.run, r.eval, r.variant, c.body AS case_body, g.body AS grader_body,
       a.answer, a.completeness, a.refused, a.error, a.evidence, a.trace, a.details,
       j.sample, j.grader, j.verdict, j.score, j.reason, j.revision, j.reviewer, j.subject, j.detail
FROM judgments j
JOIN runs r ON r.id = j.run
JOIN attempts a ON a.run = j.run AND a.position = j.position AND a.sample = j.sample
JOIN suite_cases s ON s.suite = r.suite AND s.position = j.position
JOIN revisions c ON c.id = s.revision
LEFT JOIN revisions g ON g.id = j.revision
WHERE j.source = 'human' ORDER BY j.id
"""


def upgrade() -> None:
    labels = op.create_table(
        "labels",
        sa.Column("eval", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("case_id", sa.Text, nullable=False),
        sa.Column("answer", sa.Text),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("changed_at", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("labels_by_case", "labels", ["eval", "case_id"])
    op.create_index("labels_by_change", "labels", ["eval", "changed_at"])
    op.create_table(
        "label_files", sa.Column("eval", sa.Text, primary_key=True), sa.Column("digest", sa.Text, nullable=False)
    )
    connection = op.get_bind()
    rows = {(row["eval"], row["id"]): row for row in (*_of_answers(connection), *_of_pairs(connection))}
    op.bulk_insert(labels, list(rows.values()))
    with without_triggers(connection):
        op.execute("DELETE FROM judgments WHERE source = 'human'")
    op.execute("DELETE FROM pair_judgments WHERE source = 'human'")
    op.drop_index("reviews", "judgments")
    op.drop_column("judgments", "subject")


def _of_answers(connection: sa.Connection) -> Iterator[dict[str, Any]]:
    reviews = connection.execute(sa.text(_REVIEWS)).all()
    details = [json.loads(review.detail or "{}") for review in reviews]
    # 0.1.0 wrote no `role`, and only its last review of each question counted.
    last_of_0_1 = {
        (review.eval, review.subject): (review.reviewer, detail.get("at"))
        for review, detail in zip(reviews, details, strict=True)
        if "role" not in detail
    }
    seen = set()
    for review, detail in zip(reviews, details, strict=True):
        given = review.eval, review.subject, review.reviewer, detail.get("at"), review.score
        if detail.get("carried") and given in seen:  # a later run's copy
            continue
        seen.add(given)
        row = label_row(review.eval, _label(connection, review, detail), now())
        if "role" not in detail and last_of_0_1[review.eval, review.subject] != (review.reviewer, detail.get("at")):
            row["place"] = "removed"
        yield row


def _label(connection: sa.Connection, review: sa.Row[Any], detail: dict[str, Any]) -> Label:
    case = Case.from_json(load_with_media(connection, review.case_body))
    columns = {
        "answer": review.answer,
        "sample": review.sample,
        "completeness": review.completeness,
        "refused": bool(review.refused),
        "error": review.error,
        "evidence": load_with_media(connection, review.evidence or "null"),
        "trace": load_with_media(connection, review.trace or "null"),
    }
    attempt = Attempt(**columns | json.loads(review.details or "{}"))
    judgment = Judgment(
        review.grader,
        review.verdict,
        score=review.score,
        reason=review.reason,
        revision=review.revision,
        reviewer=review.reviewer,
        detail=detail,
    )
    if review.grader_body:
        definition = json.loads(review.grader_body)
    else:  # a run from a baseline file has its cases' own graders only in the cases
        definition = case.graders.get(review.grader) or case.graders[review.grader.rpartition(".")[0]]
    grader = GraderVersion(review.grader, review.revision, definition, shared=True).grader
    label = label_from(judgment, case, attempt, review.run, review.variant, grader)
    return label.model_copy(update={"trace": attempt.trace})  # none was recorded, so it is about any


def _of_pairs(connection: sa.Connection) -> Iterator[dict[str, Any]]:
    query = "SELECT subject, author, winner, detail FROM pair_judgments WHERE source = 'human' ORDER BY id"
    newest = {(row.subject, row.author): row for row in connection.execute(sa.text(query))}
    for row in newest.values():
        detail = json.loads(row.detail)
        word = {} if row.winner else {"label": WITHDRAWN}
        label = Label.model_validate(detail["row"] | word | {"in_file": detail["in_file"]})
        yield label_row(detail["eval"], label, now())
