"""Gives every run's plan the `system` that today's plans have."""

import json

import sqlalchemy as sa
from alembic import op

from markscheme.core.jsontext import dumps
from markscheme.store.migrations.old_plans import converted_plan

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    connection = op.get_bind()
    update = sa.text("UPDATE runs SET plan = :plan WHERE id = :id")
    for id, plan in connection.execute(sa.text("SELECT id, plan FROM runs")).all():
        connection.execute(update, {"id": id, "plan": dumps(converted_plan(json.loads(plan)))})
