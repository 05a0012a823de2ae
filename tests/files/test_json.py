import gzip
import json

import pandas as pd
import pytest

from nearkin.formats import records
from tests.support.server import b64

RECORDS = [
    {"id": "007", "vector": [0.5, -1], "when": "2024-01-02", "n": 1, "none": None},
    {"id": 2**64 + 1, "vector": [3, 4], "n": "one", "metadata": {"deep": {"a": [1, None]}}},
]
ROWS = [
    ("007", [0.5, -1], {"when": "2024-01-02", "n": 1, "none": None}),
    (str(2**64 + 1), [3, 4], {"n": "one", "deep": {"a": [1, None]}}),
]
LINES = "\n".join(map(json.dumps, RECORDS)) + "\n"


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace('"vector"', '"Embedding"').replace('"id"', '"_id"'),
        LINES.replace("[3, 4]", json.dumps(b64([3, 4]))).replace("[0.5, -1]", '"[0.5,-1]"'),
        LINES.replace('"none": null', '"none": NaN'),
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2) + "\n",
    ],
)
def test_lines_and_arrays_give_the_same_rows(read, name, text):
    assert read(name, text) == ROWS
    assert read(f"{name}.gz", gzip.compress(text.encode())) == ROWS


def test_an_array_is_read_through_a_window(read, monkeypatch):
    monkeypatch.setattr(records, "LONGEST_ROW", 200)
    assert (
        read("a.json", json.dumps(RECORDS * 50, indent=1).replace("}", "}" + " " * 7)) == ROWS * 50
    )
    too_long = json.dumps([*RECORDS, {"id": "c", "vector": [1, 2], "text": "x" * 900}])
    assert "row 2 of the array runs past" in read.refusal("a.json", too_long)


def test_rows_may_be_bare_vectors_or_numeric_fields(read):
    for text in ("[[1,2],[3,4]]", "[1,2]\n[3,4]", '{"x":1,"y":2}\n{"y":4,"x":3}'):
        assert read.vectors("a.json", text) == [[1, 2], [3, 4]]


def test_what_pandas_writes(read):
    frame = pd.DataFrame({"id": [1, 2], "embedding": [[0.5, 1], [2, 3]], "text": ["a/b", "é"]})
    expected = [("1", [0.5, 1], {"text": "a/b"}), ("2", [2, 3], {"text": "é"})]
    for lines in (True, False):
        assert read("a.json", frame.to_json(orient="records", lines=lines)) == expected
    for orient in ("columns", "index", "split", "table"):
        for indent in (0, 2):
            text = frame.to_json(orient=orient, indent=indent)
            assert "orient='records'" in read.refusal("a.json", text), orient


def test_a_table_in_one_object_is_explained(read):
    columns = {"ids": ["a", "b"], "embeddings": [[1, 2], [3, 4]]}
    for table in (columns, {"vectors": RECORDS}):
        for dimension in (None, 2):
            assert "a whole table" in read.refusal("a.json", json.dumps(table), dimension=dimension)


