import threading
from concurrent.futures import ThreadPoolExecutor

from tests.api.helpers import ids_of, new_name, refusal
from tests.support.server import Index, ok, wait_until


def point(server, alias, name):
    return server.http.put(f"/v1/aliases/{alias}", json={"index": name})


def test_an_alias_works_as_a_name_except_to_delete_the_index(server):
    index, alias = server.create(2), Index(server, new_name())
    assert ok(point(server, alias.name, index.name)) == {"alias": alias.name, "index": index.name}
    alias.add([[1, 0]])
    alias.add_samples([[1, 0]])
    ok(server.http.patch(alias.path, json={"auto_train": False}))
    expected = {"name": index.name, "aliases": [alias.name], "samples": 1, "auto_train": False}
    assert expected.items() <= alias.describe().items()
    listed = ok(server.http.get("/v1/aliases"))["aliases"]
    assert {"alias": alias.name, "index": index.name} in listed

    assert "is an alias" in refusal(server.http.delete(alias.path), 409)
    ok(server.http.delete(f"/v1/aliases/{alias.name}"), 204)
    refusal(alias.post("search", {"id": 0}), 404)
    assert ids_of(index.search([1, 0])) == ["0"]


def test_aliases_and_indexes_share_one_namespace(server):
    first, second, alias = server.create(2), server.create(3), new_name()
    ok(point(server, alias, first.name))
    refusal(server.http.post("/v1/indexes", json={"name": alias, "dimension": 2}), 409)
    refusal(point(server, second.name, first.name), 409)
    refusal(server.http.delete(f"/v1/aliases/{second.name}"), 404)
    refusal(point(server, alias, "absent"), 404)
    refusal(point(server, "not a name", first.name))
    assert second.describe()["dimension"] == 3

    ok(server.http.delete(f"/v1/aliases/{alias}"), 204)
    assert server.create(4, alias).describe()["name"] == alias


def test_an_index_is_not_deleted_from_behind_its_aliases(server):
    old, new, moved, dropped = server.create(2), server.create(2), new_name(), new_name()
    old.add([[1, 0]])
    for alias in (moved, dropped):
        ok(point(server, alias, old.name))
    message = refusal(server.http.delete(old.path), 409)
    assert moved in message and dropped in message
    assert ids_of(Index(server, moved).search([1, 0])) == ["0"]

    ok(point(server, moved, new.name))
    assert moved not in refusal(server.http.delete(old.path), 409)
    ok(server.http.delete(f"/v1/aliases/{dropped}"), 204)
    old.drop()
    assert Index(server, moved).describe()["name"] == new.name


def test_a_search_sees_one_index_whole_while_the_alias_switches(server):
    indexes, alias = [server.create(2), server.create(2)], Index(server, new_name())
    for index in indexes:
        index.add([[1, 0]] * 3, ids=[f"{index.name}:{n}" for n in range(3)])
    ok(point(server, alias.name, indexes[0].name))
    answers, stopping = [], threading.Event()

    def search():
        while not stopping.is_set():
            results = alias.search_many([[1, 0], [0, 1]])
            answers.append(tuple(hit["id"].split(":")[0] for r in results for hit in r["hits"]))

    with ThreadPoolExecutor(2) as pool:
        searchers = [pool.submit(search) for _ in range(2)]
        try:
            for index in indexes * 5:
                ok(point(server, alias.name, index.name))
                assert alias.search([1, 0])[0]["id"] == f"{index.name}:0"
                answers_so_far, whole = len(answers), (index.name,) * 6
                wait_until(lambda n=answers_so_far, whole=whole: whole in answers[n:], 30)
        finally:
            stopping.set()
    for searcher in searchers:
        searcher.result()
    assert set(answers) == {(index.name,) * 6 for index in indexes}
