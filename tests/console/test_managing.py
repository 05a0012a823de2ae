"""Creating, filling, training and deleting an index, and what its pages then say."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.conftest import TRAINED_ROWS
from tests.support.damage import break_compaction


def upload(console, path, **options):
    console.press("Upload")
    console.page.get_by_label("File", exact=True).set_input_files(path)
    if options:
        console.page.get_by_text("How to read it").click()
    console.submit("Upload", **options)


def test_an_index_from_its_creation_to_its_deletion(console, embeddings, tmp_path):
    np.save(tmp_path / "rows.npy", embeddings.rows[:400, :16])
    embeddings.rows[400:1000, :16].astype(np.float64).tofile(tmp_path / "wrong.fvecs")
    np.savetxt(tmp_path / "samples.CSV", embeddings.rows[400:1000, :16], delimiter=",")
    console.expected_statuses.add(422)
    page = console.open()

    console.press("New index")
    console.submit("Create", name="by-hand", dimension="sixteen", metric="l2")
    expect(console.alert).to_contain_text("dimension")
    console.submit("Create", dimension=16)
    expect(page.get_by_text("16 dimensions · l2")).to_be_visible()

    upload(console, tmp_path / "wrong.fvecs")
    expect(page.get_by_role("table", name="Current jobs")).to_contain_text("failed")
    upload(console, tmp_path / "rows.npy")
    expect(console.tile("Rows").locator(".value")).to_have_text("400")
    console.press("Upload")
    page.get_by_label("Samples to train on").check()
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "samples.CSV")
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
    console.submit("Save", target_recall=0.9, auto_train="false")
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


def test_options_settle_an_ambiguous_file(console, tmp_path):
    index = console.server.create(2)
    (tmp_path / "two.csv").write_text('id,a,b,x,y\n007,"[1,0]","[0,1]",p,q\n')
    page = console.open(f"indexes/{index.name}")
    upload(console, tmp_path / "two.csv")
    expect(page.get_by_role("table", name="Current jobs")).to_contain_text("vector_column")
    upload(console, tmp_path / "two.csv", vector_column="b", ignore="a\nx")
    expect(console.tile("Rows").locator(".value")).to_have_text("1")
    assert index.call("vectors/fetch", ids=["007"])["items"] == [
        {"id": "007", "metadata": {"y": "q"}, "vector": [0, 1]}
    ]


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

    page.get_by_role("link", name="Search").click()
    console.ids("Rows").first.click()
    expect(console.ids("Hits")).to_have_count(10)
    expect(page.get_by_label("Check against exact search")).to_have_count(0)


def test_failed_upkeep_is_shown(console, open_server):
    index = open_server.create(2)
    break_compaction(index)
    expect(console.open().get_by_role("row", name=index.name)).to_contain_text("upkeep failing")
    console.open(f"indexes/{index.name}")
    expect(console.alert).to_contain_text(re.compile("compact job .* is damaged.* retried at"))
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


def test_no_page_is_wider_than_a_phone(visit, open_server, trained):
    long_name = open_server.create(2, "n" * 128).name
    console = visit(open_server, viewport={"width": 340, "height": 640}, color_scheme="dark")
    landmarks = {
        "indexes": "[data-title=Metric]",
        f"indexes/{trained.name}": "figure",
        f"indexes/{trained.name}/search?query=1": ".chip",
        f"indexes/{long_name}": ".tiles",
        "jobs": "[data-title=Index]",
        "reference": ".route",
    }
    for route, landmark in landmarks.items():
        page = console.open(route)
        page.locator(landmark).first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") == 340, route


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
