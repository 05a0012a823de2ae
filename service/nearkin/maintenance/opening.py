"""Opens a store that is already there, without creating or migrating anything."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from nearkin.errors import NotFound
from nearkin.indexes.store import Store
from nearkin.processes import raise_open_file_limit
from nearkin.settings import Settings
from nearkin.storage.database import SQLITE_FILE
from nearkin.storage.migrate import require_migrated


@contextmanager
def existing_store(settings: Settings) -> Iterator[Store]:
    if not (settings.data_dir / ("files" if settings.database_url else SQLITE_FILE)).exists():
        raise NotFound(
            f"there is no store in {settings.data_dir}; give the server's --data-dir and, if it "
            "has one, its NEARKIN_DATABASE_URL"
        )
    raise_open_file_limit()
    with closing(Store(settings)) as store:
        require_migrated(store.database)
        with store.database.write() as connection:
            store.pair(connection)
        yield store
