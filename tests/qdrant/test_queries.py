"""Queries, groups and facets on the Qdrant port, against qdrant-client's local mode."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest
from qdrant_client import QdrantClient, models

from tests.qdrant.conftest import KEY
from tests.qdrant.drawn import draw_filter, draw_payload
from tests.support.server import Index, ok

DENSE = {"": "Cosine", "dot": "Dot", "far away": "Euclid"}
SPARSE = {"terms": None, "rare": "idf"}
NAMES = [*DENSE, *SPARSE]
IDS = [*range(50), *(str(uuid.UUID(int=7**40 * n)) for n in range(1, 11))]


def draw_vector(random, name):
    if name in DENSE:
        return [random.gauss(0, 1) for _ in range(4)]
    indices = sorted(random.sample(range(12), 4))
    return {"indices": indices, "values": [random.uniform(0.1, 2) for _ in indices]}


def draw_point(random, point_id):
    names = [name for name in NAMES if not name or random.random() < 0.9]
    doc = random.choice([random.randrange(8), "x", [1, "y"], 1.0, True, [2, None]])
    fields = {"rank": random.random(), "doc": doc, "tag": {"of": random.sample(range(5), 2)}}
    return models.PointStruct(
        id=point_id,
        vector={name: draw_vector(random, name) for name in names},
        payload=draw_payload(random) | fields,
    )


def draw_query(random, stored, depth=2):
    """`stored` has the points that there are, by id."""
    using = random.choice(NAMES)
    ids = [point.id for point in stored.values() if using in point.vector]

    def target():
        return random.choice([draw_vector(random, using), random.choice(ids)])

    sources = random.choice([0, 1, 2]) if depth else 0
    mmr = {"diversity": random.uniform(0, 0.9), "candidates_limit": random.choice([None, 20])}
    examples = {"positive": [target(), target()], "negative": [target()] * random.randint(0, 1)}
    kinds = [target(), {"nearest": target()}, {"recommend": examples}]
    kinds += [{"nearest": target(), "mmr": mmr}] * (depth == 2)
    asked = {"query": random.choice(kinds), "using": using, "limit": random.randint(1, 12)}
    if random.random() < 0.2:
        asked["score_threshold"] = random.uniform(0, 1.5)
    if random.random() < 0.15:
        order = {"key": "rank", "direction": random.choice(["asc", "desc"])}
        asked = {"query": random.choice([{"order_by": order}] + [None] * (not sources))}
    if sources:
        asked["prefetch"] = [draw_query(random, stored, depth - 1) for _ in range(sources)]
        weights = [random.uniform(0.1, 3) for _ in range(sources)]
        fusions = [{"fusion": "rrf"}, {"rrf": {"k": 60, "weights": weights}}]
        if depth == 2:  # whose ties no later step cuts through
            fusions += [{"fusion": "dbsf"}, {"dbsf": {"weights": weights}}]
        if random.random() < 0.5:
            asked = {"prefetch": asked["prefetch"], "query": random.choice(fusions), "limit": 30}
    if random.random() < 0.3:  # in a must, since Qdrant would pool the shoulds of two levels
        asked["filter"] = {"must": draw_filter(random, IDS, NAMES)}
    return asked


def assert_same(found, expected, asked):
    scores = [point.score for point in expected]
    is_ordered = isinstance(asked["query"], dict) and "order_by" in asked["query"]
    assert [point.score for point in found] == pytest.approx(scores, abs=1e-4), asked
    for ours, theirs in zip(found, expected, strict=True):
        is_tied = sum(abs(score - theirs.score) < 1e-5 for score in scores) > 1
        if not (is_tied and asked.get("prefetch")):
            assert (ours.id, ours.payload) == (theirs.id, theirs.payload), asked
        if is_ordered:
            assert (ours.id, ours.order_value) == (theirs.id, theirs.order_value), asked


@pytest.fixture
def clients(both_ports, name):
    remote = QdrantClient(
        both_ports.qdrant_url, api_key=KEY, timeout=300, check_compatibility=False
    )
    with closing(remote), closing(QdrantClient(":memory:")) as local:
        for client in (remote, local):
            client.create_collection(
                name,
                {key: models.VectorParams(size=4, distance=kind) for key, kind in DENSE.items()},
                {key: models.SparseVectorParams(modifier=kind) for key, kind in SPARSE.items()},
            )
        yield remote, local


def history(random, clients, index, rounds):
    """Writes on one port and deletes on the other. Gives the points after each round."""
    stored = {}
    for _ in range(rounds):
        points = [draw_point(random, point_id) for point_id in random.sample(IDS, 40)]
        gone = random.sample(IDS, 6)
        stored = {k: v for k, v in (stored | {p.id: p for p in points}).items() if k not in gone}
        for client in clients:
            client.upsert(index.name, [point.model_copy(deep=True) for point in points])
        index.call("vectors/delete", ids=gone)
        clients[1].delete(index.name, gone)
        yield stored


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_queries_find_what_local_mode_does(clients, both_ports, name):
    random, points = Random(0), 0
    for stored in history(random, clients, Index(both_ports, name), 4):
        for _ in range(60):
            shown = random.choice([True, False, ["tag.of", "a[].b"], {"exclude": ["a.b", "doc"]}])
            asked = draw_query(random, stored) | {"with_payload": shown}
            asked["offset"] = random.choice([0, 0, 2])
            [found], [expected] = (
                client.query_batch_points(name, [models.QueryRequest(**asked)])
                for client in clients
            )
            assert_same(found.points, expected.points, asked)
            points += len(found.points)
    assert points > 1000


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_groups_and_facets_are_those_of_local_mode(clients, both_ports, name):
    random, groups = Random(1), 0
    for _ in history(random, clients, Index(both_ports, name), 2):
        for _ in range(25):
            using, key = random.choice(NAMES), random.choice(["doc", "tag.of", "tag.of[]"])
            condition = random.choice([None, models.Filter(**draw_filter(random, IDS, NAMES))])
            search = models.Prefetch(query=draw_vector(random, using), using=using, limit=60)
            asked = {
                "query": search.query,
                "using": using,
                "prefetch": random.choice([None, search]),
                "query_filter": condition,
                "score_threshold": random.choice([None, 0.8]),
                "limit": 4,
                "group_size": random.randint(1, 3),
                "with_lookup": name,
            }
            found, expected = (c.query_points_groups(name, key, **asked).groups for c in clients)
            assert [group.id for group in found] == [group.id for group in expected], asked
            for ours, theirs in zip(found, expected, strict=True):
                assert_same(ours.hits, theirs.hits, asked)
                assert ours.lookup == theirs.lookup
            groups += len(found)
            found, expected = (c.facet(name, "tag.of", condition, 3) for c in clients)
            assert found == expected
    assert groups > 100


@pytest.fixture(scope="module")
def call(both_ports):
    """Posts to a collection of four points, and gives the result or the error."""
    vectors = {1: [1, 0], 2: [3, 4], 3: [0, 2], 10: [-1, 0]}
    payloads = [{"doc": "a"}, {"doc": "a"}, {"doc": 1.5}, {"doc": [True, 7]}]
    points = [
        {"id": point_id, "vector": vector, "payload": payload}
        for (point_id, vector), payload in zip(vectors.items(), payloads, strict=True)
    ]
    for name, distance in (("four", "Cosine"), ("four others", "Dot")):
        path, settings = f"/collections/{name}", {"vectors": {"size": 2, "distance": distance}}
        ok(both_ports.qdrant.put(path, json=settings))
        ok(both_ports.qdrant.put(f"{path}/points", json={"points": points}))

    def call(route, status=200, **body):
        answer = ok(both_ports.qdrant.post(f"/collections/four/{route}", json=body), status)
        return answer["result"] if status == 200 else answer["status"]["error"]

    return call


def scores(points):
    return [(point["id"], round(point["score"], 4)) for point in points]


def test_the_older_routes(call):
    nearest = [(1, 1), (2, 0.6)]
    for _ in range(4):  # the later ones take the shortcut
        assert scores(call("points/search", vector=[2, 0], limit=2)) == nearest
        assert scores(call("points/query", query=[2, 0], limit=2)["points"]) == nearest
    named = {"vector": {"name": "", "vector": [2, 0]}, "top": 2}
    assert list(map(scores, call("points/search/batch", searches=[named] * 2))) == [nearest] * 2
    [group] = call("points/search/groups", **named, group_by="doc", group_size=2)["groups"]
    assert (group["id"], scores(group["hits"])) == ("a", nearest)

    examples = {"positive": [3], "negative": [[0, 3]], "limit": 1}
    assert scores(call("points/recommend", **examples)) == [(1, 0)]
    assert list(map(scores, call("points/recommend/batch", searches=[examples]))) == [[(1, 0)]]
    [group] = call("points/recommend/groups", **examples, group_by="doc")["groups"]
    assert scores(group["hits"]) == [(1, 0), (2, -0.8)]


def test_searches_that_wait_together_get_their_own_answers(call):
    asked = [([1, 0], 1, 1), ([0, 1], 1, 3), ([-1, 0], 1, 10), ([3, 4], 2, 2), ([0, 0], 1, 1)] * 20

    def search(case):
        vector, limit, _ = case
        points = call("points/query", query={"nearest": vector}, limit=limit)["points"]
        return vector, len(points), points[0]["id"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(search, asked)) == asked


def test_a_point_of_another_collection_is_not_left_out(call):
    asked = {"query": 2, "limit": 1}
    assert scores(call("points/query", **asked)["points"]) == [(3, 0.8)]
    other = {"collection": "four others"}
    assert scores(call("points/query", **asked, lookup_from=other)["points"]) == [(2, 1)]


def test_a_prefetch_cannot_widen_the_filter_of_its_query(call):
    prefetch = {"query": [1, 0], "filter": {"should": {"has_id": [1, 2]}}}
    asked = {"prefetch": prefetch, "query": [1, 0], "filter": {"should": {"has_id": [2, 3]}}}
    assert scores(call("points/query", **asked)["points"]) == [(2, 0.6)]


def test_queries_that_rank_by_nothing(call):
    everything = {"limit": 10**9}
    assert scores(call("points/query", query=[0, 0], **everything)["points"]) == [
        (point_id, 0) for point_id in (1, 2, 3, 10)
    ]
    sample = {"query": {"sample": "random"}, "filter": {"must_not": {"has_id": [1]}}, "limit": 2}
    drawn = [call("points/query", **sample, offset=2)["points"] for _ in range(30)]
    assert {len({point["id"] for point in points}) for points in drawn} == {2}
    assert {point["id"] for points in drawn for point in points} == {2, 3, 10}


def test_facets_count_no_floats(call):
    counts = [(hit["value"], hit["count"]) for hit in call("facet", key="doc")["hits"]]
    assert counts == [("a", 2), (True, 1), (7, 1)]


def test_floats_take_no_place_within_the_limit_of_a_facet(both_ports):
    index, floats = both_ports.create(2), [n + 0.5 for n in range(20)]
    index.add([[1, 0]] * 4, metadata=[{"of": [*floats, word]} for word in "aabc"])
    found = both_ports.qdrant.post(
        f"/collections/{index.name}/facet", json={"key": "of", "limit": 2}
    )
    assert ok(found)["result"]["hits"] == [{"value": "a", "count": 2}, {"value": "b", "count": 1}]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_uuid_index_makes_one_facet_of_every_spelling(clients, name):
    value = uuid.UUID(IDS[-1])
    spellings = [value.hex, str(value).upper(), value.urn, *[str(uuid.UUID(int=7))] * 2]
    payloads = [{"of": spelling} for spelling in spellings]
    points = models.Batch(ids=[*range(5)], vectors=[[1.0] * 4] * 5, payloads=payloads)
    clients[0].upsert(name, points)
    clients[0].create_payload_index(name, "of", "uuid")
    found = clients[0].facet(name, "of", limit=1).hits
    assert found == [models.FacetValueHit(value=str(value), count=3)]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query": [[1, 0], [0, 1]]}, "multivectors"),
        ({"query": {"nearest": {"text": "a", "model": "m"}}}, "inference"),
        ({"query": {"text": "a", "model": "m"}}, "inference"),
        ({"query": {"discover": {}}}, "discover"),
        ({"query": {"formula": "$score"}, "prefetch": {}}, "formula"),
        ({"query": {"recommend": {"positive": [1], "strategy": "best_score"}}}, "best_score"),
        ({"query": {"recommend": {"negative": [1]}}}, "positive"),
        ({"query": [1, 0], "params": {"idf": {"corpus": {}}}}, "idf corpus"),
        ({"query": [1, 0], "shard_key": "a"}, "shard_key"),
        ({"query": [1, 0], "with_prefetch_scores": True}, "with_prefetch_scores"),
        ({"query": [1, 0], "using": "b"}, "Not existing vector name"),
        ({"query": [1, 0, 0]}, "dimension 2"),
        ({"query": {"fusion": "rrf"}}, "needs prefetches"),
        ({"query": {"rrf": {"weights": [1, 2]}}, "prefetch": {}}, "2 weights for 1"),
        ({"query": {"fusion": "rrf"}, "prefetch": [{}] * 65}, "limit of 64"),
        ({"prefetch": {}}, "a query is needed"),
    ],
)
def test_a_query_is_refused_by_name(call, body, named):
    assert named in call("points/query", 400, **body)


def test_a_missing_example_is_not_found(call):
    assert call("points/query", 404, query=99) == "Not found: No point with id 99 found"
