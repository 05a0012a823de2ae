from tests.api.helpers import SMALL_MODEL, ids_of, refusal


def pages(index, **options):
    cursor = None
    while True:
        page = index.call("vectors/list", cursor=cursor, **options)
        yield ids_of(page["items"])
        if (cursor := page["cursor"]) is None:
            return


def test_pages_are_full_and_the_last_has_no_cursor(shared_indexes):
    for index in shared_indexes:
        found = list(pages(index, limit=20, filter={"n": {"$gte": 540}}))
        assert found == [[str(n) for n in range(start, start + 20)] for start in (540, 560, 580)]
        assert list(pages(index, filter={"n": -1})) == [[]]


def test_each_listed_row_has_its_own_fields_whichever_write_it_came_in(server):
    index = server.create(2)
    index.add([[1, n] for n in range(6)], metadata=[{"n": n} for n in range(6)], batch=2)
    expected = [{"id": str(n), "metadata": {"n": n}, "vector": [1, n]} for n in range(6)]
    assert index.call("vectors/list", include_vector=True)["items"] == expected


def test_an_unchanged_row_comes_once_through_writes_flushes_and_training(server, rows):
    index, seen = server.create(16), []
    index.add(rows[:400], batch=70)
    unchanged = {str(n) for n in range(400)}
    for number, page in enumerate(pages(index, limit=50)):
        seen += page
        # The row that the cursor points at goes, and rows on both sides of it change.
        gone, replaced = [page[-1], str(37 * number)], [page[0], str(399 - 41 * number)]
        index.call("vectors/delete", ids=gone)
        index.add(rows[400:404], ids=[*replaced, f"!before-{number}", f"~after-{number}"])
        unchanged -= {*gone, *replaced}
        if number == 2:
            assert index.settle()["segments"] > 0
        if number == 4:
            index.train(**SMALL_MODEL)
    assert index.describe()["model"]
    assert len(seen) == len(set(seen))
    assert unchanged <= set(seen)


def test_a_cursor_that_no_page_gave_is_refused(exact_index):
    for cursor in ("100", "YWJj", "é", "=", 100):
        assert "cursor" in refusal(exact_index.post("vectors/list", {"cursor": cursor}))
