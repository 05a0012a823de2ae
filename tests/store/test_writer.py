import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Raw

from nearkin.catalogue.idempotency import KeyedRequest
from nearkin.documents import decode_metadata
from nearkin.engine import requests, store_requests
from nearkin.errors import Conflict, DiskFull, Invalid, Overloaded
from nearkin.indexes import reading
from nearkin.indexes.writing import writer
from nearkin.indexes.writing.by_id import Delete, Update, Upsert
from nearkin.indexes.writing.writer import Write
from tests.support.server import wait_until
from tests.support.stepped import NAME, every_row

NAMESPACES = b"", b"one", b"two"


def test_concurrent_writers_lose_nothing_while_jobs_run(open_local, vectors):
    servers, threads, rounds = [open_local(), open_local()], 6, 12
    servers[0].create()
    servers[0].upsert(["shared"], vectors[:1])

    def write(thread):
        mine, other = servers[thread % 2], servers[1 - thread % 2]
        for turn in range(rounds):
            key = f"{thread}-{turn}"
            mine.upsert([key, "contested"], vectors[turn : turn + 2])
            mine.update(["shared"], [{key: 1}])
            assert reading.find_rows(other.snapshot(), b"", [key.encode()])
            assert turn % 3 or other.delete([key]) == 1

    with ThreadPoolExecutor(threads) as pool:
        writing = [pool.submit(write, thread) for thread in range(threads)]
        while not all(future.done() for future in writing):
            servers[0].run("compact")
        for future in writing:
            future.result()

    keys = {
        (thread, turn): f"{thread}-{turn}" for thread in range(threads) for turn in range(rounds)
    }
    kept = [key for (_, turn), key in keys.items() if turn % 3]
    for local in [*servers, open_local()]:
        assert local.ids() == sorted([*kept, "contested", "shared"])
        shared = reading.find_rows(local.snapshot(), b"", [b"shared"])[b"shared"]
        assert decode_metadata(shared.metadata()) == dict.fromkeys(keys.values(), 1)


def test_a_write_by_filter_is_judged_by_the_latest_settings(open_local, vectors):
    """A server checks a write against whichever snapshot it holds."""
    lagging, other = open_local(), open_local()
    lagging.create()
    lagging.upsert(["a", "b"], vectors[:2], [{"title": "old news"}, {"title": "a poem"}])
    index = lagging.index(NAME)
    deletion = requests.Delete(filter=Raw(b'{"title": {"$text": "news"}}'))
    with pytest.raises(Invalid, match="text"):
        index.delete(deletion)
    other.indexes.configure(NAME, store_requests.IndexChanges(text_fields=["title"]))
    assert (index.delete(deletion), lagging.ids()) == (1, ["b"])


def write_together(local, decisions):
    """Holds a first write in its transaction until these wait behind it. Returns their futures."""
    known, entered, released = local.snapshot(), threading.Event(), threading.Event()

    def hold(snapshot):
        entered.set()
        released.wait(120)
        return Delete(b"", [])(snapshot)

    with ThreadPoolExecutor(1 + len(decisions)) as pool:
        pool.submit(local.writer.write, known.index.id, Write(hold))
        entered.wait(120)
        line, futures = local.writer._queues[known.index.id], []
        for decide in decisions:
            futures.append(pool.submit(local.writer.write, known.index.id, Write(decide)))
            wait_until(lambda: len(line.waiting) == len(futures))
        released.set()
    return futures


def test_waiting_writes_share_a_commit_that_a_refusal_does_not_spoil(local, vectors, monkeypatch):
    local.create()
    commits, save_counters = [], writer.save_counters
    monkeypatch.setattr(
        writer, "save_counters", lambda *a, **k: commits.append(save_counters(*a, **k))
    )

    def refuse(snapshot):
        raise Invalid("refused")

    add = Upsert(b"", [b"a", b"b"], vectors[:2], [b"", b""])
    added, refused, deleted = write_together(local, [add, refuse, Delete(b"", [b"a"])])
    assert (len(commits), added.result(), deleted.result()) == (1, (2, 0), (0, 1))
    assert isinstance(refused.exception(), Invalid)
    local.restart()
    assert local.ids() == ["b"]


