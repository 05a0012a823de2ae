"""Restores one index from a backup into a store that may be in use.

It arrives as a job's output does: its files are staged as garbage and written, and one transaction
then adopts them and adds the index. So until then the store shows nothing of it.
"""

from contextlib import suppress
from pathlib import Path

from nearkin.catalogue.copying import IndexCopy
from nearkin.catalogue.garbage import abandon, adopt, renew, staging
from nearkin.catalogue.indexes import NameTaken, read_indexes, read_named, resolve_name
from nearkin.engine.index_settings import check_name
from nearkin.errors import Conflict, Damaged, NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.store import Store
from nearkin.maintenance.backup import in_chunks, opened_backup
from nearkin.maintenance.check import Verdict, check_index

_NAMES_SHOWN = 20


def restore_index(folder: Path, name: str, store: Store, new_name: str | None = None) -> Verdict:
    """Returns the check of the restored index. Requires that its name is free in the store."""
    with opened_backup(folder, store.settings) as backup:
        index = _find(backup, name)
        check_name(name := index.name if new_name is None else new_name)
        with suppress(NotFound), store.database.read() as connection:
            resolve_name(connection, name)
            raise _taken(name)
        if problems := check_index(backup, index, repair=False).problems:
            raise Damaged(
                f"{index.name} is damaged in this backup, so nothing was restored: {problems[0]}. "
                "Use another backup, or restore all of this one elsewhere and run `nearkin check`"
            )
        _install(backup, index, store, name)
    return check_index(store, store.record(name), repair=False)


def _find(backup: Store, name: str) -> IndexRecord:
    with backup.database.read() as connection:
        with suppress(NotFound):
            return read_named(connection, name)
        names = sorted(index.name for index in read_indexes(connection))
    shown = ", ".join(names[:_NAMES_SHOWN]) + ", and more" * (len(names) > _NAMES_SHOWN)
    raise NotFound(f"the backup has no index named {name!r}; it has {shown or 'none'}")


def _taken(name: str) -> Conflict:
    return Conflict(
        f"the store already has an index or alias named {name!r}; delete that, or restore under "
        "another name with --as"
    )


def _install(backup: Store, index: IndexRecord, store: Store, name: str) -> None:
    database, files = store.database, store.files
    with backup.database.read() as saved:
        copy = IndexCopy(saved, index.id)
        keys = list(copy.files.values())
        try:
            with staging(database, files, keys, job_id=None):
                for old, new in copy.files.items():
                    files.write(new, in_chunks(backup.files.map(old)), reserved=True)
                    files.release([new])
                    renew(database, keys)
            with database.write() as connection:
                adopt(connection, files, keys)
                copy.insert(connection, name)
        except BaseException as error:
            # Only files that are still listed can go, so a commit whose answer was lost stands.
            abandon(database, keys)
            if isinstance(error, NameTaken):
                raise _taken(name) from None
            raise
