"""The recall target holds for any query, filter and rows. `bench.hard` is this at full size."""

import numpy as np
import pytest

from tests.recall import hard_scenes
from tests.recall.hard_checks import Check, after_easy_traffic, filled, shortfalls
from tests.recall.scene import small_material
from tests.support.server import Server


@pytest.fixture(scope="module")
def material(embeddings):
    return small_material(embeddings)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hard") / "data", audit_queries=False) as running:
        yield running


@pytest.mark.parametrize("make_scene", hard_scenes.SCENES)
def test_the_target_holds_from_the_first_request(server, material, make_scene):
    scene = make_scene(material, np.random.default_rng(0))
    checks = {kind: Check(scene, kind, 300) for kind in scene.kinds}
    with filled(server, scene) as index:
        assert index.search_many(scene.easy[:1], explain=True)[0]["explain"]["plan"] != "exact"
        short = {kind: shortfalls(check.recalls(index)) for kind, check in checks.items()}
    assert not any(short.values()), short


def test_easy_traffic_does_not_lower_the_guard(start_server, material):
    scene = hard_scenes.documents(material, np.random.default_rng(0))
    check = Check(scene, "a new document", 200)
    with filled(start_server(), scene) as index:
        after_easy_traffic(index, scene)
        assert not shortfalls(check.recalls(index))
