"""LlamaIndex's store, dense and hybrid."""

from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import QdrantClient
from texts import KEY, TEXTS, URL, dense, sparse


def encode(texts):
    return [sparse(text)["indices"] for text in texts], [sparse(text)["values"] for text in texts]


def node_of(text):
    source = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id=TEXTS[text]["kind"])}
    return TextNode(text=text, metadata=TEXTS[text], embedding=dense(text), relationships=source)


def search(store, text, **options):
    mode = "hybrid" if store.enable_hybrid else "default"
    query = VectorStoreQuery(dense(text), 4, query_str=text, mode=mode, **options)
    return [node.text for node in store.query(query).nodes]


bipeds = MetadataFilters(filters=[MetadataFilter(key="legs", value=2)])
client = QdrantClient(URL, api_key=KEY)
hybrid = {"enable_hybrid": True, "sparse_doc_fn": encode, "sparse_query_fn": encode}
for name, options in {"llama": {}, "llama-hybrid": hybrid}.items():
    # Both find no collection, so the second is told that it already exists when it writes.
    store, rival = (QdrantVectorStore(name, client, **options) for _ in range(2))
    first, *others = map(node_of, TEXTS)
    store.add([first])
    rival.add(others)
    assert search(store, "red car")[0] == "red car"
    assert search(store, "red car", filters=bipeds) == ["red hen"]
    store.delete("machine")
    store.delete_nodes([first.node_id])
    assert {node.text for node in store.get_nodes()} == {"red hen", "grey wolf"}
