"""Moves bodies in and out a piece at a time, within the limits on their size."""

import asyncio
import io

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Send

from nearkin.api.admission.capacity import FREE_BYTES, Share
from nearkin.errors import TooLarge


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body is over the limit of {limit} bytes; send less at a time")


async def read_rest(message: Message, receive: Receive, limit: int, share: Share) -> bytes:
    """The whole body, given its first message."""
    with io.BytesIO() as body:  # which grows in place, and gives its bytes up without a copy
        while message["type"] != "http.disconnect":
            check_size(body.tell() + len(message["body"]), limit)
            share.take(body.write(message["body"]))
            if not message["more_body"]:
                return body.getvalue()
            message = await receive()
    raise ClientDisconnect


def replayed(body: bytes, receive: Receive) -> Receive:
    """A `receive` that first gives a body which has already been read."""
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return receive_again


def bounded(receive: Receive, limit: int) -> Receive:
    """A `receive` that refuses the body once it is over the limit."""
    size = 0

    async def receive_within_limit() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        check_size(size, limit)
        return message

    return receive_within_limit


async def send_in_slices(message: Message, send: Send) -> None:
    """Sends a body, and returns only near its end, so that a slow reader's answer stays counted."""
    body, start = message.get("body", b""), 0
    while len(body) - start > FREE_BYTES:
        await send(
            {**message, "body": body[start : (start := start + FREE_BYTES)], "more_body": True}
        )
        await asyncio.sleep(0)
    await send({**message, "body": body[start:]})
