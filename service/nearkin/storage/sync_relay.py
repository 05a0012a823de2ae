"""A TCP relay that makes an object store's writes durable before their answers reach the client.

docker/replicas.yaml puts it in front of SeaweedFS, which has no setting that does so: its S3
gateway never asks for fsync, and its volume indexes and default metadata store are not synced even
when a client does. Bytes pass unchanged, so signatures hold. It needs Linux 5.8 or newer to learn
that a sync has failed, and clients that await each answer before they send the next request.

    python -m nearkin.storage.sync_relay LISTEN_HOST:PORT STORE_HOST:PORT STORE_FOLDER
"""

import asyncio
import ctypes
import logging
import os
import sys
from asyncio import StreamReader, StreamWriter
from contextlib import ExitStack, closing
from functools import partial

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 2**20


def sync_file_system(folder: int) -> None:
    if ctypes.CDLL(None, use_errno=True).syncfs(folder):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class _Exchange:
    """The two directions of one connection."""

    def __init__(self, folder: int) -> None:
        self._folder, self._is_answered, self._only_reads = folder, True, False

    async def pass_requests(self, client: StreamReader, store: StreamWriter) -> None:
        with closing(store):
            while chunk := await client.read(_CHUNK_BYTES):
                if self._is_answered:  # so this chunk begins a request
                    self._is_answered = False
                    self._only_reads = chunk.startswith((b"GET /", b"HEAD /"))
                store.write(chunk)
                await store.drain()

    async def pass_answers(self, store: StreamReader, client: StreamWriter) -> None:
        """Syncs before each part of an answer, since S3 may send its status ahead of the work."""
        with closing(client):
            while chunk := await store.read(_CHUNK_BYTES):
                self._is_answered = True
                if not self._only_reads:
                    await asyncio.to_thread(sync_file_system, self._folder)
                client.write(chunk)
                await client.drain()


async def _relay(
    store: tuple[str, int], folder: str, from_client: StreamReader, to_client: StreamWriter
) -> None:
    """Any failure closes the connection, which the client takes for an outage."""
    try:
        with closing(to_client), ExitStack() as stack:
            opened = os.open(folder, os.O_RDONLY)  # each descriptor hears of a failed sync once
            stack.callback(os.close, opened)
            from_store, to_store = await asyncio.open_connection(*store, limit=_CHUNK_BYTES)
            exchange = _Exchange(opened)
            async with asyncio.TaskGroup() as directions:
                directions.create_task(exchange.pass_requests(from_client, to_store))
                directions.create_task(exchange.pass_answers(from_store, to_client))
    except* OSError as failures:
        logger.warning("a connection was closed: %s", failures.exceptions[0])


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    return host, int(port)


async def _serve(listen: str, store: str, folder: str) -> None:
    relay = partial(_relay, _address(store), folder)
    server = await asyncio.start_server(relay, *_address(listen), limit=_CHUNK_BYTES)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
