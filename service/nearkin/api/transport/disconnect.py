"""Lets long work on a thread notice that its client has left."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect

from nearkin.api.service import Body


async def _watch(request: Request, _: Body) -> AsyncIterator[Callable[[], None]]:
    """Yields a function that raises once the client has left. The body must be read first."""

    async def until_gone() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    def stop_if_gone() -> None:
        if waiting.done():
            raise ClientDisconnect

    waiting = asyncio.create_task(until_gone())
    try:
        yield stop_if_gone
    finally:
        waiting.cancel()


StopIfGone = Annotated[Callable[[], None], Depends(_watch)]
