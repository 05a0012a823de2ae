import pytest

TENANTS = (
    'tenant,id,embedding,n\n007,a,"[1,0]",1\nacme,a,"[0,1]",2\n007,b,"[1,1]",3\n007,a,"[2,0]",4\n'
)


def counts(nearkin, name):
    listed = nearkin(f"namespaces list {name} --json")["namespaces"]
    return {found["name"]: found["count"] for found in listed}


def rows(nearkin, name, namespace):
    found = nearkin(f"search {name} --vector '[1, 0]' --namespace '{namespace}' --json")["hits"]
    return [(hit["id"], hit["metadata"]) for hit in found]


@pytest.mark.parametrize("file", ["all.parquet", "all.jsonl"])
def test_an_export_neither_loses_nor_merges_namespaces(nearkin, name, tmp_path, file):
    (tmp_path / "tenants.csv").write_text(TENANTS)
    nearkin(f"import {name} tenants.csv --namespace-column tenant")
    assert "--all-namespaces" in nearkin(f"export {name} {file}", 2).stderr
    assert nearkin(f"export {name} one.jsonl --namespace acme --json")["rows"] == 1
    nearkin(f"import {name} one.jsonl")
    assert "--all-namespaces" in nearkin(f"export {name} {file}", 2).stderr
    assert nearkin(f"export {name} {file} --all-namespaces --json")["rows"] == 4

    nearkin(f"namespaces delete {name} 007", 1, stdin="n\n")
    nearkin(f"namespaces delete {name} acme --yes")
    assert counts(nearkin, name) == {"": 1, "007": 2}
    refusal = nearkin(f"import {name} {file} --namespace 007", 1).stderr
    assert "but the import is into '007'" in " ".join(refusal.split())
    assert nearkin(f"import {name} {file} --json")["result"]["replaced"] == 3
    assert counts(nearkin, name) == {"": 1, "007": 2, "acme": 1}
    assert rows(nearkin, name, "007") == [("a", {"n": 4}), ("b", {"n": 3})]
    assert rows(nearkin, name, "acme") == rows(nearkin, name, "") == [("a", {"n": 2})]
    assert nearkin(f"recall {name} --namespace 007 --json")["queries"] == 2
    assert "acme" in nearkin(f"namespaces list {name}").stdout
