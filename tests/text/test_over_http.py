"""Text, sparse and fused searches through a real server: what users find, and what is refused."""

import json

import numpy as np
import pytest

from tests.api.helpers import ids_of, new_name, refusal
from tests.support.server import Index, b64, ok
from tests.text.oracle import random_sparse, random_text

SPARSE = {"splade": {"sparse": True}}
TEXTS = {
    "wait": "A socket stays in TIME_WAIT for a minute.",
    "time": "It is time to wait, and to wait some more time.",
    "code": "The job failed with ERR-4012 in v1.2.3",
    "other": "The job failed with ERR-4013 after 4012 tries in 3.2.1 and 1.2.30",
    "cafe": "Crème brûlée at the CAFÉ",
    "zh": "向量数据库支持全文检索",
    "ja": "東京で全文を検索します",
    "syntax": 'title:"a" AND -b* (c',
}


@pytest.fixture(scope="module")
def words(server):
    """With no dense vectors."""
    index = server.create(None, text_fields=["text"], vectors=SPARSE)
    index.call("vectors", items=[{"id": id, "metadata": {"text": t}} for id, t in TEXTS.items()])
    return index


@pytest.fixture(scope="module")
def mixed(server):
    rng = np.random.default_rng(0)
    index = server.create(8, text_fields=["text"], vectors=SPARSE)
    items = [
        {
            "id": f"{n:03}",
            "vector": b64(rng.normal(size=8)),
            "vectors": {"splade": random_sparse(rng)},
        }
        | {"metadata": {"text": random_text(rng, 12), "doc": n % 23}}
        for n in range(150)
    ]
    index.call("vectors", items=items[:120])
    assert server.finish(ok(index.post("compact"), 202))["state"] == "succeeded"
    index.call("vectors", items=items[120:])
    return index


def hits(index, **body):
    return index.call("search", **body)["hits"]


@pytest.mark.parametrize(
    ("text", "ranked", "having_all"),
    [
        ("time_wait", ["wait"], ["wait"]),
        ("err-4012", ["code", "other"], ["code"]),
        ("1.2.3", ["code"], ["code"]),
        ("creme cafe", ["cafe"], ["cafe"]),
        ("数据库", ["zh"], ["zh"]),
        ("検索", ["ja", "zh"], ["ja"]),
        ('title:"a" AND -b*', ["syntax"], ["syntax"]),
        ("What does TIME_WAIT mean?", ["wait"], []),
        ("?!", [], []),
    ],
)
def test_words_are_found_whole(words, text, ranked, having_all):
    found = hits(words, text=text)
    assert ids_of(found) == ranked
    assert all(hit.keys() == {"id", "score", "metadata"} for hit in found)
    listed = words.call("vectors/list", filter={"text": {"$text": text}})["items"]
    assert ids_of(listed) == having_all


def test_a_language_can_be_given_later(server):
    index = server.create(2)
    index.call("vectors", items=[{"id": 1, "vector": [1, 0], "metadata": {"t": "Running foxes"}}])
    assert "text_fields" in refusal(index.post("search", {"text": "fox"}))
    server.finish(ok(index.post("compact"), 202))
    for changes, found in [({"text_fields": ["t"]}, []), ({"language": "english"}, ["1"])]:
        assert changes.items() <= ok(server.http.patch(index.path, json=changes)).items()
        assert index.settle()["text_pending"] == 0
        assert ids_of(hits(index, text="fox runs")) == found


def test_sparse_vectors_come_back_and_can_be_weighted_by_rarity(server):
    index = server.create(None, vectors=SPARSE | {"bm42": {"sparse": True, "idf": True}})
    rare, common = {"indices": [9, 2], "values": [1, 0.5]}, {"indices": [2], "values": [2]}
    items = [
        {"id": "a", "vectors": {"splade": rare, "bm42": rare}},
        {"id": "b", "vectors": {"splade": None, "bm42": common}},
        {"id": "c"},
    ]
    index.call("vectors", items=items)
    in_order = {"indices": [2, 9], "values": [0.5, 1]}
    assert index.call("vectors/fetch", ids=["a", "b", "c"], include_metadata=False)["items"] == [
        {"id": "a", "vectors": {"splade": in_order, "bm42": in_order}},
        {"id": "b", "vectors": {"bm42": common}},
        {"id": "c"},
    ]
    assert [(h["id"], h["score"]) for h in hits(index, id="a", using="splade")] == [("a", 1.25)]
    scores = [hit["score"] for hit in hits(index, vector=rare, using="bm42")]
    assert scores == pytest.approx([np.log(2) + np.log(1.2) / 4, np.log(1.2)])
    assert "no vector 'splade'" in refusal(
        index.post("search", {"id": "b", "using": "splade"}), 404
    )


