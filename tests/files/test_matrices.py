import h5py
import numpy as np
import pytest

from nearkin.errors import Invalid
from nearkin.formats import FileOptions, describe
from tests.files.helpers import npy, npz, vecs

VALUES = np.arange(1, 13).reshape(4, 3)


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_npy_of_any_type_and_layout(read, byte_order, layout):
    for kind in ("f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"):
        content = npy(np.array(VALUES, byte_order + kind, order=layout))
        assert read.vectors("a.npy", content) == VALUES.tolist()


def test_fvecs_and_bvecs(read):
    assert read.vectors("a.fvecs", vecs(VALUES / 2)) == (VALUES / 2).tolist()
    assert read.vectors("a.bvecs", vecs(VALUES + 200, "u1")) == (VALUES + 200).tolist()
    assert "row 3 of the .fvecs file is cut short" in read.refusal("a.fvecs", vecs(VALUES)[:-1])
    assert "row 2 of the .fvecs file claims 4" in read.refusal(
        "a.fvecs", vecs([*VALUES[:2], [1] * 4])
    )
    assert "not a .fvecs file" in read.refusal("a.fvecs", b"id,vector\n")
    assert "row 1 of the .bvecs file claims" in read.refusal("a.bvecs", vecs(VALUES / 7))


def test_a_cut_file_is_refused_by_name_and_in_our_words(read):
    with h5py.File(read.save("a.h5"), "w") as file:
        file["train"] = VALUES
    whole = {"npy": npy(VALUES), "npz": npz(v=VALUES), "hdf5": read.save("a.h5").read_bytes()}
    for kind, content in whole.items():
        for size in (20, len(content) - 1):
            refusal = read.refusal(f"a.{kind}", content[:size])
            assert refusal.startswith(f"a.{kind}: this is not a complete .{kind} file: it is cut")
            assert refusal.endswith("; copy or export it again")
    assert "; import it into an index of dimension 3" in read.refusal("a.npy", npy(VALUES), 2)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("layout", "CF")
def test_npz_has_its_ids_and_fields_beside_the_vectors(read, save, layout):
    count = 9000
    vectors = np.array(np.arange(2 * count).reshape(-1, 2), ">f4", order=layout)
    columns = {
        "ids": np.arange(count) + 7,
        "text": np.array([b"caf\xc3\xa9"] * count),
        "score": np.full(count, 0.1, np.float32),
        "day": np.full(count, "2024-05-01", "M8[ns]"),
    }
    content = npz(save, embeddings=vectors, queries=vectors[:3], mean=vectors[0], **columns)
    fields = {"text": "café", "score": 0.1, "day": "2024-05-01T00:00:00"}
    assert read("a.npz", content) == [
        (str(n + 7), [2 * n, 2 * n + 1], fields) for n in range(count)
    ]
    assert len(read("a.npz", vector_column="queries", ignore=("ids",))) == 3


def test_npz_keeps_a_column_that_is_saved_with_two_axes(read):
    content = npz(vectors=np.eye(2), label=[[7], [8]], tags=[["a", "b"], ["c", "d"]], q=np.eye(2))
    assert [row[2] for row in read("a.npz", content)] == [
        {"label": 7, "tags": ["a", "b"]},
        {"label": 8, "tags": ["c", "d"]},
    ]


def test_an_npz_file_that_leaves_doubt_is_refused(read):
    texts = np.array(list("abcd"), object)
    for arrays, cause in [
        ({"a": VALUES, "b": VALUES}, "vector_column=a or vector_column=b"),
        ({"a": VALUES[0]}, "none of the arrays ('a') is a matrix"),
        ({"a": VALUES, "ids": np.arange(3)}, "4 vectors in 'a', but 3 rows in 'ids'"),
        ({"a": VALUES, "text": texts}, "ignore=text"),
    ]:
        assert cause in read.refusal("a.npz", npz(**arrays))
    assert read.vectors("a.npz", ignore=("text",)) == VALUES.tolist()


