"""How a route of the Qdrant port is declared, and how its results and errors are wrapped."""

from collections.abc import Awaitable, Callable
from functools import wraps
from time import perf_counter
from typing import Any

from fastapi import Response
from msgspec import Struct
from msgspec.json import encode

from nearkin.api.admission.access import Access, Scope
from nearkin.api.errors import LONGEST_MESSAGE, response_of
from nearkin.api.qdrant.names import shown_name
from nearkin.api.routing import AtOnce, Route, Rows
from nearkin.catalogue.indexes import NoSuchIndex
from nearkin.errors import NearkinError

Handler = Callable[..., Awaitable[Any]]

# The words with which Qdrant starts an error, and for which some programs look.
_OPENINGS = {400: "Wrong input: ", 403: "Forbidden: ", 404: "Not found: ", 409: "Wrong input: "}


def enveloped(result: Any, started: float) -> bytes:
    """The body of a successful answer. `started` is from `perf_counter`."""
    return encode({"result": result, "status": "ok", "time": perf_counter() - started})


def refusal(error: NearkinError) -> Response:
    status, message = 400 if error.status == 422 else error.status, str(error)
    if isinstance(error, NoSuchIndex):
        message = f"Collection `{shown_name(error.name)}` doesn't exist!"
    message = _OPENINGS.get(status, "") + message[:LONGEST_MESSAGE]
    return response_of(error, status, {"status": {"error": message}, "time": 0.0})


class QdrantRoutes(list[Route]):
    """A group of direct routes, which share the start of their paths."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def add(
        self,
        method: str,
        path: str,
        access: Access,
        scope: Scope,
        body: type[Struct] | None = None,
        at_once: AtOnce | None = None,
        label: str = "",
    ) -> Callable[[Handler], Handler]:
        """A decorator for a function that gives a result, which is sent in the envelope.

        The function takes `service`, `body` and the path's parameters. `at_once` is as for any
        `Route`, and must add the envelope itself. The log and the metrics call the route by its
        `label`, or else by the function's name.
        """

        def declare(handler: Handler) -> Handler:
            @wraps(handler)
            async def endpoint(**arguments: Any) -> bytes:
                started = perf_counter()
                return enveloped(await handler(**arguments), started)

            endpoint.__name__ = f"qdrant_{label or handler.__name__}"
            self.append(
                Route(
                    endpoint,
                    method,
                    self._prefix + path,
                    access,
                    lane=None,
                    body=Rows(body) if body else None,
                    direct=True,
                    quiet=access is Access.WRITE,
                    details={"response_model": None},
                    scope=scope,
                    at_once=at_once,
                )
            )
            return handler

        return declare
