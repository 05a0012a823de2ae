"""The SQL tables. Ids are random and never reused; times are seconds on the database's clock."""

import re
import uuid
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    false,
    text,
)

metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})
ID_PATTERN = re.compile("[0-9a-f]{32}")  # what `new_id` gives
_ID = String(32)
_JSON = JSON(none_as_null=True)


def new_id() -> str:
    return uuid.uuid4().hex


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _owner(primary_key: bool = False) -> Column[str]:
    owner = ForeignKey("indexes.id", ondelete="CASCADE")
    return Column(
        "index_id", _ID, owner, nullable=False, primary_key=primary_key, index=not primary_key
    )


def _field_name() -> Column[str]:
    return Column("field_name", String(128), nullable=False, server_default=text("''"))


# One row, whose id also names an empty file in the data folder: the two belong together.
identity = Table(
    "identity",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("revocations", BigInteger, nullable=False, server_default="0"),  # of keys, ever
    Column("serving_simd", String(16)),  # the instruction set of the server that started last
)

keys = Table(
    "api_keys",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("digest", String(64), nullable=False, index=True, unique=True),  # SHA-256 of the key
    _required("access", String(16)),
    Column("index_ids", _JSON),  # null for all; those of deleted indexes stay, and match nothing
    Column("namespace", LargeBinary),  # null for all
    Column("label", LargeBinary),
    _required("created_at", Double),
    Column("expires_at", Double),
)

# Whatever changes an index locks its row first, and raises `version`.
indexes = Table(
    "indexes",
    metadata,
    Column("id", _ID, primary_key=True),
    _required("name", String(128)),
    _required("dimension", Integer),
    _required("metric", String(16)),
    _required("keep_vectors", String(16)),
    _required("target_recall", Double),
    _required("auto_train", Boolean),
    _required("training_options", _JSON),  # those that the user chose
    _required("created_at", Double),
    _required("version", BigInteger),
    _required("layout", BigInteger),  # the version of the last change that was not a log entry
    _required("flushed_through", BigInteger),
    _required("next_number", BigInteger),
    _required("live_rows", BigInteger),
    _required("unindexed", BigInteger),
    _required("changes", BigInteger),  # rows ever added or removed; an outlier counts as many
    _required("tail_bytes", BigInteger),
    _required("written_at", Double),
    Column("model_id", _ID),
    Column("live_calibration", _JSON),
    Column("live_recall", _JSON),
    Column("text_fields", _JSON, nullable=False, server_default="[]"),
    Column("language", String(32), nullable=False, server_default="none"),
    # By name. The columns above are the unnamed dense field's, and a named one has its own in these
    # two: its counters in the second, and its settings and its model's state in the first.
    Column("vectors", _JSON, nullable=False, server_default="{}"),
    Column("vector_counters", _JSON, nullable=False, server_default="{}"),
    Column("metadata", _JSON, nullable=False, server_default="{}"),  # the user's own
    # When the scheduler must next look at it, or null for never. See `reviews` for its trigger.
    Column("review_at", Double, server_default="0", index=True),
)

# Indexes and aliases share this namespace.
names = Table("names", metadata, Column("name", String(128), primary_key=True), _owner())

log = Table(
    "log",
    metadata,
    _owner(primary_key=True),
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("model_id", _ID),
    _required("kills", LargeBinary),  # tombstones: row numbers, in a container; or empty
    _required("payload", LargeBinary),  # a segment, or empty; last, so that reads can skip it
)

segments = Table(
    "segments",
    metadata,
    Column("id", _ID, primary_key=True),
    _owner(),
    Column("model_id", _ID),
    _required("has_vectors", Boolean),
    _required("rows", BigInteger),
    _required("live_rows", BigInteger),
    _required("bytes", BigInteger),
    _required("created_at", Double),
    Column("live", LargeBinary),  # a deflated bit per row; null while all are live
    Column("format_version", Integer, nullable=False, server_default="1"),  # of its files
    Column("text_signature", Text),  # of the analyzer that made its text, if it has one
    Column("has_sparse", Boolean, nullable=False, server_default=false()),
    Column("named_models", _JSON, nullable=False, server_default="{}"),  # of its named dense fields
)

models = Table(
    "models",
    metadata,
    Column("id", _ID, primary_key=True),
    _owner(),
    _required("report", _JSON),
    _required("calibration", _JSON),
    _required("error", Double),  # on held-out rows, in the model's space
    _required("sized_for", BigInteger),
    _required("new_rows", BigInteger),  # encoded since the training
    _required("new_error", Double),  # their error, with the latest counting most
    _required("calibrated_at_changes", BigInteger),
    _field_name(),
)

samples = Table(
    "samples",
    metadata,
    Column("id", _ID, primary_key=True),
    _owner(),
    _required("ordinal", Integer),
    _required("rows", BigInteger),
    _field_name(),
)

idempotency_keys = Table(
    "replies",
    metadata,
    _owner(primary_key=True),
    Column("key", String(64), primary_key=True),
    _required("request", String(64)),
    _required("reply", _JSON),
    _required("created_at", Double),
)

# A job outlives its index, so that whoever waits for it learns how it ended.
jobs = Table(
    "jobs",
    metadata,
    Column("id", _ID, primary_key=True),
    _required("index_id", _ID),
    _required("index_name", String(128)),
    _required("kind", String(16)),
    _required("automatic", Boolean),
    _required("options", _JSON),
    _required("state", String(16)),
    _required("progress", Double),
    _required("fence", Integer),  # rises with each claim
    _required("losses", Integer),  # attempts that were cut short, as by a crash or an outage
    Column("lease_expires", Double),  # or, while it is queued, when it may start
    Column("result", _JSON),
    Column("error", Text),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    Index(None, "state"),
    Index(None, "index_id", "kind", "created_at"),
)

# Files that nothing refers to: not yet, or no longer. Only files listed here are ever removed.
garbage = Table(
    "loose_files",
    metadata,
    Column("key", String(128), primary_key=True),
    Column("job_id", _ID),
    _required("remove_after", Double),
)
