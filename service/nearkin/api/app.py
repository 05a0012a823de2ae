"""Builds the application."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import anyio.to_thread
from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from nearkin.api.admission import LANES
from nearkin.api.errors import install_error_handlers
from nearkin.api.guard import Guard
from nearkin.api.openapi import ERRORS, complete_schema
from nearkin.api.routes import files, health, indexes, jobs, search, training, vectors
from nearkin.api.routing import RouteTable
from nearkin.api.service import Service
from nearkin.console.routes import add_console
from nearkin.logs import configure_logging
from nearkin.processes import exit_with_parent
from nearkin.settings import Settings

_LAST_SECONDS = 5


def _create_app(settings: Settings) -> ASGIApp:
    """The database must have been migrated."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Service]]:
        # The lanes decide who gets a thread. One more share is for the routes outside them.
        threads = (len(LANES) + 1) * settings.max_running_requests
        anyio.to_thread.current_default_thread_limiter().total_tokens = threads
        service = Service(settings, list(table.named))
        publisher = asyncio.create_task(service.publish_load())
        yield {"service": service}
        publisher.cancel()
        _exit_soon()
        service.close()

    app = FastAPI(
        title="Nearkin",
        summary="Vector search that trains its own index and measures its recall",
        version=version("nearkin"),
        lifespan=lifespan,
        responses=ERRORS,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    for routes in (search, vectors, indexes, files, training, jobs, health):
        app.include_router(routes.router)
    add_console(app)
    install_error_handlers(app)
    complete_schema(app)
    table = RouteTable(app)
    guard = Guard(app, table, settings)
    if not settings.cors_origins:
        return guard
    return CORSMiddleware(
        guard,
        settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        allow_private_network=True,
        expose_headers=["Retry-After", "X-Request-Id"],
    )


def _exit_soon() -> None:
    """Python would wait for any thread that is still at work, which is safe to cut short."""
    timer = threading.Timer(_LAST_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


def create_served_app() -> ASGIApp:
    """What each of uvicorn's processes calls."""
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
