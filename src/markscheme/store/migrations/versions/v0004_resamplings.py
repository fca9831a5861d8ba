"""Stores which resamples were drawn, in place of their values, which are read from the attempts."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    keys = (sa.Column(name, sa.Text, primary_key=True) for name in ("baseline", "candidate"))
    resamplings = op.create_table("resamplings", *keys, sa.Column("body", sa.Text, nullable=False))
    query = "SELECT settlements.baseline, candidate, body, plan FROM settlements JOIN runs ON id = settlements.baseline"
    rows = []
    for baseline, candidate, body, plan in op.get_bind().execute(sa.text(query)).all():
        if record := _converted(json.loads(body), json.loads(plan).get("spares", 0)):
            rows.append({"baseline": baseline, "candidate": candidate, "body": json.dumps(record)})
    op.bulk_insert(resamplings, rows)
    op.drop_table("settlements")


def _converted(old: dict[str, Any], spares: int) -> dict[str, Any] | None:
    """None where nothing was drawn, or was about to be: such runs are compared like any two stored ones."""
    unfinished = bool(old.get("unfinished") or old.get("begun"))
    if not (old.get("fresh") or old.get("stopped_on") or unfinished):
        return None
    most = {"none": 0, "spares": spares}.get(old.get("source", "live"))
    drawn = {}
    for case in old.get("fresh", {}):
        count = old.get("drawn", {}).get(case, old.get("resamples", old.get("retries", 0)))
        drawn[case] = count if most is None else min(count, most), count
    stopped = {key: old.get(key) for key in ("stopped_on", "stopped_after")}
    return {"rounds": 8, "baseline_most": most, "drawn": drawn, "finished": not unfinished, **stopped}
