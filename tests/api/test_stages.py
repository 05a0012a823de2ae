"""Grouping, diversity and the next page, against plain versions that see the whole ranking."""

import numpy as np
import pytest

from tests.api.helpers import SMALL_MODEL, ids_of, refusal
from tests.support import stages
from tests.support.embeddings import exact_distances
from tests.support.server import Server, b64

ROWS, DIMENSION = 1500, 32
LONG = "https://example.com/a/path/that/is/longer/than/a/term/keeps/"
ODD = [1, 1.0, True, "1", None, [], {"a": 1}, [[2]], [3, 3, None], 2**70, -0.5, "", False]
PATHS = ["doc", "topic", "tags", "odd", "from.url", "rare", 'a "name"\n', "absent"]


def described(number, topic):
    """`from.url` is reached in each way that a path can be."""
    url = f"{LONG}{number % 40}"
    return {
        "doc": number // 4,
        "topic": f"topic {topic}",
        "tags": [f"tag {number % 3}", f"tag {number % 5}", f"own {number % 400}"][: number % 4],
        "odd": ODD[number % len(ODD)],
        'a "name"\n': number % 7,
        **({"rare": number % 3} if number % 200 == 0 else {}),
        **[{"from": {"url": url}}, {"from.url": url}, {"from": [{"url": url}, 5]}][number % 3],
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The stages never meet the database, so one is enough."""
    with Server(tmp_path_factory.mktemp("stages") / "data") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="module")
def queries(embeddings):
    return embeddings.queries[:6, :DIMENSION]


def stocked(server, embeddings, **settings):
    """A trained segment with dead rows and copies of one row, and some rows that came later."""
    index = server.create(DIMENSION, auto_train=False, **settings)
    rows = embeddings.rows[:ROWS, :DIMENSION].copy()
    rows[::50] = embeddings.queries[0, :DIMENSION]
    metadata = list(map(described, range(ROWS), embeddings.topics.tolist()))
    metadata[7] = None
    index.add(rows[:1300], metadata=metadata)
    index.train(**SMALL_MODEL)
    index.add(rows[1200:], range(1200, ROWS), metadata[1200:], batch=100)
    index.call("vectors/delete", ids=list(range(1, ROWS, 9)))
    index.settle()
    return index


@pytest.fixture(scope="module")
def index(server, embeddings):
    return stocked(server, embeddings)


@pytest.fixture(scope="module")
def codes_only(server, embeddings):
    return stocked(server, embeddings, metric="l2", keep_vectors="none")


@pytest.mark.parametrize("path", PATHS)
def test_groups_are_those_of_the_whole_ranking(index, queries, path):
    limits = [{}, {"filter": {"doc": {"$gte": 100}}}, {"max_distance": 0.55}]
    for limit in limits:
        rankings = index.search_many(queries, k=ROWS, exact=True, **limit)
        for k, size in (1, 1), (10, 1), (5, 3), (3, 60), (50, 2):
            asked = {"k": k, "group_by": path, "group_size": size, "exact": True, **limit}
            results = index.search_many(queries, **asked)
            for result, ranking in zip(results, rankings, strict=True):
                expected = stages.grouped(ranking["hits"], path, k, size)
                assert stages.labelled(result["hits"]) == expected
            assert index.search(queries[1], **asked) == results[1]["hits"]
    assert bool(index.search(queries[0], group_by=path)) == (path != "absent")


def test_a_grouped_hit_has_the_fields_that_were_asked_for(index, queries):
    [whole] = index.search(queries[1], k=1, exact=True, include_vector=True)
    bare = {"id": whole["id"], "distance": whole["distance"], "group": whole["metadata"]["doc"]}
    for fields, more in (
        ({}, {"metadata": whole["metadata"]}),
        ({"include_metadata": False}, {}),
        ({"include_metadata": ["topic"]}, {"metadata": {"topic": whole["metadata"]["topic"]}}),
        ({"include_vector": True}, whole),
    ):
        assert index.search(queries[1], k=1, group_by="doc", exact=True, **fields) == [bare | more]


def test_rows_with_much_metadata_are_grouped_too(server):
    index, text = server.create(2, metric="l2"), "x" * 400_000
    metadata = [{"doc": n // 4, "text": text} for n in range(12)]
    index.add([[n, 0] for n in range(12)], metadata=metadata)
    hits = index.search([0, 0], k=3, group_by="doc", group_size=2)
    assert [(hit["group"], hit["metadata"]) for hit in hits] == [
        (n // 4, metadata[n]) for n in (0, 1, 4, 5, 8, 9)
    ]


def test_a_group_of_many_near_rows_costs_a_search_and_not_its_depth(server, embeddings):
    index, query = server.create(DIMENSION, auto_train=False), embeddings.queries[0, :DIMENSION]
    rows = embeddings.rows[:4000, :DIMENSION]
    ranks = exact_distances(rows, query[None], "cosine")[0].argsort()
    docs = np.empty(len(rows), int)
    docs[ranks] = np.maximum(np.arange(len(rows)), 1999)
    index.add(rows, metadata=[{"doc": doc} for doc in docs.tolist()])
    index.train(**SMALL_MODEL | {"subquantizers": 32})
    found = index.call("search", vector=b64(query), k=5, group_by="doc", explain=True, nprobe=8)
    assert [hit["group"] for hit in found["hits"]] == list(range(1999, 2004))
    assert found["explain"]["rows_scanned"] >= 2 * 2000  # the work of both rounds
    assert found["explain"]["rows_reranked"] + found["explain"]["rows_scored_exactly"] < 1000


@pytest.mark.parametrize("metric", ["cosine", "l2", "dot"])
def test_diversity_is_maximal_marginal_relevance(server, embeddings, queries, metric):
    index = server.create(DIMENSION, metric=metric)
    index.add(embeddings.rows[:300, :DIMENSION], batch=100)
    for query in queries[:3]:
        ranking = index.search(query, k=300, include_vector=True)
        assert index.search(query, diversity=0) == index.search(query)
        for k, diversity, candidates in (10, 0.5, None), (3, 1, None), (40, 0.7, 400), (5, 0.2, 5):
            asked = {"k": k, "diversity": diversity, "candidates": candidates}
            hits = index.search(query, include_vector=True, **asked)
            pool = ranking[: candidates or max(4 * k, 20)]
            assert ids_of(hits) == stages.diverse(pool, k, diversity, metric)
            assert all(hit in ranking for hit in hits)
            assert ids_of(index.search_many([query], **asked)[0]["hits"]) == ids_of(hits)
    assert index.search(queries[0], diversity=0.5, filter={"absent": 1}) == []


def test_diversity_chooses_among_groups_by_their_best_rows(index, queries):
    ranking = index.search(queries[2], k=ROWS, exact=True, include_vector=True)
    groups = {hits[0]["id"]: hits for hits in stages.every_group(ranking, "doc").values()}
    chosen = stages.diverse([hits[0] for hits in groups.values()][:20], 5, 0.6, "cosine")
    hits = index.search(queries[2], k=5, exact=True, group_by="doc", group_size=2, diversity=0.6)
    assert ids_of(hits) == [hit["id"] for best in chosen for hit in groups[best][:2]]


def pages(index, query, **options):
    hits, after = [], None
    while page := index.search(query, after=after, include_metadata=False, **options):
        hits += page
        after = {"distance": page[-1]["distance"], "id": page[-1]["id"]}
    return hits


def test_exact_pages_add_up_to_the_whole_ranking_through_ties(index, queries):
    for options in {"k": 7, "max_distance": 0.6}, {"k": 90}, {"k": 9, "filter": {"odd": 1}}:
        whole = index.search(
            queries[0], exact=True, include_metadata=False, **options | {"k": ROWS}
        )
        assert pages(index, queries[0], exact=True, **options) == whole


def test_pages_never_repeat_a_row_and_go_on_to_the_last(index, codes_only, queries):
    for searched, effort in (
        (index, {"target_recall": 0.5}),
        (index, {"rerank": 0}),
        (codes_only, {}),
    ):
        for query in queries[:2]:
            hits = pages(searched, query, k=60, **effort)
            order = [(hit["distance"], hit["id"]) for hit in hits]
            assert order == sorted(order)
            assert len(hits) == len(set(ids_of(hits))) > 0.95 * searched.describe()["count"]
            assert hits[-1]["id"] == searched.search(query, k=ROWS, **effort)[-1]["id"]


def test_a_page_survives_a_rounded_distance_and_the_loss_of_its_last_hit(index, queries):
    first, second, third = index.search(queries[3], k=3, exact=True)
    for distance, row_id in (
        (float(str(np.float32(first["distance"]))), first["id"]),
        (first["distance"] - 1e-6, first["id"]),
        (first["distance"], "zzz"),
    ):
        after = {"distance": distance, "id": row_id}
        assert index.search(queries[3], k=2, exact=True, after=after) == [second, third]
    assert index.search(queries[3], after={"distance": 1e300, "id": 1}) == []


def test_an_index_of_codes_alone_groups_and_diversifies(codes_only, queries):
    every_list = {"nprobe": SMALL_MODEL["lists"]}
    ranking = codes_only.search(queries[4], k=ROWS, include_vector=True, **every_list)
    hits = codes_only.search(queries[4], k=6, group_by="topic", group_size=3, **every_list)
    assert stages.labelled(hits) == stages.grouped(ranking, "topic", 6, 3)
    hits = codes_only.search(queries[4], k=5, diversity=0.5, **every_list)
    assert ids_of(hits) == stages.diverse(ranking[:20], 5, 0.5, "l2")


LAST = {"distance": 0.5, "id": "1"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group_size": 2}, "group_size needs group_by"),
        ({"group_by": "doc", "group_size": 0}, "group_size"),
        ({"group_by": "doc", "k": 101, "group_size": 100}, "limit of 10000 hits"),
        ({"group_by": ""}, "group_by takes the path"),
        ({"group_by": "$id"}, "group_by takes the path"),
        ({"group_by": "x" * 1025}, "1024 bytes"),
        ({"group_by": "a." * 32 + "a"}, "more than 32 steps"),
        ({"group_by": ["doc"]}, "group_by"),
        ({"diversity": 1.5}, "diversity"),
        ({"diversity": 0.5, "k": 1001}, "limit of 1000 with diversity"),
        ({"diversity": 0.5, "candidates": 9}, "from k, which is 10"),
        ({"diversity": 0.5, "candidates": 10_001}, "limit of 10000"),
        ({"candidates": 50}, "candidates needs diversity"),
        ({"after": {"id": "1"}}, "distance"),
        ({"after": LAST | {"id": ""}}, "after.id"),
        ({"after": LAST, "group_by": "doc"}, "after cannot go with group_by"),
        ({"after": LAST, "diversity": 0.5}, "after cannot go with diversity"),
    ],
)
def test_bad_options_are_refused_by_name(index, queries, options, cause):
    assert cause in refusal(index.post("search", {"vector": b64(queries[0]), **options}))


def test_a_batch_takes_no_cursor_and_counts_every_hit(index, queries):
    batch = {"vectors": [b64(queries[0])] * 101}
    assert "`after`" in refusal(index.post("search/batch", batch | {"after": LAST}))
    large = {"k": 100, "group_by": "doc", "group_size": 100}
    assert "limit of 1000000 hits" in refusal(index.post("search/batch", batch | large))


def test_a_cursor_that_repeats_a_field_is_refused(index):
    body = '{"id": 0, "after": {"distance": 0.1, "id": "a", "distance": 0.2}}'
    assert "distance" in refusal(index.post("search", content=body))
