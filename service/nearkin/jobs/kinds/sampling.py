"""Draws the vectors that a job trains on, from an index's samples or its rows."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nearkin.arrays import Array, Positions
from nearkin.catalogue.manifest import sample_keys
from nearkin.index_record import UNNAMED
from nearkin.jobs.context import JobContext
from nearkin.search.selection import LiveSegment
from nearkin.search.snapshot import Snapshot
from nearkin.storage.model_file import StoredModel
from nearkin.storage.segments.builder import SegmentBuilder, merge_rows
from nearkin.storage.segments.dense import Vectors
from nearkin.storage.segments.segment import big_endian
from nearkin.storage.texts import Texts

Column = tuple[Vectors, Positions]


def sample_columns(context: JobContext) -> list[Column]:
    with context.store.database.read() as connection:
        keys = sample_keys(connection, context.job.index_id, field_name=context.job.using)
    sections = [context.store.files.open(key)["vectors"] for key in keys]
    return [(section, np.arange(len(section), dtype=np.uint32)) for section in sections]


def row_columns(snapshot: Snapshot) -> list[Column]:
    """Each segment's rows in the order of their arrival, which no earlier model has shaped."""
    columns = []
    for segment in snapshot.segments:
        if (vectors := segment.dense.vectors) is not None:
            positions = segment.live.positions()
            columns.append((vectors, positions[np.argsort(segment.data.numbers(positions))]))
    return columns


def draw(columns: Sequence[Column], wanted: int, seed: int) -> Array:
    ends = list(accumulate(len(positions) for _, positions in columns))
    drawn = np.random.default_rng(seed).choice(ends[-1], min(wanted, ends[-1]), replace=False)
    drawn.sort()
    parts = np.split(drawn, np.searchsorted(drawn, ends[:-1]))
    return np.concatenate(
        [
            vectors.take(positions[part - (end - len(positions))])
            for (vectors, positions), part, end in zip(columns, parts, ends, strict=True)
        ]
    )


def as_segment(vectors: Array, stored: StoredModel) -> LiveSegment:
    ids = Texts.of_rows(big_endian(np.arange(len(vectors)), 4))
    plain = SegmentBuilder.of(ids, Texts.of([b""] * len(vectors)), vectors).in_memory()
    return LiveSegment.whole(
        merge_rows([LiveSegment.whole(plain).source()], {UNNAMED: stored}).in_memory()
    )
