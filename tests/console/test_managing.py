"""Creating, filling, training and deleting an index, and what its pages then say."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.conftest import BIG, TRAINED_ROWS
from tests.support.damage import break_compaction
from tests.support.server import ok

_OVERFLOWS = "boxes => boxes.map((box) => box.scrollWidth - box.clientWidth)"


def test_an_index_from_its_creation_to_its_deletion(console, embeddings, tmp_path):
    np.save(tmp_path / "rows.npy", embeddings.rows[:400, :16])
    np.savetxt(tmp_path / "samples.CSV", embeddings.rows[400:1000, :16], delimiter=",")
    console.expected_statuses |= {409, 422}
    taken, page = console.server.create(2), console.open()

    console.press("New index")
    console.submit("Create", name="by-hand", dimension="sixteen", metric="l2")
    expect(console.alert).to_contain_text("“Dimension”")
    console.submit("Create", name=taken.name, dimension=16)
    expect(console.alert).to_have_text(f"the name '{taken.name}' is taken; choose another")
    console.submit("Create", name="by-hand")
    expect(page.get_by_text("16 dimensions · l2")).to_be_visible()

    console.upload(tmp_path / "rows.npy")
    expect(console.tile("Rows").locator(".value")).to_have_text("400")
    console.press("Upload")
    console.dialog.get_by_label("Samples to train on").check()
    console.choose(tmp_path / "samples.CSV")
    console.submit("Upload")
    expect(console.tile("Rows")).to_contain_text("600 samples")

    console.press("Train")
    console.submit("Train", quantizer="pq", subquantizers=17, bits=4, seed=2**60 + 1)
    expect(console.alert).to_contain_text("at most the dimension")
    console.submit("Train", subquantizers=8)
    expect(console.tile("Compression")).to_contain_text("16×")
    expect(page.locator("figure h3")).to_contain_text(["Variance per subspace", "Distortion"])
    expect(page.get_by_text("Loss per round")).to_have_count(0)

    console.press("Settings")
    console.submit("Save", target_recall="90%", auto_train="false")
    expect(console.tile("Recall@10")).to_contain_text("target 90%")
    index = console.server.http.get("/v1/indexes/by-hand").json()
    assert (index["auto_train"], index["model"]["seed"]) == (False, 2**60 + 1)

    console.press("Delete samples")
    console.submit("Delete")
    expect(console.tile("Rows")).not_to_contain_text("samples")
    console.expected_statuses.add(404)  # the page may ask after the index as it goes
    console.press("Delete")
    console.submit("Delete", confirmation="by-foot")
    expect(console.alert).to_contain_text("not this index's name")
    console.submit("Delete", confirmation="by-hand")
    expect(page.get_by_role("heading", name="Indexes", exact=True)).to_be_visible()
    assert console.server.http.get("/v1/indexes/by-hand").status_code == 404


def plotted(figure):
    """Each series' points, read off the drawing by the labels of its vertical axis."""
    labels = figure.locator("text.beside")
    low, high = (float(text.rstrip("%")) for text in np.take(labels.all_text_contents(), [0, -1]))
    lines = [line.get_attribute("points").split() for line in figure.locator("polyline").all()]
    return [[high - (high - low) * float(p.split(",")[1]) / 100 for p in line] for line in lines]


def test_the_pages_show_what_the_server_measured(console, trained):
    index = trained.describe()
    model, report = index["model"], index["model"]["report"]
    page = console.open()
    cells = page.get_by_role("row").filter(has_text=trained.name).get_by_role("cell")
    expect(cells.nth(4)).to_have_text(f"{TRAINED_ROWS:,}")
    size, compression, recall = cells.all_inner_texts()[5:8]
    number, unit = size.split()
    assert float(number) * {"kB": 1e3, "MB": 1e6}[unit] == pytest.approx(index["bytes"], rel=0.01)
    assert float(compression[:-1]) == pytest.approx(256 / model["code_bytes"], rel=0.01)
    assert float(recall[:-1]) == pytest.approx(100 * model["recall"], abs=0.051)

    page.get_by_role("link", name=trained.name).click()
    expected = {
        "Recall against effort": [[100 * step["recall"] for step in model["recall_curve"]]],
        "Loss per round": [model["losses"]],
        "Variance per subspace": [report["variances_before"], report["variances_after"]],
    }
    for title, series in expected.items():
        figure = page.locator("figure", has_text=title)
        figure.wait_for()
        np.testing.assert_allclose(plotted(figure), series, rtol=1e-4)
    held_out = page.locator(".bars div", has_text="This model, held out").locator("dd")
    assert float(held_out.inner_text()) == pytest.approx(model["distortion"], rel=0.01)


