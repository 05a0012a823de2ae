"""Who may call which route. Decided from a request's head, before its body is read."""

import hmac
import ipaddress
import re
from enum import IntEnum
from functools import lru_cache

from nearkin.engine.keys import is_created_key
from nearkin.errors import Forbidden, Unauthorized
from nearkin.settings import Settings

Headers = dict[bytes, bytes]

# What proxies, tunnels and load balancers add to the requests that they pass on.
_PROXY_HEADERS = frozenset(
    {
        b"cf-connecting-ip",
        b"fastly-client-ip",
        b"fly-client-ip",
        b"forwarded",
        b"forwarded-for",
        b"true-client-ip",
        b"via",
        b"x-client-ip",
        b"x-cluster-client-ip",
        b"x-envoy-external-address",
        b"x-forwarded",
        b"x-forwarded-for",
        b"x-forwarded-host",
        b"x-forwarded-port",
        b"x-forwarded-prefix",
        b"x-forwarded-proto",
        b"x-forwarded-scheme",
        b"x-forwarded-server",
        b"x-original-forwarded-for",
        b"x-real-ip",
    }
)


class Access(IntEnum):
    """What a route asks of its caller, from nothing up to the admin key."""

    HEALTH = 0
    CONSOLE = 1  # static files, which hold no data
    READ = 2
    WRITE = 3  # changes rows, and nothing else
    ADMIN = 4


class Scope(IntEnum):
    """How much a route can show or change. A key that is bound to less may not call it."""

    NAMESPACE = 0  # it keeps to the indexes and the namespace of the caller's grant
    INDEX = 1  # it keeps to the indexes of the caller's grant
    STORE = 2


def unknown_key() -> Unauthorized:
    return Unauthorized(
        "the key is missing, wrong or revoked; send one as 'Authorization: Bearer KEY'"
    )


def lacks_access(held: Access, needed: Access) -> Forbidden:
    limit = "is read-only" if held is Access.READ else "may change only rows"
    remedy = "the admin key" if needed is Access.ADMIN else "one that may write"
    return Forbidden(f"this key {limit}, and this route needs {remedy}")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _names_loopback(authority: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", authority.decode("latin-1")).strip("[]"))


def _bearer(headers: Headers) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


class Authorizer:
    """Admits a request or raises: by its key or, if the server has none, by its being local.

    `admit` returns the request's key if it is a created one, which `KeyChecker` must then admit.
    """

    def __init__(self, settings: Settings) -> None:
        self._admin_key, self._reading_key = (
            key.get_secret_value().encode() if key else b""
            for key in (settings.api_key, settings.read_only_api_key)
        )
        self._origins = {origin.encode() for origin in settings.cors_origins}
        self.admit = self._admit_by_key if self._admin_key else self._admit_if_local

    def _admit_by_key(self, headers: Headers, needed: Access) -> bytes | None:
        key = _bearer(headers)
        if hmac.compare_digest(key, self._admin_key) or needed < Access.READ:
            return None
        if key and hmac.compare_digest(key, self._reading_key):
            if needed > Access.READ:
                raise lacks_access(Access.READ, needed)
            return None
        if not is_created_key(key):
            raise unknown_key()
        return key

    def _admit_if_local(self, headers: Headers, needed: Access) -> None:
        """Where there is no key, refuses a proxy's clients, and pages in a local browser."""
        if needed is Access.HEALTH:
            return
        if b"authorization" in headers and is_created_key(_bearer(headers)):
            raise Unauthorized(  # or a tenant would get the whole store
                "this server was started without NEARKIN_API_KEY, so it takes no created key"
            )
        if not _PROXY_HEADERS.isdisjoint(headers):
            header = min(_PROXY_HEADERS.intersection(headers)).decode()
            raise Forbidden(
                f"the {header} header shows that this request came through a proxy, and with no "
                "key only local ones are served; start the server with NEARKIN_API_KEY set, and "
                "send that key as 'Authorization: Bearer KEY'"
            )
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if origin is not None:
            is_local = origin.partition(b"://")[2] == host or origin in self._origins
        else:  # which a page's images, scripts and links do not send
            site = headers.get(b"sec-fetch-site")
            is_local = site in (None, b"same-origin", b"none") or needed is Access.CONSOLE
        if not (is_local and _names_loopback(host)):
            raise Forbidden(
                "with no key, only requests addressed to localhost, and not sent by another "
                "site's page, are served; set NEARKIN_API_KEY to accept others"
            )
