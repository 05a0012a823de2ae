import json
import re

import httpx
import numpy as np
from playwright.sync_api import expect

from tests.console.conftest import KEY, READ_ONLY_KEY, change_job
from tests.support.server import ok


def test_only_the_files_are_open(locked_server):
    with httpx.Client(base_url=locked_server.url, trust_env=False) as stranger:
        for path in ("/", "/console/main.js"):
            response = stranger.get(path)
            assert response.status_code == 200
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert "unsafe" not in response.headers["content-security-policy"]
        for path in ("/openapi.json", "/console/routes.py", "/console/%2e%2e/routes.py"):
            assert stranger.get(path).status_code == 401
    assert locked_server.http.get("/console/%2e%2e/routes.py").status_code == 404


def test_it_asks_for_the_key_until_it_has_one(locked, tmp_path):
    index = locked.server.create(2)
    page = locked.open(f"indexes/{index.name}")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.press("Escape")
    locked.enter_key("a guess")
    expect(locked.alert).to_contain_text("did not accept")
    locked.enter_key(f" {READ_ONLY_KEY} ")
    expect(page.get_by_role("heading", name=index.name)).to_be_visible()
    page.reload()

    locked.expected_statuses.add(403)
    np.save(tmp_path / "large.npy", np.ones((4_000_000, 2), np.float32))
    locked.upload(tmp_path / "large.npy")
    expect(locked.alert).to_contain_text("read")
    locked.submit("Close")

    assert READ_ONLY_KEY not in page.content() + json.dumps(page.context.storage_state())
    locked.press("Forget key", ".bar")
    expect(page.get_by_label("API key")).to_be_visible()
    expect(locked.alert).to_have_count(0)


def test_a_job_is_followed_and_cancelled_from_the_keyboard(locked, embeddings):
    index = locked.server.create(8)
    index.add(embeddings.rows[:300, :8])
    job = ok(index.post("train", {}), 202)
    page = locked.open("jobs")
    locked.enter_key(KEY)
    row = page.get_by_role("row").filter(has_text=index.name).filter(has_text="train")
    expect(row).to_contain_text("queued")
    row.get_by_role("link").focus()
    page.keyboard.press("Tab")

    # A row appears above it, and its progress moves, without taking the focus away.
    ok(index.post("compact"), 202)
    change_job(locked.server, job, "progress = 0.425")
    expect(row).to_contain_text("42%")
    expect(page.get_by_role("row", name=f"{index.name} compact")).to_be_visible()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(row).to_contain_text("cancelled")
    assert ok(locked.server.http.get(f"/v1/jobs/{job['id']}"))["state"] == "cancelled"


def test_a_cancelled_automatic_training_says_when_it_returns(locked):
    index = locked.server.create(2)
    index.add(np.random.default_rng(0).normal(size=(5000, 2)))
    page = locked.open(f"indexes/{index.name}")
    locked.enter_key(KEY)

    def start_cancelling():
        change_job(locked.server, ok(index.post("train", {}), 202), "automatic = true")
        page.reload()
        locked.press("Cancel")
        expect(page.get_by_role("dialog")).to_contain_text("will start it again")

    expect(locked.tile("Rows")).to_be_visible()
    start_cancelling()
    locked.submit("Cancel the job")
    expect(page.get_by_role("status")).to_contain_text(re.compile("cancelled.* it starts at"))
    start_cancelling()
    page.get_by_label("Also turn off automatic training").check()
    locked.submit("Cancel the job")
    expect(page.get_by_text("Searches are exact until you train it")).to_be_visible()
    assert index.describe()["last_error"] is None


def test_routine_jobs_leave_a_failed_import_in_sight(locked):
    index, named = locked.server.create(2), {"format": "csv", "filename": "a.csv"}
    job = ok(index.post("imports", content=b"1,2", params=named), 202)
    change_job(locked.server, job, "state = 'failed', error = 'unclear; set header=true'")
    for _ in range(6):
        routine = ok(index.post("compact"), 202)
        change_job(locked.server, routine, "automatic = true, state = 'succeeded'")
    page = locked.open(f"indexes/{index.name}")
    locked.enter_key(KEY)
    current = page.get_by_role("table", name="Current jobs")
    expect(current).to_contain_text("a.csv: unclear; set “Header” to true")


def test_a_page_says_when_the_server_is_away_and_then_recovers(locked):
    index = locked.server.create(2)
    page = locked.open()
    locked.enter_key(KEY)
    expect(page.get_by_role("link", name=index.name)).to_be_visible()
    page.context.set_offline(True)
    expect(locked.alert).to_contain_text("cannot be reached")
    expect(page.get_by_role("link", name=index.name)).to_be_visible()
    page.context.set_offline(False)
    expect(locked.alert).to_have_count(0)
    locked.expected_faults.append("DISCONNECTED")


def test_a_key_is_created_shown_once_and_revoked(locked):
    first, second = locked.server.create(2), locked.server.create(2)
    page = locked.open("keys")
    locked.enter_key(KEY)
    locked.press("New key")
    indexes = f"{first.name}\n{second.name}"
    locked.fill(access="write", indexes=indexes, namespace="007", label="<b>Acme")
    locked.submit("Create")
    key = page.get_by_role("dialog", name="Copy the key now").locator("pre").inner_text()
    locked.submit("Done")
    row = page.get_by_role("row").filter(has_text="<b>Acme")
    expect(row).to_contain_text(f"write{first.name}, {second.name}007")
    expect(page.locator("dialog")).to_have_count(0)
    assert key not in page.content()

    tenant = {"Authorization": f"Bearer {key}"}
    ok(second.post("vectors/count", {"namespace": "007"}, headers=tenant))
    row.get_by_role("button", name="Revoke").click()
    locked.submit("Revoke")
    expect(row).to_have_count(0)
    assert second.post("vectors/count", headers=tenant).status_code == 401
