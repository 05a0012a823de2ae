"""An index's own metadata, from each kind of client."""

import pytest

from nearkin.client import Conflict, Invalid

ABOUT = {"model": {"name": "e5-small", "revision": 2**70}, "note": "naïve \0 🍎", "owner": None}


def test_it_is_kept_as_sent_and_patched_by_merging(client, name):
    index = client.create_index(name, 2, metadata=ABOUT)
    assert index.describe().metadata == client.indexes(name)[0].metadata == ABOUT
    assert index.configure(target_recall=0.9).metadata == ABOUT
    changed = index.configure(metadata={"model": {"revision": 3}, "note": None})
    assert changed.metadata == {"model": {"name": "e5-small", "revision": 3}, "owner": None}


def test_exist_ok_compares_the_fields_that_are_given(client, name):
    client.create_index(name, 2, metadata={"model": "e5", "owner": "ana"})
    client.create_index(name, 2, metadata={"model": "e5"}, exist_ok=True)
    with pytest.raises(Conflict, match="'model' of 'e5', not 'bge'"):
        client.create_index(name, 2, metadata={"model": "bge"}, exist_ok=True)


def test_patches_cannot_grow_it_past_its_limit(client, name):
    full = {"a": "x" * (16_384 - len('{"a":""}'))}
    index = client.create_index(name, 2, metadata=full)
    with pytest.raises(Invalid, match="limit of 16384"):
        index.configure(metadata={"b": 1})
    assert index.describe().metadata == full
    assert index.configure(metadata={"a": None, "b": 1}).metadata == {"b": 1}
