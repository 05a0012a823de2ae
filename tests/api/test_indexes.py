from tests.api.helpers import new_name, refusal
from tests.support.server import ok


def test_an_index_is_created_listed_described_and_deleted(server):
    name = new_name()
    created = ok(server.http.post("/v1/indexes", json={"name": name, "dimension": 3}), 201)
    expected = {"name": name, "dimension": 3, "metric": "cosine", "keep_vectors": "float32"}
    expected |= {"count": 0, "samples": 0, "pending_jobs": 0, "unindexed": 0, "model": None}
    expected |= {"target_recall": 0.95, "auto_train": True}
    assert expected.items() <= created.items()
    assert ok(server.http.get(f"/v1/indexes/{name}")) == created
    assert created in ok(server.http.get("/v1/indexes"))["indexes"]

    ok(server.http.delete(f"/v1/indexes/{name}"), 204)
    assert name not in [index["name"] for index in ok(server.http.get("/v1/indexes"))["indexes"]]
    for method in ("GET", "DELETE"):
        assert name in refusal(server.http.request(method, f"/v1/indexes/{name}"), 404)


def test_a_name_used_again_starts_empty(server):
    old = server.create(2)
    old.add([[1, 0]])
    old.add_samples([[1, 0]])
    old.drop()
    new = server.create(3, old.name)
    assert new.search([1, 0, 0]) == []
    assert new.describe()["samples"] == 0


def test_exist_ok_accepts_only_an_index_with_the_same_settings(server):
    index = server.create(2, target_recall=0.9)
    index.add([[1, 0]])

    def create(**fields):
        return server.http.post("/v1/indexes", json={"name": index.name, "dimension": 2} | fields)

    assert "exist_ok" in refusal(create(), 409)
    assert ok(create(exist_ok=True))["count"] == 1
    assert ok(create(exist_ok=True, target_recall=0.9, auto_train=True))["count"] == 1
    others = {"dimension": 3, "metric": "l2", "keep_vectors": "float16"}
    for field, value in (others | {"target_recall": 0.95, "auto_train": False}).items():
        assert field in refusal(create(exist_ok=True, **{field: value}), 409)


def test_patch_changes_only_what_it_names(server):
    index = server.create(2, target_recall=0.9)
    changed = ok(server.http.patch(index.path, json={"auto_train": False}))
    assert (changed["target_recall"], changed["auto_train"]) == (0.9, False)
    ok(server.http.patch(index.path, json={"target_recall": 0.99}))
    assert index.describe() == changed | {"target_recall": 0.99}
    for field, value in {"dimension": 3, "target_recall": 95, "auto_train": "no"}.items():
        assert field in refusal(server.http.patch(index.path, json={field: value}))


def test_a_bad_definition_is_refused_and_creates_nothing(server):
    name = new_name()
    mistakes = [({"dimension": d}, "dimension") for d in (0, -1, 2.5, "2", True, None, 10**30)]
    mistakes += [({"name": n}, "name") for n in ("", "a b", "a/b", "..", "é", "a\n", "a" * 129, 5)]
    mistakes += [
        ({"dimension": 10**9}, "limit of 8192"),
        ({"metric": "euclidean"}, "'l2'"),
        ({"keep_vectors": "int8"}, "'float16'"),
        ({"target_recall": 0}, "target_recall"),
        ({"metrik": "l2"}, "metrik"),
        ({"metrik": None}, "metrik"),
    ]
    for fields, cause in mistakes:
        body = {"name": name, "dimension": 2} | fields
        assert cause in refusal(server.http.post("/v1/indexes", json=body))
    refusal(server.http.get(f"/v1/indexes/{name}"), 404)


def test_names_differ_by_case(server):
    name = new_name()
    lower, upper = server.create(2, name), server.create(3, name.upper())
    assert (lower.describe()["dimension"], upper.describe()["dimension"]) == (2, 3)


def test_the_list_takes_a_prefix_and_comes_in_pages(server):
    def listed(**choice):
        page = ok(server.http.get("/v1/indexes", params=choice))
        return [index["name"] for index in page["indexes"]], page["cursor"]

    stem = new_name()
    names = sorted(stem + end for end in ("", "-b", ".a", "A", "Z", "_", "_x", "a", "ax"))
    for name in names:
        server.create(2, name)
    ok(server.http.put(f"/v1/aliases/{stem}-alias", json={"index": stem}))
    assert listed(prefix=stem) == listed(prefix=stem, limit=9) == (names, None)
    assert listed(prefix=f"{stem}_")[0] == [f"{stem}_", f"{stem}_x"]
    assert listed(prefix=f"{stem}A")[0] == [f"{stem}A"]
    assert listed(prefix=f"{stem}%") == listed(prefix="\0é") == ([], None)
    everything, cursor = listed()
    assert (set(names) <= set(everything), everything, cursor) == (True, sorted(everything), None)

    first, cursor = listed(prefix=stem, limit=4)
    ok(server.http.delete(f"/v1/indexes/{first[-1]}"), 204)
    second, cursor = listed(prefix=stem, limit=4, cursor=cursor)
    assert (first, second) == (names[:4], names[4:8])
    assert listed(prefix=stem, limit=4, cursor=cursor) == (names[8:], None)
    for field, value in [("limit", 0), ("limit", 10_001), ("cursor", "\0"), ("page", 2)]:
        assert field in refusal(server.http.get("/v1/indexes", params={field: value}))


def test_metadata_that_json_cannot_hold_is_refused(server):
    index = server.create(2)
    for bad in (
        '{"a": NaN}',
        '{"a": 1e999}',
        r'{"a": "\ud800"}',
        "[]",
        '{"a":' * 40 + "1" + "}" * 40,
    ):
        sent = server.http.patch(f"/v1/indexes/{index.name}", content=f'{{"metadata": {bad}}}')
        assert sent.status_code in (400, 422), sent.text
    assert index.describe()["metadata"] == {}
