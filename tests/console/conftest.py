import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.browser import BROWSERS, PATIENCE, Console, launch
from tests.support.server import Server

KEY, READ_ONLY_KEY = "a-key-that-writes", "a-key-that-reads"
TRAINED_ROWS = 3000
BIG = 2**63 - 1  # which no double holds


def change_job(server, job, assignments):
    """Stands in for the worker of a server that has none."""
    with closing(sqlite3.connect(server.data_dir / "catalogue.sqlite")) as db, db:
        db.execute(f"update jobs set {assignments} where id = ?", [job["id"]])


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


# Playwright runs an event loop, which must be gone before other tests start theirs.
@pytest.fixture(scope="module", params=BROWSERS)
def browser(request, downloads):
    if shutil.which(request.param) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{request.param} is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield launch(playwright, request.param, downloads)


@pytest.fixture(scope="session")
def open_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("console") / "data") as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="session")
def locked_server(tmp_path_factory):
    """It has keys, and no worker: a job stays as the test leaves it."""
    settings = {"api_key": KEY, "read_only_api_key": READ_ONLY_KEY, "background_worker": False}
    with Server(tmp_path_factory.mktemp("locked") / "data", **settings) as running:
        yield running


@pytest.fixture(scope="session")
def trained(open_server, embeddings):
    index = open_server.create(64, "definitions")
    metadata = [{"topic": int(topic)} for topic in embeddings.topics[:TRAINED_ROWS]]
    index.add(embeddings.rows[:TRAINED_ROWS, :64], metadata=metadata)
    index.train(subquantizers=8, bits=6)
    index.settle()
    return index


@pytest.fixture
def visit(browser):
    """Opens tabs, and fails the test if one logged an error or asked another origin."""
    tabs = []

    def open_tab(server, **options):
        tabs.append(Console(browser.new_page(**options), server))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
    assert [fault for tab in tabs for fault in tab.unexpected_faults()] == []


@pytest.fixture
def console(visit, open_server):
    return visit(open_server)


@pytest.fixture
def locked(visit, locked_server):
    tab = visit(locked_server)
    tab.expected_statuses.add(401)
    return tab
