"""Builds the ASGI application from the route tables, and sets up the process that serves it."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio.to_thread
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from nearkin.api.admission.capacity import LANES
from nearkin.api.dispatch import Dispatcher
from nearkin.api.openapi import schema_route
from nearkin.api.qdrant.table import QDRANT_TABLE
from nearkin.api.routes import (
    console,
    export,
    files,
    health,
    indexes,
    jobs,
    keys,
    namespaces,
    search,
    training,
    vectors,
)
from nearkin.api.routing import RouteTable
from nearkin.api.service import Service
from nearkin.api.shortcuts import Shortcuts
from nearkin.cores import usable_cores
from nearkin.host import limit_malloc_arenas
from nearkin.logs import configure_logging
from nearkin.processes import exit_with_parent
from nearkin.settings import Settings

_LAST_SECONDS = 5

_GROUPS = (search, vectors, export, namespaces, indexes, files, training, jobs, keys, health)
_DOCUMENTED = [route for group in _GROUPS for route in group.routes]
ROUTE_TABLE = RouteTable([*_DOCUMENTED, schema_route(_DOCUMENTED), *console.routes])


def _create_app(settings: Settings) -> ASGIApp:
    """The application that serves both ports. The database must have been migrated."""

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[dict[str, object]]:
        # The lanes decide who gets a thread. One more share is for the routes outside them.
        threads = (len(LANES) + 1) * settings.max_running_requests
        anyio.to_thread.current_default_thread_limiter().total_tokens = threads
        service = Service(settings)
        await service.start()
        publisher = asyncio.create_task(service.publish_load())
        trimmer = asyncio.create_task(service.trim_memory())
        yield {"service": service, "shortcuts": Shortcuts(service)}
        publisher.cancel()
        trimmer.cancel()
        _exit_soon()
        await service.close()

    dispatcher = _by_port(settings, Router(lifespan=lifespan).lifespan)
    if not settings.cors_origins:
        return dispatcher
    return CORSMiddleware(
        dispatcher,
        settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        allow_private_network=True,
        expose_headers=["Retry-After", "X-Request-Id"],
    )


def _by_port(settings: Settings, lifespan: ASGIApp) -> ASGIApp:
    native = Dispatcher(ROUTE_TABLE, settings, lifespan)
    if settings.qdrant_port is None:
        return native
    qdrant = Dispatcher(QDRANT_TABLE, settings, lifespan)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        _, port = scope.get("server") or (None, None)
        await (qdrant if port == settings.qdrant_port else native)(scope, receive, send)

    return dispatch


def _exit_soon() -> None:
    """Ends the process shortly. Python would otherwise wait for threads that are safe to kill."""
    timer = threading.Timer(_LAST_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


def create_served_app() -> ASGIApp:
    """Sets up one of uvicorn's processes, and returns its application."""
    limit_malloc_arenas(usable_cores())
    exit_with_parent()
    configure_logging()
    threadpool_limits(1, "blas")
    settings = Settings.from_environment()
    settings.apply_simd()
    # A search gives up the GIL a few times, and each time waits this long for a busy thread.
    sys.setswitchinterval(0.0002)
    app = _create_app(settings)
    gc.freeze()  # a full collection would otherwise walk every imported module, for 50 ms
    return app
