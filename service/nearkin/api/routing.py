"""What the guard must know of each route before FastAPI sees the request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args, get_origin

from fastapi import FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from pydantic import BaseModel

from nearkin.api.access import HEALTH_ROUTES, READING_ROUTES, Access
from nearkin.api.admission import LaneName
from nearkin.api.errors import WrongMethod
from nearkin.console.routes import OPEN_PATHS
from nearkin.errors import NearkinError, NotFound

# Any other route takes a small JSON body.
_CARRIES_ROWS = re.compile(r"/v1/indexes/{name}/(search|vectors|samples|recall)")
_TAKES_FILES = re.compile(r"/v1/indexes/{name}/(imports|samples)")
# These must answer while the lanes are full, or spend their time asleep.
_IN_NO_LANE = {"read_metrics", "watch_job"}
_ROUTINE_WRITES = {"upsert_vectors", "update_metadata"}


@dataclass(frozen=True, slots=True)
class Route:
    number: int
    name: str
    access: Access
    lane: LaneName | None = None
    carries_rows: bool = False
    takes_files: bool = False
    is_routine: bool = False  # so that its successes are not worth a line in the log
    takes_body: bool = False
    # Its URL parameters, and whether each may be repeated. None if it lets any pass unread.
    parameters: Mapping[str, bool] | None = field(default=None, compare=False)


# Only someone who may read is told that a path is wrong.
UNKNOWN = Route(0, "unknown", Access.READ)


def _describe(number: int, route: RouteContext) -> Route:
    name, path = route.name or "", route.path or ""
    if path in OPEN_PATHS:
        return Route(number, "console", Access.CONSOLE, is_routine=True)
    if name in HEALTH_ROUTES:
        return Route(number, name, Access.HEALTH, is_routine=True)
    reads = name in READING_ROUTES
    lane: LaneName = "search" if name == "search" else "read" if reads else "write"
    takes_files = "POST" in (route.methods or ()) and bool(_TAKES_FILES.fullmatch(path))
    is_body_documented = "requestBody" in (getattr(route, "openapi_extra", None) or {})
    return Route(
        number,
        name,
        Access.READ if reads else Access.ADMIN,
        None if name in _IN_NO_LANE else lane,
        bool(_CARRIES_ROWS.match(path)),
        takes_files,
        reads or name in _ROUTINE_WRITES,
        is_body_documented or getattr(route, "body_field", None) is not None,
        _parameters(route),
    )


def _parameters(route: RouteContext) -> dict[str, bool]:
    """They are declared one by one, or as the fields of a model."""
    kinds: dict[str, Any] = {}
    for declared in getattr(getattr(route, "dependant", None), "query_params", []):
        kind = declared.field_info.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kinds |= {f.alias or name: f.annotation for name, f in kind.model_fields.items()}
        else:
            kinds[declared.alias] = kind
    return {name: _is_list(kind) for name, kind in kinds.items()}


def _is_list(kind: Any) -> bool:
    return any(get_origin(form) in (list, tuple) for form in (kind, *get_args(kind)))


class RouteTable:
    """Finds the route that FastAPI will: the first that fits, with HEAD standing for GET."""

    def __init__(self, app: FastAPI) -> None:
        self.named = {UNKNOWN.name: UNKNOWN}
        self._by_method: dict[str, list[tuple[re.Pattern[str], Route]]] = {}
        for declared in iter_route_contexts(app.routes):
            route = _describe(len(self.named), declared)
            if self.named.setdefault(route.name, route).number != route.number:
                assert route.access is Access.CONSOLE, f"two routes are named {route.name}"
            methods = declared.methods or set()
            for method in methods | ({"HEAD"} if "GET" in methods else set()):
                fitting = self._by_method.setdefault(method, [])
                fitting.append((declared.path_regex, self.named[route.name]))

    def find(self, method: str, path: str, raw_path: bytes) -> Route:
        # An escaped slash in a name must not turn one route into another.
        if b"%" not in raw_path or (path.isprintable() and path.count("/") == raw_path.count(b"/")):
            for pattern, route in self._by_method.get(method, ()):
                if pattern.match(path):
                    return route
        return UNKNOWN

    def explain(self, method: str, path: str, raw_path: bytes) -> NearkinError:
        """Why `find` found nothing."""
        allowed = [m for m in sorted(self._by_method) if self.find(m, path, raw_path) != UNKNOWN]
        shown = raw_path[:300].decode("latin-1")
        if allowed:
            return WrongMethod(f"{shown} takes {', '.join(allowed)}, and not {method}", allowed)
        # No redirect: a slash at the end is often where an empty name stood.
        advice = "it ends in a slash" if path.endswith("/") else "/docs lists those there are"
        return NotFound(f"there is no route {shown}; {advice}")
