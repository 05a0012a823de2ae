"""Clients that write without pause, and keep their own record of what was acknowledged.

Each owns some ids in three namespaces of one index, and has one request out at a time. So it always
knows its rows, but for the one write whose answer it missed. That must turn out to be wholly there
or wholly absent. A row has text and a sparse vector too, and most have a second dense vector.
"""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import httpx
import numpy as np

from tests.support.server import b64, ok, wait_until

DIMENSION = 16
_IDS = 60  # of a writer, in each namespace
_FIELDS = {
    "text_fields": ["text"],
    "vectors": {"image": {"dimension": 8}, "terms": {"sparse": True}},
}
_WORDS = ["amber", "birch", "cedar", "dune", "elm"]
_RESIDENTS = 400  # rows that nobody touches, which are enough to train on


class Interrupted(Exception):
    """There was no answer, or one of the errors that the trouble at hand explains."""


class Client:
    def __init__(self, load, number):
        self.load, self.number = load, number
        self.random = random.Random(100 * load.seed + number)
        self.http = httpx.Client(timeout=120, trust_env=False)

    def send(self, method, path, status=200, **request):
        load = self.load
        try:
            response = self.http.request(method, self.random.choice(load.urls) + path, **request)
        except httpx.TransportError as error:
            assert "no answer" in load.excused, error
            raise Interrupted(isinstance(error, httpx.ConnectError)) from None
        load.count("requests")
        if response.is_error and (code := response.json()["error"]["code"]) in load.excused:
            load.count(code)
            raise Interrupted(False)
        return ok(response, status)

    def post(self, route, status=200, **body):
        return self.send("POST", f"{self.load.index.path}/{route}", status, json=body)

    def persist(self, action):
        def attempt():
            with suppress(Interrupted):
                return [action()]

        return wait_until(attempt, what="the server to answer again", pause=0.2)[0]

    def await_job(self, job):
        """Whether it succeeded. Only a job that lost every one of its attempts may not."""
        path = f"/v1/jobs/{job['id']}?wait=10"
        while job["finished_at"] is None:
            job = self.persist(lambda: self.send("GET", path))
        self.load.count(f"{job['kind']} jobs {job['state']}")
        if job["state"] != "succeeded":
            assert self.load.excused and "gave up after" in job["error"], job
        return job["state"] == "succeeded"

    def run(self):
        with self.http:
            while not self.load.stopping.wait(self.random.expovariate(1 / self.pause())):
                self.step()
            self.finish()

    def pause(self):
        return self.load.pause

    def finish(self):
        pass


