"""Between a collection's configuration and its index's settings.

Nearkin has no use for the settings that only tune Qdrant, but programs read them back. So they are
saved in the index's metadata, under `qdrant`, in the shape of a collection's description. The rest
of that metadata is the user's.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal

import msgspec

from nearkin.api.qdrant.bodies import Shape, decode, unsupported
from nearkin.api.qdrant.names import new_name, shown_name, stored_name
from nearkin.api.qdrant.paths import parse_path
from nearkin.api.qdrant.vectors import METRICS, Distance, field_named
from nearkin.documents import Document, merge_patch
from nearkin.engine.requests import Positive
from nearkin.engine.store_requests import NewIndex
from nearkin.errors import Invalid
from nearkin.index_record import UNNAMED, IndexRecord
from nearkin.search.strict import Steps

SETTINGS_FIELD = "qdrant"

_DISTANCES = {metric: distance for distance, metric in METRICS.items()}
# What clients require of a description, with the values that a new collection has in Qdrant.
_DEFAULTS: Document = {
    "params": {
        "shard_number": 1,
        "replication_factor": 1,
        "write_consistency_factor": 1,
        "on_disk_payload": True,
    },
    "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000},
    "optimizer_config": {
        "deleted_threshold": 0.2,
        "vacuum_min_vector_number": 1000,
        "default_segment_number": 0,
        "indexing_threshold": 10_000,
        "flush_interval_sec": 5,
    },
    "wal_config": {"wal_capacity_mb": 32, "wal_segments_ahead": 0},
    "strict_mode_config": {"enabled": False},
}


class _Dense(Shape):
    size: Positive
    distance: Distance
    datatype: Literal["float32", "float16", "uint8", "turbo4"] | None = None
    multivector_config: Any = None


class _Sparse(Shape):
    modifier: Literal["none", "idf"] | None = None
    index: Document | None = None


class Changes(Shape):
    """The body of an update of a collection."""

    vectors: Document | None = None
    sparse_vectors: dict[str, _Sparse] | None = None
    params: Document | None = None
    hnsw_config: Document | None = None
    optimizers_config: Document | None = None
    optimizer_config: Document | None = None  # its other spelling
    wal_config: Document | None = None
    quantization_config: Document | Literal["Disabled"] | None = None
    strict_mode_config: Document | None = None
    metadata: Document | None = None


class NewCollection(Changes):
    shard_number: Positive | None = None
    replication_factor: Positive | None = None
    write_consistency_factor: Positive | None = None
    on_disk_payload: bool | None = None
    sharding_method: Literal["auto", "custom"] | None = None
    init_from: Any = None


class _PayloadIndex(Shape):
    data_type: str
    params: Document | None = None


class _SavedParams(Shape):
    vectors: dict[str, Document] = msgspec.field(default_factory=dict)
    sparse_vectors: dict[str, Document] = msgspec.field(default_factory=dict)


class _SavedConfig(Shape):
    params: _SavedParams = msgspec.field(default_factory=_SavedParams)


class _SavedSettings(Shape):
    config: _SavedConfig = msgspec.field(default_factory=_SavedConfig)
    payload_schema: dict[str, _PayloadIndex] = msgspec.field(default_factory=dict)


def saved_settings(metadata: Document) -> Document:
    """What this port saves in an index's metadata, checked because the native one can change it."""
    saved: Document = metadata.get(SETTINGS_FIELD, {})
    try:
        msgspec.convert(saved, _SavedSettings)
    except msgspec.ValidationError:
        raise Invalid(
            f"the index's metadata field {SETTINGS_FIELD!r} is where a collection's settings are "
            "kept, but it holds something else; remove that field on the native port"
        ) from None
    return saved


def payload_index(index: IndexRecord, path: Steps, data_type: str) -> Document | None:
    """The parameters of the field's payload index, if it has one of this type."""
    for key, schema in saved_settings(index.metadata).get("payload_schema", {}).items():
        if schema["data_type"] == data_type and parse_path(key) == path:
            return schema.get("params") or {}
    return None


def new_index(name: str, asked: NewCollection) -> NewIndex:
    if asked.sharding_method == "custom":
        raise unsupported("custom sharding, or shard keys")
    if asked.init_from is not None:
        raise unsupported("init_from", "copy the points with scroll and upsert")
    vectors = asked.vectors or {}
    if "size" in vectors and not isinstance(vectors["size"], dict):
        vectors = {UNNAMED: vectors}
    sparse = asked.sparse_vectors or {}
    if shared := vectors.keys() & sparse.keys():
        raise Invalid(f"{min(shared)!r} names both a dense vector and a sparse one")
    fields = {key and new_name(key, "a vector"): _dense(key, one) for key, one in vectors.items()}
    for key, one in sparse.items():
        fields[new_name(key, "a sparse vector")] = {"sparse": True, "idf": one.modifier == "idf"}
    params = {key: getattr(asked, key) for key in _DEFAULTS["params"]}
    asked = msgspec.structs.replace(asked, vectors=vectors, params=params)
    metadata = _changed_metadata({}, asked)
    stored = new_name(name, "a collection", may_be_cut=True)
    if shown_name(stored) != name:  # it was cut short
        metadata.setdefault(SETTINGS_FIELD, {})["name"] = name
    unnamed = fields.pop(UNNAMED, {})
    return NewIndex.model_validate(
        {"name": stored, "vectors": fields, "metadata": metadata} | unnamed
    )


