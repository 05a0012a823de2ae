import json

import pytest

from nearkin.client import Invalid


@pytest.fixture
def index(client, name):
    return client.create_index(name, 2, "l2")


def test_a_handle_takes_every_call_to_its_namespace(connect, index, tmp_path):
    index.upsert(["a"], [[9, 9]], [{"owner": "nobody"}])
    acme = connect(batch_bytes=100).index(index.name).namespace("acme")  # so, in many batches
    assert acme.upsert(list("abcd"), [[x, 0] for x in range(4)]) == 4
    (file := tmp_path / "rows.jsonl").write_text(json.dumps({"vector": [4, 0]}))
    acme.import_file(file)
    assert acme.update(["a"], [{"owner": "acme"}]) == 1
    assert (acme.delete(["d"]), acme.delete(filter={"owner": "nobody"})) == (1, 0)

    ids = ["a", "b", "c", "0"]
    assert acme.search([0, 0]).ids == acme.search_many([[0, 0]] * 4)[3].ids == ids
    assert acme.fetch(["a"])[0].metadata == {"owner": "acme"}
    assert [row.id for page in acme.pages(size=2) for row in page] == sorted(ids)
    assert acme.count() == acme.recall().queries == 4
    assert index.namespaces() == {"": 1, "acme": 4}
    assert index.namespaces("b") == {}
    index.delete_namespace("acme")
    assert index.namespaces() == {"": 1}
    index.delete_namespace("")
    assert index.describe().count == 0


def test_each_call_may_name_its_namespace(index):
    index.upsert(["a", "b"], [[0, 0], [1, 0]], namespace=7)
    assert index.update(["a"], [{"n": 1}], namespace="7") == 1
    assert index.search([0, 0], namespace=7).ids == ["a", "b"]
    assert index.delete(["b"], namespace=7) == index.count({"n": 1}, namespace=7) == 1
    assert (index.fetch(["a"], namespace=7).ids, index.fetch(["a"]).ids) == (["a"], [])
    with pytest.raises(Invalid, match="this handle is for the namespace '8'"):
        index.namespace(8).count(namespace=7)
    for call in (index.namespace, index.delete_namespace):
        with pytest.raises(Invalid, match="not None"):
            call(None)


def test_an_upsert_with_a_delete_is_never_split(connect, index):
    index = connect(batch_bytes=100).index(index.name)
    index.upsert(["old", "other"], [[0, 0]] * 2, [{"doc": 1}, {"doc": 2}])
    chunks = list("abcd"), [[0, 0]] * 4, [{"doc": 1}] * 4
    assert index.upsert(*chunks, delete={"filter": {"doc": 1}}) == 4
    assert index.search([0, 0]).ids == [*"abcd", "other"]
    assert index.upsert([], [], delete={"ids": ["other"]}) == 0
    assert index.count() == 4
