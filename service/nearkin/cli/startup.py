"""What the server and the worker both do first."""

from nearkin.engine.opening import open_store
from nearkin.indexes.store import Store
from nearkin.logs import configure_logging
from nearkin.settings import Settings


def open_migrated_store(settings: Settings) -> Store:
    configure_logging()
    return open_store(settings)
