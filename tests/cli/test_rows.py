def test_updating_listing_and_counting_values(nearkin, name, tmp_path):
    (tmp_path / "rows.csv").write_text('id,embedding,n\na,"[1,0]",2\nb,"[0,1]",10\nc,"[1,1]",2\n')
    nearkin(f"import {name} rows.csv --namespace acme")
    within = f"{name} --namespace acme"
    patch = """--filter '{"n": 2}' --metadata '{"kind": "two"}'"""
    assert nearkin(f"update {within} {patch} --json") == {"updated": 2}
    assert nearkin(f"facets {within} kind --json") == {"values": [{"value": "two", "count": 2}]}
    listed = nearkin(f"list {within} --order-by n --desc --limit 2 --field n --json")["items"]
    assert listed == [{"id": "b", "metadata": {"n": 10}}, {"id": "a", "metadata": {"n": 2}}]
    assert nearkin(f"list {within} --limit 1").stdout.split() == [
        "id",
        "n",
        "kind",
        "a",
        "2",
        "two",
    ]
    assert "--order-by" in nearkin(f"list {within} --desc", 2).stderr
    assert "--metadata" in nearkin(f"update {within} --filter '{{}}' --metadata 1", 2).stderr


def test_an_index_is_given_metadata(nearkin, name):
    nearkin(f"""indexes create {name} --dimension 2 --metadata '{{"model": "[e5]"}}'""")
    changed = nearkin(f"""indexes set {name} --metadata '{{"owner": "ana"}}' --json""")
    assert changed["metadata"] == {"model": "[e5]", "owner": "ana"}
    assert '"model": "[e5]"' in nearkin(f"indexes show {name}").stdout
