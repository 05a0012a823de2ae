import os
import signal
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import h5py
import pandas as pd
import pytest

from nearkin.errors import Invalid, Unavailable
from nearkin.formats import File, FileOptions, format_of, records
from nearkin.formats.isolation import open_upload


def batches(path, dimension=2, expansion=100):
    with open_upload(File.at(path), FileOptions(format_of(path)), dimension, expansion) as rows:
        yield from rows.batches


@pytest.fixture
def children(monkeypatch):
    children = []

    class Watched(subprocess.Popen):
        def __enter__(self):
            children.append(self)
            return self

    monkeypatch.setattr(subprocess, "Popen", Watched)
    return children


def test_the_reader_is_given_no_secrets(read, children, monkeypatch):
    for name in ("PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "NEARKIN_API_KEY", "ANY_OTHER_TOKEN"):
        monkeypatch.setenv(name, "made-up-secret")
    monkeypatch.setenv("PYTHONPATH", str(read.folder), prepend=os.pathsep)
    with closing(batches(read.save("a.jsonl", "[1, 2]\n" * 30_000))) as reading:
        next(reading)
        environment = Path(f"/proc/{children[0].pid}/environ").read_text()
    assert "made-up-secret" not in environment
    assert f"PYTHONPATH={read.folder}" in environment


@pytest.mark.parametrize(
    ("death", "error", "cause"),
    [
        (signal.SIGSEGV, Invalid, "crashed"),
        (signal.SIGILL, Invalid, "crashed"),
        (signal.SIGKILL, Unavailable, "ended early"),
    ],
)
def test_a_reader_that_dies_is_not_taken_for_the_end(read, children, death, error, cause):
    reading = batches(read.save("a.jsonl", "[1, 2]\n" * 30_000))
    next(reading)
    children[0].send_signal(death)
    with pytest.raises(error, match=cause):
        list(reading)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("b.jsonl", '{"v\\ud800": [1, 2]}'),
        ("all.tar", '{"vector": [1, 2], "nearkin.vectors": {"\\ud800": [1]}}'),
    ],
)
def test_an_unforeseen_error_is_a_refusal_and_not_an_outage(read, capfd, name, row):
    with tarfile.open(read.save("all.tar"), "w") as archive:
        archive.add(read.save("a.jsonl", "[1, 2]\n"), "a.jsonl")
        archive.add(read.save("b.jsonl", f"{row}\n" * 2), "b.jsonl")
    with pytest.raises(Invalid, match=r"^b.jsonl: .* unexpectedly \(UnicodeEncodeError: "):
        list(batches(read.save(name)))
    assert capfd.readouterr().err == ""  # a traceback may quote a cell, and would be logged


def test_a_bug_in_a_reader_of_text_is_not_called_damage(read, monkeypatch):
    monkeypatch.setattr(records, "assemble", lambda *_, **__: 1 / 0)
    assert read.refusal("a.jsonl", "[1, 2]\n").startswith(
        "a.jsonl: reading the file failed unexpectedly (ZeroDivisionError: division by zero)"
    )


def test_a_file_that_needs_too_much_memory_is_refused(read):
    with h5py.File(read.save("a.h5"), "w") as file:
        file.create_dataset("train", (1, 10**9), "f4")
    with pytest.raises(Invalid, match="2 GiB of memory"):
        list(batches(read.save("a.h5"), 10**9, expansion=10**9))


def test_rows_with_much_metadata_come_a_few_at_a_time(read):
    name = "n" * 2**18
    table = f"id,x,y,{name}\n" + "".join(f"{row},{row},1,t{row}\n" for row in range(100))
    parts = list(batches(read.save("a.csv", table)))
    assert len(parts) == 2
    for batch, row in [(parts[0], 0), (parts[1], len(parts[0].ids))]:
        assert (batch.ids[0], batch.vectors[0, 0]) == (str(row), row)
        assert (batch.metadata[0], batch.places.row(0)) == ({name: f"t{row}"}, f"row {row + 2}")


def test_periods_are_refused_whether_or_not_pandas_is_loaded(read):
    frame = pd.DataFrame({"vector": [[1.0, 2.0]], "month": [pd.Period("2024-01")]})
    frame.to_parquet(read.save("a.parquet"))
    assert "'month' has pandas' periods" in read.refusal("a.parquet")
    with pytest.raises(Invalid, match="'month' has pandas' periods"):
        list(batches(read.save("a.parquet")))
    assert read("a.parquet", ignore=("month",)) == [(None, [1, 2], {})]