VECTOR, TEXT = [1, -1, 0, 2, 0, 1, 0, 0.5], "w3 w7 w20"
TERMS = {"vector": {"indices": [0, 14, 70], "values": [0.2, 1, 2]}, "using": "splade"}
SEARCHES = {
    "text": {"text": TEXT},
    "sparse": TERMS,
    "hybrid": {"vector": VECTOR, "text": TEXT},
    "three": {"queries": [{"vector": VECTOR, "weight": 0.5}, {"text": TEXT, "weight": 3}, TERMS]},
}


def test_fusion_is_as_the_manual_says(mixed):
    sums, mosts = {}, {}
    for part in SEARCHES["three"]["queries"]:
        alone = hits(mixed, k=200, **{key: part[key] for key in part if key != "weight"})
        scores = [hit["score"] if "score" in hit else -hit["distance"] for hit in alone]
        for rank, (row_id, score) in enumerate(zip(ids_of(alone), scores, strict=True)):
            share = part.get("weight", 1) / (1 + 3 * (scores[0] - score) / (scores[0] - scores[19]))
            sums[row_id] = sums.get(row_id, 0) + share * (rank < 20)
            mosts[row_id] = max(mosts.get(row_id, 0), share)
    expected = {row_id: max(sums[row_id], mosts[row_id]) for row_id in sums}
    fused = hits(mixed, k=200, **SEARCHES["three"])
    assert {hit["id"]: hit["score"] for hit in fused} == pytest.approx(expected)
    assert fused == sorted(fused, key=lambda hit: (-hit["score"], hit["id"]))
    for weights, alone in [((1e4, 1), {"vector": VECTOR}), ((0, 1), {"text": TEXT})]:
        parts = [{"vector": VECTOR, "weight": weights[0]}, {"text": TEXT, "weight": weights[1]}]
        assert ids_of(hits(mixed, k=40, queries=parts)) == ids_of(hits(mixed, k=40, **alone))


def test_each_of_the_few_rows_with_a_word_stays_near_the_top_of_a_fusion(server):
    index = server.create(2, metric="l2", text_fields=["text"])
    texts = ["other"] * 30 + ["it gives E_RARE", "and then it gives E_RARE"]
    rows = enumerate(texts)
    index.call(
        "vectors", items=[{"id": n, "vector": [n, 0], "metadata": {"text": t}} for n, t in rows]
    )
    best, second = (hit["score"] for hit in hits(index, text="E_RARE"))
    fused = {hit["id"]: hit["score"] for hit in hits(index, vector=[0, 0], text="E_RARE")}
    assert fused["30"] == 1
    assert fused["31"] == pytest.approx(1 / (1 + 3 * (best - second) / best))


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_pages_groups_and_diversity_are_cut_from_one_ranking(mixed, search):
    whole, paged = hits(mixed, k=200, **search), hits(mixed, k=7, **search)
    while page := hits(
        mixed, k=7, after={key: paged[-1][key] for key in ("score", "id")}, **search
    ):
        paged += page
    assert paged == whole

    groups = {}
    for hit in whole:
        groups.setdefault(hit["metadata"]["doc"], []).append(
            hit | {"group": hit["metadata"]["doc"]}
        )
    best = [hit for group in list(groups.values())[:6] for hit in group[:3]]
    assert hits(mixed, k=6, group_by="doc", group_size=3, **search) == best

    diverse = hits(mixed, k=5, diversity=0.9, **search)
    assert diverse[0] == whole[0]
    assert diverse != whole[:5]
    assert all(hit in whole[:20] for hit in diverse)

    answer = mixed.call("search", filter={"doc": 3}, explain=True, include_vector=True, **search)
    assert answer["explain"]["rows_matching"] == 7
    assert answer["explain"]["postings_scored"] > 0
    assert {hit["metadata"]["doc"] for hit in answer["hits"]} == {3}
    assert all(len(hit["vector"]) == 8 and hit["vectors"] for hit in answer["hits"])


def test_a_batch_gives_what_single_searches_do(mixed):
    for batch, single in [
        ({"texts": ["w1", TEXT]}, SEARCHES["text"]),
        ({"vectors": [TERMS["vector"]] * 2, "using": "splade"}, TERMS),
        ({"vectors": [VECTOR[::-1], VECTOR], "texts": ["", TEXT]}, SEARCHES["hybrid"]),
        ({"ids": ["001", "130"], "texts": ["w1", TEXT]}, {"id": "130", "text": TEXT}),
    ]:
        assert mixed.call("search/batch", **batch)["results"][1]["hits"] == hits(mixed, **single)
    assert mixed.call("search/batch", vectors=[], texts=[])["results"] == []


@pytest.mark.parametrize(("column", "query"), [("texts", "absent"), ("ids", "001")])
def test_a_grouped_batch_has_one_limit_on_hits_for_every_kind_of_search(mixed, column, query):
    grouped = {"k": 5000, "group_by": "doc", "group_size": 2, "include_metadata": False}
    assert len(mixed.call("search/batch", **{column: [query] * 100}, **grouped)["results"]) == 100
    too_many = mixed.post("search/batch", content=json.dumps({column: [query] * 101} | grouped))
    assert "101 queries × k of 5000 × group_size of 2 is over the limit" in refusal(too_many)


