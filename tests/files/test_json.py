import csv
import gzip
import json

import pandas as pd
import pytest

from nearkin.formats import json_items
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
    monkeypatch.setattr(json_items, "LONGEST_ROW", 200)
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
    for indent in (0, 2):
        for orient in ("columns", "index", "split"):
            assert read("a.json", frame.to_json(orient=orient, indent=indent)) == expected, orient
        assert read("a.json", frame.to_json(orient="table", index=False, indent=indent)) == expected
    labelled = frame.drop(columns="id").set_axis(["1a", "2a"])
    for orient in ("columns", "index", "split"):
        assert [row[0] for row in read("a.json", labelled.to_json(orient=orient))] == ["1a", "2a"]


@pytest.mark.parametrize(
    "table", [{"data": [["a", [1, 2]], ["b"]]}, {"data": [["a", [1, 2]]], "index": [0, 1]}]
)
def test_a_split_table_whose_parts_do_not_fit_is_refused(read, table):
    content = json.dumps({"columns": ["id", "vector"], **table})
    assert "a.json: 'data' must have a row for each label" in read.refusal("a.json", content)


def test_a_split_table_loses_no_column_to_another_of_its_name(read):
    frame = pd.DataFrame([[[1, 2], "a", "b"]], columns=["vector", "text", "text"])
    assert "two columns named 'text'" in read.refusal("a.json", frame.to_json(orient="split"))


A, B = [0.5, 1], [2, 3]
POINTS = [{"id": 1, "payload": {"n": 1}, "vector": A}, {"id": 2, "payload": None, "vector": B}]
FETCHED = [{"id": "1", "values": A, "metadata": {"n": 1}}, {"id": "2", "values": B}]
WITH_FIELD, BARE = [("1", A, {"n": 1}), ("2", B, {})], [("1", A, {}), ("2", B, {})]
GOT = {"ids": ["1", "2"], "embeddings": [A, B], "metadatas": [{"n": 1}, None], "uris": None}


@pytest.mark.parametrize(
    ("document", "rows"),
    [
        ({"result": {"points": POINTS, "next_page_offset": None}, "time": 0.1}, WITH_FIELD),
        ({"result": POINTS[:1], "status": "ok"}, WITH_FIELD[:1]),
        ({"batch": {"ids": [1, 2], "vectors": [A, B], "payloads": [{"n": 1}, {}]}}, WITH_FIELD),
        ({"vectors": FETCHED, "namespace": ""}, WITH_FIELD),
        ({"vectors": {row["id"]: row for row in FETCHED}, "usage": {"units": 1}}, WITH_FIELD),
        ({"vectors": {"2": FETCHED[1]}, "namespace": "a"}, [("2", B, {"namespace": "a"})]),
        (GOT | {"included": ["metadatas", "embeddings"]}, WITH_FIELD),
        ({"ids": ["1"], "embeddings": [A]}, BARE[:1]),
        ({"1": A, "2": B}, BARE),
        ({"ids": ["1"], "embeddings": [["0.5", "1"]]}, BARE[:1]),
        ({"model": "m", "embeddings": {"1": A, "2": B}}, BARE),
        ({"1": {"emb": A, "n": 1}, "2": {"emb": B}}, WITH_FIELD),
        (
            {"1": {"emb": A, "custom_id": "a"}, "2": {"emb": B, "custom_id": "b"}},
            [("1", A, {"custom_id": "a"}), ("2", B, {"custom_id": "b"})],
        ),
        (
            dict.fromkeys(["id", "vector", *"abcdefg"], A),
            [(k, A, {}) for k in ["id", "vector", *"abcdefg"]],
        ),
        (
            {"data": [{"embedding": b64(A)}, {"embedding": b64(B)}], "usage": {"tokens": 4}},
            [(None, A, {}), (None, B, {})],
        ),
        (
            {"id": "request", "texts": ["a", "b"], "embeddings": [A, B]},
            [(None, A, {"texts": "a"}), (None, B, {"texts": "b"})],
        ),
        # Each of these is one row.
        ({"id": 1, "vector": A, "boxes": [B, B]}, [("1", A, {"boxes": [B, B]})]),
        ({"embedding": A, "box": B}, [(None, A, {"box": B})]),
        ({"text": "a", "embedding": [A]}, [(None, A, {"text": "a"})]),
        ({"model": "m", "data": [{"embedding": A}]}, [(None, A, {"model": "m"})]),
    ],
)
def test_the_table_inside_one_object(read, document, rows):
    for indent in (None, 2):
        for dimension in (None, 2):
            assert read("a.json", json.dumps(document, indent=indent), dimension) == rows


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (GOT | {"ids": ["1"]}, "'ids' has 1 entries, but 'embeddings' has 2"),
        (GOT | {"embeddings": None}, "a whole table"),
        ({"a": A, "b": B, "c": [1]}, "the key 'c', column 'vector' has 1 values"),
        ({"a": [None, 1], "b": B}, "the key 'a', column 'vector' has null"),
        ({"a": [], "b": B, "c": B}, "the key 'a', column 'vector' has 0 values"),
        ({"{a}": [*FETCHED, {"id": "3"}]}, "row 2 of '{a}', column 'values' is empty"),
        ({"train": FETCHED, "test": FETCHED}, "vector_column=train"),
        ({"id": "a", "chunks": FETCHED}, "none of the columns 'chunks' holds vectors"),
    ],
)
def test_an_object_with_no_clear_table_is_refused(read, document, cause):
    assert cause in read.refusal("a.json", json.dumps(document))


