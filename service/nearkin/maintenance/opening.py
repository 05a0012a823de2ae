"""Opens a store that is already there, without creating or migrating anything."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nearkin.catalogue.database.migrate import require_migrated
from nearkin.catalogue.database.sqlite import SQLITE_FILE
from nearkin.errors import NotFound
from nearkin.host import raise_open_file_limit
from nearkin.indexes.store import Store
from nearkin.settings import Settings
from nearkin.storage.files.folder import make_folder


@contextmanager
def uncached_store(settings: Settings) -> Iterator[Store]:
    """With a cache of its own, of any size, so that what is read is what the bucket holds."""
    raise_open_file_limit()
    with ExitStack() as stack:
        if settings.storage_url:
            make_folder(settings.data_dir)
            scratch = stack.enter_context(TemporaryDirectory(dir=settings.data_dir))
            settings = settings.model_copy(
                update={"data_dir": Path(scratch), "max_cache_bytes": sys.maxsize}
            )
        yield stack.enter_context(closing(Store(settings)))


@contextmanager
def existing_store(settings: Settings) -> Iterator[Store]:
    landmark = settings.data_dir / ("files" if settings.database_url else SQLITE_FILE)
    if not (settings.storage_url or landmark.exists()):
        raise NotFound(
            f"there is no store in {settings.data_dir}; give the server's --data-dir and, if it "
            "has them, its NEARKIN_DATABASE_URL and NEARKIN_STORAGE_URL"
        )
    with uncached_store(settings) as store:
        require_migrated(store.database)
        with store.database.write() as connection:
            store.pair(connection)
        yield store
