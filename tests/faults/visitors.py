"""The rest of a mixed load: searches of every sort, and indexes that come and go."""

from tests.faults.ledger import DIMENSION, Client
from tests.support.server import b64


class Reader(Client):
    def pause(self):
        return self.load.pause / 5

    def step(self):
        row, k = self.random.randrange(400), self.random.randint(1, 50)
        query = b64(self.load.vectors[row])
        # Never the same filter twice, so that a cache with no limit would show.
        condition = {"serial": {"$ne": self.random.randrange(10**9)}}
        options = self.random.choice([{}, {"exact": True}, {"filter": condition}, {"rerank": 0}])
        if self.random.random() < 0.9:
            hits = self.post("search", vector=query, k=k, **options)["hits"]
        else:
            hits = self.post("search/batch", vectors=[query] * 8, k=k, **options)["results"][7][
                "hits"
            ]
        assert len({hit["id"] for hit in hits}) == k
        assert "exact" not in options or hits[0]["distance"] < 1e-5
        self.load.count("searches")


class Tenant(Client):
    def pause(self):
        return self.load.job_pause

    def step(self):
        name, vectors = f"tenant-{self.random.randrange(10**9)}", self.load.vectors[:300]
        self.send("POST", "/v1/indexes", 201, json={"name": name, "dimension": DIMENSION})
        self.send("PUT", "/v1/aliases/tenant", json={"index": name})

        def post(route, status=200, **body):
            return self.send("POST", f"/v1/indexes/tenant/{route}", status, json=body)

        post("samples", vectors=list(map(b64, vectors)))
        post("vectors", items=[{"id": n, "vector": b64(v)} for n, v in enumerate(vectors)])
        self.await_job(post("train", 202, bits=4))
        assert post("search", vector=b64(vectors[7]), k=1)["hits"][0]["id"] == "7"
        self.send("DELETE", "/v1/aliases/tenant", 204)
        self.send("DELETE", f"/v1/indexes/{name}", 204)
        self.load.count("indexes created and deleted")
