"""Damage gives the right rows or says so; `check` finds it, and rebuilds what can be derived."""

import json
import struct

import pytest
from sqlalchemy import select, text, update

from nearkin.catalogue import tables
from nearkin.catalogue.database.sqlite import SQLITE_FILE
from nearkin.catalogue.manifest import read_summaries
from nearkin.errors import Damaged
from nearkin.maintenance.check import check_store
from nearkin.storage.container import FORMAT_VERSION
from tests.faults.recorder import Image
from tests.faults.stocking import contents, stock
from tests.support.damage import writable
from tests.support.stepped import SteppedEngine

DERIVED = {"by_id", "term_rows", "term_starts", "terms.bytes", "terms.offsets"}


def arrays_in(data):
    """Where each array that is not empty starts."""
    (length,) = struct.unpack_from("<Q", data, len(data) - 24)
    directory = json.loads(data[-24 - length : -24])
    return {name: entry["start"] for name, entry in directory.items() if 0 not in entry["shape"]}


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]


def right_or_damaged(local, rows):
    local.forget()
    try:
        assert contents(local) == rows
    except Damaged as error:
        return error


@pytest.mark.parametrize("keep_vectors", ["float32", "none"])
def test_a_flipped_bit_in_any_array_of_any_file(on_sqlite, vectors, keep_vectors):
    local = on_sqlite
    stock(local, vectors, keep_vectors=keep_vectors)
    rows, sound = contents(local), Image.of(local)
    largest = {
        key.split(".")[1]: key for key in sorted(sound.files, key=lambda k: len(sound.files[k]))
    }
    outcomes = set()
    for kind, key in largest.items():
        places = arrays_in(sound.files[key]) | {"directory": len(sound.files[key]) - 30}
        for array, place in list(places.items())[: 1 if kind == "model" else None]:
            sound._replace(files=sound.files | {key: flipped(sound.files[key], place)}).install(
                local
            )
            right_or_damaged(local, rows)
            (verdict,) = check_store(local.store, repair=True).verdicts
            is_derived = array in DERIVED or (kind in ("codes", "model") and keep_vectors != "none")
            assert bool(verdict.repairs) == is_derived != bool(verdict.problems), (kind, array)
            if is_derived:
                assert contents(local) == rows
                local.sweep()
                assert local.files() == local.catalogued_files()
            else:
                assert [key in problem for problem in verdict.problems] == [True]
            outcomes.add(is_derived)
    assert outcomes == {True, False}


def test_a_lost_model_is_trained_again_and_other_servers_follow(open_local, vectors):
    local, other = open_local(), open_local()
    stock(local, vectors)
    rows = contents(other)
    next(local.folder.glob("*.model")).unlink()
    assert "is missing" in check_store(local.store).verdicts[0].problems[0]

    assert check_store(local.store, repair=True).is_sound
    assert (contents(other), other.snapshot().unindexed) == (rows, len(rows))
    assert "train" in [job.kind for job in local.settle()]
    assert (contents(other), other.snapshot().unindexed) == (rows, 0)
    local.sweep()
    assert local.files() == local.catalogued_files()


def test_a_repair_keeps_the_deletes_made_while_it_runs(local, vectors, monkeypatch):
    stock(local, vectors)
    rows, write = contents(local), local.store.files.write
    next(local.folder.glob("*.codes")).unlink()

    def delete_meanwhile(key, *arguments, **options):
        if key.endswith(".codes"):
            local.delete([20, 315])
        return write(key, *arguments, **options)

    monkeypatch.setattr(local.store.files, "write", delete_meanwhile)
    assert check_store(local.store, repair=True).verdicts[0].repairs
    local.forget()
    assert contents(local) == {key: row for key, row in rows.items() if key not in (b"20", b"315")}


def test_a_repair_does_not_put_off_the_erasure_of_deleted_rows(local, vectors):
    def ages():
        with local.store.database.read() as connection:
            summaries = read_summaries(connection, local.snapshot().index.id)
        return sorted((summary.created_at, summary.dead_rows) for summary in summaries)

    stock(local, vectors)
    before = ages()
    for path in local.folder.glob("*.codes"):
        path.unlink()
    assert check_store(local.store, repair=True).verdicts[0].repairs
    assert ages() == before
    assert any(dead_rows for _, dead_rows in before)


def test_a_newer_file_is_refused_and_left_alone(on_sqlite, vectors):
    stock(on_sqlite, vectors)
    path = next(on_sqlite.folder.glob("*.codes"))
    newer = path.read_bytes()[:-8] + struct.pack("<I4s", FORMAT_VERSION + 1, b"NKIN")
    writable(path).write_bytes(newer)
    assert "upgrade Nearkin" in str(right_or_damaged(on_sqlite, None))
    (verdict,) = check_store(on_sqlite.store, repair=True).verdicts
    assert (verdict.repairs, len(verdict.problems)) == ([], 1)
    assert "upgrade Nearkin" in verdict.problems[0]


def test_damage_to_the_catalogues_own_bytes(local, vectors):
    stock(local, vectors)
    rows, indexes = contents(local), tables.indexes.c
    spoiled = {
        tables.log.c.kills: lambda old: flipped(old, 0),
        tables.log.c.payload: lambda old: flipped(old, arrays_in(old)["vectors"]),
        tables.segments.c.live: lambda old: flipped(old, len(old) // 2),
        indexes.live_rows: lambda old: old + 1,
        indexes.flushed_through: lambda old: old + 4,
        indexes.next_number: lambda old: old - 1,
        indexes.unindexed: lambda old: old + 1,
    }
    for column, spoil in spoiled.items():
        with local.store.database.write() as connection:
            old = next(filter(None, connection.scalars(select(column)).all()))
            connection.execute(
                update(column.table).where(column == old).values({column: spoil(old)})
            )
        right_or_damaged(local, rows)
        assert not check_store(local.store, repair=True).is_sound, column
        with local.store.database.write() as connection:
            connection.execute(
                update(column.table).where(column == spoil(old)).values({column: old})
            )
        assert check_store(local.store).is_sound


@pytest.mark.parametrize("table", ["sqlite_schema", "log"])
def test_a_damaged_sqlite_file_says_so(tmp_path, vectors, table):
    local = SteppedEngine(tmp_path, None)
    stock(local, vectors)
    with local.store.database.read() as connection:
        page = connection.scalar(text(f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'"))
        page_bytes = connection.scalar(text("PRAGMA page_size"))
    local.close()
    with (tmp_path / SQLITE_FILE).open("r+b") as file:
        file.seek(((page or 1) - 1) * page_bytes)
        file.write(b"overwritten")
    for use in (lambda: local.snapshot(), lambda: check_store(local.store)):
        with pytest.raises(Damaged, match="the database is damaged"):
            local.restart()
            use()
    local.close()


def test_files_that_are_not_the_stores_are_named_and_kept(on_sqlite, vectors):
    stock(on_sqlite, vectors)
    (on_sqlite.folder / "notes.txt").touch()
    reports = []
    on_sqlite.run("compact", lambda key: reports.append(check_store(on_sqlite.store, repair=True)))
    assert {(report.is_sound, *report.strays) for report in reports} == {(True, "notes.txt")}
    assert "notes.txt" in on_sqlite.files()
