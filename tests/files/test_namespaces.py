"""Files that say which namespace each row is in."""

import json

import pytest

from nearkin.errors import Invalid
from nearkin.formats import rows
from nearkin.indexes.namespaces import list_namespaces
from tests.files.test_import_job import SQLITE_ONLY, run
from tests.store.conftest import no_grace, open_local, read_in_process, vectors  # noqa: F401

# ruff: noqa: F811

KEY = "nearkin.namespace"


def lines(*rows):
    return "".join(json.dumps({"vector": [1] * 8} | row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("file", "content", "column", "cause"),
    [
        ("a.jsonl", lines({"id": 1, KEY: "a"}, {"id": 2}), None, "line 2, column .* has no value"),
        ("a.jsonl", lines(*[{"id": 1}] * 150, {"id": 2, KEY: "a"}), None, "line 151 has a"),
        ("a.jsonl", lines({"id": 1, KEY: ["a"]}), None, "namespace must be text or an integer"),
        ("a.jsonl", lines({"id": 1, KEY: "a"}), "", f"ignore={KEY}"),
        ("a.jsonl", lines({"id": 1}), "tenant", "namespace_column"),
        ("a.jsonl", lines({"id": 1}), "id", "has the ids"),
        ("a.csv", 'id,t,vector\n1,a,"[1,2]"\n2,,"[1,2]"\n', "t", "row 3, column 't' has no value"),
    ],
)
def test_a_row_whose_namespace_is_in_doubt_is_refused(read, file, content, column, cause):
    with pytest.raises(Invalid, match=cause):
        read(file, content, namespace_column=column)


@SQLITE_ONLY
def test_an_id_repeats_only_within_its_namespace(open_local, monkeypatch):
    monkeypatch.setattr(rows, "_BATCH_VALUES", 8 * 16)
    local = open_local(max_segment_bytes=2**13)
    local.create()
    local.upsert([0], [[0] * 8], namespace="b")
    content = lines(*({"id": row % 50, KEY: ["b", "", 7][row % 3]} for row in range(300)))
    result = run(local, content.encode(), "jsonl").result
    assert (result["rows"], result["repeated"], result["replaced"]) == (150, 150, 1)
    assert len(local.snapshot().segments) > 2
    assert list_namespaces(local.snapshot(), b"", None, 9) == [(b"", 50), (b"7", 50), (b"b", 50)]

    for row, cause in [({KEY: "a"}, "needs ids too"), ({"id": 1, KEY: "a" * 513}, "513 bytes")]:
        assert cause in run(local, lines(row).encode(), "jsonl").error
