"""The same tables in every format: what is certain is taken, and a refusal's advice is right."""

import json
import re

import pandas as pd
import pyarrow as pa
import pytest

from nearkin.formats import FileOptions, describe
from tests.files.helpers import parquet

VECTOR = [0.5, -1.0, 2.0]
LATE = 9000  # rows: more than the first batch of any format


@pytest.fixture(params=["csv", "jsonl", "json", "parquet"])
def save(request, read):
    """Writes rows in one of the formats, and returns the file's name."""
    kind = request.param

    def save(rows):
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [row.get(name) for row in rows] for name in names}
        content = {
            "csv": lambda: pd.DataFrame(columns, dtype=object).to_csv(index=False),
            "jsonl": lambda: "\n".join(map(json.dumps, rows)),
            "json": lambda: json.dumps(rows),
            "parquet": lambda: parquet(columns),
        }[kind]()
        return read.save(f"a.{kind}", content).name

    return save


def advised(message):
    return re.findall(r"vector_column=([^\s,;]+)", message)


@pytest.mark.parametrize(
    ("holder", "path", "left"),
    [
        ({"result": {"embedding": VECTOR}}, "result.embedding", {}),
        ({"a": {"b": {"c": VECTOR, "n": 1}}}, "a.b.c", {"a": {"b": {"n": 1}}}),
        ({"data": [{"embedding": VECTOR, "n": 0}]}, "data.embedding", {"data": [{"n": 0}]}),
        ({"embedding": {"values": VECTOR}}, "embedding.values", {}),
        ({"embeddings": [{"values": VECTOR}]}, "embeddings.values", {}),
        ({"features": {"type": 1, "values": VECTOR}}, "features.values", {"features": {"type": 1}}),
        ({"metadata": {"vector": VECTOR, "n": 1}}, "metadata.vector", {"n": 1}),
        ({"metadata": json.dumps({"vector": VECTOR, "n": 1})}, "metadata.vector", {"n": 1}),
        ({"r": {"vec": VECTOR}, "tags": [7, 8]}, "r.vec", {"tags": [7, 8]}),
        ({"features": "0.5 -1.0 2.0"}, "features", {}),
        ({"features": "0.5|-1.0|2.0"}, "features", {}),
    ],
)
def test_a_list_at_any_depth_outranks_loose_numbers(read, save, holder, path, left):
    name = save([{"id": key, "price": 1.5, "rating": 4.5} | holder for key in "ab"])
    expected = [(key, VECTOR, {"price": 1.5, "rating": 4.5} | left) for key in "ab"]
    assert read(name) == read(name, dimension=3) == read(name, vector_column=path) == expected
    assert describe(read.save(name), FileOptions(name[2:])).vector_column == path
    assert "has 3 values, but this index has dimension 2" in read.refusal(name, dimension=2)
    assert read.vectors(name, vector_column="price..rating")[0] == [1.5, 4.5]


def test_a_column_named_as_the_vector_outranks_what_metadata_holds(read, save):
    name = save([{"vector": VECTOR, "metadata": {"embedding": [1, 2, 3]}}] * 2)
    assert read(name)[0] == (None, VECTOR, {"embedding": [1, 2, 3]})


def test_two_nested_lists_are_told_apart_by_path(read, save):
    name = save([{"vector": {"text": VECTOR, "image": [1.0, 2.0]}}] * 2)
    assert advised(read.refusal(name)) == ["vector.text", "vector.image"]
    assert read(name, vector_column="vector.image")[0][1:] == ([1, 2], {"vector": {"text": VECTOR}})
    assert read.vectors(name, dimension=3)[0] == VECTOR


def test_an_object_with_one_list_can_be_named_for_it(read, save):
    name = save([{"features": {"values": VECTOR}, "tags": [1, 2]}] * 2)
    assert read.vectors(name, vector_column="features") == [VECTOR] * 2


@pytest.mark.parametrize("dense_rows", [0, 150])
def test_the_values_of_a_sparse_vector_are_not_a_vector(read, save, dense_rows):
    dense = {"features": {"type": 1, "size": None, "indices": None, "values": VECTOR}}
    sparse = {"features": {"type": 0, "size": 9, "indices": [0, 4, 8], "values": VECTOR}}
    assert "sparse" in read.refusal(save([dense] * dense_rows + [sparse] * 2))


def test_several_vectors_in_a_row_are_refused(read, save):
    name = save([{"a": 1.5, "b": 2.5, "chunks": [{"embedding": [1, 2]}] * 2}] * 2)
    for dimension in (None, 2):
        assert "a list of 2 objects" in read.refusal(name, dimension=dimension)


def test_a_batch_of_responses_keeps_the_ids_that_were_sent(read, save):
    response = {"body": {"data": [{"embedding": VECTOR}]}}
    name = save([{"id": f"req{n}", "custom_id": f"doc{n}", "response": response} for n in (0, 1)])
    assert read(name)[1] == ("doc1", VECTOR, {"id": "req1"})


@pytest.mark.parametrize(
    ("names", "meant"),
    [
        ("price x y z", "x y z"),
        ("x y price z", "x y z"),
        ("pos_x pos_y mass", "pos_x pos_y"),
        ("height weight age", "height weight age"),
        ("sales_2023 sales_2024", "sales_2023 sales_2024"),
        ("x y score1 score2", "x y"),
    ],
)
def test_unrelated_columns_are_the_vector_only_if_something_says_so(read, save, names, meant):
    row = {name: at + 0.5 for at, name in enumerate(names.split())}
    name = save([{"id": key} | row for key in "ab"])
    option = advised(read.refusal(name))[-1]
    assert read.vectors(name, vector_column=option)[0] == [row[key] for key in meant.split()]
    assert read.vectors(name, dimension=len(row))[0] == list(row.values())