def test_a_diverse_batch_that_is_too_large_names_its_candidates(mixed):
    asked = {"ids": ["001"] * 101, "k": 5, "diversity": 0.5, "candidates": 10_000}
    assert "101 queries × candidates of 10000 is over" in refusal(mixed.post("search/batch", asked))


def sparse(indices, values=None):
    return {"indices": indices, "values": [1] * len(indices) if values is None else values}


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        (sparse([4, 7, 4]), "index 4 repeated"),
        (sparse([3, -1]), "negative"),
        (sparse([2**32]), "too large"),
        (sparse([1.5]), "Expected `int`"),
        (sparse([1, 2], [1]), "2 indices but 1 values"),
        (sparse([1, 2], [1, 1e39]), "values[1] is 1e+39"),
        (sparse([1], [float("nan")]), "finite"),
        (sparse(list(range(16_385))), "over 16384 values"),
        ({"indices": [1]}, "`values`"),
        ([1, 2], "Expected `object`"),
    ],
)
def test_a_bad_sparse_vector_is_refused_by_its_row(words, vector, cause):
    items = [{"id": "fine"}, {"id": "bad", "vectors": {"splade": vector}}]
    message = refusal(words.post("vectors", content=json.dumps({"items": items})))
    assert cause in message
    assert "items[1].vectors.splade" in message
    assert words.call("vectors/count") == {"count": len(TEXTS)}
    assert cause in refusal(
        words.post("search", content=json.dumps({"vector": vector, "using": "splade"}))
    )


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("vectors", {"items": [{"id": 1, "vectors": {"x": sparse([1])}}]}, "created with 'splade'"),
        ("vectors", {"items": [{"id": 1, "vector": [1]}]}, "items[0].vector needs a dense vector"),
        ("vectors", '{"items": [{"id": 1, "vectors": {"splade": null, "splade": null}}]}', "twice"),
        ("search", {"vector": [1]}, "no dimension"),
        ("search", {"id": "wait"}, "no dimension"),
        ("search", {"text": "a", "diversity": 0.5}, "diversity needs a dense vector"),
        ("search", {"text": "a", "nprobe": 2}, "nprobe is for a dense vector"),
        ("search", {"text": "a", "max_distance": 2}, "max_distance is for a dense vector"),
        ("search", {"text": "a", "using": "splade"}, "send a sparse vector"),
        ("search", {"text": "a", "after": {"id": 1, "distance": 0}}, "score of the last hit"),
        ("search", {"text": "a " * 4097}, "limit of 4096"),
        ("search", {"text": "a" * 40_000}, "limit of 32768"),
        ("search", {"vector": sparse([1]), "using": "x"}, "'x'"),
        ("search", {"queries": []}, "takes 1 to"),
        ("search", {"queries": [{"text": "a"}] * 17}, "limit of 16"),
        ("search", {"queries": [{"text": "a"}], "text": "b"}, "with queries"),
        ("search", {"queries": [{"text": "a"}, {}]}, "queries[1] takes either"),
        ("search", {"queries": [{"text": "a", "weight": -1}]}, "queries[0].weight"),
        ("search", {"queries": [{"text": "a", "weight": 0}]}, "every weight"),
        ("search", '{"queries": [{"text": "a", "text": "b"}]}', "twice"),
        ("search/batch", {"texts": ["a"], "vectors": [], "using": "splade"}, "1 texts for 0"),
        (
            "vectors/count",
            {"filter": {"title": {"$text": "a"}}},
            "not among the index's text_fields",
        ),
        ("vectors/count", {"filter": {"text": {"$text": 5}}}, "takes a string"),
        ("train", {}, "no dimension"),
        ("compare", {}, "no dimension"),
        ("recall", {}, "no dimension"),
        ("samples", {"vectors": []}, "no dimension"),
    ],
)
def test_refusals(words, route, body, cause):
    content = body if isinstance(body, str) else json.dumps(body)
    assert cause in refusal(words.post(route, content=content))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "dimension is required"),
        ({"vectors": {"image": {"dimension": 4, "sparse": True}}}, "either a dimension"),
        ({"vectors": {"a/b": {"sparse": True}}}, "a vector's name"),
        ({"vectors": {f"v{n}": {"sparse": True} for n in range(17)}}, "at most 16"),
        ({"text_fields": [f"f{n}" for n in range(17)]}, "at most 16"),
        ({"text_fields": ["a", "a"]}, "twice"),
        ({"text_fields": [""]}, "text_fields[0]"),
        ({"text_fields": ["a"], "language": "klingon"}, "english"),
        ({"text_fields": ["a"], "keep_vectors": "none"}, "give their dimension"),
    ],
)
def test_bad_settings_are_refused(server, settings, cause):
    name = new_name()
    assert cause in refusal(server.http.post("/v1/indexes", json={"name": name, **settings}))
    assert Index(server, name).post("vectors/count", {}).status_code == 404
