"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_IMMUTABLE = ("revisions", "suite_cases", "judgments", "calls")


def _columns(names: str, kind: Any = sa.Text, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names.split()]


def _keys(names: str, kind: Any = sa.Text) -> list[sa.Column[Any]]:
    return _columns(names, kind, primary_key=True, autoincrement=False)


def _required(names: str, kind: Any = sa.Text) -> list[sa.Column[Any]]:
    return _columns(names, kind, nullable=False)


def upgrade() -> None:
    op.create_table("revisions", *_keys("id"), *_required("kind body"))
    op.create_table("suite_cases", *_keys("suite"), *_keys("position", sa.Integer), *_required("case_id revision"))
    op.create_table(
        "runs",
        *_keys("id"),
        *_required("eval variant suite created_at status"),
        *_required("total updates", sa.Integer),
        *_required("plan usage notes"),
        *_columns("baseline rejudged_from command selection"),
        sa.ForeignKeyConstraint(["suite"], ["revisions.id"]),
    )
    op.create_table(
        "attempts",
        *_keys("run"),
        *_keys("position sample", sa.Integer),
        *_required("answer completeness"),
        *_required("refused", sa.Boolean),
        *_columns("latency_ms cost", sa.Double),
        *_columns("tokens", sa.BigInteger),
        *_columns("error problem call evidence trace"),
    )
    op.create_table(
        "judgments",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required("run"),
        *_required("position sample", sa.Integer),
        *_required("grader source revision"),
        *_required("red_line", sa.Boolean),
        *_columns("score", sa.Double),
        *_columns("verdict outcome problem method reviewer subject"),
        *_required("reason"),
        *_columns("detail"),
    )
    op.create_table(
        "calls",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required("key run model created_at"),
        *_required("reusable", sa.Boolean),
        *_columns("input_tokens output_tokens", sa.BigInteger),
        *_columns("cost", sa.Double),
        *_columns("error reply"),
        *_required("request"),
    )
    op.create_table("pins", *_keys("eval"), *_required("run"), sa.ForeignKeyConstraint(["run"], ["runs.id"]))
    op.create_table("settlements", *_keys("baseline candidate"), *_required("body"))
    op.create_table("draws", *_keys("id"), *_required("eval created_at body"))
    op.create_table("cache", *_keys("name"), *_required("stamp"), *_required("body", sa.LargeBinary))

    by_people = sa.text("source = 'human'")
    op.create_index("suite_cases_by_id", "suite_cases", ["suite", "case_id"], unique=True)
    op.create_index("runs_by_eval", "runs", ["eval", "created_at"])
    op.create_index("judgments_by_case", "judgments", ["run", "position"])
    op.create_index("reviews", "judgments", ["run", "position"], sqlite_where=by_people, postgresql_where=by_people)
    op.create_index("calls_by_key", "calls", ["key"])
    op.create_index("calls_by_run", "calls", ["run"])
    _refuse_changes()


def _refuse_changes() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table in _IMMUTABLE:
            for action in ("UPDATE", "DELETE"):
                op.execute(
                    f"CREATE TRIGGER {table}_no_{action.lower()} BEFORE {action} ON {table} "
                    f"BEGIN SELECT RAISE(ABORT, '{table} is immutable'); END"
                )
        return
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is immutable'; END $$"
    )
    for table in _IMMUTABLE:
        op.execute(
            f"CREATE TRIGGER {table}_immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
