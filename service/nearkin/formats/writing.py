"""Writes rows as Parquet or JSON Lines that read back to the same rows.

Metadata is one column of JSON, since its fields need not have one type or be in every row.

A row that lacks the unnamed vector has NaN, which is null in JSON, for each of its values. So any
row shows the dimension, and Parquet's column is still of lists of one length.
"""

import math
import shutil
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.rows import METRIC_KEY, NAMED_KEY, NAMESPACE_KEY
from nearkin.vectors import SHORTEST_UNDER_COSINE


class Page(NamedTuple):
    """Some rows to write, as columns."""

    ids: Sequence[str]
    vectors: Array  # all NaN for a row that has none
    metadata: Sequence[dict[str, Any] | None]
    namespaces: Sequence[str] = ()  # if the file has them
    named: Sequence[dict[str, Any]] = ()  # each row's vectors by name, if the file has them


def write_rows(
    path: Path,
    format: str,
    pages: Iterable[Page],
    dimension: int,
    metric: str | None = None,
    has_namespaces: bool = False,
    has_named: bool = False,
) -> int:
    """Writes the rows, and counts them. The file appears only once it is complete."""
    if format not in ("parquet", "jsonl"):
        raise Invalid(f"rows can be written as parquet or jsonl, not as {format}")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():  # a file that was private stays so
                shutil.copymode(path, partial)
            if format == "parquet":
                extras = [NAMESPACE_KEY] * has_namespaces + [NAMED_KEY] * has_named
                count = _write_parquet(file, pages, dimension, metric, extras)
            else:
                count = _write_lines(file, pages, metric)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count


def _write_lines(file: BinaryIO, pages: Iterable[Page], metric: str | None) -> int:
    """Writes JSON Lines. Each line has the metric, so that any part of the file has.

    Cosine is the default, so it is written only beside a zero or missing vector, which an import
    refuses in a file that it does not know to be an export.
    """
    count = 0
    for ids, vectors, metadata, namespaces, named in pages:
        for at, (row_id, vector, document) in enumerate(zip(ids, vectors, metadata, strict=True)):
            row: dict[str, Any] = {
                "id": row_id,
                "vector": vector.tolist(),
                "metadata": document or {},
            }
            if not len(vector):
                del row["vector"]
            if namespaces:
                row[NAMESPACE_KEY] = namespaces[at]
            if named:
                row[NAMED_KEY] = named[at]
            if metric and (metric != "cosine" or np.isnan(vector).any() or _has_zero_vector(row)):
                row[METRIC_KEY] = metric
            file.write(msgspec.json.encode(row) + b"\n")
        count += len(ids)
    return count


def _has_zero_vector(row: dict[str, Any]) -> bool:
    vectors = row.get("vector"), *row.get(NAMED_KEY, {}).values()
    return any(isinstance(v, list) and math.hypot(*v) < SHORTEST_UNDER_COSINE for v in vectors)


def _write_parquet(
    file: BinaryIO, pages: Iterable[Page], dimension: int, metric: str | None, extras: list[str]
) -> int:
    """Writes Parquet. `extras` names the optional columns that the file has."""
    import pyarrow as pa  # slow to load, and every command imports this module
    import pyarrow.parquet as pq

    dense = {"vector": pa.list_(pa.float32(), dimension)} if dimension else {}
    columns = {"id": pa.string(), **dense, **dict.fromkeys(["metadata", *extras], pa.string())}
    schema, count = pa.schema(columns, {METRIC_KEY: metric} if metric else None), 0
    with pq.ParquetWriter(file, schema, use_dictionary=False, write_page_checksum=True) as writer:
        for ids, vectors, metadata, namespaces, named in pages:
            cells = {
                "id": list(ids),
                "metadata": [msgspec.json.encode(document or {}) for document in metadata],
                NAMESPACE_KEY: list(namespaces),
                NAMED_KEY: list(map(msgspec.json.encode, named)),
            }
            if dimension:
                values = pa.array(np.asarray(vectors, np.float32).reshape(-1))
                cells["vector"] = pa.FixedSizeListArray.from_arrays(values, dimension)
            writer.write_table(pa.table([cells[name] for name in columns], schema=schema))
            count += len(ids)
    return count
