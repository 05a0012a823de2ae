"""The route table: each route as it is declared, and how a request finds its own.

Dispatch, the metrics and the OpenAPI schema all read this one table. FastAPI only turns a request
into a function's arguments, and the result into a response; its router is not used.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_args, get_origin

from fastapi import Request
from fastapi.routing import APIRoute
from msgspec import Struct
from pydantic import BaseModel

from nearkin.api.admission.access import Access, Scope
from nearkin.api.admission.arguments import check_parameters
from nearkin.api.admission.capacity import LaneName
from nearkin.api.bodies import schemas
from nearkin.api.errors import WrongMethod, error_response
from nearkin.engine import Index
from nearkin.errors import NearkinError, NotFound
from nearkin.settings import Settings

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
AtOnce = Callable[[Index, list[bytes], Settings], list[bytes | None]]

NPY = "application/x-npy"
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Error, "description": "Refused; nothing was stored"},
    "5XX": {"model": schemas.Error, "description": "The server could not answer"},
}


class Options:
    """A small JSON body, which FastAPI decodes into the function's pydantic model."""


class File:
    """A body that the function streams to disk."""


@dataclass(frozen=True)
class Rows:
    """A JSON body that may be large. The function gets its bytes, and decodes them to `shape`."""

    shape: type[Struct]
    # Tells from a request's head that it brings a File instead, which goes in the upload lane.
    or_file: Callable[[Request], bool] | None = None


@dataclass(eq=False)
class Route:
    """A function, the requests that reach it, and the rules under which it runs."""

    endpoint: Callable[..., Any]
    method: str
    path: str
    access: Access
    # None if it must answer while the lanes are full, or enters one itself when it needs a thread.
    lane: LaneName | None
    body: Options | Rows | File | None = None
    answer: type[Struct] | None = None  # for the schema, if the function encodes its own answer
    # Skips FastAPI, which would nearly treble a search's cost. The function must be async and in
    # no lane. It gets `service`, `body`, the path's parameters and its headers, and returns JSON.
    direct: bool = False
    quiet: bool = False  # a write so common that, like a read, its success is not logged
    details: dict[str, Any] = field(default_factory=dict)  # more arguments for FastAPI
    scope: Scope = Scope.STORE  # so a route is closed to bound keys until it says otherwise
    # Answers several bodies on the event loop, with None for any that needs a thread. Only for
    # direct reads of an index; see `api.shortcuts`.
    at_once: AtOnce | None = None

    def __post_init__(self) -> None:
        self.name = self.endpoint.__name__
        self.is_routine = self.quiet or self.access < Access.WRITE
        details = self.details | {"responses": _ERRORS | self.details.get("responses", {})}
        if self.answer:
            details["response_model"] = None
        self.operation = APIRoute(
            self.path, self.endpoint, methods=[self.method], operation_id=self.name, **details
        )
        if isinstance(self.body, Options) != (self.operation.body_field is not None):
            raise TypeError(f"{self.name} must declare Options if, and only if, it takes a model")
        # The headers that it takes, each with the name of its argument.
        self.headers = {h.alias.encode(): h.name for h in self.operation.dependant.header_params}
        if self.direct and (self.lane or self.url_parameters):
            raise TypeError(f"{self.name} is direct, so it can have no lane or URL parameters")

    @cached_property
    def url_parameters(self) -> dict[str, bool]:
        """The URL parameters that the route takes, and whether each may be repeated."""
        kinds: dict[str, Any] = {}
        for declared in self.operation.dependant.query_params:
            kind = declared.field_info.annotation
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                kinds |= {f.alias or name: f.annotation for name, f in kind.model_fields.items()}
            else:
                kinds[declared.alias] = kind
        return {name: _is_list(kind) for name, kind in kinds.items()}


def _is_list(kind: Any) -> bool:
    return any(get_origin(form) in (list, tuple) for form in (kind, *get_args(kind)))


class Routes(list[Route]):
    """A group of routes, which share the start of their paths and a heading in the schema."""

    def __init__(self, tag: str, prefix: str = "") -> None:
        self._tag, self._prefix = tag, prefix

    def add(
        self,
        method: str,
        path: str,
        access: Access,
        *,
        lane: LaneName | None,
        scope: Scope = Scope.STORE,
        body: Options | Rows | File | None = None,
        answer: type[Struct] | None = None,
        direct: bool = False,
        quiet: bool = False,
        at_once: AtOnce | None = None,
        **details: Any,
    ) -> Callable[[Endpoint], Endpoint]:
        """A decorator that declares a function as a route. `Route` explains the arguments."""
        path, details["tags"] = self._prefix + path, [self._tag]

        def declare(endpoint: Endpoint) -> Endpoint:
            rules = access, lane, body, answer, direct, quiet
            self.append(Route(endpoint, method, path, *rules, details, scope, at_once))
            return endpoint

        return declare


def unknown() -> None:
    """Names, in the log and the metrics, the requests that fit no route."""


# Only someone who may read is told that a path is wrong.
UNKNOWN = Route(unknown, "GET", "", Access.READ, lane=None, scope=Scope.NAMESPACE)


class RouteTable:
    """The routes of one port. A request goes to the first that fits, and HEAD stands for GET.

    A port for another protocol overrides the key's header, URL parameters and the errors' form.
    """

    key_header: bytes | None = None  # which may bear the key, in place of Authorization
    directory = "/docs"  # where the routes are listed
    error_response = staticmethod(error_response)

    def __init__(self, routes: Iterable[Route]) -> None:
        self.routes = list(routes)
        self._by_method: dict[str, list[Route]] = {}
        for route in self.routes:
            self._by_method.setdefault(route.method, []).append(route)
        self._by_method["HEAD"] = self._by_method.get("GET", [])

    def find(self, method: str, path: str, raw_path: bytes) -> tuple[Route, dict[str, str]]:
        """The route, or else UNKNOWN, and the values of its path's parameters."""
        # An escaped slash in a name must not turn one route into another.
        if path.isprintable() and (len(path) == len(raw_path) or b"%2f" not in raw_path.lower()):
            for route in self._by_method.get(method, ()):
                if found := route.operation.path_regex.match(path):
                    return route, found.groupdict()
        return UNKNOWN, {}

    def check_parameters(self, route: Route, query_string: bytes) -> None:
        check_parameters(query_string, route.url_parameters)

    def explain(self, method: str, path: str, raw_path: bytes) -> NearkinError:
        """The refusal of a request for which `find` found no route."""
        allowed = sorted(m for m in self._by_method if self.find(m, path, raw_path)[0] != UNKNOWN)
        shown = raw_path[:300].decode("latin-1")
        if allowed:
            return WrongMethod(f"{shown} takes {', '.join(allowed)}, and not {method}", allowed)
        # No redirect: a slash at the end is often where an empty name stood.
        advice = f"{self.directory} lists those there are"
        if path.endswith("/"):
            advice = "it ends in a slash"
        return NotFound(f"there is no route {shown}; {advice}")
