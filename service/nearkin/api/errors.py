"""Turns every failure into {"error": {"code", "message"}}."""

import asyncio
import json
import logging

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nearkin.engine.store_requests import refusal_of
from nearkin.errors import Invalid, NearkinError, NotAllowed, Unavailable

logger = logging.getLogger("nearkin.requests")

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "2"},
}
LONGEST_MESSAGE = 1000


class WrongMethod(NotAllowed):
    def __init__(self, message: str, allowed: list[str]) -> None:
        super().__init__(message)
        self.allowed = allowed


class _ClientGone(NearkinError):
    """The client left before its answer. Only the log and the metrics see this."""

    status = 499
    code = "client_gone"


def error_response(error: NearkinError) -> Response:
    body = {"error": {"code": error.code, "message": str(error)[:LONGEST_MESSAGE]}}
    return response_of(error, error.status, body)


def response_of(error: NearkinError, status: int, body: object) -> Response:
    # Messages quote users' text, which no browser may take for a page.
    headers = {"X-Content-Type-Options": "nosniff", **_HEADERS.get(error.status, {})}
    if isinstance(error, WrongMethod):
        headers["Allow"] = ", ".join(error.allowed)
    return Response(json.dumps(body), status, headers, "application/json")


def without_cause(fault: NearkinError) -> NearkinError:
    """The fault with its message hidden, for a bound key: the cause may concern other tenants."""
    hidden = NearkinError("the server could not answer; retry, or ask its operator to read the log")
    hidden.status, hidden.code = fault.status, fault.code
    return hidden


def as_refusal(error: BaseException) -> NearkinError:
    """The error that the client is told of. An unexpected one is logged, and told vaguely."""
    match error:
        case NearkinError():
            return error
        case RequestValidationError(__cause__=json.JSONDecodeError() as cause):
            return Invalid(f"the body is not valid JSON: {cause.msg} at byte {cause.pos}")
        case RequestValidationError():
            return refusal_of(error.errors(), skipped=1)  # "body" or "query"
        # FastAPI wraps whatever parsing a body raises.
        case HTTPException(__cause__=RecursionError()):
            return Invalid("the body is nested too deeply")
        case HTTPException(__cause__=ValueError() as cause):
            return Invalid(f"the body is not valid JSON in UTF-8: {cause}")
        case HTTPException(status_code=status) if status < 500:
            return Invalid(str(error.detail))
        case ClientDisconnect():
            return _ClientGone("the connection closed before the request had been answered")
        case MemoryError():
            logger.error("a request ran out of memory", exc_info=error)
            return Unavailable("the server is out of memory; retry, or send or ask for less")
        case asyncio.CancelledError():
            return Unavailable("the server shut down before it could answer; retry")
    logger.error("a request failed unexpectedly", exc_info=error)
    return NearkinError("the server failed unexpectedly; its log has the details")
