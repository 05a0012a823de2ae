from playwright.sync_api import expect

from tests.console.test_managing import upload


def test_columns_can_be_kept_as_text_and_escapes_undone(console, tmp_path):
    index = console.server.create(2)
    (tmp_path / "a.tsv").write_text("id\tv\tsku\tnote\tvector\na\t1.10\t1E5\tx\\ny\t[1,0]\n")
    console.open(f"indexes/{index.name}")
    upload(console, tmp_path / "a.tsv", text_column="v\nsku", escapes="true")
    expect(console.tile("Rows").locator(".value")).to_have_text("1")
    (row,) = index.call("vectors/fetch", ids=["a"])["items"]
    assert row["metadata"] == {"v": "1.10", "sku": "1E5", "note": "x\ny"}
