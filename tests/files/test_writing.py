import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nearkin.errors import Invalid
from nearkin.formats import FileOptions, Page, describe, read_queries, read_rows, write_rows

NAMES = st.text(max_size=4) | st.sampled_from(["id", "vector", "metadata"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=8)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(NAMES, v), max_leaves=5)
ROWS = st.tuples(
    st.text(min_size=1, max_size=8) | st.sampled_from(["007", " a ", "1e5", "[1,2]", "NaN"]),
    arrays(np.float32, 3, elements=st.floats(width=32, allow_nan=False, allow_infinity=False)),
    st.dictionaries(NAMES, VALUES, max_size=3),
)


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@settings(max_examples=25)
@given(pages=st.lists(st.lists(ROWS, min_size=1, max_size=4), min_size=1, max_size=3))
def test_what_is_written_reads_back_the_same(read, kind, pages):
    columns = [tuple(zip(*page, strict=True)) for page in pages]
    count = write_rows(
        read.save(f"a.{kind}"), kind, [Page(i, np.array(v), m) for i, v, m in columns], 3
    )
    rows = [(i, vector.tolist(), metadata) for page in pages for i, vector, metadata in page]
    assert count == len(rows)
    assert repr(read(f"a.{kind}")) == repr(rows)  # which tells 1 from 1.0 and True


def test_an_empty_export_keeps_the_dimension_and_metric(read):
    assert write_rows(read.save("a.parquet"), "parquet", [], 5, "dot") == 0
    layout = describe(read.save("a.parquet"), FileOptions("parquet"))
    assert (layout.dimension, layout.metric, read("a.parquet")) == (5, "dot", [])


@pytest.mark.parametrize("metric", ["l2", "dot"])
def test_any_line_of_an_export_gives_its_metric(read, metric):
    page = Page(["a", "b"], np.ones((2, 2)), [{"nearkin.metric": "mine"}] * 2)
    write_rows(read.save("a.jsonl"), "jsonl", [page], 2, metric)
    last = read.save("a.jsonl").read_text().splitlines()[-1]
    assert describe(read.save("b.jsonl", last), FileOptions("jsonl")).metric == metric
    assert read("b.jsonl") == [("b", [1, 1], {"nearkin.metric": "mine"})]

    joined = '{"id": "c", "vector": [1, 2]}\n' * 150 + last
    assert "line 151 was exported under another metric" in read.refusal("c.jsonl", joined)
    assert len(read("c.jsonl", ignore=("nearkin.metric",))) == 151


@pytest.mark.parametrize("zeroed", [0, 1])
def test_a_cosine_export_names_its_metric_only_beside_a_zero_vector(read, zeroed):
    vectors = np.ones((3, 2))
    vectors[zeroed] = 0
    write_rows(read.save("a.jsonl"), "jsonl", [Page("abc", vectors, [{"n": 1}] * 3)], 2, "cosine")
    lines = read.save("a.jsonl").read_text().splitlines()
    assert [at for at, line in enumerate(lines) if "nearkin.metric" in line] == [zeroed]
    assert [metadata for _, _, metadata in read("a.jsonl")] == [{"n": 1}] * 3


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@pytest.mark.parametrize("lacking", [[0], [149], range(120), range(150)])
def test_an_export_keeps_the_rows_that_have_no_vector(read, kind, lacking):
    vectors, path, options = np.ones((150, 2)), read.save(f"a.{kind}"), FileOptions(kind)
    vectors[lacking] = np.nan
    page = Page(list(map(str, range(150))), vectors, [None] * 150)
    write_rows(path, kind, [page], 2, "cosine")
    assert describe(path, options).dimension == 2
    [batch] = read_rows(path, options)
    assert np.flatnonzero(batch.lacks_vector()).tolist() == list(lacking)
    with pytest.raises(Invalid, match="has no vector, which a query needs"):
        list(read_queries(path, options, 2))


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
@pytest.mark.parametrize(("vector", "metric"), [([np.nan, np.nan], None), ([np.nan, 1], "dot")])
def test_other_missing_values_are_refused(read, kind, vector, metric):
    page = Page("ab", np.array([[1, 1], vector]), [None] * 2)
    write_rows(read.save(f"a.{kind}"), kind, [page], 2, metric)
    place = "line 2" if kind == "jsonl" else "row 1 of the .parquet file"
    assert f"{place}, column 'vector'" in read.refusal(f"a.{kind}")


def test_a_failed_export_leaves_the_earlier_file(read):
    def pages():
        yield Page(["a"], np.ones((1, 2)), [None])
        raise ConnectionError

    with pytest.raises(ConnectionError):
        write_rows(read.save("a.parquet", "earlier"), "parquet", pages(), 2)
    assert [path.read_text() for path in read.folder.iterdir()] == ["earlier"]


def test_the_package_loads_neither_the_server_nor_the_slow_readers():
    code = "import sys, nearkin.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlalchemy", "fastapi", "nearkin._native", "pyarrow", "h5py"} & set(loaded)


def test_an_export_over_a_private_file_is_private(tmp_path):
    (path := tmp_path / "a.jsonl").touch(0o600)
    write_rows(path, "jsonl", [Page(["a"], np.ones((1, 2)), [None])], 2)
    assert (path.stat().st_mode & 0o777, bool(path.read_text())) == (0o600, True)
