"""Payload indexes. Nearkin indexes every field, so they are only saved for the description.

Two kinds also change results: a text index says what a word is, and a UUID index makes a facet
count every spelling of a UUID as one.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Literal

from msgspec.json import encode

from nearkin.api.qdrant.bodies import Shape, decode
from nearkin.api.qdrant.configs import SETTINGS_FIELD, saved_settings
from nearkin.api.qdrant.filters import translate_filter
from nearkin.api.qdrant.paths import checked_path
from nearkin.documents import Document
from nearkin.engine import Index
from nearkin.engine.requests import Count
from nearkin.index_record import IndexRecord
from nearkin.indexes.reading import count_rows
from nearkin.settings import Settings

DataType = Literal["keyword", "integer", "float", "geo", "text", "bool", "datetime", "uuid"]


class NewPayloadIndex(Shape):
    field_name: str
    field_schema: DataType | Document


class _Params(Shape):
    type: DataType
    tokenizer: Literal["word", "whitespace", "prefix", "multilingual"] | None = None
    min_token_len: Count | None = None
    max_token_len: Count | None = None
    lowercase: bool | None = None
    ascii_folding: bool | None = None


def with_index(index: IndexRecord, asked: NewPayloadIndex) -> IndexRecord:
    checked_path(asked.field_name)
    if isinstance(schema := asked.field_schema, str):
        return _with_entry(index, asked.field_name, {"data_type": schema})
    params = decode(encode(schema), _Params, "field_schema")
    given = {key: value for key, value in schema.items() if value is not None}
    return _with_entry(index, asked.field_name, {"data_type": params.type, "params": given})


def without_index(index: IndexRecord, field_name: str) -> IndexRecord:
    return _with_entry(index, field_name, None)


def _with_entry(index: IndexRecord, field_name: str, entry: Document | None) -> IndexRecord:
    saved = deepcopy(saved_settings(index.metadata))
    schema = saved.setdefault("payload_schema", {})
    schema.pop(field_name, None)
    if entry:
        schema[field_name] = entry
    return replace(index, metadata=index.metadata | {SETTINGS_FIELD: saved})


def payload_schema(index: Index, limits: Settings) -> Document:
    """Each payload index, with the number of points that have a value for it."""
    snapshot, described = index.snapshot, {}
    for key, entry in saved_settings(snapshot.index.metadata).get("payload_schema", {}).items():
        has_value = encode({"must_not": [{"is_empty": {"key": key}}]})
        condition = translate_filter(has_value, snapshot.index, limits)
        described[key] = entry | {"points": count_rows(snapshot, index.namespace(None), condition)}
    return described
