"""Uploading a file, and what the form says when it is refused."""

import re

import numpy as np
from playwright.sync_api import expect


def test_a_refusal_names_the_file_and_the_field_that_settles_it(console, tmp_path):
    index = console.server.create(2)
    (tmp_path / "id_column").write_text('id,a,b,x,y\n007,"[1,0]","[0,1]",p,q\n')
    console.expected_statuses.add(422)
    page = console.open(f"indexes/{index.name}")
    console.upload(tmp_path / "id_column")
    expect(console.alert).to_contain_text(re.compile("^id_column: .*“Format”"))
    console.submit("Upload", format="csv")
    expect(console.alert).to_contain_text(re.compile("^id_column: .*“Vector column” (set )?to b"))
    console.submit("Upload", vector_column="b", ignore="a\nx")
    expect(console.tile("Rows").locator(".value")).to_have_text("1")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("table", name="Recent jobs")).to_contain_text("fields: y")
    assert index.call("vectors/fetch", ids=["007"])["items"] == [
        {"id": "007", "metadata": {"y": "q"}, "vector": [0, 1]}
    ]


def test_a_file_that_cannot_be_used_gets_a_remedy_in_the_consoles_terms(console, tmp_path):
    np.save(tmp_path / "wide.npy", np.ones((9, 3)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "wide.npy").read_bytes()[:-9])
    (tmp_path / "empty.csv").touch()
    (tmp_path / "sheet.xlsx").write_text("PK")
    console.expected_statuses.add(422)
    page = console.open(f"indexes/{console.server.create(2).name}")
    console.press("Upload")
    page.get_by_label("Samples to train on").check()
    for file in sorted(tmp_path.iterdir()):
        console.choose(file)
        console.submit("Upload")
        expect(console.alert).to_contain_text(re.compile(f"^{file.name}: .*; "))
        assert not re.search("curl|mmap|=", console.alert.inner_text())


def test_a_file_that_changed_after_it_was_chosen_is_not_sent(console, tmp_path):
    index = console.server.create(2)
    console.open(f"indexes/{index.name}")
    console.press("Upload")
    for rows in (3, 30):
        (file := tmp_path / f"{rows}.csv").write_text("5,2\n" * 10)
        console.choose(file)
        console.page.get_by_label("File", exact=True).evaluate("input => input.files[0].size")
        file.write_text("5,2\n" * rows)
        console.submit("Upload")
        expect(console.alert).to_contain_text(f"{file.name}: The file has changed")
    console.choose(file)
    console.submit("Upload")
    expect(console.tile("Rows").locator(".value")).to_have_text("30")


def test_columns_can_be_kept_as_text_and_escapes_undone(console, tmp_path):
    index = console.server.create(2)
    (tmp_path / "a.tsv").write_text("id\tv\tsku\tnote\tvector\na\t1.10\t1E5\tx\\ny\t[1,0]\n")
    console.open(f"indexes/{index.name}")
    console.upload(tmp_path / "a.tsv", text_column="v\nsku", escapes="true")
    expect(console.tile("Rows").locator(".value")).to_have_text("1")
    (row,) = index.call("vectors/fetch", ids=["a"])["items"]
    assert row["metadata"] == {"v": "1.10", "sku": "1E5", "note": "x\ny"}
