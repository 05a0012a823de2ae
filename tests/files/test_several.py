"""Folders, patterns, lists and archives, each read as one table."""

import gzip
import io
import json
import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest

from nearkin.errors import Invalid
from nearkin.formats import as_archive, gather
from nearkin.formats.fields import MOST_FIELDS, add_fields
from tests.files.helpers import npy, npz, parquet

BY_PRODUCTS = [
    *("_SUCCESS", "README.md", ".part-0.parquet.crc", ".gitattributes", "dataset_infos.json"),
    *("_temporary/0/part-1.parquet", ".cache/part-1.parquet", "._part-0.parquet"),
]


def part(*numbers):
    return parquet({"id": list(numbers), "vector": [[n, 1.0] for n in numbers]})


def matrix(*numbers):
    return npy(np.array([[n, 1] for n in numbers], "f2").reshape(-1, 2))


def save_all(read, files):
    for name, content in files.items():
        read.save(name, content)


def ids(rows):
    return [int(row[0]) for row in rows]


def tar_of(read, *names, under="."):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name in names:
            archive.add(read.folder / under / name, name)
    return packed.getvalue()


def test_a_folder_is_read_in_natural_order_without_its_by_products(read):
    save_all(read, {f"set/part-{n}.parquet": part(n) for n in range(12)})
    save_all(read, {f"set/{name}": "not data" for name in BY_PRODUCTS})
    save_all(read, {"set/part-12.parquet": part(), "set/part-13.csv": "", "set/z.csv": "id,x,y\n"})
    as_a_shell_has_them = sorted(f"set/{p.name}" for p in read.save("set").iterdir() if p.is_file())
    for given in ("set", "set/part-*", "s*", as_a_shell_has_them, ["set", "set/part-3.parquet"]):
        assert ids(read(given)) == list(range(12)), given
    for archive in (tar_of(read, "set"), tar_of(read, ".", under="set")):
        assert ids(read("a.tar", archive)) == list(range(12))
    assert ids(read(["set/part-4.parquet", "set/part-2.parquet"])) == [4, 2]


@pytest.mark.parametrize("format", ["parquet", "npy", "npz", "hdf5", "csv.gz"])
def test_a_shard_of_no_bytes_is_not_taken_for_one_of_no_rows(read, format):
    sound = {"set/0.npy": matrix(0)} if format == "npy" else {"set/0.parquet": part(0)}
    save_all(read, sound | {f"set/1.{format}": b""})
    assert f"set/1.{format}: this is not a complete .{format}" in read.refusal("set")


@pytest.mark.parametrize("ending", ["parquet", "pq"])
def test_a_table_is_not_taken_for_a_notice_of_the_same_name(read, ending):
    save_all(read, {"set/driver.parquet": part(0), f"set/license.{ending}": part(1)})
    save_all(read, dict.fromkeys(("set/LICENSE", "set/LICENSE.pdf", "set/README.txt"), "not data"))
    assert ids(read("set")) == [0, 1]


def test_a_folder_called_stats_is_passed_over_only_in_what_clip_retrieval_writes(read):
    for n, topic in enumerate(["math", "stats"]):
        read.save(f"topics/{topic}/0.json", json.dumps([{"id": n, "vector": [n, 1]}]))
    save_all(read, {"stats/rows.npy": matrix(0), "stats/rows.json": '[{"id": 7}]'})
    clip = {"img_emb/0.npy": matrix(0), "metadata/0.csv": "id\n8\n", "stats/0.json": "not data"}
    save_all(read, {f"clip/{name}": content for name, content in clip.items()})
    for folder, expected in {"topics": [0, 1], "stats": [7], "clip": [8]}.items():
        assert ids(read(folder)) == ids(read(f"{folder}/*")) == expected
        assert ids(read("a.tar", tar_of(read, ".", under=folder))) == expected


@pytest.mark.parametrize("outside", ["/far/1.parquet", "../1.parquet"])
def test_an_archive_of_a_folder_may_have_files_from_outside_it(read, outside):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(read.folder, ".", recursive=False)
        for number, name in enumerate(["./0.parquet", outside]):
            entry = tarfile.TarInfo(name)
            entry.size = len(content := part(number))
            archive.addfile(entry, io.BytesIO(content))
    assert ids(read("a.tar", packed.getvalue())) == [0, 1]


