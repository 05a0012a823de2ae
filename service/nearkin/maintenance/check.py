"""Reads everything that a store holds, and says what is wrong with it. Safe beside a server."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from nearkin.catalogue.garbage import garbage_files
from nearkin.catalogue.indexes import read_indexes
from nearkin.catalogue.log import read_log
from nearkin.catalogue.manifest import index_files, store_files
from nearkin.errors import Damaged, NotFound
from nearkin.index_record import IndexRecord
from nearkin.indexes.loading import parse_logged
from nearkin.indexes.store import Store
from nearkin.maintenance.repair import repair_index
from nearkin.search.snapshot import Snapshot
from nearkin.storage.container import RUN_CHECK, UnknownFormat, verify
from nearkin.storage.segments.builder import identities


@dataclass
class Verdict:
    """What a check found in one index."""

    index: IndexRecord
    problems: list[str] = field(default_factory=list)  # those that remain
    repairs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    """What a check found in a store."""

    verdicts: list[Verdict]
    strays: list[str]  # files that the catalogue does not know, which are left alone

    @property
    def is_sound(self) -> bool:
        return not any(verdict.problems for verdict in self.verdicts)


def check_store(store: Store, repair: bool = False) -> Report:
    """Raises Damaged if the database itself is."""
    store.database.verify()
    present = store.files.names()  # first, since a file is listed before it is written
    with store.database.read() as connection:
        indexes = sorted(read_indexes(connection), key=lambda index: index.name)
        known = {*store_files(connection), *garbage_files(connection)}
    unknown = (name for name in present if name.removesuffix(".partial") not in known)
    strays = sorted(filter(store.files.exists, unknown))
    verdicts = []
    for index in indexes:
        with suppress(NotFound):  # deleted meanwhile
            verdicts.append(check_index(store, index, repair))
    return Report(verdicts, strays)


def check_index(store: Store, index: IndexRecord, repair: bool) -> Verdict:
    verdict, damage = Verdict(index), _damaged_files(store, index)
    if repair and damage and not any(isinstance(e, UnknownFormat) for e in damage.values()):
        with suppress(Damaged):  # what it needs is among the problems
            verdict.repairs = repair_index(store, index, damage.keys())
            damage = _damaged_files(store, index)
    verdict.problems = list(map(_problem, damage.values()))
    try:
        _check_log(store, index)
        _check_rows(store.load_afresh(index.id))
    except Damaged as error:
        if _problem(error) not in verdict.problems:
            verdict.problems.append(_problem(error))
    return verdict


def _problem(error: Damaged) -> str:
    return str(error).removesuffix(RUN_CHECK)


def _damaged_files(store: Store, index: IndexRecord) -> dict[str, Damaged]:
    def listed() -> list[str]:
        with store.database.read() as connection:
            return index_files(connection, index.id)

    damage = {}
    for key in listed():
        try:
            verify(store.files.open(key))
        except Damaged as error:
            damage[key] = error
        store.files.release([key])
    return {key: damage[key] for key in listed() if key in damage}  # jobs replace files meanwhile


def _check_log(store: Store, index: IndexRecord) -> None:
    with store.database.read() as connection:
        for entry in read_log(connection, index.id):
            if entry.payload:
                verify(parse_logged(entry.payload, index))


def _check_rows(snapshot: Snapshot) -> None:
    """What no checksum covers: that the catalogue's own columns agree with the rows."""
    index, sources = snapshot.index, [segment.source() for segment in snapshot.segments]
    if not sources:
        return
    numbers = np.concatenate([segment.numbers(positions) for segment, positions in sources])
    fields, dense = snapshot.fields, [f for segment, _ in sources for f in segment.fields.values()]
    rules = {
        "an id is live twice": len(np.unique(identities(sources))) == len(numbers),
        "a row's number is used twice": len(np.unique(numbers)) == len(numbers),
        "the next row's number is taken": numbers.max(initial=-1) < index.next_number,
        "its count of unindexed rows is wrong": all(
            f.index.unindexed == f.unindexed for f in fields
        ),
        "a named vector's count is wrong": all(f.index.live_rows == f.count for f in fields),
        "its dimension is not its vectors'": all(
            f.vectors.shape[1] == f.dimension for f in dense if f.vectors is not None
        ),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise Damaged(f"the catalogue's entry for {index.name} is damaged: {', '.join(broken)}")
