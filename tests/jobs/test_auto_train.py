import numpy as np

from nearkin.jobs.upkeep import OUTGROWN_AT, TRAIN_FROM_ROWS
from tests.jobs.watching import indexed_recall, jobs_of
from tests.support.server import ok


def enough(embeddings, count):
    """Real rows, cut narrow enough that there are many."""
    return np.concatenate(np.hsplit(embeddings.rows[:, :96], 6))[:count]


def test_an_index_trains_itself_once_it_is_large_enough(server, embeddings):
    rows, index = enough(embeddings, TRAIN_FROM_ROWS), server.create(16)
    index.add(rows[:-1])
    assert index.settle()["model"] is None
    index.add(rows[-1:], [len(rows) - 1])
    assert index.settle()["unindexed"] == 0
    assert [(j["automatic"], j["state"]) for j in jobs_of(index, kind="train")] == [
        (True, "succeeded")
    ]
    assert indexed_recall(index, rows, embeddings.queries[:300, :16]) >= 0.95


def test_an_outgrown_index_retrains_on_its_rows_with_the_options_chosen(sqlite_server, embeddings):
    chosen = {"rotation": "random", "subquantizers": 5, "bits": 3, "seed": 9}
    rows = enough(embeddings, max(TRAIN_FROM_ROWS, int(OUTGROWN_AT * 300) + 1))
    index = sqlite_server.create(16, auto_train=False)
    index.add_samples(rows[:300])
    index.train(**chosen)
    index.add(rows)
    first = index.settle()["model"]
    assert len(jobs_of(index, kind="train")) == 1

    ok(sqlite_server.http.patch(index.path, json={"auto_train": True}))
    second = index.settle()["model"]
    assert (first["trained_on"], second["trained_on"]) == ("samples", "rows")
    assert second["lists"] > first["lists"]
    assert {key: second[key] for key in chosen} == chosen
    assert len(jobs_of(index, kind="train")) == 2