def test_files_of_every_format_are_read_in_place_from_the_clients_archive(read):
    with h5py.File(read.save("f.h5"), "w") as file:
        file["ids"], file["train"] = [5], [[5, 1]]
    files = {
        "_a.parquet": part(0),
        "b[1].csv": "id;x;y\n1;1;1\n",
        "é" * 120 + ".tsv.gz": gzip.compress(b"id\tx\ty\n2\t2\t1\n"),
        "d.json": json.dumps({"ids": [3], "embeddings": [[3, 1]]}),
        "e.npz": npz(ids=[4], vectors=[[4, 1]]),
        "f.h5": None,
        "g.vec": "6 6 1\n",
    }
    with gather([read.save(*file) for file in files.items()]) as found:
        pieces = [p if isinstance(p, bytes) else p.path.read_bytes() for p in as_archive(found)]
    rows = read("all.tar", b"".join(pieces), encoding="utf-8")
    assert [row[:2] for row in rows] == [(str(n), [n, 1]) for n in range(7)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"1.parquet": part(1)[:-9]}, "set/1.parquet: this is not a complete .parquet"),
        ({"1.csv": "id,x,y\n1,2,3\n2,3,z\n"}, "set/1.csv: row 3, column 'y'"),
        ({"1.csv": "x,y\n1,2\n"}, "set/1.csv: it has no ids, but set/0.parquet has"),
        ({"1.csv": "id,x,y,z\n1,2,3,4\n"}, "set/1.csv: its vectors have 3 values"),
        ({"1.jsonl.zst": "?"}, "set/1.jsonl.zst: '.zst' is not a known format"),
        ({"1.tar": "?"}, "set/1.tar: an archive cannot"),
        ({"nearkin.namespace=a/1.parquet": part(1)}, "a/1.parquet: nearkin.namespace is in a fold"),
        ({"_delta_log/0.json": "{}"}, "Delta table"),
        ({"0.parquet": part(), "1.csv": ""}, "none of the 2 files holds any rows"),
    ],
)
def test_a_refusal_names_the_file(read, files, cause):
    save_all(read, {f"set/{n}": c for n, c in ({"0.parquet": part(0)} | files).items()})
    assert cause in read.refusal("set")


def test_a_name_cannot_spoil_a_refusal(read):
    assert read.refusal("a\x1b\n.csv", "").startswith("a\\x1b\\n.csv: the file is empty")
    assert read.refusal("n" * 250 + ".csv", "").startswith(f"…{'n' * 196}.csv: the file is empty")


def test_a_file_with_no_extension_goes_by_its_content(read):
    assert read("rows", '\ufeff{"id": "a", "vector": [1, 2]}\n') == [("a", [1, 2], {})]
    assert read.refusal("rows", "").startswith("rows: the file is empty")


def test_options_reach_the_files_that_take_them(read):
    save_all(read, {"set/part-0": "1,2\n", "set/part-1": "3,4\n", "other/_SUCCESS": ""})
    assert read.vectors("set", format="csv", header=False) == [[1, 2], [3, 4]]
    assert "set/part-0: nothing says what the file is" in read.refusal("set")
    assert "header applies only to" in read.refusal("set", format="parquet", header=False)
    assert "no file of rows in" in read.refusal("other")
    assert "no file matches" in read.refusal("set/*.csv")


def test_a_csv_column_has_one_type_in_all_the_files(read):
    save_all(read, {"a.csv": "zip,vector\n01234,[1]\n", "b.csv": "zip,vector\n12345,[1]\n"})
    assert [row[2] for row in read(["a.csv", "b.csv"])] == [{"zip": "01234"}, {"zip": "12345"}]
    assert "a.csv: column 'zip' is text here" in read.refusal(["b.csv", "a.csv"])
    assert read(["b.csv", "a.csv"], text_column=("zip",))[0][2] == {"zip": "12345"}


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        (["Dune"], ["1984", "2001", "Emma"], ["Dune", "1984", "2001", "Emma"]),
        (["FR"], ["NA"], ["FR", "NA"]),
        (["1.5"], ["NA", "NaN"], [1.5, None, None]),
        (["true"], ["NULL"], [True, None]),
    ],
)
def test_a_csv_column_is_read_as_the_files_before_it_were(read, first, second, values):
    for number, cells in enumerate([first, second]):
        read.save(f"set/{number}.csv", "c,vector\n" + "".join(f"{c},[1]\n" for c in cells))
    assert [row[2].get("c") for row in read("set")] == values


def test_a_partitions_folders_are_fields(read):
    columns = {"year": [2023, 2024, 2024], "zip": ["01234", "12345", "a/b"]}
    frame = pd.DataFrame({"id": [0, 1, 2], "vector": [[1.0, 2.0]] * 3} | columns)
    frame.to_parquet(read.save("set"), partition_cols=list(columns), index=False)
    assert [row[2] for row in read("set")] == frame[list(columns)].to_dict("records")
    assert read("set/year=2023", ignore=("zip",)) == [("0", [1, 2], {"year": 2023})]


