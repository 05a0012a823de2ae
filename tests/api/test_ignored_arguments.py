"""No argument is ignored: what would lose to a later one, or go unread, is refused by its name."""

import json
from random import Random

import pytest

from nearkin.api.bodies import structs, wire
from nearkin.errors import Invalid
from nearkin.indexes.checks import Patches, stored_metadata
from tests.api.helpers import new_name, refusal
from tests.filters.segments import LIMITS
from tests.support.server import ok

ROW = '{"id": "new", "vector": [1, 0]}'
REPEATS = [
    ("search", '{"id": 0, "filter": {"tenant": "a"}, "filter": {}}', "filter"),
    ("search", '{"id": 0, "filter": {"tenant": "a"}, "filter": null}', "filter"),
    ("search", r'{"id": 0, "filter": {"tenant": "a"}, "\u0066ilter": {}}', "filter"),
    ("search", '{"id": 0, "k": "many", "k" : 1}', "k"),
    ("search", '{"vector": [1, 0], "vector": [1, 0]}', "vector"),
    ("search/batch", '{"ids": [0], "ids": [1]}', "ids"),
    ("recall", '{"k": 1, "k": 2}', "k"),
    ("samples", '{"vectors": [[1, 0]], "vectors": [[0, 1]]}', "vectors"),
    ("vectors", f'{{"items": [{ROW}], "items": []}}', "items"),
    ("vectors", f'{{"items": [{ROW}, {{"id": 7, "vector": [1, 0], "id": 8}}]}}', "id"),
    ("vectors", '{"items": [{"id": 7, "vector": [1, 0], "metadata": {"a": 1, "a": 2}}]}', "a"),
    ("vectors/update", '{"items": [{"id": 0, "metadata": {"a": 1}, "metadata": {}}]}', "metadata"),
    ("vectors/update", '{"items": [{"id": 0, "metadata": {"a": [{"b": 1, "b": 2}]}}]}', "b"),
    ("vectors/fetch", '{"ids": [0], "ids": []}', "ids"),
    ("vectors/count", '{"filter": {"a": {"$gt": 5, "$gt": 0}}}', "$gt"),
    ("vectors/list", '{"limit": 1, "limit": 2}', "limit"),
    ("vectors/delete", '{"filter": {"tenant": "z"}, "filter": {"tenant": "b"}}', "filter"),
    ("train", '{"seed": 1, "seed": 2}', "seed"),
    ("compare", '{"candidates": [{"bits": 4, "bits": 8}]}', "bits"),
]


@pytest.fixture
def index(server):
    """Tests must leave it as it was."""
    index = server.create(2)
    index.add([[1, 0], [0, 1]], metadata=[{"tenant": "a"}, {"tenant": "b"}])
    index.add_samples([[1, 0]])
    before = index.call("vectors/list")
    yield index
    assert index.call("vectors/list") == before
    assert index.describe()["samples"] == 1


def test_a_repeated_key_is_refused_on_every_route(server, index):
    for route, body, key in REPEATS:
        assert f"{key!r} stands twice" in refusal(index.post(route, content=body)), body
    for method, path, body, key in [
        ("POST", "/v1/indexes", '{"name": "a", "dimension": 2, "dimension": 3}', "dimension"),
        ("PATCH", index.path, '{"auto_train": true, "auto_train": false}', "auto_train"),
        ("PUT", f"/v1/aliases/{new_name()}", '{"index": "a", "index": "b"}', "index"),
    ]:
        assert f"{key!r} stands twice" in refusal(server.http.request(method, path, content=body))


def test_a_repeated_key_is_refused_in_a_long_body(index):
    for route, body, key in REPEATS[:-2]:
        padded = body + " " * 2**20
        assert f"{key!r} stands twice" in refusal(index.post(route, content=padded)), body


def test_the_refusal_names_the_row(index):
    for second, place in [
        ('{"id": 7, "vector": [1, 0], "vector": [0, 1]}', "items[1]: 'vector'"),
        ('{"id": 7, "vector": [1, 0], "metadata": {"a": 1, "a": 1}}', "items[1].metadata: 'a'"),
    ]:
        for padding in ("", " " * 2**20):
            body = f'{{"items": [{ROW}, {second}]}}{padding}'
            assert refusal(index.post("vectors", content=body)).startswith(place)


