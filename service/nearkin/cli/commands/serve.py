"""Runs uvicorn, with the worker beside it."""

import logging
import signal
import socket
import sys
from contextlib import closing, nullcontext, suppress
from copy import copy

import uvicorn
from uvicorn.supervisors import Multiprocess

from nearkin.api.admission.access import is_loopback
from nearkin.api.monitoring.readiness import note_worker_failing
from nearkin.api.shared_folder import sharing_a_folder
from nearkin.api.transport.protocol import HttpProtocol
from nearkin.engine.opening import open_store
from nearkin.errors import Misconfigured
from nearkin.jobs.supervisor import supervised_worker
from nearkin.logs import configure_logging
from nearkin.settings import Settings

# uvicorn kills an API process that is silent for this long, as one is until it has loaded Python's
# modules. On a busy machine that takes more than the default of five seconds.
_SILENT_SECONDS = 30


def run_server() -> None:
    settings = Settings.from_environment()
    if not settings.api_key and not is_loopback(settings.host):
        raise Misconfigured(
            f"serving on {settings.host!r} would open the store to the network; set "
            "NEARKIN_API_KEY, or serve on 127.0.0.1"
        )
    configure_logging()
    with closing(open_store(settings)) as store:
        store.note_serving()
    # uvicorn raises the signal again once it has shut down; the worker must still be stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    worker = supervised_worker(note_worker_failing) if settings.background_worker else nullcontext()
    with sharing_a_folder(settings), worker:
        config = uvicorn.Config(
            "nearkin.api.app:create_served_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            http=HttpProtocol,
            lifespan="on",
            ws="none",
            log_config=None,
            log_level=max(logging.INFO, logging.getLogger("nearkin").level),
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=settings.keep_alive_seconds,
            timeout_worker_healthcheck=_SILENT_SECONDS,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=settings.shutdown_seconds,
        )
        with suppress(KeyboardInterrupt):
            _serve(config, settings)


def _serve(config: uvicorn.Config, settings: Settings) -> None:
    """`uvicorn.run`, for one port or two. Every process listens on each."""
    ports = [port for port in (settings.port, settings.qdrant_port) if port is not None]
    if settings.workers > 1:
        Multiprocess(config, sockets=[_listening(config, port) for port in ports]).run()
    elif len(ports) > 1:
        uvicorn.Server(config).run([_listening(config, port) for port in ports])
    else:
        uvicorn.Server(config).run()


def _listening(config: uvicorn.Config, port: int) -> socket.socket:
    """A socket on which connections wait until the app has loaded.

    uvicorn says that it is running as soon as it has bound one, so none may be refused after that.
    """
    config = copy(config)
    config.port = port
    bound = config.bind_socket()
    bound.listen(config.backlog)
    return bound