def test_vectors_are_joined_to_the_tables_or_arrays_beside_them(read):
    shards = [range(3 * n, 3 * n + 3) for n in range(11)]
    expected = [(f"k{n}", [n, 1], {"n": n}) for n in range(33)]

    def table(numbers):
        return {"id": [f"k{n}" for n in numbers], "n": list(numbers)}

    for at, numbers in enumerate(shards):
        read.save(f"set/img_emb/img_emb_{at}.npy", matrix(*numbers))
        read.save(f"set/metadata/metadata_{at}.parquet", parquet(table(numbers)))
        for name, cells in table(numbers).items():
            read.save(f"arrays/{name}_{at}.npy", npy(cells))
    read.save("all.csv", pd.DataFrame(table(range(33))).to_csv())
    read.save("all.npy", matrix(*range(33)))
    assert read("set") == expected
    for given in (
        ["set/img_emb", "all.csv"],
        ["set/metadata", "all.npy"],
        ["set/img_emb", "arrays"],
    ):
        assert read(given) == expected, given
    assert read("set/img_emb") == [(None, vector, None) for _, vector, _ in expected]
    assert read("set", id_column="n")[5] == ("5", [5, 1], {"id": "k5"})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"m_1.csv": "id\nb\n"}, "2 vectors in set/v_1.npy, but 1 rows in set/m_1.csv"),
        ({"m_1.csv": "id\nb\nc\nd\n"}, "2 vectors in set/v_1.npy, but 3 rows"),
        ({"m_1.csv": ""}, "2 vectors in set/v_1.npy, but 0 rows"),
        ({}, "3 vectors in set/v_0.npy to set/v_1.npy, but 1 rows"),
        ({"m_2.csv": "id\nb\nc\n"}, "set/v_1.npy would go with set/m_2.csv"),
        ({"m_1.csv": "", "m_2.csv": ""}, "2 files of vectors, but 3 of ids or metadata"),
        ({"text/v_0.npy": matrix(0)}, "vectors in each of 'set', 'set/text'"),
        ({"m_1.parquet": part(1, 2)}, "set/m_1.parquet: column 'vector' holds vectors"),
        ({"ids.npy": npy([1, 2, 3])}, "'set/ids.npy' cannot be joined"),
    ],
)
def test_files_that_do_not_go_row_for_row_are_refused(read, files, cause):
    sound = {"v_0.npy": matrix(0), "v_1.npy": matrix(1, 2), "m_0.csv": "id\na\n"}
    save_all(read, {f"set/{name}": content for name, content in (sound | files).items()})
    assert cause in read.refusal("set")


@pytest.mark.parametrize(
    ("vectors", "tables"),
    [
        (["train.npy", "test.npy"], ["train.csv", "test.csv"]),
        (["emb.npy", "emb_b.npy"], ["m/ids.csv", "m/b_ids.csv"]),
        (["v/0/1.npy", "v/1/0.npy"], ["m/0/01.csv", "m/1/00.csv"]),
        (["v_0.npy", "v_1.npy"], ["m-00000-of-00002.csv", "m-00001-of-00002.csv"]),
    ],
)
def test_vectors_get_the_table_of_their_own_name_in_any_order(read, vectors, tables):
    for n in range(2):
        save_all(read, {vectors[n]: matrix(n), tables[n]: f"id\nk{n}\n"})
    for given in (vectors + tables, vectors + tables[::-1]):
        assert read(given) == [("k0", [0, 1], {}), ("k1", [1, 1], {})]


def test_files_are_paired_in_order_only_if_no_names_match(read):
    save_all(read, {"a.npy": matrix(0), "b.npy": matrix(1)})
    save_all(read, {f"{name}.csv": f"id\n{name}\n" for name in "ayz"})
    assert [row[0] for row in read(["a.npy", "b.npy", "z.csv", "y.csv"])] == ["z", "y"]
    assert "b.npy would go with z.csv" in read.refusal(["a.npy", "b.npy", "z.csv", "a.csv"])


def test_a_pattern_takes_nothing_that_spark_or_delta_has_discarded(read):
    save_all(read, {"set/part-0.parquet": part(0), "set/_temporary/0/part-1.parquet": part(1)})
    for given in ("set/*", "set/**/*.parquet", ["set/_temporary", "set/part-0.parquet"]):
        assert ids(read(given)) == [0], given
    read.save("set/_delta_log/0.json", "{}")
    assert "Delta table" in read.refusal("set/*")


@pytest.mark.parametrize(
    "given",
    [
        *("delta/**/*.parquet", "**/*.parquet", "delta/year=2/*.parquet", "delta/year=*"),
        *("delta/year=1", "delta/year=2", "delta/year=3", "link", "link/*.parquet", "picked"),
        ["delta/year=1/0.parquet", "delta/year=1/1.parquet"],
        ["plain/0.parquet", "delta/year=2/2.parquet"],
    ],
)
def test_a_delta_table_is_refused_however_its_files_are_reached(read, given):
    names = "year=1/0.parquet", "year=1/1.parquet", "year=2/2.parquet", "year=3/000000_0"
    save_all(read, {f"delta/{name}": part(n) for n, name in enumerate(names)})
    save_all(read, {"delta/_delta_log/0.json": "{}", "plain/0.parquet": part(9)})
    read.save("link").symlink_to(read.save("delta/year=1"))
    read.save("picked").mkdir()
    read.save("picked/0.parquet").symlink_to(read.save("delta/year=1/0.parquet"))
    assert "/delta: this is a Delta table" in read.refusal(given)


