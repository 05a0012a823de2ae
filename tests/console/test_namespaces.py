from playwright.sync_api import expect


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
