"""What a segment's files promise to the fields and namespaces that rely on them."""

import numpy as np
import pytest

from tests.faults.stocking import stock


def only_segment(local):
    """The index's rows as one segment, and all the arrays of its files."""
    local.run("compact")
    [segment] = local.snapshot().segments
    keys = [key for key in local.catalogued_files() if segment.id in key]
    opened = (local.store.files.open(key).items() for key in keys)
    return segment.data, {name: section.whole() for file in opened for name, section in file}


def test_a_training_leaves_the_rows_and_their_vectors_in_order(open_local, vectors):
    local = open_local()
    stock(local, vectors)
    segment, before = only_segment(local)
    assert (np.diff(segment.numbers(np.arange(len(segment), dtype=np.uint32))) > 0).all()
    local.run("train", seed=1, lists=7)
    _, after = only_segment(local)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"codes", "list_starts", "entry_rows", "row_entries"}
    for rows in np.split(after["entry_rows"].astype(int), after["list_starts"]):
        assert (np.diff(rows) > 0).all()


@pytest.mark.parametrize("keep_vectors", ["float32", "none"])
def test_only_an_index_of_codes_alone_has_one_entry_to_a_row_and_no_inverse(
    open_local, vectors, keep_vectors
):
    local = open_local()
    stock(local, vectors, keep_vectors=keep_vectors)
    segment, arrays = only_segment(local)
    entries = len(segment) * (1 if keep_vectors == "none" else 2)
    assert len(arrays["entry_rows"]) == entries
    assert len(arrays.get("row_entries", [])) == (0 if keep_vectors == "none" else entries)