def test_a_delta_table_may_have_its_files_in_a_folder_that_is_no_partition(read):
    save_all(read, {"delta/_delta_log/0.json": "{}", "delta/x7/0.parquet": part(0)})
    refusal = read.refusal("delta/x7")
    assert "/delta: this is a Delta table, as its _delta_log shows" in refusal
    assert "if the files are not the table's, move them" in refusal


def test_one_file_of_a_delta_table_is_read_and_so_is_what_is_no_part_of_it(read):
    save_all(read, {"delta/_delta_log/0.json": "{}", "delta/0.parquet": part(0)})
    for n in (1, 2):
        save_all(read, {f"plain/{n}.parquet": part(n), f"delta/{n}.csv": f"id,x,y\n{n},1,1\n"})
    assert ids(read("delta/0.parquet")) == [0]
    assert ids(read("plain/*.parquet")) == ids(read("delta/*.csv")) == [1, 2]


def test_a_column_to_ignore_or_keep_as_text_need_not_be_in_every_file(read):
    late = '{"id": 0, "vector": [0, 1]}\n' * 100 + '{"id": 0, "vector": [0, 1], "late": 1}\n'
    files = {
        "0.jsonl": late,
        "1.parquet": part(1),
        "2.npz": npz(ids=[2], vectors=[[2, 1]], junk=[1]),
        "3.csv": "id,x,y\n3,3,1\n",
        "year=1/4.csv": 'id,vector,code\n4,"[4, 1]",1.10\n',
    }
    save_all(read, {f"set/{name}": content for name, content in files.items()})
    rows = read("set", ignore=("late", "junk", "ye*"), text_column=("code",))
    assert [row[2] for row in rows[100:]] == [{}, {}, {}, {}, {"code": "1.10"}]
    for option in ("ignore", "text_column"):
        refusal = read.refusal("set", **{option: ("typo",)})
        assert refusal == f"{option} is 'typo', but none of the 5 files has such a column"


def test_a_path_to_ignore_is_never_left_in_a_file_where_it_comes_late(read):
    plain, with_it = ({"vector": [1, 2], "doc": doc} for doc in ({"a": 1}, {"secret": 1}))
    read.save("set/0.jsonl", f"{json.dumps(with_it)}\n" * 2)
    read.save("set/1.jsonl", f"{json.dumps(plain)}\n" * 100 + json.dumps(with_it))
    assert "set/1.jsonl: ignore is 'doc.secret'" in read.refusal("set", ignore=("doc.secret",))


def test_a_list_of_ids_with_no_header_is_explained(read):
    save_all(read, {"set/vectors.npy": matrix(0, 1), "set/ids.txt": "a\nb\n"})
    assert "header=false" in read.refusal("set")
    assert [row[0] for row in read("set", header=False, id_column="column1")] == ["a", "b"]


def test_an_archive_must_be_whole_and_hold_plain_files(read):
    save_all(read, {"a.csv": "x,y\n1,2\n", "b.csv": "x,y\n3,4\n"})
    whole = tar_of(read, "a.csv", "b.csv")
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        second = archive.getmember("b.csv")
    for size in (100, second.offset, second.offset + 9, second.offset_data + 2):
        assert "a.tar: this is not a complete .tar file" in read.refusal("a.tar", whole[:size])
    read.save("link.csv").symlink_to(read.save("a.csv"))
    assert "links are not followed" in read.refusal("a.tar", tar_of(read, "b.csv", "link.csv"))
    assert read.vectors(["b.csv", "link.csv"]) == [[3, 4], [1, 2]]


def test_a_file_that_changes_is_not_sent_whole(read):
    for content in (b"1,2\n3", b"1,2"):
        with (
            gather(read.save("a.csv", "1,2\n")) as (file,),
            pytest.raises(Invalid, match="changed"),
        ):
            read.save("a.csv", content)
            next(file.chunks(8))


def test_the_fields_are_listed_by_their_paths():
    add_fields(paths := {}, [{"a": 1, "p": {"b": {"c": 2}}}, {"p": {"d": [{"e": 3}]}, "f": {}}])
    assert list(paths) == ["a", "p.b.c", "p.d", "f"]
    add_fields(paths, [{"wide": dict.fromkeys(map(str, range(500)))}])
    assert len(paths) == MOST_FIELDS
