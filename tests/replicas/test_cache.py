import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nearkin.errors import Damaged, Unavailable
from nearkin.maintenance.check import check_store
from nearkin.maintenance.opening import existing_store
from nearkin.storage.files import bucket, cache
from nearkin.storage.files.cache import Cache, CacheFull
from tests.faults.stocking import contents, stock
from tests.support.damage import writable
from tests.support.fleet import cached_files, seen_from

MIB = 2**20


def fill(copies, key, size=MIB):
    return copies.fill(key, [memoryview(bytes(size))], size)


def test_the_longest_unopened_copy_goes_first_and_a_held_one_never(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PATIENCE_SECONDS", 0)
    copies, another_process = Cache(tmp_path, 3 * MIB), Cache(tmp_path, 3 * MIB)
    with fill(another_process, "held"):
        for key in ("a", "b"):
            time.sleep(0.02)  # a file's time is as coarse as the kernel's tick
            fill(copies, key).close()
        time.sleep(0.02)
        copies.hold("a").close()
        fill(copies, "c").close()
        assert copies.names() == {"held", "a", "c"}
        with pytest.raises(CacheFull, match="files in use fill"):
            fill(copies, "large", 3 * MIB)
        assert copies.names() == {"held"}
    fill(copies, "large", 3 * MIB).close()
    assert copies.names() == {"large"}


def test_the_limit_holds_while_many_fill_it_at_once(tmp_path):
    limit, done, seen = 6 * MIB, threading.Event(), []

    def write(writer):
        copies = Cache(tmp_path / "cache", limit)
        for number in range(20):
            copies.fill(f"{writer}-{number}", [memoryview(bytes(MIB // 4))] * 4).close()

    def watch():
        copies = Cache(tmp_path / "cache", limit)
        is_last = False
        while not is_last:  # the writers may all end before the first look
            is_last = done.wait(0.001)
            with copies._locked("room"):
                seen.append(sum(cached_files(tmp_path).values()))

    with ThreadPoolExecutor(5) as pool:
        watching = pool.submit(watch)
        try:
            list(pool.map(write, range(4)))
        finally:
            done.set()
    watching.result()
    assert limit // 2 < max(seen) <= limit


def test_a_replica_serves_more_indexes_than_its_cache_holds(fleet, embeddings):
    loader, _ = fleet.api(), fleet.worker()
    sizes = {"a": 1000, "b": 1000, "c": 1000, "huge": 3000}
    indexes = {name: loader.create(384, name) for name in sizes}
    for number, (name, rows) in enumerate(sizes.items()):
        indexes[name].add(embeddings.rows[1000 * number :][:rows])
    for index in indexes.values():
        index.settle()

    cramped = fleet.api(max_cache_bytes=4 * MIB)
    for number, name in [*enumerate("abc")] * 2:
        [hit] = seen_from(cramped, indexes[name]).search(embeddings.rows[1000 * number + 5], k=1)
        assert (hit["id"], hit["distance"]) == ("5", pytest.approx(0, abs=1e-6))
        assert sum(cached_files(cramped.data_dir).values()) <= 4 * MIB
    refusal = seen_from(cramped, indexes["huge"]).post("vectors/count", {})
    assert refusal.status_code == 507
    assert "the index huge needs" in refusal.text
    assert "NEARKIN_MAX_CACHE_BYTES" in refusal.text


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


SPOILERS = {
    "a page": lambda data: flip(data, 9),
    "the directory": lambda data: flip(data, len(data) - 30),
    "the version": lambda data: flip(data, len(data) - 7),
    "cut short": lambda data: data[:100],
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_spoilt_copies_are_fetched_again(open_replica, vectors, spoil):
    replica = open_replica()
    stock(replica, vectors)
    rows = contents(replica)
    replica.forget()
    copies = list((replica.settings.data_dir / "cache" / "copies").iterdir())
    assert len(copies) == 7
    for path in copies:
        assert not path.stat().st_mode & 0o222
        writable(path).write_bytes(spoil(path.read_bytes()))

    for _ in range(len(copies)):  # a damaged page fails one request, with a 503
        try:
            assert contents(replica) == rows
            break
        except Unavailable as refusal:
            assert "retry" in str(refusal)
            replica.store.refresh()
    assert contents(replica) == rows


def test_a_spoilt_copy_of_an_upload_is_fetched_again(open_replica, vectors):
    replica = open_replica()
    replica.create()
    job = replica.request_import(["a"], vectors[:1], [{}])
    with replica.store.files.on_disk(job.options["upload"]) as path:
        writable(path).write_bytes(flip(path.read_bytes(), 7))
    assert (replica.attempt(replica.claim(job)).state, replica.ids()) == ("succeeded", ["a"])


def test_a_training_that_cannot_fit_is_refused_before_it_starts(open_replica, vectors):
    roomy = open_replica()
    stock(roomy, vectors)
    size = sum(segment.data.nbytes for segment in roomy.snapshot().segments)
    cramped = open_replica(max_cache_bytes=3 * size // 2)
    job = cramped.attempt(cramped.claim(roomy.request("train")))
    assert (job.state, job.error.startswith("training rows")) == ("failed", True)


def test_damage_in_the_bucket_is_named_and_a_sound_copy_does_not_hide_it(open_replica, s3, vectors):
    replica = open_replica()
    stock(replica, vectors)
    rows, url = contents(replica), replica.settings.storage_url
    key = max((k for k in s3.files(url) if k.endswith(".codes")), key=s3.files(url).get)
    s3.client(url).put(f"files/{key}", flip(bytes(s3.client(url).get(f"files/{key}").bytes()), 9))

    fresh = open_replica()
    for _ in range(2):
        with pytest.raises(Damaged, match=f"{key} is damaged"):
            contents(fresh)
    assert key not in cached_files(fresh.settings.data_dir)
    with existing_store(replica.settings) as store:
        assert not check_store(store).is_sound
        assert check_store(store, repair=True).is_sound
    assert contents(fresh) == rows


def test_copies_of_removed_files_go_from_every_cache(open_replica, vectors, monkeypatch):
    monkeypatch.setattr(bucket, "_TIDY_SECONDS", 0)
    writer, reader = open_replica(), open_replica()
    stock(writer, vectors)
    reader.snapshot()
    before = cached_files(reader.settings.data_dir).keys()
    writer.run("compact")
    writer.sweep()
    reader.store.refresh()
    reader.store.files.tidy()
    assert cached_files(reader.settings.data_dir).keys() == writer.files() != before


def test_a_file_of_many_parts_comes_back_whole(open_replica):
    data = np.random.default_rng(0).integers(256, size=70 * MIB + 3, dtype=np.uint8)
    assert open_replica().store.files.write("large", [data.data]) == len(data)
    assert np.array_equal(open_replica().store.files.map("large"), data)
