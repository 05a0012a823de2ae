"""Decompresses a gzipped body as it arrives, so that the limits on its size apply in time."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from nearkin.api.admission.capacity import FREE_BYTES
from nearkin.errors import Invalid, Malformed, TooLarge, UnknownEncoding
from nearkin.formats.isolation import expansion_limit

_GZIP_BITS = 16 + zlib.MAX_WBITS


def decompressed(receive: Receive, encoding: bytes, expansion: int) -> Receive:
    """The `receive` of a request with this Content-Encoding. Its caller bounds what comes out."""
    name = encoding.decode("latin-1").strip().lower()
    if name in ("", "identity"):
        return receive
    if name not in ("gzip", "x-gzip"):
        raise UnknownEncoding(f"Content-Encoding is {name!r}; send the body as it is, or as gzip")
    messages = _gunzip(receive, expansion)

    async def receive_plain() -> Message:
        try:
            return await anext(messages, None) or await receive()
        except zlib.error as error:
            raise Malformed(f"Content-Encoding is gzip, but the body is not: {error}") from None

    return receive_plain


def check_not_gzipped(body: bytes) -> None:
    if body.startswith(b"\x1f\x8b"):
        raise Invalid("the body is gzipped; send it with 'Content-Encoding: gzip'")


async def _gunzip(receive: Receive, expansion: int) -> AsyncIterator[Message]:
    """The plain body. It ends only after the last checksum, so a damaged one never seems whole."""
    member, received, size, has_more = zlib.decompressobj(_GZIP_BITS), 0, 0, True
    while has_more:
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        data, has_more = message["body"], message["more_body"]
        received += len(data)
        while data:
            if member.eof:
                member = zlib.decompressobj(_GZIP_BITS)
            piece = member.decompress(data, FREE_BYTES)
            data = member.unused_data if member.eof else member.unconsumed_tail
            if (size := size + len(piece)) > expansion_limit(received, expansion):
                raise TooLarge(
                    f"the body expands to over {expansion} times its size; send it uncompressed"
                )
            yield {"type": "http.request", "body": piece, "more_body": True}
            await asyncio.sleep(0)  # or one packet could hold the event loop for a second
    if received and not member.eof:
        raise Malformed("the gzipped body is cut short")
    yield {"type": "http.request", "body": b"", "more_body": False}
