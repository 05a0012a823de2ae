import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.files.helpers import parquet

VECTORS = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(VECTORS, pa.list_(pa.float64())),
        pa.array(VECTORS, pa.large_list(pa.int8())),
        pa.array(VECTORS, pa.list_(pa.float32(), 3)),
        pa.FixedSizeListArray.from_arrays(np.ravel(VECTORS).astype(np.float16), 3),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS, np.float32)),
        pa.array([[vector] for vector in VECTORS]),
        pa.array(list(map(str, VECTORS))),
    ],
    ids=lambda column: str(column.type),
)
def test_every_kind_of_list(read, column):
    content = parquet({"ID": [7, 2**63 - 1], "emb": column}, row_group_size=1)
    assert read("a.parquet", content) == [("7", VECTORS[0], {}), (str(2**63 - 1), VECTORS[1], {})]


def test_what_pandas_writes(read):
    lists = pd.DataFrame({"embedding": list(np.array(VECTORS, np.float32)), "n": [1, None]})
    wide = pd.DataFrame(VECTORS, columns=["0", "1", "2"]).assign(n=[1, None])
    for frame in (lists, wide):
        for index, ids in [
            (pd.RangeIndex(2), [None, None]),
            (pd.RangeIndex(10, 14, 2, name="id"), ["10", "12"]),
            (pd.Index([7.0, 3.0], name="id"), ["7", "3"]),
            (pd.Index(["x", "y"]), ["x", "y"]),
        ]:
            frame.set_axis(index).to_parquet(read.save("a.parquet"))
            assert read("a.parquet") == list(zip(ids, VECTORS, [{"n": 1}, {}], strict=True))


def test_values_become_json(read):
    key = uuid.UUID(int=5)
    columns = {
        "id": pa.array([key.bytes], pa.uuid()),
        "vector": VECTORS[:1],
        "score": pa.array([0.1], pa.float32()),
        "price": [Decimal("9.50")],
        "day": [datetime.date(2024, 2, 1)],
        "at": pa.array([1_500_000_001], pa.timestamp("ns", "UTC")),
        "nan": [float("nan")],
        "kind": pa.array(["a"]).dictionary_encode(),
        "counts": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "metadata": [{"tags": ["x"], "absent": None}],
        "vector.norm": [2.5],
    }
    document = {
        "score": 0.1,
        "price": 9.5,
        "day": "2024-02-01",
        "at": "1970-01-01T00:00:01.500000+00:00",
        "kind": "a",
        "counts": {"a": 1},
        "tags": ["x"],
        "vector.norm": 2.5,
    }
    assert read("a.parquet", parquet(columns)) == [(str(key), VECTORS[0], document)]


def test_a_nested_float32_is_the_number_that_was_meant(read):
    document = {"score": 0.1, "parts": [{"weight": 0.3}, None], "day": 5}
    parts = pa.list_(pa.struct({"weight": pa.float32()}))
    kind = pa.struct({"score": pa.float32(), "parts": parts, "day": pa.int8()})
    content = parquet({"vector": VECTORS, "metadata": pa.array([document, None], kind)})
    assert [row[2] for row in read("a.parquet", content)] == [document, {}]


def test_a_column_of_images_must_be_left_out(read):
    content = parquet({"vector": VECTORS, "image": [{"bytes": b"\xff", "path": "a"}] * 2})
    assert "ignore=image" in read.refusal("a.parquet", content)
    assert [row[2] for row in read("a.parquet", ignore=("image",))] == [{}, {}]


@pytest.mark.parametrize("cell", [None, b"\0\0\x80?", {"model": "small"}])
def test_a_vector_that_is_no_list_does_not_give_way_to_other_numbers(read, cell):
    content = parquet({"embedding": [cell], "lat": [1.5], "lon": [2.5]})
    for dimension in (None, 2):
        assert "column 'embedding' is " in read.refusal("a.parquet", content, dimension=dimension)
    assert read.vectors("a.parquet", dimension=2, ignore=("embedding",)) == [[1.5, 2.5]]


def test_a_date_that_python_cannot_hold_names_its_column(read):
    content = parquet({"vector": VECTORS, "until": pa.array([0, 2**31 - 1], pa.date32())})
    assert "ignore=until" in read.refusal("a.parquet", content)
    assert read.vectors("a.parquet", ignore=("until",)) == VECTORS


