import json
import re
import subprocess
import sys
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from playwright.sync_api import expect

from tests.console.conftest import BIG
from tests.support.embeddings import exact_neighbours
from tests.support.server import b64, ok


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_a_file_goes_from_the_command_line_to_a_filtered_search(
    console, embeddings, tmp_path, extension
):
    vectors, topics = embeddings.rows[:500], embeddings.topics[:500]
    ids, path = np.array([f"{row:03}" for row in range(500)]), tmp_path / f"wordnet.{extension}"
    if extension == "parquet":
        pa.parquet.write_table(
            pa.table({"id": ids, "vector": list(vectors), "topic": topics}), path
        )
    else:
        rows = zip(ids, vectors.tolist(), topics, strict=True)
        path.write_text("id,vector,topic\n" + "".join('{},"{}",{}\n'.format(*row) for row in rows))
    command = [sys.executable, "-m", "nearkin", "import", f"from-{uuid4()}", path]
    environment = console.server.environment | {"NEARKIN_URL": console.server.url}
    said = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)

    page = console.page
    page.goto(re.search(r"http://\S+", said.stderr).group())
    page.get_by_role("link", name="007").click()
    expect(console.ids("Hits").first).to_have_text("007")
    console.fill(filter='{"topic": {"$gte": 29}}')
    page.keyboard.press("Enter")
    matching = topics >= 29
    [nearest] = exact_neighbours(vectors[matching], vectors[7:8], "cosine")
    expect(console.ids("Hits")).to_have_text(ids[matching][nearest].tolist())


def test_browsing_narrowing_and_going_back(console, trained):
    def listed(**asked):
        return [item["id"] for item in trained.call("vectors/list", **asked)["items"]]

    page = console.open(f"indexes/{trained.name}/search")
    expect(console.ids("Rows")).to_have_text(listed(limit=25))
    console.press("Next")
    expect(console.ids("Rows")).to_have_text(listed(limit=50)[25:])
    chip = page.locator(".chip").first
    condition = {"topic": int(chip.inner_text())}
    chip.click()
    narrowed = listed(limit=25, filter=condition)
    expect(console.ids("Rows")).to_have_text(narrowed)

    console.ids("Rows").first.click()
    hits = trained.call("search", id=narrowed[0], filter=condition)["hits"]
    expect(console.ids("Hits")).to_have_text([hit["id"] for hit in hits])
    page.reload()
    expect(console.ids("Hits")).to_have_text([hit["id"] for hit in hits])
    page.go_back()
    expect(console.ids("Rows")).to_have_text(narrowed)
    expect(page.get_by_label("Query")).to_have_value("")


def test_pages_turn_by_keyboard_and_no_click_loses_what_was_typed(visit, open_server, trained):
    console = visit(open_server, viewport={"width": 1280, "height": 500})
    ids = [item["id"] for item in trained.call("vectors/list", limit=75)["items"]]
    page, typed = console.open(f"indexes/{trained.name}/search"), {"topic": {"$gte": 3}}
    console.fill(filter=json.dumps(typed), k=20)
    for label, start in [("Next", 25), (None, 50), ("Previous", 25), (None, 0)]:
        if label:
            page.get_by_role("button", name=label).focus()
        page.keyboard.press("Enter")
        expect(console.ids("Rows")).to_have_text(ids[start : start + 25])

    console.ids("Rows").last.click()
    hits = trained.call("search", id=ids[24], filter=typed, k=20)["hits"]
    expect(console.ids("Hits")).to_have_text([hit["id"] for hit in hits])
    expect(console.ids("Hits").first).to_be_in_viewport()

    console.fill(filter='{"other": {"$exists": false}}')
    page.locator(".chip").first.click()
    expected = {"other": {"$exists": False}, "topic": hits[0]["metadata"]["topic"]}
    expect(page.get_by_label("Filter")).to_have_value(json.dumps(expected))


def test_the_check_counts_the_true_neighbours_among_the_hits(console, trained):
    def ids(row, **options):
        return {hit["id"] for hit in trained.call("search", id=row, **options)["hits"]}

    found = ((row, ids(row, target_recall=0.5) & ids(row, exact=True)) for row in range(500))
    row, shared = next((row, shared) for row, shared in found if len(shared) < 10)
    page = console.open(f"indexes/{trained.name}/search")
    page.get_by_label("Check against exact search").check()
    console.fill(query=row, recall="50%")
    console.press("Search")
    expect(page.locator(".results .badge")).to_have_text(f"{len(shared)} of the true 10")


