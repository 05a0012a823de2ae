"""Nearkin: a vector search service over an optimized product quantization index."""

from typing import TYPE_CHECKING

__all__ = ["AsyncClient", "Client"]

if TYPE_CHECKING:
    from nearkin.client import AsyncClient, Client
else:

    def __getattr__(name):
        """On first use, so that the server's processes do not load the client."""
        if name not in __all__:
            raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
        from nearkin import client

        return getattr(client, name)
