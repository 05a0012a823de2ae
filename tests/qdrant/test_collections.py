"""Collections and their aliases, through qdrant-client, which validates every description."""

from contextlib import closing

import pytest
from qdrant_client import QdrantClient
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse

from tests.qdrant.conftest import KEY

PLANE = m.VectorParams(size=2, distance=m.Distance.DOT)


@pytest.fixture(scope="module")
def client(both_ports):
    remote = QdrantClient(both_ports.qdrant_url, headers={"api-key": KEY}, timeout=300)
    with closing(remote) as client:
        yield client


@pytest.mark.parametrize("name", ["plain", "_my docs (é)", "文" * 255])
def test_a_collection_may_have_any_name(client, name):
    assert not client.collection_exists(name)
    assert client.create_collection(name, {})
    client.upsert(name, [m.PointStruct(id=1, vector={})])
    assert client.get_collection(name).points_count == 1
    assert name in [collection.name for collection in client.get_collections().collections]
    with pytest.raises(UnexpectedResponse, match=r"(?s)409.*already exists"):
        client.create_collection(name, PLANE)
    assert (client.delete_collection(name), client.delete_collection(name)) == (True, False)
    with pytest.raises(UnexpectedResponse, match=r"(?s)404.*Not found: Collection"):
        client.count(name)


def test_settings_come_back_as_they_were_set_and_changed(client, name):
    image = m.VectorParams(size=3, distance="Euclid", on_disk=True, datatype="float16")
    scalar = m.ScalarQuantization(scalar=m.ScalarQuantizationConfig(type="int8"))
    client.create_collection(
        name,
        {"": PLANE, "an image": image},
        {"words": m.SparseVectorParams(index=m.SparseIndexParams(on_disk=True))},
        shard_number=2,
        hnsw_config=m.HnswConfigDiff(m=0),
        quantization_config=scalar,
        metadata={"model": {"name": "a", "size": 1}, "owner": "ann"},
    )
    config = client.get_collection(name).config
    assert config.params.vectors == {"": PLANE, "an image": image}
    assert (config.params.shard_number, config.quantization_config) == (2, scalar)
    client.update_collection(
        name,
        optimizers_config=m.OptimizersConfigDiff(max_optimization_threads="auto"),
        vectors_config={"an image": m.VectorParamsDiff(on_disk=False)},
        sparse_vectors_config={"words": m.SparseVectorParams(modifier="idf")},
        hnsw_config=m.HnswConfigDiff(ef_construct=7),
        quantization_config=m.Disabled.DISABLED,
        metadata={"model": {"name": "b"}},
    )
    config = client.get_collection(name).config
    assert config.params.vectors["an image"].on_disk is False
    words = config.params.sparse_vectors["words"]
    assert (words.modifier, words.index.on_disk) == ("idf", True)
    assert (config.hnsw_config.m, config.hnsw_config.ef_construct) == (0, 7)
    assert config.quantization_config is None
    assert config.metadata == {"model": {"name": "b"}, "owner": "ann"}


def test_payload_indexes_are_shown_with_their_counts(client, name):
    client.create_collection(name, PLANE)
    client.upload_collection(name, [[1, 2]] * 2, [{"a": {"b": "x"}}, {}], [1, 2], wait=True)
    text = m.TextIndexParams(type="text", lowercase=False)
    for field, schema in {"a.b": text, "n": "integer", "gone": "bool"}.items():
        client.create_payload_index(name, field, schema)
    client.delete_payload_index(name, "gone")
    assert client.get_collection(name).payload_schema == {
        "a.b": m.PayloadIndexInfo(data_type="text", params=text, points=1),
        "n": m.PayloadIndexInfo(data_type="integer", points=0),
    }


def test_aliases_change_together_or_not_at_all(client, name):
    def create(alias, collection):
        asked = m.CreateAlias(alias_name=alias, collection_name=collection)
        return m.CreateAliasOperation(create_alias=asked)

    def aliases():
        return {a.alias_name for a in client.get_collection_aliases(name).aliases}

    client.create_collection(name, PLANE)
    client.update_collection_aliases([create("in use", name), create("old", name)])
    rename = m.RenameAlias(old_alias_name="old", new_alias_name="new")
    changes = [m.RenameAliasOperation(rename_alias=rename)]
    changes.append(m.DeleteAliasOperation(delete_alias=m.DeleteAlias(alias_name="never made")))
    with pytest.raises(UnexpectedResponse, match="Collection `missing`"):
        client.update_collection_aliases([*changes, create("other", "missing")])
    assert aliases() == {"in use", "old"}
    client.update_collection_aliases(changes)
    assert aliases() == {"in use", "new"}
    assert (client.count("in use").count, client.delete_collection("new")) == (0, False)
    assert client.delete_collection(name)
    assert name not in [alias.collection_name for alias in client.get_aliases().aliases]
