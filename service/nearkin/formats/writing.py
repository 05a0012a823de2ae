"""Writes rows as Parquet or JSON Lines that read back to the same rows.

Metadata is one column of JSON, since its fields need not have one type or be in every row.
"""

import shutil
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from nearkin.arrays import Array
from nearkin.errors import Invalid
from nearkin.formats.rows import METRIC_KEY, NAMESPACE_KEY


class Page(NamedTuple):
    """Some rows to write, as columns."""

    ids: Sequence[str]
    vectors: Array
    metadata: Sequence[dict[str, Any] | None]
    namespaces: Sequence[str] = ()  # if the file has them


def write_rows(
    path: Path,
    format: str,
    pages: Iterable[Page],
    dimension: int,
    metric: str | None = None,
    has_namespaces: bool = False,
) -> int:
    """Returns how many rows there were. The file appears only once it is complete."""
    if format not in ("parquet", "jsonl"):
        raise Invalid(f"rows can be written as parquet or jsonl, not as {format}")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():  # a file that was private stays so
                shutil.copymode(path, partial)
            if format == "parquet":
                count = _write_parquet(file, pages, dimension, metric, has_namespaces)
            else:
                count = _write_lines(file, pages, metric)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count


def _write_lines(file: BinaryIO, pages: Iterable[Page], metric: str | None) -> int:
    """Every line has the metric, unless it is the default, so that any part of the file has."""
    count, about = 0, {} if metric in (None, "cosine") else {METRIC_KEY: metric}
    for ids, vectors, metadata, namespaces in pages:
        for at, (row_id, vector, document) in enumerate(zip(ids, vectors, metadata, strict=True)):
            row = {"id": row_id, "vector": vector.tolist(), "metadata": document or {}}
            if namespaces:
                row[NAMESPACE_KEY] = namespaces[at]
            file.write(msgspec.json.encode(row | about) + b"\n")
        count += len(ids)
    return count


def _write_parquet(
    file: BinaryIO, pages: Iterable[Page], dimension: int, metric: str | None, has_namespaces: bool
) -> int:
    import pyarrow as pa  # slow to load, and every command imports this module
    import pyarrow.parquet as pq

    columns = {
        "id": pa.string(),
        "vector": pa.list_(pa.float32(), dimension),
        "metadata": pa.string(),
    }
    if has_namespaces:
        columns[NAMESPACE_KEY] = pa.string()
    schema, count = pa.schema(columns, {METRIC_KEY: metric} if metric else None), 0
    with pq.ParquetWriter(file, schema, use_dictionary=False, write_page_checksum=True) as writer:
        for ids, vectors, metadata, namespaces in pages:
            values = pa.array(np.asarray(vectors, np.float32).reshape(-1))
            documents = [msgspec.json.encode(document or {}) for document in metadata]
            lists = pa.FixedSizeListArray.from_arrays(values, dimension)
            cells = [list(ids), lists, documents, list(namespaces)]
            writer.write_table(pa.table(cells[: len(columns)], schema=schema))
            count += len(ids)
    return count
