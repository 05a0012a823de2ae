"""The API page, and its forms that send real requests."""

import json

from playwright.sync_api import expect

from tests.console.conftest import KEY, READ_ONLY_KEY
from tests.jobs.watching import jobs_of
from tests.support.server import ok, wait_until


def opened(page, method, path):
    """A route's part of the page."""
    route = page.locator(f".route:has(.{method})", has=page.get_by_text(path, exact=True))
    route.locator("summary").click()
    return route


def test_the_reference_describes_every_route_and_can_call_one(locked):
    index, schema = locked.server.create(2), ok(locked.server.http.get("/openapi.json"))
    index.add([[1, 0], [0, 1]], ["east", "north"])
    page = locked.page
    page.goto(f"{locked.server.url}/docs")
    locked.enter_key(READ_ONLY_KEY)
    routes = [f"{m.upper()}{path}" for path, methods in schema["paths"].items() for m in methods]
    expect(page.locator(".route")).to_have_count(len(routes))
    names = page.locator(".route > summary > :is(.method, code)").all_text_contents()
    assert sorted(map("".join, zip(names[::2], names[1::2], strict=True))) == sorted(routes)
    assert "undefined" not in page.locator("main").text_content()

    path = page.get_by_text("/v1/indexes/{name}/search", exact=True)
    path.click()
    route = page.locator(".route", has=path)
    shapes = schema["components"]["schemas"]
    fields = {field for name in ("Search", "Hit") for field in shapes[name]["properties"]}
    assert fields <= set(route.locator("code.name").all_text_contents())
    locked.fill(name=index.name)
    route.get_by_label("Body").fill('{"vector": [0, 2], "k": 1}')
    locked.press("Send POST")
    assert json.loads(route.locator("pre").inner_text())["hits"][0]["id"] == "north"


def test_a_request_is_sent_once_and_a_deletion_only_when_confirmed(locked, tmp_path):
    index, page = locked.server.create(2), locked.open("reference")
    locked.enter_key(KEY)
    (tmp_path / "a.csv").write_text("1,2\n")
    route = opened(page, "post", "/v1/indexes/{name}/imports")
    locked.fill(name=index.name, format="csv")
    route.get_by_label("Body").set_input_files(tmp_path / "a.csv")
    send = route.get_by_role("button", name="Send POST")
    send.click()
    expect(route.get_by_role("status")).to_contain_text("202")
    send.dispatch_event("click", {"detail": 2})  # a double click's second, however slow the machine
    expect(route.get_by_role("status")).to_contain_text("202")
    [job] = jobs_of(index)

    route = opened(page, "get", "/v1/jobs/{id}")
    route.get_by_label("Id").fill(job["id"])
    for wait in ("600", "0"):  # the second is not sent while the first is pending
        route.get_by_label("Wait").fill(wait)
        page.keyboard.press("Enter")
        expect(route.get_by_role("status")).to_contain_text("waiting")
    locked.press("Stop waiting")
    expect(locked.alert).to_be_visible()
    locked.press("Send GET")
    expect(route.get_by_role("status")).to_contain_text('"state": "queued"')

    route = opened(page, "delete", "/v1/indexes/{name}")
    route.get_by_label("Name").fill(index.name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(f"DELETE {index.path}")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)
    assert jobs_of(index) == [job]
    locked.press("Send DELETE")
    locked.submit("Delete")
    expect(route.get_by_role("status")).to_have_text("204")


def test_a_model_is_saved_byte_for_byte(console, trained, downloads):
    def copies():
        whole = (file for file in downloads.iterdir() if file.suffix in ("", ".npz"))
        return sum(file.read_bytes() == model for file in whole)

    model = console.server.http.get(f"{trained.path}/model").content
    earlier = copies()
    route = opened(console.open("reference"), "get", "/v1/indexes/{name}/model")
    console.fill(name=trained.name)
    console.press("Send GET")
    route.get_by_role("button", name="Save the file").click()
    wait_until(lambda: copies() == earlier + 1, 60, "the API page's file")

    console.open(f"indexes/{trained.name}")
    console.press("Save model")
    console.submit("Save")
    wait_until(lambda: copies() == earlier + 2, 60, "the overview's file")
