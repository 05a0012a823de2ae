"""The routine that flush, compact and train share: write new segments, then swap them in.

The files are durable before one transaction replaces the inputs with the outputs. Rows that were
deleted meanwhile are carried over by their numbers.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select, update

from nearkin.arrays import Integers
from nearkin.catalogue import tables
from nearkin.catalogue.garbage import adopt, retire, staging
from nearkin.catalogue.indexes import change_layout, read_index, update_index
from nearkin.indexes.loading import catch_up, pack_live
from nearkin.jobs.context import Run
from nearkin.jobs.drift import note_new_rows
from nearkin.jobs.merging import OVERSIZED, SegmentLimit
from nearkin.search.snapshot import Piece, RowSet, Snapshot
from nearkin.storage.draft import Source
from nearkin.storage.host import Outline
from nearkin.storage.model_file import StoredModel, model_key
from nearkin.storage.segment_files import segment_keys


class Superseded(Exception):
    """Another job changed the inputs first, so there is nothing to publish."""


def destination(snapshot: Snapshot, piece: Piece) -> StoredModel | None:
    """The model that a piece's rows go to. Rows without vectors stay with the one they have."""
    return piece.segment.model if piece.segment.vectors is None else snapshot.model


@dataclass
class Rebuild:
    run: Run
    base: Snapshot
    inputs: list[Piece] = field(default_factory=list)
    outputs: list[Piece] = field(default_factory=list)
    _encoded_rows: int = 0
    _encoded_error: float = 0
    _counting: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def limit(self) -> SegmentLimit:
        return SegmentLimit.of(self.base.index, self.run.store)

    def rewrite(
        self,
        pieces: Sequence[Piece],
        model: StoredModel | None,
        with_vectors: bool = False,
        progress: Callable[[int], None] = lambda encoded_rows: None,
    ) -> None:
        """Writes the live rows as a segment. `with_vectors` writes even those that will go."""
        store = self.run.store
        self.inputs += pieces
        if not (sources := [piece.source() for piece in pieces if piece.live.count]):
            return

        def note_encoded(rows: int, error: float) -> None:
            with self._counting:
                self._encoded_rows += rows
                self._encoded_error += error
                progress(self._encoded_rows)

        can_have_vectors = all(source.segment.vectors is not None for source in sources)
        has_vectors = can_have_vectors and (with_vectors or self._keeps_vectors(model))
        share = sum(self.limit.share_once_encoded(piece, model) for piece in pieces)
        for part in _split(pieces, sources, share):
            outline = Outline(self.base.index, tables.new_id(), has_vectors, model)
            with staging(store.database, store.files, outline.keys, self.run.job.id):
                segment = store.host.build(outline, part, note_encoded)
            self.outputs.append(Piece(segment, RowSet.full(len(segment)), outline.id))

    def _keeps_vectors(self, model: StoredModel | None) -> bool:
        return model is None or self.base.index.keep_vectors != "none"

    def publish(
        self, connection: Connection, now: Snapshot, flushed: bool = False, **columns: Any
    ) -> None:
        """Call inside `Run.publishing`. `flushed` says that the inputs were the whole tail."""
        base, index, store = self.base.index, now.index, self.run.store
        current = {piece.segment_id: piece for piece in now.pieces if piece.segment_id}
        replaced = {piece.segment_id: piece for piece in self.inputs if piece.segment_id}
        if index.model_id != base.model_id or not replaced.keys() <= current.keys():
            raise Superseded
        died = [_died_between(piece, current[key]) for key, piece in replaced.items()]
        if flushed:
            if index.flushed_through != base.flushed_through:
                raise Superseded
            died += [piece.dead_numbers() for piece in now.pieces if not piece.segment_id]
            self._trim_log(connection, current)
            columns |= {
                "flushed_through": base.version,
                "tail_bytes": index.tail_bytes - base.tail_bytes,
            }

        kills = np.concatenate([np.empty(0, np.int64), *died])
        for output in self.outputs:
            self._insert(connection, output.after(kills))
        for key, piece in replaced.items():
            has_vectors, has_codes = piece.segment.vectors is not None, bool(piece.segment.model)
            connection.execute(delete(tables.segments).filter_by(id=key))
            retire(store.database, connection, segment_keys(index.id, key, has_vectors, has_codes))
        if self._encoded_rows and "model_id" not in columns:
            note_new_rows(connection, index, self._encoded_rows, self._encoded_error)
        change_layout(connection, index, **columns)
        self._drop_unused_models(connection, columns.get("model_id", index.model_id))

        # Reads back what every process is about to see; a swap must never change the rows.
        after = catch_up(connection, store.host, read_index(connection, index.id), now)
        if after.count != index.live_rows:
            raise RuntimeError(f"the swap would turn {index.live_rows} rows into {after.count}")
        update_index(connection, index.id, unindexed=after.unindexed)

    def _trim_log(self, connection: Connection, current: dict[str, Piece]) -> None:
        """The trimmed entries' kills move into the segments' own rows of the catalogue."""
        log, segments, index = tables.log, tables.segments, self.base.index
        connection.execute(
            delete(log).where(log.c.index_id == index.id, log.c.version <= index.version)
        )
        counts = select(segments.c.id, segments.c.live_rows).filter_by(index_id=index.id)
        for segment_id, stored_count in connection.execute(counts).all():
            if (live := current[segment_id].live).count != stored_count:
                row = update(segments).filter_by(id=segment_id)
                connection.execute(row.values(live_rows=live.count, live=pack_live(live)))

    def _insert(self, connection: Connection, output: Piece) -> None:
        store, index_id, segment = self.run.store, self.base.index.id, output.segment
        assert output.segment_id
        model, has_vectors = segment.model, self._keeps_vectors(segment.model)
        unkept = segment.vectors.nbytes if segment.vectors is not None and not has_vectors else 0
        adopt(
            connection,
            store.files,
            segment_keys(index_id, output.segment_id, has_vectors, bool(model)),
        )
        connection.execute(
            insert(tables.segments).values(
                id=output.segment_id,
                index_id=index_id,
                model_id=model and model.id,
                has_vectors=has_vectors,
                rows=len(segment),
                live_rows=output.live.count,
                bytes=segment.nbytes - unkept,
                created_at=store.database.now,
                live=pack_live(output.live),
            )
        )

    def _drop_unused_models(self, connection: Connection, current_id: str | None) -> None:
        models, index_id = tables.models, self.base.index.id
        unused = delete(models).where(models.c.index_id == index_id, models.c.id != current_id)
        for table in (tables.segments, tables.log):
            users = select(table.c.model_id).where(table.c.index_id == index_id)
            unused = unused.where(models.c.id.not_in(users.where(table.c.model_id.is_not(None))))
        dropped = connection.scalars(unused.returning(models.c.id)).all()
        retire(self.run.store.database, connection, [model_key(index_id, key) for key in dropped])


def _split(pieces: Sequence[Piece], sources: list[Source], share: float) -> list[list[Source]]:
    """Only a stored segment on its own can be far over the limit; see `merging.batches`."""
    if len(sources) > 1 or not pieces[0].segment_id or share < OVERSIZED:
        return [sources]
    [(segment, positions)] = sources
    count = min(len(positions), math.ceil(share))
    return [[Source(segment, positions[first::count].copy())] for first in range(count)]


def _died_between(before: Piece, after: Piece) -> Integers:
    positions = np.flatnonzero(before.live.flags() & ~after.live.flags())
    return before.segment.numbers(positions.astype(np.uint32))
