import numpy as np

from tests.api.helpers import NPY, SMALL_MODEL, npy, refusal
from tests.api.sockets import paused, send
from tests.support.server import b64, ok, wait_until

VALUES = np.arange(1, 13).reshape(4, 3)


def test_samples_add_up_in_every_form_and_are_not_searched(server):
    index = server.create(3)
    assert index.call("samples", vectors=[[1, 2, 3], b64([4, 5, 6])]) == {"samples": 2}
    assert index.call("samples", vectors=[]) == {"samples": 2}
    assert ok(index.post("samples", content=npy(VALUES), headers=NPY)) == {"samples": 6}
    assert index.describe()["samples"] == 6
    assert index.search([1, 2, 3]) == []
    ok(server.http.delete(f"{index.path}/samples"), 204)
    assert index.call("samples", vectors=[[1, 2, 3]]) == {"samples": 1}


def test_samples_count_in_the_size_of_their_index(server):
    index = server.create(3, vectors={"half": {"dimension": 5, "keep_vectors": "float16"}})
    index.call("samples", vectors=VALUES.tolist())
    index.call("samples", vectors=[[1, 2, 3, 4, 5]], using="half")
    assert index.describe()["bytes"] == 4 * 3 * 4 + 5 * 2
    ok(server.http.delete(f"{index.path}/samples"), 204)
    assert index.describe()["bytes"] == 5 * 2


def test_a_file_is_dropped_if_its_client_leaves_after_sending_all_of_it(server):
    index, body = server.create(3), b"1,2,3\n" * 1000
    target = f"{index.path}/samples"
    with paused(server):  # or it might store the file before the client has left
        send(server, "POST", f"{target}?format=csv", body).close()
    wait_until(lambda: target in server.log.read_text(), what="the request to end")
    assert index.describe()["samples"] == 0


def test_the_form_of_the_samples_does_not_change_the_model(server, rows):
    as_json, as_files = server.create(16), server.create(16)
    as_json.call("samples", vectors=rows.tolist())
    for part in (rows[:0], np.array(rows[:300], ">f8", order="F"), rows[300:]):
        ok(as_files.post("samples", content=npy(part), headers=NPY))
    for index in (as_json, as_files):
        index.train(**SMALL_MODEL)
    assert as_json.describe()["model"]["distortion"] == as_files.describe()["model"]["distortion"]


def with_header(fields):
    return b"\x93NUMPY\x01\x00" + len(fields).to_bytes(2, "little") + fields


def test_an_unusable_npy_file_is_refused(server):
    index, good = server.create(3), npy(VALUES)
    for body, cause in [
        (b"", "empty"),
        (good[:-1], "not a complete .npy"),
        (good + good, "one array in each file"),
        (npy(np.array([[1, None, 2]])), "Python objects"),
        (npy(VALUES[0]), "shape (3,)"),
        (npy(VALUES[None]), "shape (1, 4, 3)"),
        (npy(VALUES.astype(complex)), "complex128"),
        (npy(VALUES.astype("U2")), "U2"),
        (npy(VALUES.T), "has 4 values, but this index has dimension 3"),
        (with_header(b"{'descr':(),'fortran_order':False,'shape':(1,3)}"), "not a complete"),
        (with_header(b"{'descr':'f4','fortran_order':False,'shape':(%d,3)}" % 10**15), "not a"),
    ]:
        assert cause in refusal(index.post("samples", content=body, headers=NPY))
    assert "application/x-npy" in refusal(index.post("samples", content=good))
    assert index.describe()["samples"] == 0


def test_a_retry_with_the_same_idempotency_key_adds_nothing(server):
    index, other = server.create(2), server.create(2)

    def send(to, key, vector):
        return to.post("samples", {"vectors": [vector]}, headers={"Idempotency-Key": key})

    refusal(send(index, "first", [0, 0]))  # which must not use the key up
    assert ok(send(index, "first", [1, 0])) == {"samples": 1}
    assert ok(send(index, "second", [1, 0])) == {"samples": 2}
    assert ok(send(index, "first", [1, 0])) == {"samples": 1}
    assert "Idempotency-Key" in refusal(send(index, "first", [0, 1]), 409)
    assert ok(send(other, "first", [0, 1])) == {"samples": 1}
    assert (index.describe()["samples"], other.describe()["samples"]) == (2, 1)
