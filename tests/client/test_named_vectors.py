"""Named dense vectors, from each kind of client."""

import numpy as np
import pytest

from nearkin.client import Invalid, NotFound

VECTORS = {"image": {"dimension": 8, "metric": "l2"}, "title": {"dimension": 2}}


def test_rows_and_searches(client, name):
    halves = {"title": {"dimension": 2, "keep_vectors": "float16"}}
    index = client.create_index(name, 3, vectors=VECTORS | halves)
    client.create_index(name, 3, vectors=VECTORS, exist_ok=True)
    images = np.eye(8, dtype=np.float32) / 3
    named = [{"image": images[0]}, None, {"image": images[2], "title": [1, 2]}]
    index.upsert(["a", "b", "c"], np.eye(3), named=named)

    a, b, c = index.fetch(["a", "b", "c"])
    assert np.array_equal(a.vectors["image"], images[0])
    assert (b.vectors, c.vectors["title"].tolist()) == ({}, [1, 2])
    assert [row.approximate for row in (a, b, c)] == [False, False, True]
    assert index.search(images[2], using="image").distances == pytest.approx([0, 2**0.5 / 3])
    assert [hits.ids for hits in index.search_many(images[:3:2], 1, using="image")] == [
        ["a"],
        ["c"],
    ]
    parts = [{"vector": [0, 1, 0]}, {"vector": images[0], "using": "image", "weight": 2}]
    assert index.search(queries=parts).ids[0] == "a"
    changed = index.configure(target_recall=0.8, using="image")
    assert (changed.vectors["image"]["target_recall"], changed.target_recall) == (0.8, 0.95)
    with pytest.raises(Invalid, match="dimension 8"):
        index.search([1, 2], using="image")


def test_files_samples_and_training_name_one(client, name, tmp_path):
    index, rows = (
        client.create_index(name, vectors=VECTORS),
        np.random.default_rng(0).random((600, 8)),
    )
    np.save(path := tmp_path / "rows.npy", rows)
    index.import_file(path, using="image")
    assert index.add_samples(rows[:10], using="image") == 10
    assert index.import_samples(path, using="image") == 610
    assert index.add_samples([[1, 2]], using="title") == 1

    assert index.train(using="image", lists=4).using == "image"
    index.delete_samples(using="image")
    image, title = index.describe().vectors.values()
    assert (image["count"], image["samples"], image["model"]["trained_on"]) == (600, 0, "samples")
    assert (title["count"], title["samples"], title["model"]) == (0, 1, None)
    assert index.model(using="image")["centroids"].shape == (4, 8)
    assert index.recall(using="image").recall > 0.9
    assert index.search(rows[7], 1, using="image").ids == ["7"]
    with pytest.raises(NotFound, match="no model of 'title'"):
        index.model(using="title")