def test_an_index_of_codes_alone_offers_only_what_it_can_do(console, embeddings):
    index = console.server.create(32, keep_vectors="none")
    index.add(embeddings.rows[:600, :32])
    page = console.open(f"indexes/{index.name}")
    console.press("Train")
    expect(page.get_by_role("dialog")).to_contain_text("gone for good")
    console.submit("Train", quantizer="additive", code_bytes=4, partition="none")
    expect(console.tile("Compression")).to_contain_text("32×")
    expect(page.locator("figure h3").last).to_have_text("Distortion")
    expect(page.get_by_text("Variance per subspace")).to_have_count(0)
    assert not re.search("NaN|null|undefined|[Tt]arget", page.locator("main").inner_text())

    console.press("Settings")
    expect(page.get_by_label("Language")).to_be_visible()
    expect(page.get_by_label(re.compile("Target recall|Auto train"))).to_have_count(0)
    console.submit("Close")
    console.press("Train")
    console.submit("Upload samples")
    expect(page.get_by_label("Samples to train on")).to_be_checked()
    console.submit("Close")

    page.get_by_role("link", name="Search").click()
    console.ids("Rows").first.click()
    expect(console.ids("Hits")).to_have_count(10)
    expect(page.get_by_label("Check against exact search")).to_have_count(0)


def test_settings_send_only_what_was_changed(console):
    notes = {"model": "e5", "run": BIG, "old": 1, "nested": {"a": 1, "b": 2}}
    index = console.server.create(2, metadata=notes, target_recall=0.9995)
    page = console.open(f"indexes/{index.name}")
    expect(page.locator(".notes")).to_contain_text(str(BIG))
    console.press("Settings")
    expect(page.get_by_label("Target recall")).to_have_value("99.95%")
    meanwhile = {"target_recall": 0.8, "language": "english", "metadata": {"model": "bge"}}
    ok(console.server.http.patch(index.path, json=meanwhile))

    edited = {"model": "e5", "run": BIG - 1, "nested": {"b": 3}}
    console.submit("Save", target_recall="99", metadata=json.dumps(edited))
    expect(console.alert).to_contain_text("such as 99%")
    console.submit("Save", target_recall="99.95 %", auto_train="false")
    expect(page.locator(".notes")).to_contain_text(str(BIG - 1))
    expected = meanwhile | {"auto_train": False, "metadata": edited | {"model": "bge"}}
    assert expected.items() <= index.describe().items()


def test_a_named_vector_is_trained_set_and_searched_by_itself(console, embeddings):
    vectors = {"image": {"dimension": 8}, "terms": {"sparse": True}}
    index = console.server.create(None, vectors=vectors)
    rows = [
        {"id": n, "vectors": {"image": row, "terms": {"indices": [n], "values": [1]}}}
        for n, row in enumerate(embeddings.rows[:300, :8].tolist())
    ]
    index.call("vectors", items=rows)
    # Current jobs move the vector's buttons, and a click is lost if its button moves meanwhile.
    console.server.finish(ok(index.post("compact"), 202))
    index.settle()
    page = console.open(f"indexes/{index.name}")
    console.press("Train")
    console.submit("Train", quantizer="pq", subquantizers=4, bits=4)
    expect(console.tile("Compression")).to_contain_text("×")
    expect(page.get_by_role("table", name="Recent jobs")).to_contain_text("train")
    console.press("Settings", "section")
    console.submit("Save", target_recall="0.9")
    expect(console.tile("Recall@10")).to_contain_text("target 90%")

    page.get_by_role("link", name="Search").click()
    console.ids("Rows").first.click()
    hits = index.call("search", id="0", using="image")["hits"]
    expect(console.ids("Hits")).to_have_text([hit["id"] for hit in hits])
    page.get_by_label("Vector", exact=True).check()
    console.fill(using="terms", query='{"indices": [7], "values": [2]}')
    console.press("Search")
    expect(page.get_by_role("cell")).to_have_text(["2.0000", "7"])


