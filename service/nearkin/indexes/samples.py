"""Samples: vectors that are only trained on. Each request's go to a file, or a few."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from nearkin.arrays import Array
from nearkin.catalogue import new_id
from nearkin.catalogue.garbage import abandon, adopt, retire, stage_files
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.catalogue.indexes import read_index, resolve_name
from nearkin.catalogue.manifest import (
    count_samples,
    drop_samples,
    insert_samples,
    sample_key,
    sample_keys,
)
from nearkin.errors import Invalid, NearkinError
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store

_FILE_BYTES = 2**25


def add_samples(
    store: Store, index: IndexRecord, batches: Iterable[Array], retry: KeyedRequest | None
) -> int:
    """Adds all or none. Returns how many samples the index now has."""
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
            total = count_samples(connection, index.id)
            _check_total(store, total + sum(written.values()))
            for sample_id, rows in written.items():
                adopt(connection, store.files, [sample_key(index.id, sample_id)])
                insert_samples(connection, index.id, sample_id, range(total, total + rows))
                total += rows
            if retry:
                retry.record(database, connection, index.id, total)
        written.clear()
        return total
    finally:
        for sample_id in written:
            with suppress(NearkinError), database.write() as connection:
                abandon(connection, sample_key(index.id, sample_id))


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


def delete_samples(store: Store, name: str) -> None:
    with store.database.write() as connection:
        index = read_index(connection, resolve_name(connection, name), lock=True)
        retire(store.database, connection, sample_keys(connection, index.id))
        drop_samples(connection, index.id)
