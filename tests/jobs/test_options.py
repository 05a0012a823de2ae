import pytest

from tests.jobs.watching import indexed_recall, jobs_of


@pytest.fixture(scope="module")
def index(sqlite_server, rows):
    index = sqlite_server.create(24, auto_train=False)
    index.add(rows[:600])
    return index


@pytest.mark.parametrize(
    ("options", "implied"),
    [
        ({"quantizer": "pq", "seed": 5}, {"rotation": "identity"}),
        ({"quantizer": "opq", "rotation": "identity", "partition": "none"}, {"lists": 1}),
        ({"rotation": "random", "subquantizers": 5, "bits": 4}, {"code_bytes": 3}),
        ({"rotation": "parametric", "subquantizers": 24, "bits": 1}, {}),
        ({"rotation": "learned", "subquantizers": 7, "bits": 5}, {"code_bytes": 7}),
        ({"subquantizers": 1, "bits": 8, "lists": 600}, {"code_bytes": 1}),
        ({"code_bytes": 5, "partition": "ivf", "lists": 9}, {}),
        ({"code_bytes": 24}, {}),
    ],
    ids=lambda value: ",".join(f"{key}={setting}" for key, setting in value.items()),
)
def test_options_are_followed_and_reported(index, rows, queries, options, implied):
    index.train(**options)
    model = index.describe()["model"]
    assert {key: model[key] for key in options | implied} == options | implied
    assert indexed_recall(index, rows[:600], queries, nprobe=600, rerank=600) == 1
    # Chance would find one neighbour in 60.
    assert indexed_recall(index, rows[:600], queries, nprobe=600, rerank=0) > 0.2


def test_the_same_seed_gives_the_same_model(index):
    def distortion(seed):
        return index.train(seed=seed, bits=4)["result"]["distortion"]

    assert distortion(1) == distortion(1) != distortion(2)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"code_bytes": 4, "bits": 4}, "code_bytes"),
        ({"code_bytes": 4, "subquantizers": 4}, "code_bytes"),
        ({"code_bytes": 25}, "code_bytes"),
        ({"quantizer": "pq", "rotation": "learned"}, "rotation"),
        ({"quantizer": "best"}, "quantizer"),
        ({"partition": "none", "lists": 2}, "lists"),
        ({"lists": 601}, "lists"),
        ({"lists": 0}, "lists"),
        ({"subquantizers": 25}, "subquantizers"),
        ({"subquantizers": 0}, "subquantizers"),
        ({"bits": 0}, "bits"),
        ({"bits": 9}, "bits"),
        ({"bits": "4"}, "bits"),
        ({"seed": -1}, "seed"),
        ({"nlist": 4}, "nlist"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_a_job_is_queued(index, options, named):
    before, response = jobs_of(index, kind="train"), index.post("train", options)
    assert response.status_code == 422
    assert named in response.json()["error"]["message"]
    assert jobs_of(index, kind="train") == before