def test_a_scan_of_more_codes_than_there_are_matching_rows_is_explained(console, embeddings):
    index = console.server.create(16, keep_vectors="none")  # so that no search is exact
    index.add(embeddings.rows[:600, :16], metadata=[{"odd": n % 2} for n in range(600)])
    index.train(quantizer="pq", subquantizers=4, bits=4, partition="none")
    index.settle()
    summary = console.open(f"indexes/{index.name}/search?query=7").get_by_role("status")
    expect(summary).to_have_text(re.compile("^10 nearest of 600 rows.* 600 codes scanned$"))
    console.fill(filter='{"odd": 1}')
    console.press("Search")
    expect(summary).to_contain_text("10 nearest of 300 matching rows")
    expect(summary).to_contain_text(re.compile(" 600 codes scanned.*rows that do not match"))


def test_a_vector_may_be_pasted_as_any_tool_prints_it(console):
    index = console.server.create(3, metric="l2")
    index.add([[1, 0, 0], [0, 1, 0]])
    page = console.open(f"indexes/{index.name}/search")
    page.get_by_label("Vector", exact=True).check()
    forms = ["[{}, 0, 0]", "[ {}.\n  0.0e+00 -0. ]", "{}\t0\t0\n", '"({},0,0)"']
    forms += ["array([{}., 0.,\n 0.], dtype=float32)", "tensor([[{}, 0, 0]], device='cuda:0')"]
    forms += ["[np.float32({}), np.float32(0.0), np.float64(0)]"]
    texts = [form.format(x) for x, form in enumerate(forms, 2)] + [b64([9, 0, 0])]
    for distance, text in enumerate(texts, 1):
        console.fill(query=text)
        console.press("Search")
        expect(page.get_by_role("cell").first).to_have_text(f"{distance}.0000")

    console.expected_statuses |= {404, 422}
    console.fill(query="1")
    console.press("Search")
    console.press("Search by it as an id")
    expect(console.ids("Hits")).to_have_text(["1", "0"])
    console.fill(query=f"array([1.{'0' * 2000}, 0, 0])")
    console.press("Search")
    console.press("Search by it as a vector")
    expect(console.ids("Hits")).to_have_text(["0", "1"])

    mistakes = [
        ({"query": "array([1, ..., 0], shape=(3,))"}, "tolist()"),
        ({"query": "[[1, 0, 0], [0, 1, 0]]"}, "several vectors"),
        ({"query": "1,,0"}, 'Value 2 of the vector is ""'),
        ({"query": "1 0"}, "dimension"),
        ({"query": "1 0 0", "filter": "{a: 1}"}, "The filter is not valid JSON"),
        ({"filter": '{"a": {"$like": 1}}'}, "$like"),
        ({"filter": '{"twice": 1, "twice": 2}'}, "twice"),
    ]
    for typed, message in mistakes:
        console.fill(**typed)
        console.press("Search")
        expect(console.alert).to_contain_text(message)


def test_text_stays_text_and_numbers_keep_their_digits(console):
    markup, awkward = "<img src=x onerror=alert(1)>", " it's $(a) #b?c=&d%\n</td>"
    huge = 1.2345678901234568e18  # JavaScript would print it as another integer
    index = console.server.create(2)
    metadata = [
        {markup: markup, "n": BIG, "nested": {"a": markup}, "__proto__": "it's", "x": huge},
        {markup: markup, "n": BIG - 1, "constructor": 0},
    ]
    index.add([[1, 0], [1, 1]], [awkward, markup], metadata)
    console.page.add_init_script("delete JSON.rawJSON; delete JSON.isRawJSON")
    page = console.open(f"indexes/{index.name}/search")
    expect(page.get_by_role("columnheader", name=markup)).to_be_visible()
    expect(page.get_by_text(json.dumps({"a": markup}, separators=",:"))).to_be_visible()
    assert console.ids("Rows").all_text_contents() == [awkward, markup]
    assert page.locator("main img").count() == 0

    page.get_by_role("button", name="1.2345678901234568e").click()
    expect(console.ids("Rows")).to_have_text([awkward])
    console.fill(filter="")
    console.ids("Rows").first.click()
    expect(console.ids("Hits")).to_have_count(2)
    console.press(str(BIG - 1))
    expect(console.ids("Hits")).to_have_text([markup])
    command = page.locator(".results footer pre").text_content()
    answer = subprocess.run(["sh", "-c", f"{command} --noproxy '*'"], capture_output=True).stdout
    expected = ok(index.post("search", {"id": awkward, "filter": {"n": BIG - 1}}))
    assert json.loads(answer) == expected
    page.get_by_text("As a curl command").click()
    console.press("Copy")
    assert console.pasted() == command

    with pytest.raises(Exception, match=r"TrustedHTML|Sink type mismatch"):
        page.evaluate("document.body.innerHTML = '<b>'")
    console.expected_faults.append("(?i)trusted")


