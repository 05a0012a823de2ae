"""Nearkin: a vector search service over an optimized product quantization index."""

from importlib import import_module
from typing import TYPE_CHECKING

# Without `open`, which would hide the built-in one from whoever imports them all.
__all__ = ["AsyncClient", "Client"]

if TYPE_CHECKING:
    from nearkin.client import AsyncClient, Client
    from nearkin.local import open as open
else:

    def __getattr__(name):
        """Imports on first use, so that neither the client nor the engine loads the other."""
        if name not in (*__all__, "open"):
            raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
        return getattr(import_module("nearkin.local" if name == "open" else "nearkin.client"), name)
