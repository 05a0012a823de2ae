"""Seeded random histories of writes, after each of which Nearkin holds what local mode does."""

import random
import uuid
from copy import deepcopy

import pytest
from qdrant_client import QdrantClient
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse

from tests.qdrant.conftest import KEY

IDS = [0, 2, 9, 10, 11, 100, 2**64 - 1, *(str(uuid.UUID(int=n << 100)) for n in (1, 10, 2**27))]
DENSE = {"": m.Distance.COSINE, "an image": m.Distance.EUCLID}
PATHS = ["a", "a.b", "a[]", "a[].b", "a[0]", "a[1].b", '"a.b"', "b.a.b"]
TIMES = ["2024-05-01T12:00:00Z", "2024-05-01T21:00:00+09:00", "2024-05-01", "2023-01-01 10:00:00.5"]


class Draw(random.Random):
    def value(self, depth=2):
        shape = self.choice(["scalar", "list", "object"][: 1 + 2 * bool(depth)])
        if shape == "list":
            return [self.value(depth - 1) for _ in range(self.randrange(3))]
        if shape == "object":
            return self.fields(depth - 1)
        return self.choice([None, True, 1, 1.5, "é", ""])

    def fields(self, depth=2):
        return {self.choice(["a", "b", "a.b", "$id", ""]): self.value(depth) for _ in range(2)}

    def payload(self):
        numbers = self.choice([self.randrange(4), self.random(), [3, -1, 3], None])
        return self.fields() | {"n": numbers, "at": self.choice(TIMES), "team": self.randrange(3)}

    def vector(self, name):
        if name in DENSE:
            return [self.randint(1, 9), self.randint(-9, 9)]
        return m.SparseVector(indices=self.sample(range(9), 2), values=[1, self.randint(1, 9)])

    def names(self, least):
        return self.sample([*DENSE, "words"], self.randint(least, 3))

    def vectors(self, least=0):
        return {name: self.vector(name) for name in self.names(least)}

    def ids(self):
        """A UUID is spelt in any way."""
        return [
            self.choice([one, one.upper(), one.replace("-", "")]) if isinstance(one, str) else one
            for one in self.sample(IDS, self.randint(1, 4))
        ]

    def filter(self):
        team = m.FieldCondition(key="team", match=m.MatchValue(value=self.randrange(3)))
        has_vector = m.HasVectorCondition(has_vector=self.choice([*DENSE, "words"]))
        return m.Filter(**{self.choice(["must", "must_not"]): [self.choice([team, has_vector])]})

    def selection(self):
        return {"points": self.ids()} if self.random() < 0.5 else {"filter": self.filter()}

    def selector(self):
        chosen = self.selection()
        return m.PointIdsList(**chosen) if "points" in chosen else m.FilterSelector(**chosen)

    def upsert(self):
        ids, condition = self.ids(), self.choice([None, None, self.filter()])
        rules = {
            "update_filter": condition,
            "update_mode": self.choice([None, None, *m.UpdateMode]),
        }
        if self.random() < 0.3:
            columns = {name: [self.vector(name) for _ in ids] for name in self.names(1)}
            batch = m.Batch(ids=ids, vectors=columns, payloads=[self.payload() for _ in ids])
            return m.UpsertOperation(upsert=m.PointsBatch(batch=batch, **rules))
        points = [m.PointStruct(id=i, vector=self.vectors(), payload=self.payload()) for i in ids]
        return m.UpsertOperation(upsert=m.PointsList(points=points, **rules))

    def operation(self):
        change = {"payload": self.fields(), **self.selection()}
        vectors = [m.PointVectors(id=one, vector=self.vectors(1)) for one in self.ids()]
        condition = self.choice([None, self.filter()])
        return self.choice(
            [
                *(self.upsert() for _ in range(5)),
                m.DeleteOperation(delete=self.selector()),
                m.SetPayloadOperation(set_payload=m.SetPayload(**change)),
                m.SetPayloadOperation(set_payload=m.SetPayload(**change, key=self.choice(PATHS))),
                m.OverwritePayloadOperation(overwrite_payload=m.SetPayload(**change)),
                m.DeletePayloadOperation(
                    delete_payload=m.DeletePayload(keys=self.sample(PATHS, 2), **self.selection())
                ),
                m.ClearPayloadOperation(clear_payload=self.selector()),
                m.UpdateVectorsOperation(
                    update_vectors=m.UpdateVectors(points=vectors, update_filter=condition)
                ),
                m.DeleteVectorsOperation(
                    delete_vectors=m.DeleteVectors(vector=self.names(1), **self.selection())
                ),
            ]
        )


def apply(client, name, operations):
    """Whether they named a point that is not there. A single one goes by its own route."""
    try:
        if len(operations) == 1 and client.init_options["url"]:
            [(kind, body)] = operations[0]
            route = {"upsert": "upsert_points", "delete": "delete_points"}.get(kind, kind)
            getattr(client.http.points_api, route)(name, True, None, None, body)
        else:
            client.batch_update_points(name, deepcopy(operations))
    except KeyError:
        return True
    except UnexpectedResponse as refusal:
        assert refusal.status_code == 404, refusal
        return True
    return False


def plain(point):
    vectors = point.vector if isinstance(point.vector, dict) else {"bare": point.vector or []}
    rounded = {
        k: [round(x, 4) for x in v] if isinstance(v, list) else v for k, v in vectors.items()
    }
    return point.id, point.payload, rounded


def read(client, name, draw):
    paths, condition = draw.sample(PATHS, 2), draw.choice([None, draw.filter()])
    shown = draw.choice([False, paths, m.PayloadSelectorExclude(exclude=paths)])
    page, following = client.scroll(
        name, condition, 3, offset=draw.choice([*IDS, 50]), with_payload=shown
    )
    order = m.OrderBy(
        **draw.choice(
            [{"key": "n", "start_from": draw.choice([None, 1, 0.5])}] * 2
            + [{"key": "at", "start_from": draw.choice([None, TIMES[0]])}]
        ),
        direction=draw.choice(["asc", "desc"]),
    )
    in_order = client.scroll(name, condition, 99, order)[0]
    chosen = client.retrieve(name, draw.ids(), with_vectors=draw.names(1))
    return {
        "all": list(map(plain, client.scroll(name, limit=99, with_vectors=True)[0])),
        "page": (list(map(plain, page)), following),
        "values": [point.order_value for point in in_order],
        "owners": sorted((point.order_value, str(point.id)) for point in in_order),
        "chosen": list(map(plain, chosen)),
        "count": client.count(name, condition).count,
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_history_leaves_what_it_does_in_local_mode(both_ports, name, seed):
    local, served = (
        QdrantClient(":memory:"),
        QdrantClient(both_ports.qdrant_url, headers={"api-key": KEY}, timeout=300),
    )
    dense = {key: m.VectorParams(size=2, distance=distance) for key, distance in DENSE.items()}
    for client in (local, served):
        client.create_collection(name, dense, {"words": m.SparseVectorParams()})
    draw = Draw(seed)
    for step in range(60):
        operations = [draw.operation() for _ in range(draw.choice([1, 1, 1, 6]))]
        assert apply(served, name, operations) == apply(local, name, operations), operations
        expected = read(local, name, Draw(f"{seed} {step}"))
        for part, found in read(served, name, Draw(f"{seed} {step}")).items():
            assert found == expected[part], (step, part, operations)
    served.close()
