"""Adds a place for what few attempts have, such as a traceback."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("details", sa.Text))