class Writer(Client):
    """`rows` is its ledger: each row's metadata, by its namespace and id."""

    def __init__(self, load, number):
        super().__init__(load, number)
        self.rows, self.serials, self.troubles_seen = {}, count(), 0
        self.namespaces = ["", "shared", f"own-{number}"]

    def step(self):
        if self.troubles_seen != self.load.troubles or self.random.random() < 0.1:
            self.finish()  # before later writes can cover up a loss
        ids = [
            f"{self.number}-{n}"
            for n in self.random.sample(range(_IDS), self.random.randint(1, 20))
        ]
        kinds = {
            self.upsert: 8,
            self.replace_group: 3,
            self.update: 3,
            self.delete: 3,
            self.delete_group: 1,
            self.drop_namespace: 0.5,
            self.import_file: self.load.import_weight,
        }
        (write,) = self.random.choices(list(kinds), kinds.values())
        after, send = write(self.random.choice(self.namespaces), ids)
        try:
            was_made = send()
        except Interrupted as interruption:
            self.settle_doubt(after, was_sent=not interruption.args[0])
        else:
            self.load.count("writes acknowledged", was_made)
            self.rows = after if was_made else self.rows

    def settle_doubt(self, after, was_sent):
        # Any write waits for the index's lock, so after this one no commit is still under way.
        self.persist(lambda: self.post("vectors/delete", ids=["nobody"]))
        found = self.persist(self.read)
        assert found in (self.rows, after), "a write is neither whole nor absent"
        if was_sent and after != self.rows:
            self.load.count(f"writes in doubt, found {'whole' if found == after else 'absent'}")
        self.rows = found

    def new_rows(self, namespace, ids):
        return {
            (namespace, key): {
                "owner": self.number,
                "serial": (serial := next(self.serials)),
                "group": serial % 7,
                "text": self.new_text(),
            }
            for key in ids
        }

    def new_text(self):
        return " ".join(self.random.choices(_WORDS, k=2))

    def vectors(self, metadata):
        """As a request and an answer have them. They follow from the row's serial number."""
        serial = metadata["serial"]
        vector = self.load.vectors[(1000 * self.number + serial) % len(self.load.vectors)].tolist()
        named = {"terms": {"indices": [serial % 5], "values": [serial + 1]}}
        return {"vector": vector, "vectors": named | ({"image": vector[8:]} if serial % 3 else {})}

    def without(self, keys):
        return {key: row for key, row in self.rows.items() if key not in keys}

    def some_group(self, namespace):
        """A filter, and the ledger without its rows."""
        group = self.random.randrange(7)
        keys = {k for k, row in self.rows.items() if (k[0], row["group"]) == (namespace, group)}
        return {"owner": self.number, "group": group}, self.without(keys)

    def expecting(self, route, reply, namespace, **body):
        def send():
            assert self.post(route, namespace=namespace, **body) == reply
            return True

        return send

    def items(self, rows):
        return [{"id": id, "metadata": row, **self.vectors(row)} for (_, id), row in rows.items()]

    def upsert(self, namespace, ids):
        new, reply = self.new_rows(namespace, ids), {"upserted": len(ids)}
        return self.rows | new, self.expecting("vectors", reply, namespace, items=self.items(new))

    def replace_group(self, namespace, ids):
        new, (condition, kept) = self.new_rows(namespace, ids), self.some_group(namespace)
        reply = {"upserted": len(ids), "deleted": len(self.rows) - len(kept)}
        body = {"items": self.items(new), "delete": {"filter": condition}}
        return kept | new, self.expecting("vectors", reply, namespace, **body)

    def update(self, namespace, ids):
        patch = {"note": next(self.serials), "text": self.new_text()}
        new = {key: self.rows[key] | patch for id in ids if (key := (namespace, id)) in self.rows}
        items, reply = [{"id": id, "metadata": patch} for id in ids], {"updated": len(new)}
        return self.rows | new, self.expecting("vectors/update", reply, namespace, items=items)

    def delete(self, namespace, ids):
        return self.deleting(namespace, self.without({(namespace, id) for id in ids}), ids=ids)

    def delete_group(self, namespace, _ids):
        condition, kept = self.some_group(namespace)
        return self.deleting(namespace, kept, filter=condition)

    def deleting(self, namespace, kept, **how):
        reply = {"deleted": len(self.rows) - len(kept)}
        return kept, self.expecting("vectors/delete", reply, namespace, **how)

    def drop_namespace(self, _namespace, _ids):
        own = self.namespaces[-1]
        path = f"{self.load.index.path}/namespaces?name={own}"
        kept = self.without({key for key in self.rows if key[0] == own})
        return kept, lambda: self.send("DELETE", path, 204) is None

    def import_file(self, namespace, ids):
        new = self.new_rows(namespace, ids)
        lines = [{"id": id, **self.vectors(row), **row} for (_, id), row in new.items()]
        request = {
            "content": "\n".join(map(json.dumps, lines)),
            "headers": {"Idempotency-Key": f"{self.number}-{next(self.serials)}"},
        }
        path = f"{self.load.index.path}/imports?format=jsonl&namespace={namespace}"
        return self.rows | new, lambda: self.await_job(
            self.persist(lambda: self.send("POST", path, 202, **request))
        )

    def read(self):
        """All its rows, once sure that their vectors are right, and that searches agree."""
        found = {}
        for namespace in self.namespaces:
            mine = {"namespace": namespace, "filter": {"owner": self.number}}
            items = self.post("vectors/list", **mine, limit=1000, include_vector=True)["items"]
            rows = {(namespace, item["id"]): item["metadata"] for item in items}
            assert items == self.items(rows)
            found |= rows
        self.check_searches(self.random.choice(self.namespaces), found)
        return found

    def check_searches(self, namespace, found):
        rows = {id: row for (place, id), row in found.items() if place == namespace}
        word, term = self.random.choice(_WORDS), self.random.randrange(5)
        dense, sparse = self.load.vectors[0], {"indices": [term], "values": [1]}
        for query, is_found in [
            ({"vector": b64(dense)}, lambda row: True),
            ({"vector": b64(dense[8:]), "using": "image"}, lambda row: row["serial"] % 3),
            ({"vector": sparse, "using": "terms"}, lambda row: row["serial"] % 5 == term),
            ({"text": word}, lambda row: word in row["text"].split()),
        ]:
            mine = {"namespace": namespace, "filter": {"owner": self.number}}
            hits = self.post("search", **query, **mine, k=_IDS)["hits"]
            expected = {id: row for id, row in rows.items() if is_found(row)}
            assert len(hits) == len(expected), query
            assert {hit["id"]: hit["metadata"] for hit in hits} == expected, query

    def finish(self):
        self.troubles_seen = self.load.troubles
        assert self.persist(self.read) == self.rows, "the store differs from the ledger"
        self.load.count("comparisons")

    def compare_again(self):
        """After the load has ended."""
        with httpx.Client(timeout=120, trust_env=False) as self.http:
            self.finish()


