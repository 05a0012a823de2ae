"""Records what a crash would leave behind at each step of an operation.

A step is a change to the data folder, a sync or a commit. The recorder sits below the storage seam,
on the calls that it makes, so a new step in the product is covered without being declared.
It takes the database's word for its own commits; test_syscalls.py checks that.
"""

import os
import re
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest
from sqlalchemy import delete, event, insert, select

from nearkin.catalogue import tables

_CHANGE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)")


class Image(NamedTuple):
    catalogue: dict
    files: dict[str, bytes]

    @classmethod
    def of(cls, local):
        return cls(_read_catalogue(local.store.database), _read_folder(local.folder))

    def install(self, local):
        """Makes it what a process finds that has just started."""
        with local.store.database.write() as connection:
            for table in reversed(tables.metadata.sorted_tables):
                connection.execute(delete(table))
            for table, rows in self.catalogue.items():
                if rows:
                    connection.execute(insert(table), rows)
        for path in local.folder.iterdir():
            path.unlink()
        for name, content in self.files.items():
            (local.folder / name).write_bytes(content)
        local.forget()


class Wreck(NamedTuple):
    story: str
    commits: int
    was_acknowledged: bool
    image: Image


class Recorder:
    def __init__(self, local):
        self._folder, self._database = local.folder, local.store.database
        self.steps, self.wrecks, self._commits, self._was_acknowledged = [], [], 0, False
        # A file is known by a number, which follows it through a rename.
        self._numbering = count()
        self._numbers = {path.name: next(self._numbering) for path in self._folder.iterdir()}
        self._synced_names = dict(self._numbers)
        self._synced = {n: (self._folder / name).read_bytes() for name, n in self._numbers.items()}
        self._catalogue = _read_catalogue(self._database)

    @contextmanager
    def recording(self):
        with pytest.MonkeyPatch.context() as patch:
            for owner, name, stand_in in [
                (Path, "touch", self._touch),
                (Path, "rename", self._rename),
                (Path, "unlink", self._unlink),
                (os, "fsync", self._sync),
                (self._database, "write", self._write),
            ]:
                patch.setattr(owner, name, _in_place_of(getattr(owner, name), stand_in))
            yield self
        self._before("the end")

    def acknowledge(self):
        self._was_acknowledged = True
        self._before("reply")

    def _before(self, step):
        self.steps.append(step)

        def synced(names):
            return {name: self._synced.get(number, b"") for name, number in names.items()}

        for crash, files in {
            "a kill": _read_folder(self._folder),
            "a power cut that keeps only what was synced": synced(self._synced_names),
            "a power cut that also keeps new names": synced(self._numbers),
        }.items():
            story = f"{crash}, before step {len(self.steps)} ({step})"
            wreck = Wreck(
                story, self._commits, self._was_acknowledged, Image(self._catalogue, files)
            )
            if wreck[1:] not in (earlier[1:] for earlier in self.wrecks):
                self.wrecks.append(wreck)

    def _touch(self, touch, path, *arguments, **options):
        if path.parent != self._folder:
            touch(path, *arguments, **options)
            return
        self._before(f"create {_kind(path.name)}")
        touch(path, *arguments, **options)
        self._numbers[path.name] = next(self._numbering)

    def _rename(self, rename, path, target):
        self._before(f"rename {_kind(path.name)}")
        rename(path, target)
        self._numbers[target.name] = self._numbers.pop(path.name)

    def _unlink(self, unlink, path, **options):
        if path.parent == self._folder and path.exists():
            self._before(f"remove {_kind(path.name)}")
            del self._numbers[path.name]
        unlink(path, **options)

    def _sync(self, _fsync, descriptor):
        if os.path.samestat(os.fstat(descriptor), self._folder.stat()):
            self._before("sync the folder")
            self._synced_names = dict(self._numbers)
        for path in self._folder.iterdir():
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                self._before(f"sync {_kind(path.name)}")
                self._synced[self._numbers[path.name]] = path.read_bytes()

    @contextmanager
    def _write(self, write):
        changed = set()

        def note(_connection, _cursor, statement, *_):
            if found := _CHANGE.match(statement):
                changed.add(found[1])

        with write() as connection:
            event.listen(connection, "before_cursor_execute", note)
            yield connection
            if changed:
                self._before(f"commit {', '.join(sorted(changed))}")
        if changed:
            self._commits, self._catalogue = self._commits + 1, _read_catalogue(self._database)


def _read_catalogue(database):
    with database.read() as connection:
        return {
            table: list(map(dict, connection.execute(select(table)).mappings()))
            for table in tables.metadata.sorted_tables
        }


def _read_folder(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def _in_place_of(real, stand_in):
    return lambda *arguments, **options: stand_in(real, *arguments, **options)


def _kind(name):
    return name.split(".")[1]
