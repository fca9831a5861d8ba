"""The tables as they are now. A change here needs a migration, and a new HEAD."""

import json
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
    TypeDecorator,
)

from markscheme.core.jsontext import dumps
from markscheme.core.secrets import redact, redact_value

HEAD = "0005"
metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")


class _WithoutKeys(TypeDecorator[str]):
    """The one point at which known keys are taken out of what is stored. Only our own words and ids are `Text`."""

    impl = Text
    cache_ok = True

    def __init__(self, is_json: bool = False, only_keys: bool = False) -> None:
        super().__init__()
        self.is_json = is_json
        self.only_keys = only_keys

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        if not value:
            return value
        redacted = redact(value, self.only_keys)
        if redacted == value or not (self.is_json and value.startswith(("{", "["))):
            return redacted
        return dumps(redact_value(json.loads(value), self.only_keys))


_Written = _WithoutKeys(only_keys=True)  # names, and text that the user wrote
_WrittenJson = _WithoutKeys(is_json=True, only_keys=True)
_Output = _WithoutKeys()  # what a model, a service or the user's code gave
_OutputJson = _WithoutKeys(is_json=True)


def _required(name: str, kind: Any = Text, *rest: Any) -> Column[Any]:
    return Column(name, kind, *rest, nullable=False)


# Graders, cases, suites, images and PDFs, each under the digest of its JSON body. Immutable.
revisions = Table(
    "revisions",
    metadata,
    Column("id", Text, primary_key=True),
    _required("kind"),
    _required("body", _WrittenJson),
)

# Immutable.
suite_cases = Table(
    "suite_cases",
    metadata,
    Column("suite", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _required("case_id", _Written),
    _required("revision"),
    Index("suite_cases_by_id", "suite", "case_id", unique=True),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _required("eval", _Written),
    _required("variant", _Written),
    _required("suite", Text, ForeignKey("revisions.id")),
    _required("created_at"),
    _required("status"),
    _required("total", Integer),
    _required("plan", _WrittenJson),
    _required("usage", _WrittenJson),
    _required("notes", _WrittenJson),
    Column("baseline", Text),
    Column("rejudged_from", Text),
    Column("command", _Written),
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
    _required("answer", _Output),
    _required("completeness"),
    _required("refused", Boolean),
    Column("latency_ms", Double),
    Column("tokens", BigInteger),
    Column("cost", Double),
    Column("error", _Output),
    Column("problem", Text),
    Column("call", Text),
    Column("evidence", _OutputJson),
    Column("trace", _OutputJson),
    # A JSON object of the fields that have no column, and of an answer that a text column cannot hold exactly.
    Column("details", _OutputJson),
)

# Append-only.
judgments = Table(
    "judgments",
    metadata,
    Column("id", _Serial, primary_key=True),
    _required("run"),
    _required("position", Integer),
    _required("sample", Integer),
    _required("grader", _Written),
    Column("verdict", Text),
    Column("outcome", Text),
    Column("score", Double),
    _required("reason", _Output),
    Column("problem", Text),
    _required("red_line", Boolean),
    _required("source"),
    _required("revision"),
    Column("method", Text),
    Column("reviewer", _Written),
    Column("detail", _OutputJson),
    Index("judgments_by_case", "run", "position"),
)

# People's labels, under the digest of their JSON body.
labels = Table(
    "labels",
    metadata,
    Column("eval", _Written, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("case_id", _Written),
    Column("answer", Text),  # a digest; null for a pair
    _required("place"),  # `store`, `file` for a line of the labels file, or `removed` once it no longer counts
    _required("changed_at"),
    _required("body", _WrittenJson),
    Index("labels_by_case", "eval", "case_id"),
    Index("labels_by_change", "eval", "changed_at"),
)

# The digest of each eval's labels file, as it was when its lines were last copied.
label_files = Table("label_files", metadata, Column("eval", _Written, primary_key=True), _required("digest"))

# Which of two answers is better, under the digest of the question, the answers and the rule. Append-only.
pair_judgments = Table(
    "pair_judgments",
    metadata,
    Column("id", _Serial, primary_key=True),
    _required("subject"),
    Column("winner", Text),
    _required("reason", _Output),
    Column("problem", Text),
    Column("position", Text),
    _required("source"),
    _required("author", _Written),
    _required("detail", _OutputJson),
    Index("pair_judgments_by_subject", "subject"),
)

# Every request, with its reply or its error. Append-only.
calls = Table(
    "calls",
    metadata,
    Column("id", _Serial, primary_key=True),
    _required("key"),
    _required("run"),
    _required("model", _Written),
    _required("created_at"),
    _required("request", _OutputJson),
    Column("reply", _OutputJson),
    Column("error", _Output),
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
    Column("eval", _Written, primary_key=True),
    _required("run", Text, ForeignKey("runs.id")),
)

# Which resamples were drawn to decide a comparison, or a run that has no baseline.
resamplings = Table(
    "resamplings",
    metadata,
    Column("baseline", Text, primary_key=True),
    Column("candidate", Text, primary_key=True),
    _required("body", _WrittenJson),
)

# Random samples drawn for people to label blind.
draws = Table(
    "draws",
    metadata,
    Column("id", Text, primary_key=True),
    _required("eval", _Written),
    _required("created_at"),
    _required("body", _WrittenJson),
)

align_tries = Table(
    "align_tries",
    metadata,
    _required("eval", _Written),
    _required("grader", _Written),
    _required("created_at"),
    _required("body", _WrittenJson),
)

# Whatever can be worked out again from the other tables. It is safe to empty.
cache = Table(
    "cache",
    metadata,
    Column("name", Text, primary_key=True),
    _required("stamp"),
    _required("body", LargeBinary),
)
