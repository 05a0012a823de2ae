"""An export is of one moment, from each kind of client."""

import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

from nearkin import Client
from nearkin.client import Invalid, NotFound, Unreachable
from nearkin.errors import Damaged
from tests.support.relay import Relay
from tests.support.server import wait_until

FIELDS = {"image": {"dimension": 2}, "terms": {"sparse": True}}


def test_namespaces_and_named_vectors_come_out_whole(client, name):
    index = client.create_index(name, 2, vectors=FIELDS)
    assert list(index.export(all_namespaces=True)) == []
    named = [{"image": [3, 4], "terms": {"indices": [7], "values": [0.5]}}, None]
    index.upsert(["b", "a"], [[1, 0], [0, 1]], [{"n": "1\n"}, {"n": 2}], named=named, namespace="é")
    index.upsert(["c"], [[1, 1]])

    rows = list(index.export(all_namespaces=True))
    assert [(row.namespace, row.id, row.metadata, row.vector.tolist()) for row in rows] == [
        ("", "c", {}, [1, 1]),
        ("é", "a", {"n": 2}, [0, 1]),
        ("é", "b", {"n": "1\n"}, [1, 0]),
    ]
    assert (rows[1].vectors, rows[2].vectors["image"].tolist()) == ({}, [3, 4])
    assert rows[2].vectors["terms"] == named[0]["terms"]
    assert [row.id for row in index.export()] == ["c"]
    [row] = index.export({"n": 2}, namespace="é", include_vector=False)
    assert (row.id, row.vector) == ("a", None)
    with pytest.raises(Invalid, match="either namespace or all_namespaces"):
        list(index.export(namespace="é", all_namespaces=True))
    with pytest.raises(NotFound):
        list(client.index("absent").export())


@pytest.fixture(scope="module")
def large():
    """More than the sockets between a server and its client can hold."""
    return np.random.default_rng(0).random((2500, 2048), np.float32)


@pytest.mark.parametrize("kind", ["blocking", "local"])
def test_nothing_that_happens_meanwhile_shows(client, name, large, server, kind):
    index = client.create_index(name, 2048, auto_train=False)
    ids = [f"{n:04}" for n in range(len(large))]
    folder = server.data_dir if kind == "blocking" else Path(unquote(urlsplit(client.url).path))
    others = set(folder.glob("files/*.vectors"))
    index.upsert(ids[:2000], large[:2000])
    index.compact()
    index.upsert(ids[2000:], large[2000:])
    stored = set(folder.glob("files/*.vectors")) - others
    assert stored

    export = index.export()
    rows = [next(export)]
    index.delete(ids[1::2])
    index.upsert([ids[-2], "new"], large[:2])
    index.compact()
    client.delete_index(name)
    wait_until(lambda: not any(map(Path.exists, stored)), what="its files to be removed")
    rows += export
    assert [row.id for row in rows] == ids
    assert np.array_equal([row.vector for row in rows], large)


def test_one_that_is_cut_short_says_so(server, name, large, monkeypatch):
    key, settimeout = server.environment["NEARKIN_API_KEY"], socket.socket.settimeout
    with Client(server.url, key) as direct:
        direct.create_index(name, 2048, auto_train=False).upsert(range(len(large)), large)
        with (
            Relay(server.port) as relay,
            Client(f"http://127.0.0.1:{relay.port}", key, timeout=1) as client,
        ):
            with monkeypatch.context() as patient:  # the first row may take longer than that
                patient.setattr(
                    socket.socket, "settimeout", lambda own, s: settimeout(own, {1: 120}.get(s, s))
                )
                next(export := client.index(name).export())
            relay.go_silent()
            with pytest.raises(Unreachable, match="cut off after"):
                list(export)
        direct.delete_index(name)
    wait_until(lambda: 'lane="export",state="running"} 0' in server.http.get("/metrics").text)


def test_damage_that_is_found_on_the_way_is_named(start_server, large):
    server = start_server()
    with Client(server.url) as client:
        index = client.create_index("rows", 2048, auto_train=False)
        index.upsert([f"{n:04}" for n in range(600)], large[:600])
        index.settle()  # a compaction could race with the flush, and leave a second file
        server.stop()
        stored = max((server.data_dir / "files").glob("*.vectors"), key=lambda p: p.stat().st_size)
        damaged = bytearray(stored.read_bytes())
        damaged[len(damaged) * 3 // 4] ^= 1
        stored.unlink()
        stored.write_bytes(damaged)
        server.start()
        export = index.export()
        assert next(export).id == "0000"
        with pytest.raises(Damaged, match=stored.name):
            list(export)
