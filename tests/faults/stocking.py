"""An index with something of everything in it, and all that can be read from one."""

import numpy as np

from nearkin.indexes import reading
from nearkin.search.plan import SearchOptions, plan_search
from tests.store.oracle import GROUPS, in_group
from tests.support.stepped import NAME, every_row


def described(ids):
    return [{"group": number % GROUPS, "text": f"row {number}"} for number in ids]


def stock(local, vectors, name=NAME, **options):
    """A model, two segments with deleted rows in both, and a tail that adds and deletes."""
    local.create(name, **options)
    local.upsert(range(300), vectors[:300], described(range(300)), name)
    local.run("train", name=name)
    local.upsert(range(295, 320), vectors[400:425], described(range(25)), name)
    local.delete([1, 2, 3], name)
    local.run("flush", name=name)
    local.upsert([4, 310, 500], vectors[500:503], described(range(3)), name)
    local.delete([5, 311], name)
    local.sweep()


def contents(local, name=NAME):
    """Each row's vector and metadata, once sure that fetches, filters and searches agree."""
    snapshot = local.snapshot(name)
    listed = every_row(snapshot)
    rows = {}
    for segment in {row.segment for row in listed}:
        at = np.array([row.position for row in listed if row.segment is segment], np.uint32)
        columns = segment.dense.best_vectors(at).round(5).tolist(), segment.metadata.get(at)
        rows |= zip(segment.ids.get(at), zip(*columns, strict=True), strict=True)
    assert len(rows) == len(listed) == snapshot.index.live_rows
    assert reading.find_rows(snapshot, b"", list(rows)).keys() == rows.keys()
    wanted = {key.decode() for key, (_, metadata) in rows.items() if b'"group":1' in metadata}
    query = np.ones((1, snapshot.index.dimension), np.float32)
    plan = plan_search(snapshot, SearchOptions(len(rows) + 1, in_group(1), rerank=0))
    assert set(plan.searcher.search(query).ids(0)) == wanted
    return rows