def test_a_deleted_index_leaves_its_pages_and_its_jobs(console):
    index = console.server.create(2)
    console.server.finish(ok(index.post("compact"), 202))
    console.expected_statuses.add(404)
    page = console.open(f"indexes/{index.name}")
    console.press("Delete")
    index.drop()
    expect(console.alert).to_contain_text("may have been deleted")
    expect(page.locator(".tile, table, dialog")).to_have_count(0)

    console.server.create(2, index.name)
    row = console.open("jobs").get_by_role("row").filter(has_text=index.name)
    expect(row).to_contain_text("(deleted)")
    expect(row.get_by_role("link")).to_have_count(0)


def test_back_closes_a_form(console, trained):
    page = console.open()
    page.get_by_label("Name starts with").fill(trained.name)
    page.get_by_role("link", name=trained.name).click()
    console.press("Train")
    page.evaluate("history.back()")
    expect(page.get_by_role("heading", name="Indexes", exact=True)).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_failed_upkeep_is_shown(console, open_server):
    index = open_server.create(2)
    break_compaction(index)
    expect(console.open().get_by_role("row", name=index.name)).to_contain_text("upkeep failing")
    console.open(f"indexes/{index.name}")
    expect(console.alert).to_contain_text(re.compile("compact job .* is damaged.* retried at"))
    console.page.close()  # or it may ask after the index as it goes, and log a 404
    index.drop()


def test_an_axis_spans_any_values_with_labels_that_differ(console):
    cases = [[0], [1], [0.97, 0.97], [0.9991, 1], [1e-12, 3e-12], [0, 7e20], [1234.1, 1234.2]]
    found = console.open().evaluate(
        """async (cases) => {
            const { linearScale } = await import("./console/ui/scale.js");
            const { figure } = await import("./console/ui/format.js");
            return cases.map((values) => {
                const { ticks, place } = linearScale(values);
                return [ticks.map(figure), values.map(place)];
            });
        }""",
        cases,
    )
    for labels, places in found:
        assert 2 <= len(set(labels)) == len(labels) <= 8, labels
        assert all(-1e-6 <= place <= 100 + 1e-6 for place in places), places


@pytest.mark.parametrize("width", [340, 1280])
def test_no_page_or_table_is_wider_than_the_window(visit, open_server, trained, width):
    long = "A" * 128  # which is listed first
    index = open_server.create(2, long, metadata={long: long}, vectors={long: {"dimension": 2}})
    row = {"id": long, "vector": [1, 0], "metadata": {long: long, "short": 1e-9}}
    index.call("vectors", items=[row], namespace=long)
    open_server.finish(ok(index.post("compact"), 202))
    console = visit(open_server, viewport={"width": width, "height": 640})
    landmarks = {
        "indexes": "[data-title=Metric]",
        f"indexes/{trained.name}": "figure",
        f"indexes/{trained.name}/search?query=1": ".chip",
        f"indexes/{long}": ".tiles",
        f"indexes/{long}/namespaces": ".id",
        f"indexes/{long}/search?namespace={long}": ".chip",
        "jobs": "[data-title=Index]",
        "reference": ".route",
    }
    for route, landmark in landmarks.items():
        page = console.open(route)
        page.locator(landmark).first.wait_for()
        boxes = page.locator("html, .card > .scroller")
        assert not any(boxes.evaluate_all(_OVERFLOWS)), route
    index.drop()


def test_the_indexes_are_paged_and_found_by_their_prefix(console, open_server):
    indexes = [open_server.create(2, f"paged-{number:02}") for number in range(52)]
    page = console.open()
    names = page.get_by_role("table", name="Indexes").locator("a.name")
    expect(names).to_have_count(50)
    page.get_by_label("Name starts with").fill("paged-")
    expect(names.first).to_have_text("paged-00")
    expect(names.last).to_have_text("paged-49")
    console.press("Next")
    expect(names).to_have_text(["paged-50", "paged-51"])
    console.press("Previous")
    expect(names).to_have_count(50)
    page.get_by_label("Name starts with").fill("paged-7")
    expect(page.get_by_text("No index matches")).to_be_visible()
    for index in indexes:
        index.drop()