def test_grouping_diversity_and_the_next_page(console, trained):
    def expect_hits(**options):
        hits = trained.call("search", id="7", **options)["hits"]
        expect(console.ids("Hits")).to_have_text([hit["id"] for hit in hits])
        return {"distance": hits[-1]["distance"], "id": hits[-1]["id"]}

    console.open(f"indexes/{trained.name}/search?query=7")
    last = expect_hits()
    console.press("Next")
    expect_hits(after=last)
    console.fill(group="topic", size="2", diversity="0.5")
    console.press("Search")
    expect_hits(group_by="topic", group_size=2, diversity=0.5)
    expect(console.page.get_by_role("columnheader", name="Group")).to_be_visible()


def test_a_search_by_words(console):
    page, name = console.open("indexes"), f"worded-{uuid4()}"
    console.press("New index")
    console.fill(name=name, dimension="2", text_fields="title\ntext")
    console.press("Create", "dialog")
    expect(page.get_by_text("words from title, text")).to_be_visible()
    texts = {"a": "TIME_WAIT", "b": "time to wait", "c": "wait"}
    items = [
        {"id": id, "vector": [1, n], "metadata": {"text": texts[id]}} for n, id in enumerate(texts)
    ]
    ok(console.server.http.post(f"/v1/indexes/{name}/vectors", json={"items": items}))
    page.get_by_role("link", name="Search", exact=True).click()
    console.fill(words="wait", k="1")
    page.keyboard.press("Enter")
    expect(console.ids("Hits")).to_have_text(["c"])
    expect(page.get_by_role("columnheader", name="Score")).to_be_visible()
    console.press("Next")
    expect(console.ids("Hits")).to_have_text(["b"])
    console.fill(query="b", words="time_wait", k="3")
    page.keyboard.press("Enter")
    expect(console.ids("Hits")).to_have_text(["a", "b", "c"])


def test_ordered_rows_and_a_fields_values(console):
    index = console.server.create(2)
    index.add([[1, n] for n in range(3)], metadata=[{"n": n, "odd": n == 1} for n in range(3)])
    console.open(f"indexes/{index.name}/search?order=n&descending=on&facet=odd")
    expect(console.ids("Rows")).to_have_text(["2", "1", "0"])
    values = console.page.get_by_role("table", name="Values")
    expect(values.get_by_role("cell")).to_have_text(["false", "2", "true", "1"])
    values.get_by_role("button", name="false").click()
    expect(console.ids("Rows")).to_have_text(["2", "0"])


def test_a_namespace_is_listed_browsed_searched_and_deleted(console):
    index, odd = console.server.create(2), "<b>a&b #1"
    for namespace in ("", odd, "c"):
        items = [{"id": f"{namespace}{row}", "vector": [1, row]} for row in range(2)]
        index.call("vectors", items=items, namespace=namespace)
    page = console.open(f"indexes/{index.name}/namespaces")
    expect(console.ids("Namespaces")).to_have_text(["(default)", odd, "c"])
    console.ids("Namespaces").nth(1).click()
    expect(console.ids("Rows")).to_have_text([f"{odd}0", f"{odd}1"])
    console.ids("Rows").last.click()
    expect(console.ids("Hits")).to_have_text([f"{odd}1", f"{odd}0"])

    page.get_by_role("link", name="Namespaces").click()
    console.fill(prefix="<")
    expect(console.ids("Namespaces")).to_have_text([odd])
    console.press("Delete")
    console.submit("Delete")
    expect(page.get_by_text("No namespace here has rows")).to_be_visible()
    assert index.describe()["count"] == 4


def test_a_row_lines_up_with_the_first_line_of_a_long_id(console):
    index = console.server.create(2)
    index.add([[1, 0]], ["long/" * 50], [{"n": 1}])
    page = console.open(f"indexes/{index.name}/search")
    id, value = console.ids("Rows").bounding_box(), page.locator(".chip").bounding_box()
    assert id["height"] > 2 * value["height"]
    assert value["y"] == pytest.approx(id["y"], abs=value["height"] / 2)
