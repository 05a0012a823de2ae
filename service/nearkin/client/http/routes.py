"""The request that stands for each operation."""

import base64
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from nearkin.client.encoding import options_to_json
from nearkin.client.transport import Columns

# What a second copy of a request would do: nothing more, nothing if it bears a key, or harm.
Idempotency = Literal["safe", "keyed", "unsafe"]


class Route(NamedTuple):
    """Where an operation is sent, whether it may be sent twice, and how it is written and read."""

    method: str
    path: str  # with a place for the target
    idempotency: Idempotency = "safe"
    answer_field: str | None = None  # unless the answer is the whole body
    rows_field: str | None = None  # unless the rows go by their own name

    def body(self, options: Mapping[str, Any] | None, rows: Columns | None) -> bytes:
        if options and options.get("include_vector"):
            options = {**options, "include_vector": "base64"}
        if rows is None:
            return b"" if options is None else options_to_json(options)
        field, listed = self.rows_field or rows.name, b",".join(_each_row(rows))
        value = listed if field == "vector" else b"[%s]" % listed
        if rows.texts is not None and field != "texts":
            value += b',"texts":[%s]' % b",".join(rows.texts)
        rest = b"," + options_to_json(options)[1:] if options else b"}"
        return b'{"%s":%s%s' % (field.encode(), value, rest)


def _each_row(rows: Columns) -> list[bytes]:
    vectors = [] if rows.vectors is None else [b'"%s"' % base64.b64encode(v) for v in rows.vectors]
    if rows.ids is None or rows.metadata is None:
        return rows.ids or vectors or rows.named or rows.texts or []
    fields = {
        b"id": rows.ids,
        b"vector": vectors,
        b"vectors": rows.named,
        b"metadata": rows.metadata,
    }
    given = {name: column for name, column in fields.items() if column}
    item = b"{%s}" % b",".join(b'"%s":%%s' % name for name in given)
    return [item % values for values in zip(*given.values(), strict=True)]


_INDEX = "/v1/indexes/{}"
ROUTES = {
    # Even with exist_ok, a second copy could bring back an index that was deleted meanwhile.
    "create_index": Route("POST", "/v1/indexes", "unsafe"),
    "indexes": Route("GET", "/v1/indexes"),
    "describe": Route("GET", _INDEX),
    "schema": Route("GET", f"{_INDEX}/schema"),
    "configure": Route("PATCH", _INDEX, "keyed"),
    "delete_index": Route("DELETE", _INDEX, "unsafe"),
    "aliases": Route("GET", "/v1/aliases", answer_field="aliases"),
    "set_alias": Route("PUT", "/v1/aliases/{}", "keyed"),
    "delete_alias": Route("DELETE", "/v1/aliases/{}", "unsafe"),
    "upsert": Route("POST", f"{_INDEX}/vectors", "keyed", "upserted"),
    "update": Route("POST", f"{_INDEX}/vectors/update", "keyed", "updated"),
    "update_matching": Route("POST", f"{_INDEX}/vectors/update", "keyed", "updated"),
    # A second copy would count nothing, and a filter would also take the rows added between.
    "delete": Route("POST", f"{_INDEX}/vectors/delete", "unsafe", "deleted"),
    "fetch": Route("POST", f"{_INDEX}/vectors/fetch", answer_field="items"),
    "count": Route("POST", f"{_INDEX}/vectors/count", answer_field="count"),
    "facets": Route("POST", f"{_INDEX}/vectors/facets", answer_field="values"),
    "page": Route("POST", f"{_INDEX}/vectors/list"),
    "export": Route("POST", f"{_INDEX}/vectors/export"),
    "namespaces": Route("GET", f"{_INDEX}/namespaces"),
    "delete_namespace": Route("DELETE", f"{_INDEX}/namespaces", "keyed"),
    "search": Route("POST", f"{_INDEX}/search", rows_field="vector"),
    "search_many": Route("POST", f"{_INDEX}/search/batch", answer_field="results"),
    "recall": Route("POST", f"{_INDEX}/recall", rows_field="queries"),
    "import_file": Route("POST", f"{_INDEX}/imports", "keyed"),
    "add_samples": Route("POST", f"{_INDEX}/samples", "keyed", "samples"),
    "delete_samples": Route("DELETE", f"{_INDEX}/samples", "unsafe"),
    "train": Route("POST", f"{_INDEX}/train", "keyed"),
    "compare": Route("POST", f"{_INDEX}/compare", "unsafe"),
    "compact": Route("POST", f"{_INDEX}/compact"),
    "model": Route("GET", f"{_INDEX}/model"),
    "create_key": Route("POST", "/v1/keys", "unsafe"),
    "keys": Route("GET", "/v1/keys", answer_field="keys"),
    "revoke_key": Route("DELETE", "/v1/keys/{}", "unsafe"),
    "jobs": Route("GET", "/v1/jobs", answer_field="jobs"),
    "job": Route("GET", "/v1/jobs/{}"),
    "cancel": Route("POST", "/v1/jobs/{}/cancel"),
}
