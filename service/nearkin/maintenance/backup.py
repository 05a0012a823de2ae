"""Backs a store up, and restores it. A backup is a data folder with its catalogue in SQLite.

One read transaction copies the tables and maps the files that they name. A map outlives its file,
so the server goes on writing and compacting meanwhile. At the other end the files come first and
the tables last, in one transaction, so a copy that was cut short is never taken for a store.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import SecretStr

from nearkin.arrays import Bytes, chunks
from nearkin.catalogue import Connection
from nearkin.catalogue.copying import copy_tables, files_to_copy
from nearkin.catalogue.database import Database
from nearkin.catalogue.database.migrate import migrate
from nearkin.catalogue.database.sqlite import SQLITE_FILE, Sqlite
from nearkin.catalogue.garbage import forget_garbage
from nearkin.catalogue.identity import has_indexes, read_identity
from nearkin.errors import Conflict, Damaged, NotFound
from nearkin.host import temporary_folder
from nearkin.indexes.store import Store
from nearkin.maintenance.check import Report, check_store
from nearkin.maintenance.opening import uncached_store
from nearkin.settings import Settings
from nearkin.storage.files.folder import make_folder
from nearkin.storage.files.privacy import FOLDER_MODE, close_data_folder, make_private

_WRITE_BYTES = 2**23
_ONE_MACHINE = {"storage_url": None, "ray_address": None}


def back_up(store: Store, folder: Path) -> Report:
    """Returns the check of the copy. One damaged index does not keep the rest from being saved."""
    if folder.exists() and any(folder.iterdir()):
        raise Conflict(f"{folder} is not empty; name a new folder for the backup")
    store.database.verify()
    make_folder(folder)
    (folder / "files").mkdir(FOLDER_MODE)  # fails if another backup has just taken the folder
    try:
        place = {"data_dir": folder, "database_url": None} | _ONE_MACHINE
        return _copy(store, store.settings.model_copy(update=place))
    except BaseException:
        for path in folder.glob("*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise


def restore(folder: Path, settings: Settings) -> Report:
    """Returns the check of the restored store. The backup is only read, and made private."""
    with opened_backup(folder, settings) as backup:
        return _copy(backup, settings)


@contextmanager
def opened_backup(folder: Path, settings: Settings) -> Iterator[Store]:
    """Through a copy of its catalogue, which an older backup needs migrated."""
    if not ((folder / SQLITE_FILE).is_file() and (folder / "files").is_dir()):
        raise NotFound(f"there is no backup in {folder}")
    if (folder / f"{SQLITE_FILE}-wal").exists():
        raise Conflict(
            f"{folder} is in use, or was not closed; make a copy of it with `nearkin backup`, and "
            "restore that"
        )
    with TemporaryDirectory(dir=temporary_folder() or settings.data_dir) as scratch:
        catalogue = shutil.copyfile(folder / SQLITE_FILE, Path(scratch) / SQLITE_FILE)
        place = {"data_dir": folder, "database_url": SecretStr(f"sqlite:///{catalogue}")}
        with closing(Store(settings.model_copy(update=place | _ONE_MACHINE))) as backup:
            backup.database.verify()
            migrate(backup.database)
            with backup.database.read() as connection:
                if read_identity(connection) is None:
                    raise Damaged(f"the backup in {folder} was never finished")
            for path in folder.glob(f"{SQLITE_FILE}*"):
                make_private(path)
            backup.files.make_private()
            close_data_folder(folder)
            yield backup


def _copy(source: Store, settings: Settings) -> Report:
    with uncached_store(settings) as target:
        migrate(target.database)
        with target.database.write() as connection:
            _require_no_indexes(connection)
            if target.files.names():
                raise Conflict(
                    f"{target.files.location} already holds files; restore into an empty folder"
                )
            target.database.lock_schema(connection)
            target.check_pair(connection)
            forget_garbage(connection)  # a backup of this same store has the keys that it lists
        with (
            TemporaryDirectory(dir=settings.data_dir) as scratch,
            closing(Sqlite(Path(scratch) / SQLITE_FILE)) as frozen,
        ):
            migrate(frozen)
            _install(frozen, _freeze(source, frozen), source, target)
        return check_store(target)


def _require_no_indexes(connection: Connection) -> None:
    if has_indexes(connection):
        raise Conflict(
            "the store already has indexes; restore into an empty folder and database, or add one "
            "index to it with --index"
        )


def _freeze(source: Store, frozen: Database) -> dict[str, Bytes]:
    """Copies one state of the catalogue, and returns its files, but for any that are lost."""
    with source.database.read() as connection:
        keys = files_to_copy(connection)
    # Fetching a bucket's files can take longer than a transaction may last.
    maps, missing = _mapped(source, keys, {}), set[str]()
    while True:
        with source.database.read() as connection:
            keys = files_to_copy(connection)
            maps = _mapped(source, keys, maps)
            # A file that a job has just replaced is not listed the next time. A lost one is.
            if not (now_missing := set(keys) - maps.keys()) <= missing:
                missing = now_missing
                continue
            with frozen.write() as copy:
                copy_tables(connection, copy)
            return maps


def _mapped(source: Store, keys: list[str], held: Mapping[str, Bytes]) -> dict[str, Bytes]:
    maps = {}
    for key in keys:
        with suppress(Damaged):
            maps[key] = held[key] if key in held else source.files.map(key)
    return maps


def _install(frozen: Database, maps: dict[str, Bytes], source: Store, target: Store) -> None:
    keys = list(maps)
    try:
        for key in keys:
            target.files.write(key, in_chunks(maps.pop(key)))
            for store in (source, target):
                store.files.release([key])
    except BaseException:
        target.files.remove(keys)
        raise
    with frozen.read() as connection, target.database.write() as copy:
        target.database.lock_schema(copy)
        _require_no_indexes(copy)
        copy_tables(connection, copy)
        target.pair(copy)


def in_chunks(data: Bytes) -> Iterator[memoryview]:
    return (data[part].data for part in chunks(len(data), _WRITE_BYTES))
