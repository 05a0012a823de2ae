import pytest

from nearkin.client import Invalid

ROWS = {"a": [1, 0], "b": [2, 0], "c": [3, 0], "d": [-4, 0], "e": [0, 5]}


def test_groups_diversity_and_pages(client, name):
    index = client.create_index(name, 2, "l2")
    index.upsert(list(ROWS), list(ROWS.values()), [{"doc": doc} for doc in (1, 1, 1, True, "x")])

    grouped = index.search([0, 0], k=2, group_by="doc", group_size=2)
    assert [repr(hit.group) for hit in grouped] == ["1", "1", "True"]
    assert [group.ids for group in grouped.groups] == [["a", "b"], ["d"]]
    assert index.search_many([[0, 0]], k=2, group_by="doc", group_size=2) == [grouped]
    assert index.search([0, 0], k=2, diversity=0.6).ids == ["a", "d"]
    assert index.search([0, 0], k=2, diversity=0.6, candidates=3).ids == ["a", "c"]

    first = index.search(id="a", k=2)
    assert index.search(id="a", k=2, after=first[-1]).ids == ["c", "d"]
    assert index.search(id="a", after={"distance": 5, "id": "d"}).ids == ["e"]
    with pytest.raises(AttributeError, match="group_by"):
        _ = first.groups
    with pytest.raises(Invalid, match="after"):
        index.search_many([[0, 0]], after={"distance": 5, "id": "d"})
