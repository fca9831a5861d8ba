"""The tables as they are now. A change here needs a migration, and a new HEAD."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

HEAD = "0003"
metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, kind: Any = Text, *rest: Any) -> Column[Any]:
    return Column(name, kind, *rest, nullable=False)


# Graders, cases, suites, images and PDFs, each under the digest of its JSON body. Immutable.
revisions = Table(
    "revisions",
    metadata,
    Column("id", Text, primary_key=True),
    _required("kind"),
    _required("body"),
)

# Immutable.
suite_cases = Table(
    "suite_cases",
    metadata,
    Column("suite", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _required("case_id"),
    _required("revision"),
    Index("suite_cases_by_id", "suite", "case_id", unique=True),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _required("eval"),
    _required("variant"),
    _required("suite", Text, ForeignKey("revisions.id")),
    _required("created_at"),
    _required("status"),
    _required("total", Integer),
    _required("plan"),
    _required("usage"),
    _required("notes"),
    Column("baseline", Text),
    Column("rejudged_from", Text),
    Column("command", Text),
    _required("updates", Integer),  # counts changes of status, so that what is cached from it can be dated
    Column("selection", Text),  # the suite positions that it covers, or null for all
    Index("runs_by_eval", "eval", "created_at"),
)

attempts = Table(
    "attempts",
    metadata,
    Column("run", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("sample", Integer, primary_key=True, autoincrement=False),  # past the plan's n, it is a resample
    _required("answer"),
    _required("completeness"),
    _required("refused", Boolean),
    Column("latency_ms", Double),
    Column("tokens", BigInteger),
    Column("cost", Double),
    Column("error", Text),
    Column("problem", Text),
    Column("call", Text),
    Column("evidence", Text),
    Column("trace", Text),
    # A JSON object of the fields that have no column, and of an answer that a text column cannot hold exactly.
    Column("details", Text),
)

# Append-only.
judgments = Table(
    "judgments",
    metadata,
    Column("id", _Serial, primary_key=True),
    _required("run"),
    _required("position", Integer),
    _required("sample", Integer),
    _required("grader"),
    Column("verdict", Text),
    Column("outcome", Text),
    Column("score", Double),
    _required("reason"),
    Column("problem", Text),
    _required("red_line", Boolean),
    _required("source"),
    _required("revision"),
    Column("method", Text),
    Column("reviewer", Text),
    Column("detail", Text),
    Index("judgments_by_case", "run", "position"),
)

# People's labels, under the digest of their JSON body.
labels = Table(
    "labels",
    metadata,
    Column("eval", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("case_id"),
    Column("answer", Text),  # null for a pair
    _required("place"),  # `store`, `file` for a line of the labels file, or `removed` once it no longer counts
    _required("changed_at"),
    _required("body"),
    Index("labels_by_case", "eval", "case_id"),
    Index("labels_by_change", "eval", "changed_at"),
)

# The digest of each eval's labels file, as it was when its lines were last copied.
label_files = Table("label_files", metadata, Column("eval", Text, primary_key=True), _required("digest"))

# Which of two answers is better, under the digest of the question, the answers and the rule. Append-only.
pair_judgments = Table(
    "pair_judgments",
    metadata,
    Column("id", _Serial, primary_key=True),
    _required("subject"),
    Column("winner", Text),
    _required("reason"),
    Column("problem", Text),
    Column("position", Text),
    _required("source"),
    _required("author"),
    _required("detail"),
    Index("pair_judgments_by_subject", "subject"),
)

# Every request, with its reply or its error. Append-only.
calls = Table(
    "calls",
    metadata,
    Column("id", _Serial, primary_key=True),
    _required("key"),
    _required("run"),
    _required("model"),
    _required("created_at"),
    _required("request"),
    Column("reply", Text),
    Column("error", Text),
    _required("reusable", Boolean),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost", Double),
    Column("purpose", Text),  # `simulator` for a simulated user's
    Index("calls_by_key", "key"),
    Index("calls_by_run", "run"),
)

# The stored calls that a run used without making them, so that `prune` keeps them as long as that run.
# A row holds many keys, with spaces between them.
reused_calls = Table("reused_calls", metadata, _required("run"), _required("call_keys"))

pins = Table(
    "pins",
    metadata,
    Column("eval", Text, primary_key=True),
    _required("run", Text, ForeignKey("runs.id")),
)

settlements = Table(
    "settlements",
    metadata,
    Column("baseline", Text, primary_key=True),
    Column("candidate", Text, primary_key=True),
    _required("body"),
)

# Random samples drawn for people to label blind.
draws = Table(
    "draws",
    metadata,
    Column("id", Text, primary_key=True),
    _required("eval"),
    _required("created_at"),
    _required("body"),
)

align_tries = Table(
    "align_tries", metadata, _required("eval"), _required("grader"), _required("created_at"), _required("body")
)

# Whatever can be worked out again from the other tables. It is safe to empty.
cache = Table(
    "cache",
    metadata,
    Column("name", Text, primary_key=True),
    _required("stamp"),
    _required("body", LargeBinary),
)
