"""Metadata from a DataFrame, against an import of the same table."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nearkin.client import Invalid

IDS, VECTORS = ["a", "b", "c"], np.eye(3)
TIMES = pd.to_datetime(["2024-05-01 12:00:00.123456789", None, "1969-12-31"], format="ISO8601")


@pytest.fixture
def index(client, name):
    return client.create_index(name, 3)


@pytest.fixture
def frame():
    columns = {
        "text": ["é", None, ""],
        "float": [0.5, np.nan, 2],
        "float32": np.array([0.1, np.nan, 3e-20], "f4"),
        "integer": pd.array([2**60 + 1, pd.NA, 0], "Int64"),
        "flag": pd.array([True, pd.NA, False], "boolean"),
        "kind": pd.Categorical(["x", None, "y"]),
        "time": TIMES,
        "zoned": TIMES.tz_localize("Asia/Tokyo"),
        "lasted": pd.to_timedelta(["1.5s", None, "1D"]),
        "day": [datetime.date(2024, 2, 29), pd.NaT, None],
        "clock": [datetime.time(9, 30), None, pd.NA],
        "price": [Decimal("1.25"), None, Decimal("2.00")],
        "list": [np.array([0.1], "f4"), None, np.array([], "f4")],
        "object": [{"n": 1, "note": None}, np.nan, {"n": 2, "note": "x"}],
    }
    return pd.DataFrame(columns)


def stored(index):
    """As text, in which 1 is not 1.0."""
    return [json.dumps(row.metadata) for row in index.fetch(IDS)]


def test_a_frame_is_stored_as_its_import_is(index, frame, tmp_path):
    frame.assign(id=IDS, vector=VECTORS.tolist()).to_parquet(tmp_path / "rows.parquet")
    index.import_file(tmp_path / "rows.parquet")
    imported = stored(index)
    assert (len(json.loads(imported[0])), imported[1]) == (len(frame.columns), "{}")
    for table in (frame, frame.set_axis([7, 7, 1]), pa.table(frame)):
        index.delete(IDS)
        assert index.upsert(IDS, VECTORS, table) == 3
        assert stored(index) == imported


def test_a_missing_cell_of_an_update_leaves_the_field_as_it_was(index):
    index.upsert(IDS, VECTORS, pd.DataFrame({0: [1, "two", np.True_]}))
    assert index.update(IDS, pd.DataFrame({0: [None, 2.5, None]})) == 3
    assert stored(index) == ['{"0": 1}', '{"0": 2.5}', '{"0": true}']


def test_pandas_values_may_stand_in_a_mapping(index):
    time = pd.Timestamp("2024-05-01 12:00", tz="UTC")
    values = [time, pd.NaT, pd.NA, pd.Timedelta("90s"), np.timedelta64(1500, "ms")]
    index.upsert(["a"], VECTORS[:1], [{"values": values}])
    assert stored(index) == ['{"values": ["2024-05-01T12:00:00+00:00", null, null, 90.0, 1.5]}']


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"n": [1, 2]}), "3 ids, but metadata has 2 rows"),
        (pd.DataFrame({"n": [1, np.inf, 2]}), r"metadata\[1\] has .*inf.* column 'n'"),
        (pd.DataFrame({"n": [b"1"] * 3}), "column 'n'.*no bytes"),
        (pd.DataFrame({"n": [1j] * 3}), "column 'n'.*cannot be sent"),
        (pd.DataFrame(VECTORS, columns=["n", "m", "n"]), "two columns called 'n'"),
    ],
)
def test_a_bad_frame_is_refused_whole(index, frame, message):
    with pytest.raises(Invalid, match=message):
        index.upsert(IDS, VECTORS, frame)
    assert index.count() == 0


def test_the_names_of_a_frames_columns_are_not_taken_for_ids(index):
    with pytest.raises(Invalid, match=r"ids must be a list.*DataFrame"):
        index.delete(pd.DataFrame({"a": ["b"]}))
