import io
import json
import uuid
from datetime import UTC, datetime, timedelta

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import ok

# Quick to train, for tests that need codes but not good ones.
SMALL_MODEL = {"quantizer": "pq", "subquantizers": 8, "bits": 4, "lists": 8, "seed": 0}
ADMIN_KEY, READING_KEY, PAGE = "an-admin-secret", "a-reading-secret", "https://app.example"
NPY = {"Content-Type": "application/x-npy"}


def refusal(response, status=422):
    """The error's message, once its status and shape have been checked."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/json"
    body = response.json()
    assert body.keys() == {"error"}
    assert body["error"].keys() == {"code", "message"}
    return body["error"]["message"]


def ids_of(rows):
    return [row["id"] for row in rows]


def new_name():
    return f"name-{uuid.uuid4().hex[:12]}"


def new_key(server, access, **bounds):
    return ok(server.http.post("/v1/keys", json={"access": access, **bounds}), 201)


def expiring_key(server, use):
    """A key that is about to expire, and when it will. `use` has made a request with it."""
    for seconds in (1, 8, 64):  # longer only if the clock shows that the key ended too soon
        end = datetime.now(UTC) + timedelta(seconds=seconds)
        asked = {"access": "read", "expires_at": end.astimezone().isoformat()}
        made = server.http.post("/v1/keys", json=asked)
        used = use(made.json()) if made.is_success else None
        if datetime.now(UTC) < end:
            break
    key = ok(made, 201)
    ok(used)
    return key, end


def bearing(key):
    return {"Authorization": f"Bearer {key['key']}"}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def scrape(server):
    """Each sample of /metrics, by its name followed by its labels' values."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        (sample.name.removeprefix("nearkin_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def log_lines(server, **wanted):
    lines = map(json.loads, server.log.read_text().split("\n")[:-1])
    return [line for line in lines if wanted.items() <= line.items()]
