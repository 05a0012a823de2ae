"""A plain dict of rows, and the checks that a snapshot holds exactly those."""

from collections import Counter
from dataclasses import dataclass

import msgspec
import numpy as np

from nearkin.documents import decode_metadata
from nearkin.indexes import reading
from nearkin.indexes.facets import commonest_values
from nearkin.indexes.listing import list_rows
from nearkin.indexes.ordering import ByField, ById
from nearkin.search.filters import parse_filter
from nearkin.search.plan import SearchOptions, plan_search
from nearkin.settings import Settings
from tests.support.stepped import DIMENSION

GROUPS = 3
# The vectors have unit length, so two rows lie about 1.4 apart.
_WORST_CODE_ERROR = 0.5


def in_group(group):
    return parse_filter(msgspec.json.encode({"group": group}), Settings())


@dataclass
class Expected:
    vector: np.ndarray
    metadata: dict
    decoded: np.ndarray | None = None  # once a row is only a code, it must never change again


class Oracle(dict[bytes, Expected]):
    """The rows of one namespace."""

    def __init__(self, namespace):
        self.namespace = namespace.encode()

    def ids_in(self, group):
        return sorted(
            key for key, row in self.items() if group in (None, row.metadata.get("group"))
        )

    def check(self, snapshot, every_id, query, group):
        self._check_fetch(snapshot, every_id)
        for condition, ids in [(None, sorted(self)), (in_group(group), self.ids_in(group))]:
            assert reading.count_rows(snapshot, self.namespace, condition) == len(ids)
            assert _paged_ids(snapshot, self.namespace, condition, ById()) == ids
            self._check_fields(snapshot, condition, ids)
            self._check_search(snapshot, condition, ids, query)

    def _check_fields(self, snapshot, condition, ids):
        groups = {key: self[key].metadata.get("group", -1) for key in ids}
        by_group = _paged_ids(snapshot, self.namespace, condition, ByField("group", True))
        assert by_group == sorted(ids, key=lambda key: -groups[key])
        facets = commonest_values(snapshot, self.namespace, condition, "group", GROUPS, 100)
        expected = Counter(group for group in groups.values() if group >= 0)
        assert {facet.value: facet.count for facet in facets} == expected

    def _check_fetch(self, snapshot, every_id):
        found = reading.find_rows(snapshot, self.namespace, every_id)
        assert found.keys() == self.keys()
        for segment in {row.segment for row in found.values()}:
            here = {key: row.position for key, row in found.items() if row.segment is segment}
            positions = np.array(list(here.values()), np.uint32)
            rows, vectors = [self[key] for key in here], segment.dense.best_vectors(positions)
            documents = map(decode_metadata, segment.metadata.get(positions))
            assert list(documents) == [row.metadata for row in rows]
            sent = np.array([row.vector for row in rows])
            if segment.dense.vectors is not None:
                assert np.array_equal(vectors, sent)
                continue
            assert snapshot.index.keep_vectors == "none"
            assert np.linalg.norm(vectors - sent, axis=1).max() < _WORST_CODE_ERROR
            for row, vector in zip(rows, vectors, strict=True):
                row.decoded = vector if row.decoded is None else row.decoded
            assert abs(vectors - [row.decoded for row in rows]).max() < 1e-5

    def _check_search(self, snapshot, condition, ids, query):
        sent = np.array([self[key].vector for key in ids], np.float64).reshape(-1, DIMENSION)
        truth = dict(zip(ids, np.linalg.norm(sent - query, axis=1), strict=True))
        codes_only = snapshot.index.keep_vectors == "none" and snapshot.model
        efforts = [{}] if codes_only else [{"exact": True}, {"rerank": 1}]
        for effort in efforts:
            options = SearchOptions(len(ids) + 3, condition, namespace=self.namespace, **effort)
            plan = plan_search(snapshot, options)
            answers = plan.searcher.search(query[None])
            found, distances = [key.encode() for key in answers.ids(0)], answers.distances(0)
            assert sorted(found) == ids
            assert distances == sorted(distances)
            errors = np.subtract(distances, [truth[key] for key in found])
            assert abs(errors).max(initial=0) < (_WORST_CODE_ERROR if codes_only else 1e-5)


def _paged_ids(snapshot, namespace, condition, order):
    ids, last = [], None
    while page := list_rows(snapshot, namespace, condition, order, last, 150):
        ids, last = ids + [place.id for place, _ in page], page[-1][0]
        assert len(ids) == len(set(ids))
    return ids
