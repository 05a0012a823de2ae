import datetime
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from nearkin import AsyncClient, Client
from nearkin.client import Invalid, Row
from tests.client.conftest import KEY
from tests.support.embeddings import exact_distances

AXES = np.eye(3)


@pytest.fixture
def index(client, name):
    index = client.create_index(name, 3)
    index.upsert(["x", "y", "z"], AXES, [{"n": 0}, {"n": 1, "tag": "é"}, None])
    return index


def test_vectors_come_back_bit_for_bit_through_many_batches(connect, name, embeddings):
    index = connect(batch_bytes=20_000).create_index(name, 384)
    rows = embeddings.rows[:100]
    assert index.upsert(np.arange(100), rows, ({"n": n} for n in np.arange(100))) == 100

    fetched = index.fetch([*range(99, -1, -1), "unknown"])
    assert fetched.ids == [str(n) for n in range(99, -1, -1)]
    assert fetched.vectors.dtype == np.float32
    assert fetched.vectors.tobytes() == rows[::-1].tobytes()
    assert fetched[0].metadata == {"n": 99}

    queries = embeddings.queries[:30]
    for hits, distances in zip(
        index.search_many(queries, k=5), exact_distances(rows, queries, "cosine"), strict=True
    ):
        assert hits.ids == [str(n) for n in distances.argsort()[:5]]
        assert hits.distances == pytest.approx(np.sort(distances)[:5], abs=1e-5)


def test_any_layout_of_numbers_is_the_same_vector(client, name):
    index, matrix = client.create_index(name, 3), np.arange(1, 7).reshape(2, 3)
    column_of_lists = np.empty(2, object)
    column_of_lists[:] = matrix.tolist()
    strided = np.repeat(matrix, 2, axis=1).astype("f4")[:, ::2]
    layouts = [matrix.astype(">f8"), np.asfortranarray(matrix, "f4"), matrix.tolist(), strided]
    read_only = np.frombuffer(b"\0" + matrix.astype("f4").tobytes(), "f4", offset=1).reshape(2, 3)
    for layout in [*layouts, column_of_lists, read_only]:
        index.upsert(["a", "b"], layout)
        assert index.fetch(["a", "b"]).vectors.tolist() == matrix.tolist()
        assert index.search(layout[1], k=1).ids == ["b"]
        assert [hits.ids for hits in index.search_many(layout, k=1)] == [["a"], ["b"]]
        assert index.delete(["a", "b"]) == 2


def test_search_takes_the_servers_options(index):
    hits = index.search([1, 2, 0], filter={"n": {"$gte": 0}}, include_vector=True, explain=True)
    assert hits.ids == ["y", "x"]
    assert hits.vectors.tolist() == AXES[[1, 0]].tolist()
    assert hits.explain.rows_matching == 2
    (hit,) = index.search(id="y", max_distance=0.5, include_metadata=["tag"])
    assert (hit.id, hit.metadata, hit.vector) == ("y", {"tag": "é"}, None)
    with pytest.raises(AttributeError, match="include_vector=True"):
        _ = index.search(id="y").vectors
    with pytest.raises(Invalid, match="fliter"):
        index.search(id="y", fliter={"n": 0})


def test_an_exact_search_meets_any_target_and_an_unset_option_is_left_out(index):
    hits = index.search([1, 2, 0], exact=True, target_recall=0.5, nprobe=None, explain=True)
    assert (hits.ids, hits.explain.plan) == (["y", "x", "z"], "exact")
    assert index.search([1, 2, 0], k=None, exact=None).ids == hits.ids


def test_a_vector_that_was_rounded_says_so(client, name):
    index = client.create_index(name, 3, keep_vectors="float16")
    index.upsert(["x"], [[0.1, 1, 2]])
    for (row,) in (index.fetch(["x"]), index.search(id="x", include_vector=True)):
        assert (row.approximate, row.vector.dtype) == (True, np.float32)
        assert row.vector.tolist() == np.float16([0.1, 1, 2]).tolist()


