"""Express the stored calibrations in tolerances, and have them measured again.

A tolerance is the share of misses that a search predicts, so a point that measured a recall r
stands in for the tolerance 1 - r. An index that keeps its vectors counts all its rows as unseen,
and so searches cautiously until the worker has calibrated it again.

Segments also get their format version, by which upkeep finds those that it must rewrite.
Indexes get the time of their next review, and a trigger that brings it forward when they change.
Indexes and segments get the columns that describe their text and their named vectors, and models
and samples the name of their dense field.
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


_WAKE_ON_CHANGE = {
    "sqlite": [
        "CREATE TRIGGER wake AFTER UPDATE OF version ON indexes WHEN NEW.review_at IS NOT 0 "
        "BEGIN UPDATE indexes SET review_at = 0 WHERE id = NEW.id; END"
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION wake_index() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN NEW.review_at := 0; RETURN NEW; END'",
        "CREATE TRIGGER wake BEFORE UPDATE OF version ON indexes FOR EACH ROW "
        "WHEN (NEW.review_at IS DISTINCT FROM 0) EXECUTE FUNCTION wake_index()",
    ],
}


def _add_reviews() -> None:
    op.add_column("indexes", sa.Column("review_at", sa.Double(), server_default="0"))
    op.create_index("ix_indexes_review_at", "indexes", ["review_at"])
    for statement in _WAKE_ON_CHANGE[op.get_bind().dialect.name]:
        op.execute(statement)


def _add_keys() -> None:
    revocations = sa.Column("revocations", sa.BigInteger(), nullable=False, server_default="0")
    op.add_column("identity", revocations)
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("access", sa.String(16), nullable=False),
        sa.Column("index_ids", sa.JSON(none_as_null=True)),
        sa.Column("namespace", sa.LargeBinary()),
        sa.Column("label", sa.LargeBinary()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
    )
    op.create_index("ix_api_keys_digest", "api_keys", ["digest"], unique=True)


def _add_fields() -> None:
    for table, name, kind, default in [
        ("indexes", "text_fields", sa.JSON(none_as_null=True), "[]"),
        ("indexes", "language", sa.String(32), "none"),
        ("indexes", "vectors", sa.JSON(none_as_null=True), "{}"),
        ("segments", "has_sparse", sa.Boolean(), sa.false()),
        ("indexes", "vector_counters", sa.JSON(none_as_null=True), "{}"),
        ("indexes", "metadata", sa.JSON(none_as_null=True), "{}"),
        ("segments", "named_models", sa.JSON(none_as_null=True), "{}"),
        ("models", "field_name", sa.String(128), ""),
        ("samples", "field_name", sa.String(128), ""),
    ]:
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))
    op.add_column("segments", sa.Column("text_signature", sa.Text()))


def upgrade() -> None:
    _add_keys()
    op.add_column("identity", sa.Column("serving_simd", sa.String(16)))
    _add_reviews()
    version = sa.Column("format_version", sa.Integer(), nullable=False, server_default="1")
    op.add_column("segments", version)
    _add_fields()
    connection = op.get_bind()
    connection.execute(indexes.update().values(live_calibration=sa.null()))
    stored = sa.select(models, indexes.c.keep_vectors, indexes.c.changes, indexes.c.live_rows)
    for row in connection.execute(stored.where(models.c.index_id == indexes.c.id)).all():
        curves = {k: _curve(points) for k, points in row.calibration["curves"].items()}
        values = {"calibration": row.calibration | {"curves": curves}}
        if row.keep_vectors != "none":
            values["calibrated_at_changes"] = row.changes - row.live_rows
        connection.execute(models.update().where(models.c.id == row.id).values(values))
