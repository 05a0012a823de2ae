"""Files, their options and their metric arrive whole through the client, the command and curl."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nearkin as library
from nearkin import Client
from nearkin.client import JobFailed
from tests.cli.conftest import name, nearkin, server  # noqa: F401
from tests.client.conftest import KEY
from tests.files.helpers import Reader, npy, parquet
from tests.support.programs import require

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


def save_shards(folder):
    for n in range(11):
        Reader(folder).save(f"set/emb_{n}.npy", npy([[n, 1.0]]))
        Reader(folder).save(f"set/meta_{n}.parquet", parquet({"payload": [{"n": n}]}))
    return folder / "set"


def test_a_folder_is_one_import_that_lists_its_fields(nearkin, name, tmp_path):
    folder = save_shards(tmp_path)
    (folder / "emb_10.npy").write_bytes(npy([[0, 0]]))
    refusal = nearkin(f"import {name} set", status=1).stderr
    assert "set/emb_10.npy with set/meta_10.parquet: row 0" in refusal
    nearkin(f"indexes show {name}", status=3)

    said = nearkin(f"import {name} {save_shards(tmp_path)}").stderr
    assert "Imported 11 rows" in said
    assert "Fields: payload.n." in said
    assert "--metadata-column payload" in said
    hit = nearkin(f"search {name} --id 10 -k 1 --json")["hits"][0]
    assert hit["metadata"] == {"payload": {"n": 10}}
    assert nearkin(f"samples add {name} 'set/*.npy' --json") == {"samples": 11}


def test_standard_input(nearkin, name):
    assert "set --format to" in nearkin(f"import {name} -", 2, "id,x,y\na,1,2\n").stderr
    nearkin(f"import {name} - --format csv", stdin="id,x,y\na,1,2\n")
    assert nearkin(f"import {name} - --json", stdin=npy([[1, 2], [3, 4]]))["result"]["rows"] == 2


@pytest.mark.parametrize("is_local", [False, True])
def test_the_client_takes_the_same(server, name, tmp_path, is_local):
    folder, heard = save_shards(tmp_path), []
    with library.open() if is_local else Client(server.url, api_key=KEY) as client:
        index = client.create_index(name, 2)
        result = index.import_file(folder, metadata_column="payload", progress=heard.append).result
        assert (result["rows"], result["files"], result["fields"], heard[-1]) == (11, 22, ["n"], 1)
        (folder / "emb_9.npy").write_bytes(npy([[1, np.nan]]))
        with pytest.raises(JobFailed, match=r"emb_9\.npy: row 0"):
            index.import_file([folder / "emb_1.npy", folder / "emb_9.npy"])
        assert index.import_file(io.BytesIO(npy([[1, 2]]))).result["first_id"] == "11"
        assert index.count() == 12


@pytest.mark.parametrize(
    ("route", "flags"),
    [
        ("imports?format=npy", "-F file=@a.npy"),
        ("imports?format=npy", "-d @a.npy"),
        ("imports", "-d @a.npy"),
        ("imports?filename=a.csv", "-d @a.csv"),
        ("imports?format=csv", "-d @bare.csv"),
        ("imports?format=tsv&header=false&vector_column=column2", "-d @bare.tsv"),
        ("imports?format=jsonl", "-d @a.jsonl"),
        ("samples", "-d @a.npy"),
        ("samples", "-H Content-Type:application/x-npy -d @a.npy"),
        ("samples", "-F file=@a.npy"),
        ("vectors", "-d @a.npy"),
    ],
)
def test_a_file_that_curl_has_spoilt_is_explained(server, name, tmp_path, route, flags):
    def send(flags):
        url = f"{server.url}/v1/indexes/{name}/{route}"
        command = ["curl", "-sS", "--noproxy", "*", "--oauth2-bearer", KEY, url]
        return subprocess.check_output([*command, *flags.split()], cwd=tmp_path, text=True)

    require(shutil.which("curl"), "curl")
    files = {"a.npy": npy([[1, 2]]), "a.csv": "x,y\n1,2\n", "a.jsonl": '{"emb": [1, 2]}\n' * 2}
    files |= {"bare.csv": "1,2\n3,4\n", "bare.tsv": "a\t[1,2]\tred\nb\t[3,4]\tblue\n"}
    for file in files.items():
        Reader(tmp_path).save(*file)
    with Client(server.url, api_key=KEY) as client:
        client.create_index(name, 2)
    assert "--data-binary" in send(flags)
    if "?" in route:
        assert '"kind":"import"' in send(f"--data-binary @{flags.partition('@')[2]}")
