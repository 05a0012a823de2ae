import numpy as np
import pytest

from nearkin.errors import Damaged
from nearkin.search.plan import SearchOptions, plan_search
from tests.support.damage import writable
from tests.support.stepped import NAME


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[0 if path.suffix != ".rows" else data.index(b"299")] ^= 1
    writable(path).write_bytes(data)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def search(local, name, query):
    plan = plan_search(local.snapshot(name), SearchOptions(300, rerank=300))
    return plan.searcher.search(query[None]).ids(0)


def test_a_copy_that_takes_the_place_of_a_damaged_file_is_noticed(local, vectors):
    local.create(NAME)
    local.upsert(range(300), vectors[:300])
    local.run("train")
    local.sweep()
    [path] = local.folder.glob("*.vectors")
    intact = path.read_bytes()
    local.restart()
    flip_a_bit(path)
    with pytest.raises(Damaged, match=path.name):
        search(local, NAME, vectors[7])
    assert local.store.refresh()  # which keeps its snapshots while the file stays as it is
    path.unlink()
    path.write_bytes(intact)
    local.store.refresh()
    assert search(local, NAME, vectors[7])[0] == "7"


def test_a_damaged_index_says_so_and_the_others_serve(local, vectors):
    for name in (NAME, "other"):
        local.create(name)
        local.upsert(range(300), vectors[:300], name=name)
        local.run("train", name=name)
    local.sweep()
    paths = list(local.folder.glob(f"{local.store.record(NAME).id}-*"))
    assert {path.suffix for path in paths} == {".rows", ".vectors", ".codes", ".model"}

    for path in paths:
        intact = path.read_bytes()
        for damage in (flip_a_bit, cut_short, lambda p: p.write_bytes(b""), lambda p: p.unlink()):
            local.restart()
            damage(writable(path))
            with pytest.raises(Damaged, match=path.name):
                search(local, NAME, vectors[7])
            assert search(local, "other", vectors[7])[0] == "7"
            assert local.store.record(NAME).live_rows == 300
            path.write_bytes(intact)
            assert search(local, NAME, vectors[7])[0] == "7"


def test_damage_is_not_copied_into_a_new_segment(local, vectors):
    for name in (NAME, "other"):
        local.create(name)
        local.upsert(range(300), vectors[:300], name=name)
    local.settle()
    flip_a_bit(next(local.folder.glob(f"{local.store.record(NAME).id}-*.vectors")))
    for name in (NAME, "other"):
        local.delete(np.arange(100, 300), name)

    compactions = {job.index_name: job for job in local.settle() if job.kind == "compact"}
    assert compactions["other"].state == "succeeded"
    assert compactions[NAME].state == "failed"
    assert "damaged" in compactions[NAME].error
    local.indexes.delete(NAME)
    local.sweep()
    assert local.files() == local.catalogued_files()