def test_hits_have_their_own_metadata_however_large(client, name):
    index, texts = client.create_index(name, 3), [letter * 600_000 for letter in "xyz"]
    index.upsert(["x", "y", "z"], AXES, [{"text": text} for text in texts])
    for _ in range(2):  # the second has a plan at hand
        hits = index.search([1, 2, 0], max_distance=0.9)
        assert [hit.metadata["text"] for hit in hits] == [texts[1], texts[0]]


def test_hits_have_their_own_chosen_fields(client, name):
    index = client.create_index(name, 3)
    index.upsert(["x", "y", "z"], AXES, [{"letter": letter, "n": 1} for letter in "xyz"])
    hits = index.search([1, 2, 0], include_metadata=["letter"])
    assert [hit.metadata for hit in hits] == [{"letter": letter} for letter in "yxz"]


def test_update_delete_count_and_pages(index):
    assert index.update(["y", "unknown"], [{"tag": None, "new": True}, {"n": 9}]) == 1
    assert [page.ids for page in index.pages(size=2)] == [["x", "y"], ["z"]]
    assert list(index.pages({"n": 1})) == [[Row("y", {"n": 1, "new": True})]]
    assert list(index.pages({"n": 5})) == []
    assert index.delete([]) == 0
    assert index.delete(filter={"n": 0}) == 1
    assert index.delete(["x", "z"]) == 1
    assert (index.count(), index.count({"n": 0})) == (1, 0)


async def test_pages_come_from_one_index_while_its_alias_moves(server, name):
    alias, other = f"{name}.live", f"{name}.next"
    with Client(server.url, KEY) as client:
        client.create_index(name, 3).upsert(["a", "b", "c"], AXES)
        client.create_index(other, 3).upsert(["x", "y", "z"], AXES)
        client.set_alias(alias, name)
        async with AsyncClient(server.url, KEY) as awaited:
            pages, later = client.index(alias).pages(size=1), awaited.index(alias).pages(size=1)
            assert next(pages).ids == (await anext(later)).ids == ["a"]
            client.set_alias(alias, other)
            assert [page.ids for page in pages] == [["b"], ["c"]]
            assert [page.ids async for page in later] == [["b"], ["c"]]


def test_a_calls_batches_go_to_one_index_while_its_alias_moves(connect, server, index, monkeypatch):
    client, alias, other = connect(batch_bytes=1), f"{index.name}.live", f"{index.name}.next"
    client.create_index(other, 3)
    call = client._transport.call

    async def call_and_move_the_alias(*arguments):
        answer = await call(*arguments)
        server.http.put(f"/v1/aliases/{alias}", json={"index": other}).raise_for_status()
        return answer

    def aliased():
        server.http.put(f"/v1/aliases/{alias}", json={"index": index.name}).raise_for_status()
        return client.index(alias)

    monkeypatch.setattr(client._transport, "call", call_and_move_the_alias)
    assert aliased().fetch(["x", "y", "z"]).ids == ["x", "y", "z"]
    assert [hits.ids for hits in aliased().search_many(AXES, k=1)] == [["x"], ["y"], ["z"]]
    assert aliased().upsert(["a", "b", "c"], AXES) == 3
    assert (index.count(), client.index(other).count()) == (6, 0)


def test_nothing_in_gives_nothing_out(index):
    assert index.upsert([], []) == 0
    assert index.search_many(np.empty((0, 3))) == []
    assert index.fetch([]) == []


def test_everyday_python_values_become_json(index):
    key = uuid.uuid4()
    metadata = {"day": datetime.date(2024, 2, 29), "path": Path("a/b"), "a": np.arange(2)}
    index.upsert([key, 2**70], AXES[:2], [metadata | {"yes": np.True_}, {}])
    first, second = index.fetch([str(key), str(2**70)])
    assert first.metadata == {"day": "2024-02-29", "path": "a/b", "a": [0, 1], "yes": True}
    assert second.id == "1180591620717411303424"