def _dense(name: str, sent: Any) -> Document:
    asked = decode(msgspec.json.encode(sent), _Dense, f"vectors.{name}".removesuffix("."))
    if asked.distance not in METRICS:
        raise unsupported(f"the {asked.distance} distance")
    if asked.multivector_config is not None:
        raise unsupported("multivectors")
    if asked.datatype == "uint8":
        raise unsupported("the uint8 datatype", "float16 holds every such value exactly")
    kept = "float16" if asked.datatype == "float16" else "float32"
    return {"dimension": asked.size, "metric": METRICS[asked.distance], "keep_vectors": kept}


def changed(index: IndexRecord, asked: Changes) -> IndexRecord:
    """The index after an update of its collection."""
    for name in [*(asked.vectors or ()), *(asked.sparse_vectors or ())]:
        if index.is_dense(field_named(name, index)) != (name in (asked.vectors or ())):
            raise Invalid(f"the vector {name!r} is of the other kind, dense or sparse")
    vectors = deepcopy(index.vectors)
    for name, sparse in (asked.sparse_vectors or {}).items():
        if sparse.modifier:
            vectors[stored_name(name)]["idf"] = sparse.modifier == "idf"
    return replace(index, vectors=vectors, metadata=_changed_metadata(index.metadata, asked))


def _changed_metadata(metadata: Document, asked: Changes) -> Document:
    if SETTINGS_FIELD in (asked.metadata or ()):
        raise Invalid(
            f"the metadata field {SETTINGS_FIELD!r} is where the collection's settings are kept"
        )
    # Unlike a merge patch, Qdrant replaces each field whole, so the old values go first.
    metadata = merge_patch(deepcopy(metadata), dict.fromkeys(asked.metadata or ()))
    metadata |= {key: value for key, value in (asked.metadata or {}).items() if value is not None}
    config = saved_settings(metadata).get("config", {})
    if config := _merged(config, _tuning(asked)):
        metadata.setdefault(SETTINGS_FIELD, {})["config"] = config
    elif SETTINGS_FIELD in metadata:
        metadata[SETTINGS_FIELD].pop("config", None)
    return metadata


def _tuning(asked: Changes) -> Document:
    """The settings that only tune Qdrant, in the shape of a collection's description."""
    if (asked.strict_mode_config or {}).get("require_tenant_filter"):
        raise unsupported("require_tenant_filter", "give each tenant a key bound to its namespace")
    optimizers = dict(asked.optimizers_config or asked.optimizer_config or {})
    if optimizers.get("max_optimization_threads") == "auto":  # clients take only a number back
        optimizers["max_optimization_threads"] = "Disabled"
    dense = {}
    for name, one in (asked.vectors or {}).items():
        if not isinstance(one, dict):
            raise Invalid(f"vectors.{name} must be an object; the unnamed vector goes under ''")
        dense[name] = {key: value for key, value in one.items() if key not in ("size", "distance")}
    sparse = {name: {"index": one.index} for name, one in (asked.sparse_vectors or {}).items()}
    return {
        "params": (asked.params or {}) | {"vectors": dense, "sparse_vectors": sparse},
        "hnsw_config": asked.hnsw_config,
        "optimizer_config": optimizers,
        "wal_config": asked.wal_config,
        "quantization_config": asked.quantization_config,
    }


def _merged(config: Document, changes: Document) -> Document:
    """The configuration with the changes merged in.

    Null changes nothing, `Disabled` removes a setting, and a quantization is replaced whole.
    """
    config = dict(config)
    for key, value in changes.items():
        if isinstance(value, dict) and key != "quantization_config":
            old = config.get(key)
            value = _merged(old if isinstance(old, dict) else {}, value) or "Disabled"
        if value == "Disabled":
            config.pop(key, None)
        elif value is not None:
            config[key] = value
    return config


def name_of(stored: str, metadata: Document) -> str:
    """The name of an index as a collection, in full even if the stored one was cut short."""
    match metadata.get(SETTINGS_FIELD):
        case {"name": str(name)}:
            return name
    return shown_name(stored)


def config_of(index: IndexRecord, shows_metadata: bool) -> Document:
    """The `config` of the collection's description."""
    config = merge_patch(deepcopy(_DEFAULTS), saved_settings(index.metadata).get("config", {}))
    params = config["params"]
    tuned_dense, tuned_sparse = params.pop("vectors", {}), params.pop("sparse_vectors", {})
    dense = {}
    for field in filter(lambda field: field.dimension, index.fields):
        own: Document = {"size": field.dimension, "distance": _DISTANCES[field.metric]}
        if field.keep_vectors == "float16":
            own["datatype"] = "float16"
        name = shown_name(field.field_name)
        dense[name] = tuned_dense.get(name, {}) | own
    params["vectors"] = dense[UNNAMED] if dense.keys() == {UNNAMED} else dense
    for stored, settings in index.vectors.items():
        if not index.is_dense(stored):
            sparse = tuned_sparse.get(name := shown_name(stored), {})
            modifier = {"modifier": "idf"} if settings["idf"] else {}
            params.setdefault("sparse_vectors", {})[name] = sparse | modifier
    metadata = {key: value for key, value in index.metadata.items() if key != SETTINGS_FIELD}
    return config | ({"metadata": metadata} if metadata and shows_metadata else {})