@pytest.mark.parametrize("names", ["x y z", "X Y Z", "p.x p.y p.z", "V1 V2 V3", "0 1 2"])
def test_related_columns_need_no_option(read, save, names):
    name = save([{"id": key} | dict(zip(names.split(), VECTOR, strict=True)) for key in "ab"])
    assert read.vectors(name) == [VECTOR] * 2


def test_advice_is_right_for_columns_that_were_sorted_as_text(read, save):
    row = {f"{side}{n}": n + 0.5 for side in "ab" for n in range(12)}
    name = save([dict(sorted(row.items()))] * 2)
    for option in advised(read.refusal(name)):
        assert read.vectors(name, vector_column=option)[0] == [n + 0.5 for n in range(12)]


@pytest.mark.parametrize(
    ("early", "late", "dimension"),
    [
        ({"x": 1.5, "y": 2.5}, {"z": 3.5}, None),
        ({"price": 1.5, "rating": 2.5}, {"features": [1, 2]}, 2),
        ({"price": 1.5, "rating": 2.5}, {"result": {"embedding": [1, 2]}}, 2),
        ({"box": [1, 2], "result": {"ok": False}}, {"result": {"embedding": [3, 4]}}, None),
        ({"box": [1, 2]}, {"title_embedding": [3, 4]}, None),
        ({"box": [1, 2]}, {"embedding": [3, 4]}, None),
        ({"d0": 1.5, "d1": 2.5}, {"d2": 3.5}, None),
    ],
)
def test_a_vector_that_starts_late_does_not_become_metadata(read, save, early, late, dimension):
    message = read.refusal(save([early] * LATE + [early | late] * 3), dimension=dimension)
    assert re.search("which the first rows lack|'(embedding|d2)' is empty", message)


def test_numbers_that_start_late_are_metadata_beside_a_certain_vector(read, save):
    for early, options in [
        ({"features": [1, 2]}, {}),
        ({"d0": 1, "d1": 2}, {}),
        ({"x": 1, "y": 2}, {"vector_column": "x..y"}),
    ]:
        name = save([early] * 150 + [early | {"price": 9.5}])
        assert read(name, **options)[-1] == (None, [1, 2], {"price": 9.5})


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("labels", "role"),
    [
        (range(LATE), "dropped"),
        (range(1, LATE), "dropped"),
        ([*range(LATE), LATE + 7], "field"),
        ([*range(LATE), 0, 1], "field"),
        (range(0, 700, 7), "field"),
        (range(200, 300), "field"),
        ([*(f"w{n}" for n in range(LATE)), "null", "1.5", "1.50", "2008"], "id"),
        ([*(f"w{n}" for n in range(LATE)), "w3"], "field"),
    ],
)
def test_the_whole_of_an_unnamed_index_decides_its_role(read, kind, labels, role):
    frame = pd.DataFrame({"vector": [[1, 2]] * len(labels), "text": "w" * 250}, labels)
    path = read.save(f"a.{kind}")
    if kind == "jsonl":
        frame.reset_index(names="Unnamed: 0").to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{kind}")(path)
    rows, nothing = read(path.name), [None] * len(labels)
    assert [row[0] for row in rows] == (list(labels) if role == "id" else nothing)
    assert [row[2].get("index") for row in rows] == (list(labels) if role == "field" else nothing)


def test_an_empty_column_of_vectors_does_not_give_way_to_another_list(read):
    content = parquet({"box": [[1, 2]], "embedding": pa.array([None], pa.list_(pa.float32()))})
    assert "column 'embedding' is empty" in read.refusal("a.parquet", content)


def test_axes_out_of_order_are_asked_about(read, save):
    name = save([{"z": 3.5, "y": 2.5, "x": 1.5}] * 2)
    for dimension in (None, 3):
        assert advised(read.refusal(name, dimension=dimension)) == ["z..x"]
    assert read.vectors(name, vector_column="z..x")[0] == [3.5, 2.5, 1.5]


@pytest.mark.parametrize(
    "other",
    [
        {"embedding_shape": [1, 3]},
        {"metadata": {"embedding_shape": [1, 3]}},
        {"metadata": {"embedding_model": "abcdefghijklmnop"}},
    ],
)
def test_what_is_about_a_vector_is_never_taken_for_it(read, save, other):
    name = save([{"features": VECTOR} | other] * 2)
    assert read.vectors(name, dimension=3) == [VECTOR] * 2
    if "embedding_shape" in str(other):
        assert "features" in advised(read.refusal(name))


def test_a_nested_name_does_not_outrank_a_column_that_is_as_long(read, save):
    name = save([{"features": VECTOR, "metadata": {"title_embedding": [1, 2, 3]}}] * 2)
    assert advised(read.refusal(name)) == ["metadata.title_embedding", "features"]


def test_nested_lists_of_many_lengths_and_phone_numbers_are_metadata(read, save):
    name = save([{"features": VECTOR, "about": {"pages": [1] * n}} for n in (2, 3, 4)])
    assert read.vectors(name) == [VECTOR] * 3
    assert read.vectors(save([{"x": 1.5, "y": 2.5, "phone": "555 1234"}] * 2))[0] == [1.5, 2.5]


def test_a_column_of_mostly_empty_lists_still_outranks_loose_numbers(read, save):
    rows = [{"a": 1.5, "b": 2.5, "features": [1.5, 2.5] if n > 6 else []} for n in range(9)]
    assert "'features' has 0 values" in read.refusal(save(rows), dimension=2)


def test_sparse_vectors_in_two_columns_are_refused(read, save):
    assert "sparse" in read.refusal(save([{"indices": [3, 9], "values": [0.5, 1.5]}] * 2))
