"""Qdrant's operations on points, each as a decision for the engine's writer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from msgspec import Raw
from msgspec.structs import asdict

from nearkin.api.qdrant.bodies import (
    Shape,
    WithoutShardKey,
    decode,
    decode_each,
    decode_lazily,
    first_byte,
    raw,
)
from nearkin.api.qdrant.filters import translate_filter
from nearkin.api.qdrant.ids import PointId, new_id, stored_id, stored_ids
from nearkin.api.qdrant.paths import parse_path
from nearkin.api.qdrant.payloads import set_payload, without
from nearkin.api.qdrant.vectors import by_field, check_plain, field_named
from nearkin.documents import Document
from nearkin.engine import Index
from nearkin.engine.columns import check_paths
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED
from nearkin.indexes import checks
from nearkin.indexes.decoding import Json, is_absent
from nearkin.indexes.named_vectors import NamedVectors, stored_fields
from nearkin.indexes.writing import by_id, changes, updates
from nearkin.indexes.writing.changes import Change, Decide
from nearkin.indexes.writing.updates import Target
from nearkin.search.filters import Filter
from nearkin.search.snapshot import Snapshot
from nearkin.settings import Settings

_MOST_OPERATIONS = 10_000


class _Point(Shape):
    id: PointId
    vector: Raw = raw()
    vectors: Raw = raw()  # its other spelling
    payload: Raw = raw()


class _Columns(Shape):
    ids: Raw = raw()
    vectors: Raw = raw()
    payloads: Raw = raw()


class Points(WithoutShardKey):
    """The body of an upsert, or of an update of vectors."""

    points: Raw = raw()
    batch: _Columns | None = None
    update_filter: Raw = raw()
    update_mode: Literal["upsert", "insert_only", "update_only"] | None = None


class Selection(WithoutShardKey):
    """The body of an operation on the points that have some ids, or match a filter."""

    points: list[PointId] | None = None
    filter: Raw = raw()
    payload: Raw = raw()
    key: str | None = None
    keys: list[str] | None = None
    vector: list[str] | None = None
    vectors: list[str] | None = None  # its other spelling


class UpdateBatch(Shape):
    operations: Raw = raw()


class _Operation(Shape):
    """An entry of a batch. Its one field names the method of `Operations` that translates it."""

    upsert: Raw = raw()
    delete: Raw = raw()
    set_payload: Raw = raw()
    overwrite_payload: Raw = raw()
    delete_payload: Raw = raw()
    clear_payload: Raw = raw()
    update_vectors: Raw = raw()
    delete_vectors: Raw = raw()


class Operations:
    """Translates one request. Each public method checks a body, and gives its decision.

    As in Qdrant, an edit that names a point which is not there still changes the others, and ends
    its batch. Once the write has been decided, `missing` is the first such id.
    """

    def __init__(self, index: Index, limits: Settings) -> None:
        self._record, self._namespace = index.snapshot.index, index.namespace(None)
        self._limits = limits
        self.missing: PointId | None = None
        self.count = 1  # of the request's operations, each of which gets a result

    def upsert(self, body: Json) -> Decide:
        asked = decode_lazily(body, Points)
        if asked.batch:
            ids, vectors, payloads = self._columns(asked.batch)
        else:
            ids, vectors, payloads = self._points(asked.points)
        stored = checks.stored_ids(list(map(new_id, ids)), self._limits)
        metadata = checks.stored_metadata(payloads, self._limits, "points[{}].payload".format)
        upsert = updates.upsert_of(self._record, self._namespace, stored, metadata, vectors)
        condition, mode = self._filter(asked.update_filter), asked.update_mode or "upsert"
        if mode == "upsert" and not condition:
            return upsert
        replaceable = None if mode == "insert_only" else Target(self._namespace, stored, condition)
        return updates.upsert_if(upsert, mode != "update_only", replaceable)

    def delete(self, body: Json) -> Decide:
        target = self._target(decode(body, Selection))
        if target.ids is None:
            return changes.delete_matching(self._namespace, target.condition)
        return by_id.Delete(self._namespace, target.ids)

    def set_payload(self, body: Json) -> Decide:
        asked = decode(body, Selection)
        path = () if asked.key is None else parse_path(asked.key)
        return self._editing(asked, partial(set_payload, path=path, fields=self._payload(asked)))

    def overwrite_payload(self, body: Json) -> Decide:
        """Replaces whole payloads. As in Qdrant, `key` is ignored."""
        payload = self._payload(asked := decode(body, Selection))
        return self._editing(asked, lambda _: payload)

    def delete_payload(self, body: Json) -> Decide:
        if (keys := (asked := decode(body, Selection)).keys) is None:
            raise Invalid("keys is missing")
        check_paths(keys, "keys")
        return self._editing(asked, partial(without, paths=list(map(parse_path, keys))))

    def clear_payload(self, body: Json) -> Decide:
        return self._editing(decode(body, Selection), lambda _: {})

    def update_vectors(self, body: Json) -> Decide:
        asked, added = decode_lazily(body, Points), dict[bytes, NamedVectors]()
        ids, rows, _ = self._points(asked.points)
        for sent, vectors in zip(ids, rows, strict=True):
            if not vectors:
                raise Invalid(f"the point {sent} must specify vectors to update")
            for row_id in self._ids([sent]):
                added.setdefault(row_id, NamedVectors()).update(vectors)
        target = Target(self._namespace, list(added), self._filter(asked.update_filter))
        return self._noting_missing(ids, updates.update_vectors(target, added, (), self._limits))

    def delete_vectors(self, body: Json) -> Decide:
        asked = decode(body, Selection)
        if not (listed := asked.vector or asked.vectors):
            raise Invalid("vector must specify the names of the vectors to delete")
        names = {field_named(name, self._record) for name in listed}
        decide = updates.update_vectors(self._target(asked), {}, names, self._limits)
        return self._noting_missing(asked.points, decide)

    def batch(self, body: Json) -> Decide:
        listed = decode_lazily(body, UpdateBatch).operations
        operations = decode_each(listed, _Operation, "operations", self._limits)
        if len(operations) > _MOST_OPERATIONS:
            raise Invalid(f"a batch takes up to {_MOST_OPERATIONS} operations; send several")
        self.count, decisions = len(operations), list(self._each(operations))
        return updates.in_turn(list(map(self._unless_ended, decisions)), self._limits)

    def _each(self, operations: list[_Operation]) -> Iterator[Decide]:
        for number, operation in enumerate(operations):
            given = {kind: body for kind, body in asdict(operation).items() if not is_absent(body)}
            try:
                if len(given) != 1:
                    raise Invalid(f"it takes one of {', '.join(_Operation.__struct_fields__)}")
                [(kind, body)] = given.items()
                yield getattr(self, kind)(body)
            except Invalid as fault:
                raise Invalid(f"operations[{number}]: {fault}") from None

    def _unless_ended(self, decide: Decide) -> Decide:
        return lambda snapshot: decide(snapshot) if self.missing is None else updates.NO_CHANGE

    def _points(self, listed: Raw) -> tuple[list[PointId], list[NamedVectors], Sequence[Json]]:
        points = decode_each(listed, _Point, "points", self._limits)
        place = "points[{}].vector".format
        sent = [
            by_field(point.vector or point.vectors, self._record, place(number))
            for number, point in enumerate(points)
        ]
        vectors = stored_fields(sent, self._record, place, takes_zeros=True)
        return [point.id for point in points], vectors, [point.payload for point in points]

    def _columns(self, batch: _Columns) -> tuple[list[PointId], list[NamedVectors], Sequence[Json]]:
        ids: list[PointId] = decode_each(batch.ids, PointId, "batch.ids", self._limits)  # type: ignore[arg-type]

        def column(listed: Raw, place: str) -> list[Raw]:
            if len(values := decode_each(listed, Raw, place, self._limits)) != len(ids):
                raise Invalid(f"{place} has {len(values)} entries, for {len(ids)} ids")
            return values

        named = {UNNAMED: batch.vectors}
        if first_byte(batch.vectors) == b"{":
            named = decode_lazily(batch.vectors, dict[str, Raw], "batch.vectors")
        sent: list[dict[str, Raw]] = [{} for _ in ids]
        for name, listed in named.items():
            field = field_named(name, self._record)
            for fields, vector in zip(sent, column(listed, "batch.vectors"), strict=True):
                check_plain(vector)
                fields[field] = vector
        vectors = stored_fields(sent, self._record, "batch.vectors[{}]".format, takes_zeros=True)
        if is_absent(batch.payloads):
            return ids, vectors, [b""] * len(ids)
        return ids, vectors, column(batch.payloads, "batch.payloads")

    def _payload(self, asked: Selection) -> Document:
        if is_absent(asked.payload):
            raise Invalid("payload is missing")
        payload: Document = checks.Patches([asked.payload], self._limits, "payload".format)[0]
        return payload

    def _filter(self, sent: Raw) -> Filter | None:
        return translate_filter(sent, self._record, self._limits)

    def _ids(self, sent: list[PointId]) -> list[bytes]:
        return checks.encoded_ids(stored_ids(sent), self._limits, "points[{}]".format)

    def _target(self, asked: Selection) -> Target:
        """The points to change. As in Qdrant, the filter is ignored if there are ids."""
        if asked.points is not None:
            checks.check_row_count(len(asked.points), self._limits)
            return Target(self._namespace, self._ids(asked.points))
        if is_absent(asked.filter):
            raise Invalid("send either points or a filter, to say which points to change")
        return Target(self._namespace, None, self._filter(asked.filter))

    def _editing(self, asked: Selection, edit: Callable[[Document], Document]) -> Decide:
        decide = updates.update_metadata(self._target(asked), edit, self._limits)
        return self._noting_missing(asked.points, decide)

    def _noting_missing(self, sent: list[PointId] | None, decide: Decide) -> Decide:
        """The same decision, which also sets `missing` if one of these points is not there."""
        if not sent:
            return decide
        named = Target(self._namespace, self._ids(sent))

        def note_missing(snapshot: Snapshot) -> Change:
            found = {stored_id(row_id.decode()) for row_id in named.ids_in(snapshot)}
            self.missing = next((one for one in sent if stored_id(one) not in found), None)
            return decide(snapshot)

        return note_missing
