"""What is done once to a store, before an engine or a worker uses it."""

from pathlib import Path

from nearkin.catalogue.database.migrate import migrate
from nearkin.catalogue.database.network_mounts import require_local_disk
from nearkin.catalogue.database.opening import locate_database
from nearkin.host import raise_open_file_limit
from nearkin.indexes.store import Store
from nearkin.settings import Settings


def open_store(settings: Settings) -> Store:
    """Creates the store or brings it up to date, and pairs its database with its files."""
    raise_open_file_limit()
    settings.apply_simd()
    if isinstance(catalogue := locate_database(settings), Path):
        require_local_disk(catalogue)
    store = Store(settings)
    try:
        migrate(store.database)
        with store.database.write() as connection:
            store.pair(connection)
    except BaseException:
        store.close()
        raise
    return store