def test_another_column_can_hold_the_metadata(read):
    line = '{"vector": [1, 2], "payload": {"a": 1}, "metadata": {"b": 2}}'
    assert read("a.jsonl", line)[0][2] == {"payload": {"a": 1}, "b": 2}
    assert read("a.jsonl", metadata_column="payload")[0][2] == {"a": 1, "metadata": {"b": 2}}
    assert read("a.jsonl", metadata_column="", ignore=("payload",))[0][2] == {"metadata": {"b": 2}}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"id": "b", "vector": [1, 2', " is not valid JSON"),
        ('{"id": "b", "vector": [1, NaN]}', ", column 'vector'[1] is nan"),
        ('{"id": "b", "vector": [1, true]}', ", column 'vector' has True at position 1"),
        ('{"id": "b", "vector": [1, null]}', ", column 'vector' has null at position 1"),
        ('{"id": "b", "vector": []}', ", column 'vector' has 0 values, but 2"),
        ('{"id": "b"}', ", column 'vector' is empty"),
        ('{"vector": [1, 2]}', ", column 'id' is empty"),
        ('{"id": true, "vector": [1, 2]}', ", column 'id' is True"),
        ('{"id": 1.5, "vector": [1, 2]}', ", column 'id' is 1.5"),
        ('{"id": "\\ud800", "vector": [1, 2]}', ", column 'id' is '\\ud800'"),
        ('{"id": "b", "vector": [1, 2], "t": "\\ud800"}', ", column 't' has half of a surrogate"),
        ('{"id": "b", "vector": [1, 2], "t": Infinity}', ", column 't' has inf"),
        (
            '{"id": "b", "vector": [1, 2], "t": 1, "metadata": {"t": 2}}',
            ", column 'metadata' gives",
        ),
        pytest.param("[" * 100_000, " is nested too deeply", id="deep"),
        ("7", " is 7"),
    ],
)
def test_an_error_names_the_row(read, bad, cause):
    rows = ['{"id": "a", "vector": [1, 2]}'] * 150 + [bad]
    assert f"line 152{cause}" in read.refusal("a.jsonl", "\n" + "\n".join(rows))
    assert f"row 150 of the array{cause}" in read.refusal(
        "a.json", f"[{','.join(rows)}]"[:-1] + " ]"
    )


def test_an_id_that_first_appears_late_is_not_taken_for_metadata(read):
    text = '{"vector": [1, 2]}\n' * 150 + '{"id": "a", "vector": [1, 2]}'
    assert "line 151 has an id" in read.refusal("a.jsonl", text)


def test_a_field_that_first_appears_late_can_be_ignored(read):
    text = '{"vector": [1, 2]}\n' * 150 + '{"late": Infinity, "vector": [1, 2]}'
    assert read("a.jsonl", text, ignore=("late",))[-1][2] == {}
    assert "no row has such a field" in read.refusal("a.jsonl", ignore=("late", "lat"))


def test_an_array_that_is_cut_short_or_runs_on_is_refused(read):
    whole = json.dumps(RECORDS)
    assert "too early" in read.refusal("a.json", whole[:-1])
    assert "more text after" in read.refusal("a.json", whole + whole)
    assert "no rows" in read.refusal("a.json", "[]")


def test_metadata_that_first_appears_late_is_unpacked(read):
    text = '{"vector": [1, 2]}\n' * 150 + '{"Metadata": {"a": 1}, "vector": [1, 2]}'
    assert read("a.jsonl", text)[-1][2] == {"a": 1}


@pytest.mark.parametrize(
    ("row", "key"),
    [
        ('{"id": "b", "vector": [1, 2], "id": "c"}', "id"),
        ('{"id": "b", "vector": [1, 2], "v\\u0065ctor": [3, 4]}', "vector"),
        ('{"id": "b", "vector": [1, 2], "acl": [{"open": false, "open": true}]}', "open"),
        ('{"id": "b", "vector": [1, 2], "n": NaN, "n": 1}', "n"),
    ],
)
def test_a_repeated_key_is_refused(read, row, key):
    first = '{"id": "a:", "vector": [1, 2], "at": {"id": "12:30"}}'
    assert read("a.jsonl", first) == [("a:", [1, 2], {"at": {"id": "12:30"}})]
    assert f"line 2: {key!r} stands twice" in read.refusal("a.jsonl", f"{first}\n{row}")
    refusal = read.refusal("a.json", f"[{first}, {row}]")
    assert f"row 1 of the array: {key!r} stands twice" in refusal


def test_json_in_a_cell_loses_no_repeated_key(read):
    twice, once = '{"k": 1, "k": 2}\t[1,2]\n', '{"k": 1}\t[1,2]\n'
    assert "has a key twice" in read.refusal("a.tsv", "metadata\tvector\n" + twice)
    assert "row 3, column 'm'" in read.refusal("a.tsv", "m\tvector\n" + once + twice)
    assert read("a.tsv", text_column=("m",))[1][2] == {"m": '{"k": 1, "k": 2}'}
