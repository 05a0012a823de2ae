"""An index's rows: searched, written, fetched and paged."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from nearkin.arrays import Floats
from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.documents import merge_patch
from nearkin.engine.columns import Columns, Hits, NamespaceCount, NamespacePage, Page, read_columns
from nearkin.engine.cursors import cursor_after, cursor_at, last_in, place_in
from nearkin.engine.export import Export, export_rows
from nearkin.engine.grants import Grant
from nearkin.engine.query import Query, check_batch, search_options
from nearkin.engine.requests import (
    Delete,
    Deletion,
    Effort,
    ExportRequest,
    FacetRequest,
    Fetch,
    Listing,
    Matching,
    OrderBy,
    UpdateMatching,
)
from nearkin.engine.scored_search import ScoredSearch
from nearkin.engine.search import Search
from nearkin.engine.store_requests import NamespaceListing
from nearkin.errors import Invalid, NotFound
from nearkin.index_record import UNNAMED
from nearkin.indexes import checks, reading
from nearkin.indexes.audit import Auditor
from nearkin.indexes.checks import Id, Json
from nearkin.indexes.facets import Facet, commonest_values
from nearkin.indexes.field_values import refuse_list_positions
from nearkin.indexes.listing import list_rows
from nearkin.indexes.named_vectors import stored_named
from nearkin.indexes.namespaces import drop_namespace, list_namespaces
from nearkin.indexes.ordering import ByField, ById, Order
from nearkin.indexes.recall import Recall, measure_recall
from nearkin.indexes.store import Store
from nearkin.indexes.writing import by_id, changes, updates
from nearkin.indexes.writing.changes import Counts
from nearkin.indexes.writing.writer import Write, Writer
from nearkin.quantize.archive import save
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

Prepared = Search | ScoredSearch

_DRAWN_QUERIES = 1000
_ID, _VECTOR, _METADATA = (f"items[{{}}].{part}".format for part in ("id", "vector", "metadata"))


class Batch(NamedTuple):
    """Rows to write, as columns of one length. A row with no metadata has an empty text."""

    ids: Sequence[Id]
    vectors: Floats
    metadata: Sequence[Json]
    namespace: Id | None = None
    named: Sequence[Json] = ()  # each row's vectors by name, if any row has some


@dataclass(slots=True)
class Index:
    """An index, opened for one call: reads see its snapshot, and writes go to its latest state.

    Long work calls `checkpoint` now and then, which may raise to stop it.
    """

    snapshot: Snapshot
    _grant: Grant
    _limits: Settings
    _store: Store
    _writer: Writer
    _auditor: Auditor

    def namespace(self, named: Id | None) -> bytes:
        """The namespace to use: the one that the request named, or else the caller's default."""
        return self._grant.namespace_for(named, self._limits)

    def search(self, query: Query, checkpoint: Callable[[], None] = lambda: None) -> Iterator[Hits]:
        """The hits of each of the query's vectors or ids."""
        return self.prepare(query).run(checkpoint)

    def prepare(self, query: Query) -> Prepared:
        """The first half of `search`, for a caller that must know its cost before it runs."""
        namespace = self.namespace(query.options.namespace)
        snapshot, using = self.snapshot, query.options.using
        is_dense = snapshot.index.is_dense(using) if using else query.named is None
        if using and is_dense:
            query = query.of_dense(snapshot.using(using).index, self._limits)
        if not is_dense or query.texts is not None or query.parts is not None:
            return ScoredSearch(snapshot, namespace, query, self._limits, self._auditor)
        field = snapshot.using(using or UNNAMED)
        return Search(field, namespace, query, self._limits, self._auditor)

    def write(self, batch: Batch) -> int:
        """Adds rows, replacing any with the same id, and counts them. All are stored, or none."""
        return self.commit(self.upserting(batch)).added

    def replace(self, old: Deletion, batch: Batch) -> Counts:
        """Deletes rows of the batch's namespace and then adds the batch, in one write."""
        return self.commit(self.upserting(batch, old=old))

    def update(
        self, ids: Sequence[Id], patches: Sequence[Json], namespace: Id | None = None
    ) -> int:
        """Merges a patch into each row's metadata, and counts the rows that were there."""
        return self.commit(self.updating(ids, patches, namespace=namespace)).removed

    def update_matching(self, asked: UpdateMatching) -> int:
        """Merges one patch into the metadata of every matching row, and counts those."""
        return self.commit(self.updating_matching(asked)).removed

    def delete(self, asked: Delete) -> int:
        """Removes rows, and counts those that were there."""
        return self.commit(self.deleting(asked)).removed

    def commit(self, write: Write) -> Counts:
        """Stores a write that `upserting`, `updating`, `updating_matching` or `deleting` made."""
        return self._writer.write(self.snapshot.index.id, write)

    def upserting(
        self, batch: Batch, retry: KeyedRequest | None = None, old: Deletion | None = None
    ) -> Write:
        namespace = self.namespace(batch.namespace)
        deletion = None if old is None else self._deletion(namespace, old, retry)
        upsert = by_id.Upsert(
            namespace,
            checks.stored_ids(batch.ids, self._limits, _ID),
            checks.stored_vectors(batch.vectors, self.snapshot.index, _VECTOR),
            checks.stored_metadata(batch.metadata, self._limits, _METADATA),
            stored_named(batch.named, self.snapshot.index, "items[{}].vectors".format),
        )
        if deletion:
            return deletion._replace(decide=changes.delete_then_upsert(deletion.decide, upsert))
        return Write(upsert, retry and retry.within(namespace))

    def updating(
        self,
        ids: Sequence[Id],
        patches: Sequence[Json],
        retry: KeyedRequest | None = None,
        namespace: Id | None = None,
    ) -> Write:
        update = by_id.Update(
            scope := self.namespace(namespace),
            checks.stored_ids(ids, self._limits, _ID),
            checks.Patches(patches, self._limits, _METADATA),
            self._limits,
        )
        return Write(update, retry and retry.within(scope))

    def updating_matching(self, asked: UpdateMatching, retry: KeyedRequest | None = None) -> Write:
        namespace, limits = self.namespace(asked.namespace), self._limits
        [patch] = checks.Patches([asked.metadata], limits, "metadata".format)
        if not (condition := checks.checked_filter(asked.filter, limits)):
            raise Invalid(
                'an empty filter would change every row; for that, send {"$id": {"$exists": true}}'
            )
        target = updates.Target(namespace, condition=condition)
        decide = updates.update_metadata(target, lambda stored: merge_patch(stored, patch), limits)
        cache_matches = partial(reading.count_rows, self.snapshot, namespace, condition)
        return Write(decide, retry and retry.within(namespace), cache_matches)

    def deleting(self, asked: Delete, retry: KeyedRequest | None = None) -> Write:
        return self._deletion(self.namespace(asked.namespace), asked, retry)

    def _deletion(self, namespace: bytes, asked: Deletion, retry: KeyedRequest | None) -> Write:
        if (asked.ids is None) == (asked.filter in checks.ABSENT):
            raise Invalid("send either ids or filter, to say which rows to delete")
        retry = retry and retry.within(namespace)
        if asked.ids is not None:
            return Write(by_id.Delete(namespace, checks.stored_ids(asked.ids, self._limits)), retry)
        if not (condition := checks.checked_filter(asked.filter, self._limits)):
            raise Invalid(
                "an empty filter would delete every row; to do that, delete the index or the "
                "namespace"
            )
        cache_matches = partial(reading.count_rows, self.snapshot, namespace, condition)
        return Write(changes.delete_matching(namespace, condition), retry, cache_matches)

    def namespaces(self, asked: NamespaceListing) -> NamespacePage:
        """The namespaces after the cursor that have rows, in the order of their names."""
        prefix = checks.stored_namespace(asked.prefix, self._limits, "prefix")
        after = last_in(asked.cursor) if asked.cursor else None
        if (own := self._grant.namespace) is None:
            found = list_namespaces(self.snapshot, prefix, after, asked.limit + 1)
        else:
            first = list_namespaces(self.snapshot, own, after, 1) if own.startswith(prefix) else []
            found = [count for count in first if count.name == own]
        listed = [NamespaceCount(name.decode(), rows) for name, rows in found[: asked.limit]]
        cursor = cursor_after(found[-2].name) if len(found) > len(listed) else None
        return NamespacePage(listed, cursor)

    def delete_namespace(self, named: Id, retry: KeyedRequest | None = None) -> None:
        namespace, index_id = self.namespace(named), self.snapshot.index.id
        drop_namespace(self._store, index_id, namespace, retry and retry.within(namespace))

    def fetch(self, asked: Fetch) -> Columns:
        """The rows in the order asked for, each once. Unknown ids are left out."""
        ids = checks.stored_ids(asked.ids, self._limits)
        rows = reading.find_rows(self.snapshot, self.namespace(asked.namespace), ids)
        return read_columns(list(rows.values()), asked)

    def count(self, asked: Matching) -> int:
        condition = checks.checked_filter(asked.filter, self._limits)
        return reading.count_rows(self.snapshot, self.namespace(asked.namespace), condition)

    def count_if_cheap(self, asked: Matching) -> int | None:
        """`count` for the event loop."""
        condition = checks.checked_filter(asked.filter, self._limits)
        return reading.count_quickly(self.snapshot, self.namespace(asked.namespace), condition)

    def draw(self, asked: Matching, count: int) -> list[str]:
        """The ids of that many matching rows, at random."""
        condition = checks.checked_filter(asked.filter, self._limits)
        rows = reading.draw_rows(self.snapshot, self.namespace(asked.namespace), condition, count)
        return list(map(bytes.decode, reading.ids_of(rows)))

    def page(self, asked: Listing) -> Page:
        """The matching rows after the cursor, in the order of their ids or of a field."""
        if asked.limit > (most := self._limits.max_batch_rows):
            raise Invalid(f"limit is {asked.limit}, over the limit of {most}")
        condition = checks.checked_filter(asked.filter, self._limits)
        order = self._order(namespace := self.namespace(asked.namespace), asked.order_by)
        after = place_in(asked.cursor, order) if asked.cursor else None
        found = list_rows(self.snapshot, namespace, condition, order, after, asked.limit + 1)
        cursor = cursor_at(found[-2][0], order) if len(found) > asked.limit else None
        return Page(read_columns([row for _, row in found[: asked.limit]], asked), cursor)

    def export(self, asked: ExportRequest) -> Export:
        """Every matching row of this snapshot, whatever happens to the index meanwhile."""
        return export_rows(self.snapshot, self._grant, asked, self._limits)

    def _order(self, namespace: bytes, asked: OrderBy | str | None) -> Order:
        if asked is None:
            return ById()
        by = OrderBy(asked) if isinstance(asked, str) else asked
        return ByField(self._path(namespace, by.field, "order_by"), by.direction == "desc")

    def facets(self, asked: FacetRequest) -> list[Facet]:
        """A field's commonest values among the matching rows."""
        condition = checks.checked_filter(asked.filter, self._limits)
        path = self._path(namespace := self.namespace(asked.namespace), asked.field, "field")
        most_bytes = self._limits.max_response_bytes
        return commonest_values(self.snapshot, namespace, condition, path, asked.limit, most_bytes)

    def _path(self, namespace: bytes, path: str, option: str) -> str:
        checks.check_path(path, option, self._limits)
        refuse_list_positions(self.snapshot, namespace, path, option)
        return path

    def recall(
        self, effort: Effort, queries: Floats | None, checkpoint: Callable[[], None] = lambda: None
    ) -> Recall:
        """Measures a search against exact search: on these queries, or else on stored rows."""
        field = self.snapshot.chosen(effort.using)
        field.index.require_dense("measuring recall")
        options = search_options(effort, self.namespace(effort.namespace), self._limits)
        if queries is not None:
            if not len(queries):
                raise Invalid("queries is empty; leave it out to have stored rows drawn")
            check_batch(len(queries), {"k": effort.k}, self._limits)
            checks.check_fit(queries, field.index, "queries[{}]".format)
        drawn = max(1, min(_DRAWN_QUERIES, self._limits.max_batch_hits // effort.k))
        return measure_recall(field, options, queries, drawn, checkpoint)

    def export_model(self, using: str | None = None) -> bytes:
        """The rotation, centroids and codebooks, as a .npz archive."""
        if (stored := self.snapshot.chosen(using).model) is None:
            name, of = self.snapshot.index.name, f" of {using!r}" if using else ""
            raise NotFound(
                f"{name!r} has no model{of} yet; train it with POST /v1/indexes/{name}/train"
            )
        save(stored.model, archive := io.BytesIO())
        return archive.getvalue()