def rows_in(local, name):
    snapshot = local.store.snapshot(name)
    found = {}
    for namespace in NAMESPACES:
        rows = every_row(snapshot, namespace)
        for row, vector in zip(rows, reading.vectors_of(rows), strict=True):
            found[namespace, row.id()] = vector.tolist(), decode_metadata(row.metadata())
    return found


def test_writes_that_share_an_entry_do_what_they_would_in_turn(open_local, vectors):
    local, reader, chance = open_local(max_metadata_bytes=200), open_local(), random.Random(0)
    for name in ("joined", "apart"):
        local.create(name=name)
    joined, apart = (local.store.record(name).id for name in ("joined", "apart"))

    def any_write(kind, spoils):
        ids = [b"%d" % chance.randrange(6) for _ in range(chance.randrange(4))]
        numbers = [chance.randrange(100) for _ in ids]
        patches = [{"xy"[n % 2]: None if n % 5 == 0 else n} for n in numbers]
        columns = {
            Upsert: (vectors[numbers], [b'{"n":%d}' % n for n in numbers]),
            Update: ([{"long": "x" * 200}] * len(ids) if spoils else patches, local.settings),
            Delete: (),
        }
        return Write(kind(chance.choice(NAMESPACES), ids, *columns[kind]))

    def shown(outcomes):
        return [str(outcome) if isinstance(outcome, Invalid) else outcome for outcome in outcomes]

    refusals = 0
    for turn in range(30):
        kind, version = (Upsert, Update, Delete)[turn % 3], local.store.record("joined").version
        writes = [any_write(kind, spoils=turn % 2 and n == 3) for n in range(8)]
        outcomes = local.writer.write_all(joined, writes)
        assert shown(outcomes) == shown(local.writer.write_all(apart, [w])[0] for w in writes)
        assert rows_in(local, "joined") == rows_in(reader, "joined") == rows_in(local, "apart")
        refusals += (is_spoiled := any(isinstance(outcome, Invalid) for outcome in outcomes))
        assert is_spoiled or local.store.record("joined").version <= version + 1
    assert refusals


def test_a_write_and_its_retry_may_be_in_one_group(local, vectors):
    local.create()
    local.upsert("ab", vectors[:2])
    first, other = (KeyedRequest.of("key", "delete", body) for body in (b"a", b"b"))
    writes = [Write(Delete(b"", [b"a"]), first)] * 3 + [Write(Delete(b"", [b"b"]), other)]
    *repeated, conflicting = local.writer.write_all(local.store.record(NAME).id, writes)
    assert (repeated, type(conflicting), local.ids()) == ([(0, 1)] * 3, Conflict, ["b"])


def test_a_failed_commit_fails_its_whole_group_and_leaves_no_trace(local, vectors, monkeypatch):
    local.create()

    def fail(*_, **__):
        raise DiskFull("full")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "save_counters", fail)
        adds = [Upsert(b"", [key], vectors[:1], [b""]) for key in (b"a", b"b")]
        assert [type(f.exception()) for f in write_together(local, adds)] == [DiskFull] * 2
    assert local.ids() == []
    local.upsert("c", vectors[:1])
    local.restart()
    assert local.ids() == ["c"]


def test_a_full_tail_refuses_writes_until_it_is_flushed(open_local, vectors):
    local = open_local(max_tail_bytes=1, write_wait_seconds=0)
    local.create()
    local.upsert("a", vectors[:1])
    with pytest.raises(Overloaded):
        local.upsert("b", vectors[:1])
    local.settle()
    local.upsert("c", vectors[:1])
    assert local.ids(NAME) == ["a", "c"]