def test_word_vectors(read):
    words = [",", '"', "NA", "007", ". . .", "a\u00a0b"]
    lines = "".join(f"{word} {n} -0.5 \r\n" for n, word in enumerate(words))
    for text in (lines, f"6 2\n{lines}"):
        assert read("a.vec", text) == [(word, [n, -0.5], None) for n, word in enumerate(words)]
    assert "there are 7 words, but there are 6" in read.refusal("a.vec", f"7 2\n{lines}")
    for last, cause in [("x 1", "1 values"), ("x 1 2 3", "3 values"), ("x 1 y", "'y' at position")]:
        assert f"line 7 has {cause}" in read.refusal("a.vec", lines + last)
    assert read("a.txt", "2 2\na 1.5 2 \nb 3 4.5 \n") == [("a", [1.5, 2], {}), ("b", [3, 4.5], {})]


def test_options_that_do_not_apply_are_refused():
    for options, cause in [
        ({"format": "xlsx"}, "not a known format"),
        ({"format": "npy.gz"}, "not a known format"),
        ({"format": "npy", "id_column": "id"}, "id_column applies only to"),
        ({"format": "parquet", "header": False}, "header applies only to"),
        ({"format": "csv", "delimiter": '"'}, "delimiter is"),
        ({"format": "csv", "encoding": "zlib"}, "encoding is"),
    ]:
        with pytest.raises(Invalid, match=cause):
            FileOptions(**options)


@pytest.mark.parametrize("storage", [{}, {"chunks": (3, 1), "compression": "gzip"}])
def test_ann_benchmarks_hdf5(read, storage):
    with h5py.File(read.save("a.hdf5"), "w") as file:
        file.attrs["distance"] = "euclidean"
        file.create_dataset("train", data=VALUES.astype(">f8"), **storage)
        file["test"], file["neighbors"] = -VALUES[:2], [[0], [1]]
    assert read.vectors("a.hdf5") == VALUES.tolist()
    assert read.vectors("a.hdf5", vector_column="test") == (-VALUES[:2]).tolist()
    layout = describe(read.save("a.hdf5"), FileOptions("h5"))
    assert (layout.dimension, layout.metric) == (3, "l2")


def test_other_hdf5(read):
    with h5py.File(read.save("a.h5"), "w") as file:
        file["ids"], file["set/vectors"], file["other"] = ["007", "b", "c", "é"], VALUES, [1]
    assert "vector_column=NAME" in read.refusal("a.h5")
    rows = read("a.h5", vector_column="set/vectors", id_column="ids")
    assert [row[0] for row in rows] == ["007", "b", "c", "é"]
    assert "not an id for each" in read.refusal(
        "a.h5", vector_column="set/vectors", id_column="other"
    )


def test_hdf5_never_reads_another_file(read):
    other, raw = str(read.save("other.h5")), str(read.save("raw", VALUES.tobytes()))
    with h5py.File(other, "w") as file:
        file["data"] = VALUES
    layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
    layout[:] = h5py.VirtualSource(other, "data", VALUES.shape)
    with h5py.File(read.save("a.h5"), "w") as file:
        file["link"], file["group"] = (
            h5py.ExternalLink(other, "data"),
            h5py.ExternalLink(other, "/"),
        )
        file["soft"], file["train"] = h5py.SoftLink("/link"), VALUES
        file.create_dataset("stored", VALUES.shape, VALUES.dtype, external=raw)
        file.create_virtual_dataset("virtual", layout)
    for name in ("link", "group/data", "soft", "stored", "virtual"):
        with h5py.File(read.save("a.h5")) as file:
            assert file[name][:].tolist() == VALUES.tolist()
        for option in ("vector_column", "id_column"):
            assert "not stored in the file itself" in read.refusal("a.h5", **{option: name})