def test_two_columns_of_lists_are_told_apart_by_name_or_dimension(read):
    tokens = [[1, 2], [3, 4]]
    assert read.vectors("a.parquet", parquet({"input_ids": tokens, "emb": VECTORS})) == VECTORS
    message = read.refusal("a.parquet", parquet({"a": tokens, "b": VECTORS}))
    assert "vector_column=a or vector_column=b" in message
    assert read.vectors("a.parquet", dimension=3) == VECTORS


@pytest.mark.parametrize(
    ("column", "good", "bad", "cause"),
    [
        ("vector", [1.0, 2], None, "is empty"),
        ("vector", [1.0, 2], [1], "has 1 values, but 2"),
        ("vector", [1.0, 2], [1, None], "has null at position 1"),
        ("id", 1, None, "is empty"),
        ("id", 1.0, 2.0**60, "is 1.15"),
        ("x1", 1, None, "is empty"),
    ],
)
def test_an_error_names_the_row_and_column(read, column, good, bad, cause):
    others = {"x2": [1.0] * 9001} if column == "x1" else {"vector": [[1.0, 2]] * 9001}
    content = parquet(others | {column: [good] * 9000 + [bad]})
    expected = f"row 9000 of the .parquet file, column {column!r} {cause}"
    assert expected in read.refusal("a.parquet", content)


def test_a_damaged_file_is_refused_without_naming_its_path(read):
    content = parquet({"vector": [[1.5, 2.5, 3.5]]}, compression="none", write_page_checksum=True)
    for damaged in (content[:-20], content.replace(np.float64(2.5).tobytes(), bytes(8))):
        message = read.refusal("a.parquet", damaged)
        assert "not a complete .parquet file" in message
        assert str(read.folder) not in message


@pytest.mark.parametrize("store_schema", [True, False])
def test_spark_times_outside_the_range_of_nanoseconds(read, store_schema):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 6, 1, 1, 2, 3, 4)]
    columns = {"vector": VECTORS, "at": times, "spans": [[{"to": time}] for time in times]}
    content = parquet(columns, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert [row[2] for row in read("a.parquet", content)] == [
        {"at": text, "spans": [{"to": text}]} for text in map(datetime.datetime.isoformat, times)
    ]


def test_a_time_past_the_year_9999_does_not_wrap_around(read):
    content = parquet({"vector": VECTORS, "at": pa.array([0, 2**64 // 1000], pa.timestamp("ms"))})
    assert "ignore=at" in read.refusal("a.parquet", content)


def test_a_float32_in_a_map_or_a_list_of_fixed_size(read):
    columns = {
        "vector": VECTORS[:1],
        "scores": pa.array([[("a", 0.1)]], pa.map_(pa.string(), pa.float32())),
        "pair": pa.array([[0.1, 0.3]], pa.list_(pa.float32(), 2)),
    }
    assert read("a.parquet", parquet(columns))[0][2] == {"scores": {"a": 0.1}, "pair": [0.1, 0.3]}


SPARK = {"org.apache.spark.sql.parquet.row.metadata": "{}"}


@pytest.mark.parametrize(("is_int96", "zone"), [(True, "+00:00"), (False, "")])
def test_sparks_int96_times_are_instants_and_its_local_times_are_not(read, is_int96, zone):
    time = datetime.datetime(9999, 12, 31, 23)
    columns = {"vector": VECTORS[:1], "at": [time], "spans": [[{"n": 1, "to": time}]]}
    table = pa.table(columns, metadata=SPARK)
    content = parquet(table, use_deprecated_int96_timestamps=is_int96)
    text = f"9999-12-31T23:00:00{zone}"
    assert read("a.parquet", content) == [
        (None, VECTORS[0], {"at": text, "spans": [{"n": 1, "to": text}]})
    ]


def test_a_time_from_before_its_zone_kept_whole_minutes_is_given_in_utc(read):
    times = [datetime.datetime(year, 5, 1, tzinfo=datetime.UTC) for year in (1850, 2024)]
    at = pa.array(times, pa.timestamp("us", "Asia/Tokyo"))
    assert [row[2]["at"] for row in read("a.parquet", parquet({"vector": VECTORS, "at": at}))] == [
        "1850-05-01T00:00:00+00:00",
        "2024-05-01T09:00:00+09:00",
    ]


def test_a_time_reads_the_same_at_any_depth(read):
    kind, time = pa.timestamp("ns", "UTC"), 1_714_564_800_123_456_789
    columns = {"at": pa.array([time], kind), "all": pa.array([[time]], pa.list_(kind))}
    [(_, _, fields)] = read("a.parquet", parquet({"vector": VECTORS[:1], **columns}))
    assert fields == {"at": "2024-05-01T12:00:00.123456+00:00", "all": [fields["at"]]}