class Writer:
    """Writes random bodies with text that looks like JSON's own, and notes if it repeats a key."""

    def __init__(self, random):
        self.random, self.has_repeated = random, False

    def string(self, text):
        if self.random.random() < 0.9:
            return json.dumps(text)
        return '"' + "".join(f"\\u{ord(character):04X}" for character in text) + '"'

    def text(self):
        return self.string(self.random.choice(["a", "id", "k", ":", "::", '"', '"id":', "\\"]))

    def object(self, **makers):
        names = list(makers)
        if names and self.random.random() < 0.08:
            names.append(self.random.choice(names))
            self.has_repeated = True
        self.random.shuffle(names)
        colon = self.random.choice([":", " : "])
        return "{" + ",".join(self.string(name) + colon + makers[name]() for name in names) + "}"

    def document(self):
        names = self.random.sample(["id", "vector", "items", ":", '"'], self.random.randint(0, 2))
        makers = [self.text, self.text, self.document, lambda: f"[{self.document()}]"]
        return self.object(**{name: self.random.choice(makers) for name in names})

    def rows(self, **makers):
        rows = [self.object(id=self.text, **makers) for _ in range(self.random.randint(0, 3))]
        return f"[{','.join(rows)}]"

    def body(self, kind):
        if kind is wire.Search:
            vectors = ["[1]", json.dumps([0.5] * 99), json.dumps("A" * 400)]
            return self.object(
                id=self.text,
                vector=lambda: self.random.choice(vectors),
                k=lambda: "1",
                include_metadata=lambda: self.random.choice(["null", "true", "true"]),
            )
        makers = {"vector": lambda: "[1]"} if kind is wire.Upsert else {}
        if kind is wire.Update or self.random.random() < 0.7:
            makers["metadata"] = self.document
        return self.object(items=lambda: self.rows(**makers))


@pytest.mark.parametrize("decode", [structs.decode_body, structs._decode_in_parts])
@pytest.mark.parametrize("kind", [wire.Search, wire.Upsert, wire.Update])
def test_a_body_is_refused_if_and_only_if_it_repeats_a_key(kind, decode):
    def read(body):
        raws = [item.metadata for item in getattr(decode(body, kind, LIMITS), "items", [])]
        (Patches if kind is wire.Update else stored_metadata)(raws, LIMITS, str)

    random, refused = Random(0), 0
    for _ in range(600):
        writer = Writer(random)
        body = writer.body(kind).encode()
        if writer.has_repeated:
            refused += 1
            with pytest.raises(Invalid, match="stands twice"):
                read(body)
        else:
            read(body)
    assert 20 < refused < 400


def test_a_repeated_or_unknown_parameter_is_refused(server, index):
    for method, target, name in [
        ("GET", f"/v1/jobs?index=absent&index={index.name}", "index"),
        ("GET", "/v1/jobs?limit=1&%6Cimit=1", "limit"),
        ("GET", "/v1/jobs?kind=&kind=train", "kind"),
        ("GET", f"/v1/jobs/{'0' * 32}?wait=1&wait=0", "wait"),
        ("POST", f"{index.path}/imports?format=csv&id_column=a&id_column=id", "id_column"),
        ("POST", f"{index.path}/samples?format=npy&format=csv", "format"),
    ]:
        assert f"{name!r} stands twice" in refusal(server.http.request(method, target))
    for method, target in [
        ("GET", "/v1/jobs?dry_run"),
        ("POST", f"{index.path}/imports?format=csv&dry_run="),
        ("DELETE", f"{index.path}?dry_run"),
    ]:
        assert "dry_run" in refusal(server.http.request(method, target))


def test_a_parameter_that_takes_a_list_may_be_repeated(server):
    file, target = 'a,b,vector\nx,y,"[1,0]"\n', "samples?format=csv&ignore=a&ignore=b"
    assert ok(server.create(2).post(target, content=file)) == {"samples": 1}


def test_a_body_is_refused_by_a_route_that_reads_none(server, index):
    for method, path in [
        ("DELETE", index.path),
        ("DELETE", f"{index.path}/samples"),
        ("POST", f"{index.path}/compact"),
        ("GET", "/v1/jobs"),
    ]:
        message = refusal(server.http.request(method, path, json={"filter": {"tenant": "a"}}))
        assert "takes no body" in message
        assert "filter" in message
    for nothing in (b"", b"{ }\n", b"null"):
        ok(server.http.request("GET", index.path, content=nothing))
