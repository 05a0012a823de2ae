"""A file's options and its metric arrive whole through the client and the command line."""

import re
from pathlib import Path

import pytest

from nearkin import Client
from nearkin.client import JobFailed
from tests.cli.conftest import name, nearkin, server  # noqa: F401
from tests.client.conftest import KEY

# ruff: noqa: F811

DOUBTFUL = (
    "id\tprice\tversion\tpath\tvector\n"
    "a\tabout 3\t1.10\tC:\\new\t[1,2]\n"
    "b\t4\t1.1\t\t[3,4]\n"
    "c\t5\t2\t\t[5,6]\n"
)
FIRST = {"price": "about 3", "version": "1.10", "path": "C:\\new"}


def test_the_flags_that_refusals_name_settle_the_file(nearkin, name):
    Path("a.tsv").write_text(DOUBTFUL)
    line = f"import {name} a.tsv --text-column version"
    for flag in ("--no-escapes", "--text-column=price"):
        assert flag in re.split(r"[\s,]", nearkin(line, status=2).stderr)
        line += f" {flag}"
    nearkin(line)
    assert nearkin(f"search {name} --id a -k 1 --json")["hits"][0]["metadata"] == FIRST


def test_the_client_sends_the_options(server, name, tmp_path):
    (path := tmp_path / "a.tsv").write_text(DOUBTFUL)
    with Client(server.url, api_key=KEY) as client:
        index = client.create_index(name, 2)
        with pytest.raises(JobFailed, match="text_column=price"):
            index.import_file(path, escapes=False)
        index.import_file(path, escapes=False, text_column=["price", "version"])
        assert index.search(id="a", k=1)[0].metadata == FIRST


def test_a_json_lines_export_comes_back_under_its_metric(nearkin, name):
    Path("a.csv").write_text("id,x,y,n\na,1,2,7\n")
    nearkin(f"import {name} a.csv --metric dot --vector-column x..y")
    nearkin(f"export {name} a.jsonl")
    nearkin(f"indexes delete {name} --yes")
    assert "2 wide, dot" in nearkin(f"import {name} a.jsonl").stdout
    assert nearkin(f"search {name} --id a --json")["hits"][0]["metadata"] == {"n": 7}

    nearkin(f"indexes create {name}.other --dimension 2")
    assert "The file is for dot" in nearkin(f"import {name}.other a.jsonl").stderr
