"""Indexing every field must cost in proportion to the values, whatever their names or lengths."""

from tests.filters.segments import from_files, matching_rows


def test_thousands_of_distinct_keys_cost_no_more_than_one_key(tmp_path):
    shared = from_files([{"key-0000": row} for row in range(5000)], tmp_path / "shared")
    distinct = from_files([{f"key-{row:04}": row} for row in range(5000)], tmp_path / "distinct")
    assert distinct.nbytes <= 1.05 * shared.nbytes
    assert distinct.nbytes < 100 * 5000
    assert matching_rows(distinct, {"key-1234": {"$exists": True}}) == [1234]


def test_a_long_text_is_stored_once(tmp_path):
    texts = [f"{'the same words ' * 700}{row}" for row in range(200)]
    segment = from_files([{"text": text} for text in texts], tmp_path)
    assert segment.nbytes < sum(map(len, texts)) + 150 * len(texts)
    assert matching_rows(segment, {"text": texts[7]}) == [7]
