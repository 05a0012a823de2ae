"""An index's rows: searched, written, fetched and paged."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nearkin.arrays import Floats
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.engine.columns import Columns, Hits, Page, read_columns
from nearkin.engine.requests import Delete, Effort, Fetch, Listing, Matching
from nearkin.engine.search import Query, Search, check_batch, search_options
from nearkin.errors import Invalid, NotFound
from nearkin.indexes import checks, reading
from nearkin.indexes.audit import Auditor
from nearkin.indexes.checks import Id, Json
from nearkin.indexes.recall import Recall, measure_recall
from nearkin.indexes.writing import changes
from nearkin.indexes.writing.writer import Writer
from nearkin.quantize.archive import save
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

_DRAWN_QUERIES = 1000
_CURSOR_MARK = b"after:"
_ID, _VECTOR, _METADATA = (f"items[{{}}].{part}".format for part in ("id", "vector", "metadata"))


class Batch(NamedTuple):
    """Rows to write, as columns of one length. A row with no metadata has an empty text."""

    ids: Sequence[Id]
    vectors: Floats
    metadata: Sequence[Json]


@dataclass(slots=True)
class Index:
    """An index, opened for one call: reads see its snapshot, and writes go to its latest state.

    Long work calls `checkpoint` now and then, which may raise to stop it.
    """

    snapshot: Snapshot
    _limits: Settings
    _writer: Writer
    _auditor: Auditor

    def search(self, query: Query, checkpoint: Callable[[], None] = lambda: None) -> Iterator[Hits]:
        """The hits of each of the query's vectors or ids."""
        return self.prepare(query).run(checkpoint)

    def prepare(self, query: Query) -> Search:
        """The first half of `search`, for a caller that must know its cost before it runs."""
        return Search(self.snapshot, query, self._limits, self._auditor)

    def write(self, batch: Batch, retry: KeyedRequest | None = None) -> int:
        """Adds rows, replacing any with the same id, and counts them. All are stored, or none."""
        decide = changes.upsert(
            checks.stored_ids(batch.ids, self._limits, _ID),
            checks.stored_vectors(batch.vectors, self.snapshot.index, _VECTOR),
            checks.stored_metadata(batch.metadata, self._limits, _METADATA),
        )
        return self._writer.write(self.snapshot, decide, retry).added

    def update(
        self, ids: Sequence[Id], patches: Sequence[Json], retry: KeyedRequest | None = None
    ) -> int:
        """Merges a patch into each row's metadata, and counts the rows that were there."""
        decide = changes.update_metadata(
            checks.stored_ids(ids, self._limits, _ID),
            checks.Patches(patches, self._limits, _METADATA),
            self._limits,
        )
        return self._writer.write(self.snapshot, decide, retry).removed

    def delete(self, asked: Delete, retry: KeyedRequest | None = None) -> int:
        """Removes rows, and counts those that were there."""
        if (asked.ids is None) == (bytes(asked.filter) in (b"", b"null")):
            raise Invalid("send either ids or filter, to say which rows to delete")
        if asked.ids is not None:
            decide = changes.delete_ids(checks.stored_ids(asked.ids, self._limits))
        elif condition := checks.checked_filter(asked.filter, self._limits):
            reading.count_rows(self.snapshot, condition)  # caches the matches ahead of the lock
            decide = changes.delete_matching(condition)
        else:
            raise Invalid("an empty filter would delete every row; to do that, delete the index")
        return self._writer.write(self.snapshot, decide, retry).removed

    def fetch(self, asked: Fetch) -> Columns:
        """The rows in the order asked for, each once. Unknown ids are left out."""
        rows = reading.find_rows(self.snapshot, checks.stored_ids(asked.ids, self._limits))
        return read_columns(list(rows.values()), asked)

    def count(self, asked: Matching) -> int:
        return reading.count_rows(self.snapshot, checks.checked_filter(asked.filter, self._limits))

    def page(self, asked: Listing) -> Page:
        """The matching rows after the cursor, in the order of their ids."""
        if asked.limit > (most := self._limits.max_batch_rows):
            raise Invalid(f"limit is {asked.limit}, over the limit of {most}")
        condition = checks.checked_filter(asked.filter, self._limits)
        found = reading.list_rows(self.snapshot, condition, _id_in(asked.cursor), asked.limit + 1)
        rows = found[: asked.limit]
        cursor = _cursor_after(rows[-1].id()) if len(found) > len(rows) else None
        return Page(read_columns(rows, asked), cursor)

    def recall(
        self, effort: Effort, queries: Floats | None, checkpoint: Callable[[], None] = lambda: None
    ) -> Recall:
        """Measures a search against exact search: on these queries, or else on stored rows."""
        options = search_options(effort, self._limits)
        if queries is not None:
            if not len(queries):
                raise Invalid("queries is empty; leave it out to have stored rows drawn")
            check_batch(len(queries), effort.k, self._limits)
            checks.check_fit(queries, self.snapshot.index, "queries[{}]".format)
        drawn = max(1, min(_DRAWN_QUERIES, self._limits.max_batch_hits // effort.k))
        return measure_recall(self.snapshot, options, queries, drawn, checkpoint)

    def export_model(self) -> bytes:
        """The rotation, centroids and codebooks, as a .npz archive."""
        if self.snapshot.model is None:
            name = self.snapshot.index.name
            raise NotFound(
                f"{name!r} has no model yet; train it with POST /v1/indexes/{name}/train"
            )
        save(self.snapshot.model.model, archive := io.BytesIO())
        return archive.getvalue()


def _cursor_after(last_id: bytes) -> str:
    return base64.urlsafe_b64encode(_CURSOR_MARK + last_id).decode()


def _id_in(cursor: str | None) -> bytes:
    try:
        last_id = base64.urlsafe_b64decode(cursor or "").removeprefix(_CURSOR_MARK)
        if not cursor or _cursor_after(last_id) == cursor:
            return last_id
    except ValueError:
        pass
    raise Invalid("cursor is not one that a page returned; leave it out to start from the top")
