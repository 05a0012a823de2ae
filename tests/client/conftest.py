import asyncio
import inspect
import os
import uuid

import pytest

import nearkin
from nearkin import AsyncClient, Client
from nearkin.client import AsyncIndex
from tests.support.server import Server

KEY = "a-key-for-the-tests"


@pytest.fixture(autouse=True)
def _no_settings_of_the_developers(monkeypatch):
    for name in os.environ:
        if name.startswith("NEARKIN_"):
            monkeypatch.delenv(name)
    for name in ("TRACING", "TRACING_V2"):
        monkeypatch.setenv(f"LANGSMITH_{name}", "false")
        monkeypatch.setenv(f"LANGCHAIN_{name}", "false")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """On SQLite alone: a client cannot tell the databases apart."""
    settings = {"api_key": KEY, "client_timeout_seconds": 300}  # an export is left unread for a job
    with Server(tmp_path_factory.mktemp("client") / "data", **settings) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


class Awaited:
    """Awaits whatever an AsyncClient returns, so that one test serves both clients."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        found = getattr(self._target, name)
        return (lambda *a, **k: self._settle(found(*a, **k))) if callable(found) else found

    def _settle(self, result):
        async def gather():
            return [item async for item in result]

        if isinstance(result, AsyncIndex):
            return Awaited(result, self._runner)
        result = self._runner.run(gather() if inspect.isasyncgen(result) else result)
        return Awaited(result, self._runner) if isinstance(result, AsyncIndex) else result


@pytest.fixture(params=["blocking", "async", "local"])
def kind(request):
    return request.param


@pytest.fixture
def connect(kind, server, monkeypatch):
    """Gives clients of one kind. A local one opens the server's folder, and shares its worker."""
    monkeypatch.setenv("NEARKIN_BACKGROUND_WORKER", "false")
    with asyncio.Runner() as runner:
        clients = []

        def connect(url=server.url, api_key=KEY, **settings):
            if kind == "local":
                clients.append(nearkin.open(server.data_dir))
                vars(clients[-1]._transport).update(settings)
            elif kind == "blocking":
                clients.append(Client(url, api_key, **settings))
            else:
                clients.append(Awaited(AsyncClient(url, api_key, **settings), runner))
            return clients[-1]

        yield connect
        for client in clients:
            client.close()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def name(server):
    """An unused name, whose index is deleted afterwards."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    server.http.delete(f"/v1/indexes/{name}")
