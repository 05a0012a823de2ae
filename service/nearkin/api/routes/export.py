"""The route that streams an index's rows, as they were at one moment."""

import logging
from collections.abc import AsyncIterator, Iterator

from fastapi import Depends
from fastapi.responses import StreamingResponse
from msgspec.json import encode

from nearkin.api.admission.access import Access, Scope
from nearkin.api.admission.capacity import FREE_BYTES
from nearkin.api.bodies.encoding import Encoder
from nearkin.api.bodies.structs import decode_body
from nearkin.api.errors import as_refusal, error_response, without_cause
from nearkin.api.routing import Routes, Rows
from nearkin.api.service import Body, Using
from nearkin.engine.export import Export
from nearkin.engine.grants import current_grant
from nearkin.engine.requests import ExportRequest

logger = logging.getLogger(__name__)

routes = Routes("vectors", prefix="/v1/indexes/{name}/vectors")

_JSON_LINES = "application/x-ndjson"


async def _keep_a_slot(service: Using) -> AsyncIterator[None]:
    """Holds a slot until the answer has been sent, as the export keeps its files that long."""
    async with service.lanes["export"]:
        yield


@routes.add(
    "POST",
    "/export",
    Access.READ,
    lane=None,
    scope=Scope.NAMESPACE,
    body=Rows(ExportRequest),
    dependencies=[Depends(_keep_a_slot)],
    response_class=StreamingResponse,
    responses={200: {"content": {_JSON_LINES: {"schema": {"type": "string"}}}}},
)
def export_vectors(name: str, body: Body, service: Using) -> StreamingResponse:
    """The rows as they are at one moment, in JSON Lines: first their `count`, and then each one."""
    index, limits = service.engine.index(name), service.settings
    asked = decode_body(body, ExportRequest, limits)
    pieces = _pieces(index.export(asked), Encoder(asked.include_vector, limits))
    return StreamingResponse(pieces, media_type=_JSON_LINES, headers={"X-Accel-Buffering": "no"})


def _pieces(export: Export, encoder: Encoder) -> Iterator[bytes]:
    """The answer in chunks. A failure, too late for the status, is the last line before a cut."""
    piece = bytearray(encode({"count": export.total}) + b"\n")
    try:
        for namespace, rows in export.pages:
            for line in encoder.lines(namespace, rows):
                if len(piece) + len(line) > FREE_BYTES:
                    yield bytes(piece)
                    piece.clear()
                piece += line
    except Exception as error:
        refusal = as_refusal(error)
        logger.error("an export was cut short: %s", refusal)
        told = without_cause(refusal) if current_grant.get().is_bound else refusal
        yield b"%s%s\n" % (piece, error_response(told).body)
        raise refusal from None
    yield bytes(piece)