class Manager(Client):
    """Keeps trainings and compactions running among the writes."""

    def pause(self):
        return self.load.job_pause

    def step(self):
        trainings = [("train", {"bits": 4, "using": using}) for using in (None, "image")]
        route, options = self.random.choice([*trainings, *[("compact", {})] * 2])
        with suppress(Interrupted):
            self.await_job(self.post(route, 202, **options))


class Load:
    """`excused` has the error codes that are no failure, and perhaps "no answer"."""

    def __init__(
        self, servers, vectors, excused=(), pause=0.02, job_pause=0.3, import_weight=0.1, seed=0
    ):
        self.urls, self.vectors = [server.url for server in servers], vectors[:, :DIMENSION]
        self.excused, self.import_weight = set(excused), import_weight
        self.pause, self.job_pause, self.seed = pause, job_pause, seed
        self.tally, self._counting, self.troubles = Counter(), threading.Lock(), 0
        self.stopping = threading.Event()
        self.index = servers[0].create(DIMENSION, **_FIELDS)
        residents = [
            {"id": n, "vector": b64(vector), "vectors": {"image": b64(vector[8:])}}
            for n, vector in enumerate(self.vectors[:_RESIDENTS])
        ]
        self.index.call("vectors", items=residents)
        self.writers = [Writer(self, number) for number in range(3)]
        self.clients = [*self.writers, Manager(self, 3)]

    def count(self, what, amount=1):
        with self._counting:
            self.tally[what] += amount

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(len(self.clients)) as pool:
            self._threads = [pool.submit(client.run) for client in self.clients]
            try:
                yield self
            finally:
                self.stopping.set()
            for thread in self._threads:
                thread.result()
        self._check_totals()

    def raise_failures(self):
        for thread in self._threads:
            if thread.done():
                thread.result()

    def wait_for(self, what, more=1):
        wanted = self.tally[what] + more
        wait_until(lambda: self.raise_failures() or self.tally[what] >= wanted, what=what)

    def keep_up_for(self, seconds):
        time.sleep(seconds)
        self.raise_failures()

    def _check_totals(self):
        counts = Counter(namespace for writer in self.writers for namespace, _ in writer.rows)
        counts[""] += _RESIDENTS
        listed = ok(self.index.server.http.get(f"{self.index.path}/namespaces"))["namespaces"]
        assert {namespace["name"]: namespace["count"] for namespace in listed} == counts
        items = self.index.call("vectors/fetch", ids=list(range(_RESIDENTS)))["items"]
        assert np.array_equal(np.float32([i["vector"] for i in items]), self.vectors[:_RESIDENTS])
