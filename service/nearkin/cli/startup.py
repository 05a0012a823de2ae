"""What the server and the worker both do first."""

from nearkin.indexes.store import Store
from nearkin.logs import configure_logging
from nearkin.processes import raise_open_file_limit
from nearkin.settings import Settings
from nearkin.storage.migrate import migrate


def open_migrated_store(settings: Settings) -> Store:
    configure_logging()
    raise_open_file_limit()
    settings.apply_simd()
    store = Store(settings)
    migrate(store.database)
    with store.database.write() as connection:
        store.pair(connection)
    return store
