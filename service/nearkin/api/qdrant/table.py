"""The route table of the Qdrant port."""

from nearkin.api.qdrant.envelope import refusal
from nearkin.api.qdrant.names import stored_name
from nearkin.api.qdrant.routes import collections, health, writes
from nearkin.api.routing import Route, RouteTable

_GROUPS = (writes, collections, health)


class _QdrantTable(RouteTable):
    key_header = b"api-key"
    directory = "the manual's page on Qdrant"
    error_response = staticmethod(refusal)

    def find(self, method: str, path: str, raw_path: bytes) -> tuple[Route, dict[str, str]]:
        """A route's `name` is that of the index, by which its key is checked."""
        route, parameters = super().find(method, path, raw_path)
        if "name" in parameters:
            parameters["name"] = stored_name(parameters["name"])
        return route, parameters

    def check_parameters(self, route: Route, query_string: bytes) -> None:
        """None is read: `wait`, `ordering` and `consistency` ask for no more than always holds."""


QDRANT_TABLE = _QdrantTable(route for group in _GROUPS for route in group.routes)
