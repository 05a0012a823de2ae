"""Express the stored calibrations in tolerances, and have them measured again.

A tolerance is the share of misses that a search predicts, so a point that measured a recall r
stands in for the tolerance 1 - r. An index that keeps its vectors counts all its rows as unseen,
and so searches cautiously until the worker has calibrated it again.

Segments also get their format version, by which upkeep finds those that it must rewrite.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

indexes = sa.table(
    "indexes",
    *map(sa.column, ("id", "keep_vectors", "changes", "live_rows", "live_calibration")),
)
models = sa.table(
    "models",
    sa.column("calibration", sa.JSON),
    *map(sa.column, ("id", "index_id", "calibrated_at_changes")),
)


def _curve(old_points: list[dict]) -> dict:
    points = [
        {
            "tolerance": max(1 - point["recall"], 1e-4),
            "recall": point["recall"],
            "floor": point["floor"],
            "scanned": point["effort"][2],
            "reranked": point["reranked"],
        }
        for point in old_points
    ]
    # No difficulty was measured, so no query counts as unusual.
    return {"usual": [1e30, 1e30], "spread": [1, 1], "points": points}


def upgrade() -> None:
    version = sa.Column("format_version", sa.Integer(), nullable=False, server_default="1")
    op.add_column("segments", version)
    connection = op.get_bind()
    connection.execute(indexes.update().values(live_calibration=sa.null()))
    stored = sa.select(models, indexes.c.keep_vectors, indexes.c.changes, indexes.c.live_rows)
    for row in connection.execute(stored.where(models.c.index_id == indexes.c.id)).all():
        curves = {k: _curve(points) for k, points in row.calibration["curves"].items()}
        values = {"calibration": row.calibration | {"curves": curves}}
        if row.keep_vectors != "none":
            values["calibrated_at_changes"] = row.changes - row.live_rows
        connection.execute(models.update().where(models.c.id == row.id).values(values))