def test_numpys_numbers_and_times_are_stored_as_pythons_are(index):
    noon = datetime.datetime(2024, 5, 1, 12)
    later = noon + datetime.timedelta(milliseconds=250)
    pairs = [
        *((kind("0.1"), 0.1) for kind in (np.float16, np.float32, np.float64, np.longdouble)),
        (np.array([[0.1], [3e-20]], "f4"), [[0.1], [3e-20]]),
        (np.array(0.7, "f4"), 0.7),
        (np.datetime64("2024-05"), "2024-05-01"),
        *((np.datetime64(noon, unit), noon.isoformat()) for unit in ("h", "s", "ns")),
        (np.datetime64(later, "ms"), later.isoformat()),
        (np.datetime64("2024-05-01T12:00:00.000000001"), "2024-05-01T12:00:00.000000001"),
        (np.array(["9999-12-31", "NaT"], "datetime64[D]"), ["9999-12-31", None]),
    ]
    index.upsert(["x"], AXES[:1], [{f"f{n}": sent for n, (sent, _) in enumerate(pairs)}])
    assert list(index.fetch(["x"])[0].metadata.values()) == [stored for _, stored in pairs]
    assert index.count({"f1": {"$lte": 0.1}, "f2": np.float32(0.1), "f9": noon}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda i: i.delete("xyz"), "ids must be a list"),
        (lambda i: i.delete(), "either ids or filter"),
        (lambda i: i.delete(filter={}), "empty filter"),
        (lambda i: i.delete(filter={"n": float("nan")}), "NaN"),
        (lambda i: i.upsert(["a", "b"], AXES), "2 ids, but vectors has 3 rows"),
        (lambda i: i.upsert(["a"], AXES[:1], {"n": 1}), "metadata must be a list"),
        (lambda i: i.upsert(["a"], AXES[:1], [{"n": b"1"}]), r"metadata\[0\].*no bytes"),
        (lambda i: i.upsert(["a"], [1, 2, 3]), r"a row per vector.*\(3,\)"),
        (lambda i: i.upsert(["a", "b"], [[1, 2, 3], [1]]), "different lengths"),
        (lambda i: i.upsert(["a"], [["1", "2", "3"]]), "numbers"),
        (lambda i: i.upsert(["a"], [[1j, 2, 3]]), "complex"),
        (lambda i: i.upsert(["a", "b"], [[1, 2, 3], [1, 1e39, 3]]), r"vectors\[1\]\[1\] is inf"),
        (lambda i: i.search(AXES), "one row of numbers"),
        (lambda i: i.upsert(["a"], AXES[:1], [{"n": np.float32("nan")}]), "NaN"),
        (lambda i: next(i.pages(size=2, limit=1)), "pages takes no 'limit'"),
        (lambda i: next(i.pages(cursor="")), "pages takes no 'cursor'"),
        (lambda i: i.upsert(["a"], [[1, 2]]), r"items\[0\].vector has 2 values.*dimension 3"),
        (lambda i: i.upsert([1.5], AXES[:1]), "got `float`"),
        (lambda i: i.upsert([""], AXES[:1]), r"items\[0\].id is 0 bytes long"),
        (lambda i: i.upsert(["a"], AXES[:1], [[1]]), r"items\[0\].metadata"),
        (lambda i: i.update(["x"], [None]), r"items\[0\].metadata"),
        (lambda i: i.search([1, 2]), "^vector has 2 values"),
        (lambda i: i.search(), "either vector, or the id"),
        (lambda i: i.search(AXES[0], id="x"), "either vector, or the id"),
        (lambda i: i.search(AXES[0], k=0), ">= 1 - at `k`"),
        (lambda i: i.search(AXES[0], k=10**6), "over the limit"),
        (lambda i: i.search(AXES[0], fliter=None), "unknown field `fliter`"),
        (lambda i: i.search(AXES[0], exact=True, nprobe=2), "exact .* so nprobe cannot"),
        (lambda i: i.search_many(AXES, exact=True, rerank=0), "exact .* so rerank cannot"),
        (lambda i: i.recall(AXES, target_recall=1, rerank=20), "of 1 .* so rerank cannot"),
        (lambda i: i.search_many([[1, 0, 0], [0, 0, 0]]), r"vectors\[1\] is a zero vector"),
        (lambda i: i.search(AXES[0], include_metadata=["n"] * 257), "over 256 fields"),
        (lambda i: i.fetch([], include_metadata=["n"] * 257), "over 256 fields"),
        (lambda i: i.recall([]), "queries is empty"),
        (lambda i: i.count({"n": {"$near": 1}}), r"\$near"),
        (lambda i: i.configure(target_recall=2), "^target_recall: .*less than or equal to 1"),
        (lambda i: i.train(quantiser="pq"), "unknown field 'quantiser'"),
        (lambda i: i.train(), "training needs at least"),
    ],
)
@pytest.mark.parametrize("kind", ["blocking", "local"])
def test_a_mistake_is_named_and_changes_nothing(connect, name, call, message):
    index = connect(batch_bytes=1).create_index(name, 3)
    index.upsert(["x", "y", "z"], AXES)
    with pytest.raises(Invalid, match=message):
        call(index)
    assert next(index.pages()).ids == ["x", "y", "z"]


