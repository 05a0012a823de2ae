"""Clients that write without pause, and keep their own record of what was acknowledged.

Each owns some ids of one index and has one request out at a time, so it always knows its rows, but
for the one write whose answer it missed. That must turn out to be wholly there or wholly absent.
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
_IDS = 120
_RESIDENTS = 400  # rows that nobody touches, which are enough to train on


class Interrupted(Exception):
    """There was no answer, or one of the errors that the trouble at hand explains."""


class Client:
    def __init__(self, load, number):
        self.load, self.number, self.random = load, number, random.Random(number)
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
    def __init__(self, load, number):
        super().__init__(load, number)
        self.rows, self.serials, self.troubles_seen = {}, count(), 0

    def step(self):
        if self.troubles_seen != self.load.troubles or self.random.random() < 0.1:
            self.finish()  # before later writes can cover up a loss
        ids = [
            f"{self.number}-{n}"
            for n in self.random.sample(range(_IDS), self.random.randint(1, 30))
        ]
        kinds = [self.upsert, self.update, self.delete, self.delete_group, self.import_file]
        (write,) = self.random.choices(kinds, [10, 3, 3, 1, self.load.import_weight])
        after, send = write(ids)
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

    def new_rows(self, ids):
        return {
            key: {
                "owner": self.number,
                "serial": (serial := next(self.serials)),
                "group": serial % 7,
            }
            for key in ids
        }

    def vector(self, metadata):
        return self.load.vectors[(1000 * self.number + metadata["serial"]) % len(self.load.vectors)]

    def expecting(self, route, reply, **body):
        def send():
            assert self.post(route, **body) == reply
            return True

        return send

    def upsert(self, ids):
        new = self.new_rows(ids)
        items = [{"id": k, "vector": b64(self.vector(m)), "metadata": m} for k, m in new.items()]
        return self.rows | new, self.expecting("vectors", {"upserted": len(ids)}, items=items)

    def update(self, ids):
        patch = {"note": next(self.serials)}
        new = {key: self.rows[key] | patch for key in ids if key in self.rows}
        items = [{"id": key, "metadata": patch} for key in ids]
        return self.rows | new, self.expecting("vectors/update", {"updated": len(new)}, items=items)

    def delete(self, ids, **how):
        after = {key: row for key, row in self.rows.items() if key not in ids}
        reply = {"deleted": len(self.rows) - len(after)}
        return after, self.expecting("vectors/delete", reply, **how or {"ids": ids})

    def delete_group(self, _ids):
        group = self.random.randrange(7)
        ids = [key for key, row in self.rows.items() if row["group"] == group]
        return self.delete(ids, filter={"owner": self.number, "group": group})

    def import_file(self, ids):
        new = self.new_rows(ids)
        lines = [
            {"id": key, "vector": self.vector(row).tolist(), **row} for key, row in new.items()
        ]
        request = {
            "content": "\n".join(map(json.dumps, lines)),
            "headers": {"Idempotency-Key": f"{self.number}-{next(self.serials)}"},
        }
        path = f"{self.load.index.path}/imports?format=jsonl"
        return self.rows | new, lambda: self.await_job(
            self.persist(lambda: self.send("POST", path, 202, **request))
        )

    def read(self):
        mine = {"owner": self.number}
        items = self.post("vectors/list", filter=mine, limit=1000, include_vector=True)["items"]
        found = {item["id"]: item["metadata"] for item in items}
        assert len(found) == len(items)
        for item in items:
            assert np.array_equal(np.float32(item["vector"]), self.vector(item["metadata"]))
        hits = self.post("search", vector=b64(self.load.vectors[0]), k=_IDS, filter=mine)["hits"]
        assert {hit["id"]: hit["metadata"] for hit in hits} == found
        return found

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
        route, options = self.random.choice([("train", {"bits": 4}), ("compact", {})])
        with suppress(Interrupted):
            self.await_job(self.post(route, 202, **options))


class Load:
    """`excused` has the error codes that are no failure, and perhaps "no answer"."""

    def __init__(self, servers, vectors, excused=(), pause=0.02, job_pause=0.3, import_weight=0.1):
        self.urls, self.vectors = [server.url for server in servers], vectors[:, :DIMENSION]
        self.excused, self.import_weight = set(excused), import_weight
        self.pause, self.job_pause = pause, job_pause
        self.tally, self._counting, self.troubles = Counter(), threading.Lock(), 0
        self.stopping = threading.Event()
        self.index = servers[0].create(DIMENSION)
        self.index.add(self.vectors[:_RESIDENTS])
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
        total = _RESIDENTS + sum(len(writer.rows) for writer in self.writers)
        assert self.index.call("vectors/count") == {"count": total}
        items = self.index.call("vectors/fetch", ids=list(range(_RESIDENTS)))["items"]
        assert np.array_equal(np.float32([i["vector"] for i in items]), self.vectors[:_RESIDENTS])