def test_a_path_chooses_among_an_objects_tables(read):
    text = json.dumps({"train": FETCHED, "test": FETCHED[1:]}, indent=1)
    for path in ("test", "test.values"):
        assert read("a.json", text, vector_column=path) == BARE[1:]
    assert "at line 3" in read.refusal("a.json", '{\n "a": [1, 2],\n "b": [3, 4')


def test_the_payload_of_a_point_with_named_vectors_is_unpacked(read):
    lines = "\n".join(json.dumps(row | {"vector": {"text": row["vector"]}}) for row in POINTS)
    assert read("a.jsonl", lines) == WITH_FIELD
    assert read("a.jsonl", metadata_column="")[0][2] == {"payload": {"n": 1}}


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_any_option_may_name_a_field_by_its_path(read, kind):
    def row(n, vector):
        inner = {"key": n, "tenant": "t", "doc": {"n": n, "junk": "x", "emb": vector}, "left": n}
        return {"out": inner, "note": "a"}

    rows = [row(1, A), row(2, B)]
    content = {
        "jsonl": "\n".join(map(json.dumps, rows)),
        "csv": pd.DataFrame(rows)
        .assign(out=[json.dumps(r["out"]) for r in rows])
        .to_csv(index=False),
        "parquet": pd.DataFrame(rows).to_parquet(),
    }[kind]
    paths = {"id_column": "out.key", "namespace_column": "out.tenant"}
    assert read(
        f"a.{kind}", content, metadata_column="out.doc", ignore=("out.doc.junk",), **paths
    ) == [
        ("1", A, {"out": {"left": 1}, "note": "a", "n": 1}),
        ("2", B, {"out": {"left": 2}, "note": "a", "n": 2}),
    ]
    assert "id_column is 'out.none'" in read.refusal(f"a.{kind}", id_column="out.none")


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_ignoring_a_column_by_its_exact_name_leaves_those_like_it(read, kind):
    row = {"emb": A, "EMB": "a", "text": "b", "Text": "c", "n[s]": "d", "ns": "e"}
    frame = pd.DataFrame([row])
    content = {"jsonl": json.dumps(row), "csv": frame.to_csv(), "parquet": frame.to_parquet()}[kind]
    rows = read(f"a.{kind}", content, ignore=("EMB", "Text", "n[s]"))
    assert rows == [(None, A, {"text": "b", "ns": "e"})]


def test_ignoring_a_column_named_like_the_payload_leaves_that_as_the_metadata(read):
    content = json.dumps({"points": [{"id": 1, "vector": A, "payload": {"n": 1}, "Payload": 2}]})
    assert read("a.json", content, ignore=("Payload",)) == [("1", A, {"n": 1})]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_path_enters_a_list_that_is_text_of_several_lines(read, kind, ending):
    row = {"id": 1, "data": json.dumps([{"emb": A}], indent=1).replace("\n", ending)}
    frame = pd.DataFrame([row])
    table = frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    content = {"jsonl": json.dumps(row), "csv": table, "parquet": frame.to_parquet()}[kind]
    options = {"header": True, "delimiter": ","} if kind == "csv" else {}
    rows = read(f"a.{kind}", content, vector_column="data.emb", **options)
    assert rows == [("1", A, {})]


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
