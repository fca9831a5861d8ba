"""Adds a place for what few attempts have, such as a traceback, and tables for pairs, `align` and `prune`."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("details", sa.Text))
    op.add_column("calls", sa.Column("purpose", sa.Text))
    op.create_table(
        "pair_judgments",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("winner", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("position", sa.Text),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
    )
    op.create_index("pair_judgments_by_subject", "pair_judgments", ["subject"])
    columns = (sa.Column(name, sa.Text, nullable=False) for name in ("eval", "grader", "created_at", "body"))
    op.create_table("align_tries", *columns)
    op.create_table("reused_calls", *(sa.Column(name, sa.Text, nullable=False) for name in ("run", "call_keys")))
