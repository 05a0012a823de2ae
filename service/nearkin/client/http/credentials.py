"""Which server a client calls, and which key it may show there."""

import os
from typing import NamedTuple

import httpx

from nearkin.errors import Invalid
from nearkin.ports import local_port


class Credentials(NamedTuple):
    """The headers that bear the key, and why a key that the user may expect is not sent."""

    headers: dict[bytes, bytes]
    advice: str = ""


def server_address(url: str | None) -> httpx.URL:
    """The server's URL, checked. With none given, it is the one that the environment names."""
    local = f"http://127.0.0.1:{local_port()}"
    try:
        address = httpx.URL(url or os.environ.get("NEARKIN_URL") or local)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise Invalid(f"the server's URL is not valid: {error}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise Invalid("the server's URL must start with http:// or https://, and name a host")
    if not 0 <= (address.port or 0) < 2**16:  # the resolver would wrap it round to another
        raise Invalid(f"the server's port is {address.port}, but ports end at 65535")
    return address


def credentials_for(address: httpx.URL, api_key: str | None) -> Credentials:
    """What to send this server.

    The environment's key belongs to the environment's server, and goes to no other.
    """
    key = (os.environ.get("NEARKIN_API_KEY", "") if api_key is None else api_key).strip()
    if not key:
        return Credentials({})
    if api_key is None and not _is_the_environments(address):
        return Credentials(
            {}, "NEARKIN_API_KEY was not sent, since it goes only to the server at NEARKIN_URL"
        )
    if not key.isprintable():  # httpx would refuse it too, but with the key in its message
        raise Invalid("the API key has a line break or another control character in it")
    if address.userinfo:
        return Credentials({}, "the key was not sent, since the URL's password takes its header")
    return Credentials({b"Authorization": f"Bearer {key}".encode()})


def _is_the_environments(address: httpx.URL) -> bool:
    try:
        return _identity(address) == _identity(server_address(None))
    except Invalid:  # the environment names no server
        return False


def _identity(address: httpx.URL) -> tuple[str, str, int | None, str]:
    """What tells one server from another.

    The path counts, since a gateway may have several servers behind one host.
    """
    host = "127.0.0.1" if address.host == "localhost" else address.host
    return address.scheme, host, address.port, address.path.rstrip("/")