def test_an_error_in_a_later_batch_names_the_callers_row(connect, name):
    index, vectors = connect(batch_bytes=200).create_index(name, 3), np.ones((20, 3))
    vectors[13] = 0
    with pytest.raises(Invalid, match=r"items\[13\].vector is a zero vector") as raised:
        index.upsert(range(20), vectors)
    assert 0 < index.count() <= 13
    assert str(raised.value).endswith(f"the first {index.count()} were done")


@pytest.mark.parametrize("kind", ["blocking", "local"])
def test_one_client_serves_many_threads(client, name):
    with ThreadPoolExecutor(8) as pool:
        index = client.create_index(name, 2, "l2")
        list(pool.map(lambda n: index.upsert([n], [[n, 0]]), range(24)))
        found = pool.map(lambda n: index.search([n, 0], k=1).ids, range(24))
        assert list(found) == [[str(n)] for n in range(24)]


async def test_both_clients_work_inside_a_running_event_loop(server, name):
    """As in a notebook."""
    with Client(server.url, KEY) as client:
        client.create_index(name, 3).upsert(["x"], AXES[:1])
    async with AsyncClient(server.url, KEY) as client:
        assert await client.index(name).count() == 1


def test_facets_ordered_pages_and_update_by_filter(client, name):
    index = client.create_index(name, 1, "l2")
    index.upsert(["other"], [[0]], [{"n": 1, "tags": ["b"]}])
    acme = index.namespace("acme")
    acme.upsert(range(5), np.ones((5, 1)), [{"n": -n, "tags": ["a", n % 2]} for n in range(5)])
    assert acme.update(filter={"tags": 1}, metadata={"tags": ["a", "b"], "n": None}) == 2
    counted = [(facet.value, facet.count) for facet in acme.facets("tags")]
    assert counted == [("a", 5), (0, 3), ("b", 2)]
    assert [facet.value for facet in acme.facets("tags", {"n": None}, 1)] == ["a"]
    assert [page.ids for page in acme.pages(size=3, order_by="n")] == [["4", "2", "0"], ["1", "3"]]
    [page] = acme.pages({"tags": 0}, order_by={"field": "n", "direction": "desc"})
    assert page.ids == ["0", "2", "4"]
    for mistake in ({}, {"filter": {"n": 0}}, {"filter": {"n": 0}, "metadata": [{"n": 1}]}):
        with pytest.raises(Invalid, match="metadata"):
            acme.update(**mistake)
