"""The route table of the Qdrant port."""

import re

from nearkin.api.qdrant.bodies import unsupported
from nearkin.api.qdrant.envelope import refusal
from nearkin.api.qdrant.names import stored_name
from nearkin.api.qdrant.routes import aliases, collections, health, queries, reads, writes
from nearkin.api.routing import Route, RouteTable
from nearkin.errors import NearkinError

_GROUPS = (queries, writes, reads, aliases, collections, health)
_COLLECTION = "/collections/[^/]+"
_LACKING = {
    f"({_COLLECTION}(/shards/[^/]+)?)?/snapshots?(/.*)?": "snapshots; use `nearkin backup`",
    f"({_COLLECTION})?/cluster(/.*)?": "Qdrant's clusters",
    f"{_COLLECTION}/shards(/.*)?": "shard keys",
    f"{_COLLECTION}/vectors/[^/]+": "adding or removing a vector's name; create a new collection",
    f"{_COLLECTION}/points/discover(/batch)?": "discover queries",
    f"{_COLLECTION}/points/search/matrix/.*": "distance matrices",
    f"{_COLLECTION}/optimizations|/telemetry|/issues|/quotas": "this report; see /metrics",
}


class _QdrantTable(RouteTable):
    key_header = b"api-key"
    directory = "the manual's page on Qdrant"
    error_response = staticmethod(refusal)

    def find(self, method: str, path: str, raw_path: bytes) -> tuple[Route, dict[str, str]]:
        """The route and its parameters. As in Qdrant, a slash at the end is passed over.

        The parameter `name` becomes the index's stored name, against which a bound key is checked.
        """
        if path != "/" and raw_path.endswith(b"/"):
            path, raw_path = path[:-1], raw_path[:-1]
        route, parameters = super().find(method, path, raw_path)
        if "name" in parameters:
            parameters["name"] = stored_name(parameters["name"])
        return route, parameters

    def explain(self, method: str, path: str, raw_path: bytes) -> NearkinError:
        for pattern, what in _LACKING.items():
            if re.fullmatch(pattern, path.removesuffix("/")):
                return unsupported(what)
        return super().explain(method, path, raw_path)

    def check_parameters(self, route: Route, query_string: bytes) -> None:
        """Accepts any. What `wait`, `ordering` and `consistency` can ask for always holds."""


QDRANT_TABLE = _QdrantTable(route for group in _GROUPS for route in group.routes)
