"""Rows that Nearkin 0.1.0 stored get the meaning of dotted names and of times, at once."""

import subprocess
from contextlib import closing
from random import Random

import pytest

from nearkin.storage.texts import Texts
from tests.api.helpers import ids_of
from tests.data.make_dots_and_times import ARCHIVE
from tests.filters.cases import EVERYTHING, Filters
from tests.filters.plain import matches
from tests.filters.segments import as_first_released, from_files, in_memory, matching_rows
from tests.support.server import Index
from tests.support.stepped import SteppedEngine

AFTERNOON = {"at": {"$gte": "2024-05-01T12:00:00Z"}}


def assert_filters_agree(index):
    rows = index.call("vectors/list", limit=1000)["items"]
    assert len(rows) == 317
    random, filters = Random(0), Filters([row["metadata"] for row in rows], EVERYTHING)
    for condition in (filters.draw(random) for _ in range(200)):
        listed = index.call("vectors/list", filter=condition, limit=1000, include_metadata=False)
        expected = [row for row in rows if matches(row["metadata"], condition, row["id"])]
        assert ids_of(listed["items"]) == ids_of(expected), condition


def test_a_data_folder_of_the_first_release(start_server, tmp_path):
    subprocess.run(["tar", "-xf", ARCHIVE, "--no-same-owner", "-C", tmp_path], check=True)
    server = start_server(background_worker=False)
    imported, public = Index(server, "imported"), {"acl.secret": {"$ne": True}}
    assert ids_of(imported.search([1, 0], filter=AFTERNOON)) == ["chicago"]
    assert ids_of(imported.search([1, 0], filter=public)) == ["chicago"]
    assert imported.call("vectors/delete", filter=public) == {"deleted": 1}
    assert ids_of(imported.search([1, 0])) == ["tokyo"]
    assert_filters_agree(Index(server, "drawn"))

    with closing(SteppedEngine(server.data_dir, None)) as local:
        assert any(segment.data.missing_terms for segment in local.snapshot("drawn").segments)
        local.run("compact", name="drawn")
        assert not any(segment.data.missing_terms for segment in local.snapshot("drawn").segments)
    assert_filters_agree(Index(server, "drawn"))


@pytest.fixture
def rows_read(monkeypatch):
    """The positions of the rows whose metadata has been read."""
    read, get = [], Texts.get
    monkeypatch.setattr(Texts, "get", lambda texts, at: read.extend(at) or get(texts, at))
    return read


def test_later_filters_are_answered_from_postings_alone(tmp_path, rows_read):
    documents = [{"at": f"2024-05-01T{hour:02}:00:00-10:00", "a.b": hour} for hour in range(4)]
    for segment in (
        in_memory(documents),
        from_files(documents, tmp_path),
        as_first_released(documents),
    ):
        assert matching_rows(segment, AFTERNOON | {"a.b": 3}) == [3]
        rows_read.clear()
        assert matching_rows(segment, {"at": {"$lt": f"2024-05-01T11:00:00.{'0' * 40}1Z"}}) == [
            0,
            1,
        ]
        assert matching_rows(segment, {"a.b": {"$gt": 1}}) == [2, 3]
        assert rows_read == []


def test_other_filters_do_not_wait_for_the_missing_terms(rows_read):
    segment = as_first_released([{"n": n, "a.b": n, "at": "2024-05-01T12:00:00Z"} for n in (0, 1)])
    rows_read.clear()
    assert matching_rows(segment, {"n": 1, "at": {"$gt": "2024"}}) == [1]
    assert rows_read == []
