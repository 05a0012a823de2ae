"""Samples: vectors that are only trained on. Each request's go to a file, or a few."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from nearkin.arrays import Array, Floats
from nearkin.catalogue import new_id
from nearkin.catalogue.garbage import abandon, adopt, retire, stage_files
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.catalogue.indexes import read_index, read_named
from nearkin.catalogue.manifest import (
    count_samples,
    drop_samples,
    insert_samples,
    sample_key,
    sample_keys,
)
from nearkin.errors import Invalid
from nearkin.formats import FileOptions
from nearkin.formats.rows import Rows
from nearkin.index_record import IndexRecord
from nearkin.indexes import checks, uploads
from nearkin.indexes.store import Store

_FILE_BYTES = 2**25


class Samples:
    """The samples of a store's indexes. Adding stores all or none, and returns the new total.

    Each dense field has its own, and an `index` here stands for one of them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, index: IndexRecord, vectors: Floats, retry: KeyedRequest | None = None) -> int:
        index.require_dense("a sample")
        checks.check_row_count(len(vectors), self._store.settings)
        stored = checks.stored_vectors(vectors, index, "vectors[{}]".format)
        return _append(self._store, index, [stored], retry)

    def import_file(
        self,
        index: IndexRecord,
        options: FileOptions,
        file: Iterable[bytes],
        key: str | None = None,
        stop_if_gone: Callable[[], None] = lambda: None,
    ) -> int:
        """Adds the vectors in a file's chunks. `key` is an idempotency key.

        `stop_if_gone` is called as the file is read. If it raises, nothing is added.
        """
        index.require_dense("a sample")

        def vectors_of(rows: Rows) -> Iterator[Array]:
            for batch in rows.batches:
                yield batch.vectors
                stop_if_gone()

        with (
            uploads.receive(self._store, index, options, file) as upload,
            upload.read(self._store, index, as_samples=True) as rows,
        ):
            retry = KeyedRequest.of(key, "samples", upload.fingerprint(index.field_name))
            return _append(self._store, index, vectors_of(rows), retry)

    def delete(self, name: str, using: str | None = None) -> None:
        with self._store.database.write() as connection:
            index = read_named(connection, name, lock=True).chosen(using)
            keys = sample_keys(connection, index.id, field_name=index.field_name)
            retire(self._store.database, connection, keys)
            drop_samples(connection, index)


def _append(
    store: Store, index: IndexRecord, batches: Iterable[Array], retry: KeyedRequest | None
) -> int:
    database, written = store.database, dict[str, int]()
    try:
        for vectors in _grouped_into_files(batches):
            _check_total(store, sum(written.values()) + len(vectors))
            written[sample_id := new_id()] = len(vectors)
            contents = {sample_key(index.id, sample_id): {"vectors": vectors}}
            stage_files(database, store.files, contents, job_id=None)
        with database.write() as connection:
            read_index(connection, index.id, lock=True)
            if retry and (earlier := retry.earlier_result(connection, index.id)) is not None:
                return int(earlier)
            total = count_samples(connection, index)
            _check_total(store, total + sum(written.values()))
            for sample_id, rows in written.items():
                adopt(connection, store.files, [sample_key(index.id, sample_id)])
                insert_samples(connection, index, sample_id, range(total, total + rows))
                total += rows
            if retry:
                retry.record(database, connection, index.id, total)
        written.clear()
        return total
    finally:
        abandon(database, [sample_key(index.id, sample_id) for sample_id in written])


def _grouped_into_files(batches: Iterable[Array]) -> Iterator[Array]:
    held, size = [], 0
    for vectors in batches:
        held.append(vectors)
        if (size := size + vectors.nbytes) >= _FILE_BYTES:
            yield held[0] if len(held) == 1 else np.concatenate(held)
            held, size = [], 0
    if size:
        yield np.concatenate(held)


def _check_total(store: Store, total: int) -> None:
    if total > (limit := store.settings.max_samples):
        raise Invalid(
            f"that would make {total} samples or more, over the limit of {limit}; send fewer, "
            "train on those that are there, or delete them first"
        )
