"""A user's file, kept among the store's as it was sent until its rows have been read.

It is listed as garbage throughout, so it is swept once its request or its job ends, in any way.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from nearkin.catalogue import new_id
from nearkin.catalogue.garbage import abandon, renew, staging
from nearkin.errors import Damaged, Invalid
from nearkin.formats import Batch, File, FileOptions
from nearkin.formats.files import naming
from nearkin.formats.isolation import open_upload
from nearkin.formats.rows import Rows
from nearkin.index_record import IndexRecord
from nearkin.indexes.checks import stored_vectors
from nearkin.indexes.store import Store

_RENEW_SECONDS = 60


@dataclass(frozen=True)
class Upload:
    key: str
    digest: str
    options: FileOptions

    def fingerprint(self, using: str) -> bytes:
        return f"{self.digest} {self.options}{using}".encode()

    def verify(self, store: Store) -> None:
        for _ in range(2):  # the first may be a cached copy
            if xxh3_128_hexdigest(store.files.map(self.key).data) == self.digest:
                return
            store.files.release([self.key])
        raise Damaged("the file was damaged on disk after it was uploaded; import it again")

    @contextmanager
    def read(self, store: Store, index: IndexRecord, as_samples: bool = False) -> Iterator[Rows]:
        """The batches' vectors are fit for the index, and of the type that it stores.

        An export's zero and missing vectors, which the Qdrant port allows, are taken again as rows.
        A missing one stays NaN.
        """

        def as_stored(batch: Batch) -> Batch:
            takes_zeros = batch.is_export and not as_samples
            with naming(batch.places.file):
                if as_samples:
                    batch.require_vectors("a sample")
                elif index.keep_vectors == "none":
                    batch.require_vectors("an index that keeps only codes")
                vectors = batch.vectors
                if (lacking := batch.lacks_vector()).any():
                    vectors = np.where(lacking[:, None], 1, vectors)  # which passes any check
                vectors = stored_vectors(vectors, index, batch.places.vector, takes_zeros)
            if lacking.any():
                vectors[lacking] = np.nan
            return replace(batch, vectors=vectors)

        expansion = store.settings.max_expansion
        others = tuple(name for name in index.vectors if name != index.field_name)
        with store.files.on_disk(self.key) as path:
            file = File.at(path, self.options.filename or "")
            with open_upload(file, self.options, index.dimension, expansion, others) as rows:
                yield Rows(rows.layout, map(as_stored, rows.batches))


@contextmanager
def receive(
    store: Store, index: IndexRecord, options: FileOptions, chunks: Iterable[bytes]
) -> Iterator[Upload]:
    """The file is durable on entry, and is let go on exit unless a job has been handed it."""
    database, key, digest = store.database, f"{index.id}-{new_id()}.upload", xxh3_128()

    def arriving() -> Iterator[memoryview]:
        renewed = time.monotonic()
        for chunk in chunks:
            digest.update(chunk)
            yield memoryview(chunk)
            # A slow upload must not be taken for one whose server has died.
            if time.monotonic() - renewed > _RENEW_SECONDS:
                renewed = time.monotonic()
                renew(database, [key])

    try:
        with staging(database, store.files, [key], job_id=None):
            size = store.files.write(key, arriving(), reserved=True)
        if not size:
            with naming(options.filename or ""):
                raise Invalid("the file is empty; copy or export it again")
        yield Upload(key, digest.hexdigest(), options)
    finally:
        store.files.release([key])
        abandon(database, [key])
