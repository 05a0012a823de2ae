from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support import stages
from tests.support.damage import break_compaction
from tests.support.embeddings import exact_neighbours
from tests.support.server import Index, free_port

FRUIT = "id,x,y,colour\napple,1,0,red\nlime,0,1,green\n007,1,1,red\n"


@pytest.fixture
def fruit(nearkin, server, name):
    nearkin(f"indexes create {name} --dimension 2 --metric l2")
    colours = [{"colour": colour} for colour in ("red", "green", "red")]
    Index(server, name).add([[1, 0], [0, 1], [1, 1]], ["apple", "lime", "007"], colours)
    return name


def ids(answer):
    return [hit["id"] for hit in answer["hits"]]


def test_a_file_goes_in_is_trained_on_searched_and_comes_out(nearkin, name, words, embeddings):
    imported = nearkin(f"import {name} words.parquet --metric l2")
    assert "vectors from embedding, ids from id" in imported.stderr
    assert "Imported 600 rows." in imported.stderr
    assert "32 wide, l2" in imported.stdout
    assert "8 bytes a row, 16 times smaller" in nearkin(f"train {name} --code-bytes 8").stdout

    queries = embeddings.queries[:20, :32]
    np.save("queries.npy", queries)
    found = nearkin(f"search {name} --queries queries.npy -k 3 --exact --json")["results"]
    truth = exact_neighbours(words, queries, "l2", 3)
    assert [ids(result) for result in found] == [[f"{n:03}" for n in row] for row in truth]
    assert nearkin(f"recall {name} --queries queries.npy --exact --json")["recall"] == 1
    poor = nearkin(f"recall {name} --nprobe 1 --rerank 0 --at-least 0.99", status=7)
    assert "is below 0.99" in poor.stderr

    topic = int(embeddings.topics[0])
    wanted = np.flatnonzero(embeddings.topics[:600] == topic)
    assert nearkin(f"export {name} all.jsonl --json")["rows"] == 600
    assert "--metric l2" in nearkin(f"export {name} all.jsonl --force").stderr
    nearkin(f"""export {name} some.parquet --filter '{{"topic": {topic}}}'""")
    nearkin(f"indexes delete {name} --yes")
    assert "32 wide, l2" in nearkin(f"import {name} some.parquet").stdout
    (hit,) = nearkin(f"search {name} --vector '{words[0].tolist()}' -k 1 --json")["hits"]
    assert hit == {"id": "000", "distance": 0, "metadata": {"topic": topic}}
    again = nearkin(f"import {name} all.jsonl").stderr
    assert f"Imported 600 rows, {len(wanted)} replacing" in again


def test_samples_come_first_and_jobs_can_be_followed(nearkin, name, words):
    assert nearkin(f"samples add {name} words.parquet --json") == {"samples": 600}
    job = nearkin(f"train {name} --quantizer pq --seed 3 --no-wait --json")["id"]
    assert "succeeded" in nearkin(f"jobs wait {job}").stdout
    assert nearkin(f"jobs show {job} --json")["state"] == "succeeded"
    assert job in nearkin(f"jobs list {name} --kind train --no-automatic").stdout
    assert job not in nearkin(f"jobs list {name} --automatic").stdout
    assert "already succeeded" in nearkin(f"jobs cancel {job}", status=4).stderr
    nearkin(f"samples delete {name}")
    index = nearkin(f"indexes wait {name} --json")
    assert (index["samples"], index["model"]["quantizer"], index["model"]["seed"]) == (0, "pq", 3)


def test_compare_gives_a_row_for_each_candidate(nearkin, name, words):
    nearkin(f"samples add {name} words.parquet")
    shown = nearkin(f"compare {name} pq,code-bytes=4 code_bytes=16").stdout
    headings, *rows = (line.split() for line in shown.splitlines()[:3])
    at = headings.index("bytes")
    assert [(row[0], row[at]) for row in rows] == [("pq", "4"), ("opq", "16")]
    assert float(rows[0][at + 1]) > float(rows[1][at + 1])
    assert "--partition ivf" in shown
    assert "twice" in nearkin(f"compare {name} pq,opq", status=2).stderr
    assert "bitz" in nearkin(f"compare {name} bitz=4", status=2).stderr


def test_an_ann_benchmarks_file_gives_the_metric_and_the_queries(nearkin, name, words):
    with h5py.File("set.hdf5", "w") as file:
        file["train"], file["test"], file.attrs["distance"] = words[5:], words[:5], "euclidean"
    assert "32 wide, l2" in nearkin(f"import {name} set.hdf5").stdout
    assert nearkin(f"recall {name} --queries set.hdf5 --json")["queries"] == 5


def test_a_refused_file_leaves_no_index_behind(nearkin, name):
    Path("late.csv").write_text(FRUIT + "nothing,0,0,black\n")
    assert "zero vector" in nearkin(f"import {name} late.csv", status=1).stderr
    nearkin(f"indexes show {name}", status=3)

    nearkin(f"indexes create {name} --dimension 2")
    nearkin(f"import {name} late.csv", status=1)
    assert nearkin(f"indexes show {name} --json")["count"] == 0


def test_an_ambiguous_file_names_the_flag_that_settles_it(nearkin, name):
    Path("two.jsonl").write_text('{"id": "a", "title": [1, 2], "body": [3, 4]}\n')
    assert "--vector-column" in nearkin(f"import {name} two.jsonl", status=2).stderr
    nearkin(f"import {name} two.jsonl --vector-column body --ignore title")
    (hit,) = nearkin(f"search {name} --vector 3,4 --json")["hits"]
    assert (hit["distance"], hit["metadata"]) == (pytest.approx(0, abs=1e-6), {})


@pytest.mark.parametrize("vector", ["[0.9, 0.1]", "0.9,0.1", "[0.9 0.1]", "-"])
def test_a_vector_is_read_as_people_paste_it(nearkin, fruit, vector):
    line = f"""search {fruit} --vector '{vector}' --filter '{{"colour": "red"}}' --json"""
    assert ids(nearkin(line, stdin="[9e-1,\n 0.1]\n")) == ["apple", "007"]


def test_a_flat_npy_is_one_query_but_not_a_row_to_import(nearkin, fruit):
    np.save("one.npy", [0.1, 0.9])
    (result,) = nearkin(f"search {fruit} --queries one.npy -k 1 --json")["results"]
    assert ids(result) == ["lime"]
    assert "a row per vector" in nearkin(f"import {fruit} one.npy", status=2).stderr
    np.save("long.npy", [0.1, 0.9, 0.9, 0.1])
    assert "has 4 values" in nearkin(f"search {fruit} --queries long.npy", status=2).stderr


def test_an_empty_index_goes_through_parquet_and_says_why_not_json_lines(nearkin, name):
    nearkin(f"indexes create {name} --dimension 2 --metric l2")
    assert "cannot be imported" in nearkin(f"export {name} none.jsonl").stderr
    nearkin(f"export {name} none.parquet")
    nearkin(f"indexes delete {name} --yes")
    assert "it has no rows" in nearkin(f"import {name} none.jsonl", status=2).stderr
    imported = nearkin(f"import {name} none.parquet")
    assert "Imported 0 rows." in imported.stderr
    assert "2 wide, l2" in imported.stdout


def test_hits_are_a_table(nearkin, fruit):
    lines = nearkin(f"search {fruit} --id 007 -k 2 --explain").stdout.splitlines()
    assert [line.split() for line in lines[:3]] == [
        ["id", "distance", "colour"],
        ["007", "0.0000", "red"],
        ["apple", "1.0000", "red"],
    ]
    assert "scored 3 exactly" in lines[3]


def test_failed_upkeep_is_shown_and_fails_a_wait_but_not_an_import(nearkin, server, name):
    break_compaction(server.create(2, name))
    assert "1, failing" in nearkin("indexes list").stdout
    assert "is damaged" in nearkin(f"indexes show {name}").stdout
    assert "the compact job failed" in nearkin(f"indexes wait {name}", status=1).stderr
    Path("more.jsonl").write_text('{"id": "more", "vector": [1, 2]}\n')
    assert "is damaged" in nearkin(f"import {name} more.jsonl").stdout


def test_settings_aliases_and_deletion(nearkin, fruit):
    changed = nearkin(f"indexes set {fruit} --target-recall 0.8 --no-auto-train --json")
    assert (changed["target_recall"], changed["auto_train"]) == (0.8, False)
    nearkin(f"aliases set {fruit}.live {fruit}")
    assert f"{fruit} ({fruit}.live)" in nearkin("indexes list").stdout
    nearkin(f"indexes create {fruit}2 --dimension 2")
    assert f"add --cursor {fruit}\n" in nearkin(f"indexes list --prefix {fruit} --limit 1").stdout
    rest = nearkin(f"indexes list --prefix {fruit} --cursor {fruit} --json")
    assert ([index["name"] for index in rest["indexes"]], rest["cursor"]) == ([f"{fruit}2"], None)
    nearkin(f"indexes delete {fruit}2 --yes")
    assert nearkin(f"indexes compact {fruit}.live --json")["state"] == "succeeded"
    assert f"alias '{fruit}.live'" in nearkin(f"indexes delete {fruit}", status=4).stderr
    nearkin(f"aliases delete {fruit}.live")
    assert "its 3 rows?" in nearkin(f"indexes delete {fruit}", status=1, stdin="n\n").stderr
    nearkin(f"indexes delete {fruit}", status=1, stdin="")
    nearkin(f"indexes delete {fruit}", stdin="y\n")
    assert fruit not in [index["name"] for index in nearkin("indexes list --json")["indexes"]]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("search I", 2, "one of --vector, --id and --queries"),
        ("search I --vector 1,2,3", 2, "dimension 2"),
        ("search I --vector red", 2, "--vector takes numbers"),
        ("search I --vector 1,nan", 2, "must be finite"),
        ("search I --id apple --filter colour=red", 2, "takes a JSON object"),
        ("""search I --id apple --filter '{"a": 1, "a": 2}'""", 2, "repeats a key"),
        ("search I --queries none.npy --after 0.5 apple", 2, "cannot go with --queries"),
        ("search I --id apple --candidates 30", 2, "needs diversity"),
        ("search I --id pear", 3, "pear"),
        ("search nothing --id apple", 3, "nothing"),
        ("train I", 2, "at least 256 vectors"),
        ("import I missing.csv", 2, "missing.csv does not exist"),
        ("import I /dev/null", 2, "not a plain file"),
        ("import I '*.npz'", 2, "no file matches"),
        ("import I fruit.doc", 2, "parquet"),
        ("import I fruit.csv --metric dot", 4, "exists with metric l2, not dot"),
        ("export I fruit.csv", 2, "must end in .parquet or .jsonl"),
        ("export I fruit.csv --format jsonl", 4, "--force"),
        ("export I no/fruit.jsonl", 2, "the folder no does not exist"),
        ("indexes create I --dimension 2", 4, "--exist-ok"),
        ("jobs list \udcff", 2, "UTF-8"),
        ("indexes list --url localhost", 2, "http://"),
    ],
)
def test_a_failure_is_one_line_and_a_status(nearkin, fruit, line, status, message):
    Path("fruit.csv").write_text(FRUIT)
    Path("fruit.doc").write_text(FRUIT)
    failed = nearkin(line.replace(" I", f" {fruit}", 1), status)
    (said,) = failed.stderr.splitlines()
    assert said.startswith("nearkin: ") and message in said
    assert failed.stdout == ""
    assert Path("fruit.csv").read_text() == FRUIT


def test_the_key_does_not_follow_the_url_flag(nearkin, server, monkeypatch):
    nearkin(f"indexes list --url {server.url}")
    monkeypatch.setenv("NEARKIN_URL", f"http://127.0.0.1:{free_port()}")
    refused = nearkin(f"indexes list --url {server.url}", status=5)
    assert "goes only to the server at NEARKIN_URL" in refused.stderr


def test_no_key_and_no_server_have_statuses_of_their_own(nearkin, monkeypatch):
    monkeypatch.delenv("NEARKIN_API_KEY")
    assert "NEARKIN_API_KEY" in nearkin("indexes list", status=5).stderr
    monkeypatch.setattr("time.sleep", lambda _: None)
    absent = nearkin(f"indexes list --url http://127.0.0.1:{free_port()}", status=6)
    assert "start `nearkin serve`" in absent.stderr


def test_search_groups_diversifies_and_pages(nearkin, name, words):
    nearkin(f"import {name} words.parquet")
    search = f"search {name} --id 007 --json -k"
    ranking = nearkin(f"{search} 600")["hits"]
    after = "--after {distance} {id}".format(**ranking[2])
    assert nearkin(f"{search} 3 {after}")["hits"] == ranking[3:6]
    hits = nearkin(f"{search} 3 --group-by topic --group-size 2")["hits"]
    assert stages.labelled(hits) == stages.grouped(ranking, "topic", 3, 2)
    hits = nearkin(f"{search} 2 --diversity 1 --candidates 600")["hits"]
    assert hits == [ranking[0], ranking[-1]]


def test_a_tenant_imports_searches_and_exports_until_its_key_is_revoked(
    nearkin, name, words, monkeypatch
):
    nearkin(f"indexes create {name} --dimension 32")
    key = nearkin(f"keys create write --index {name} --namespace {name} --label app").stdout
    [listed] = nearkin(f"keys list --namespace {name} --json")["keys"]
    assert f"{listed['id']}  write   {name}" in nearkin("keys list").stdout
    with monkeypatch.context() as tenant:
        tenant.setenv("NEARKIN_API_KEY", key)
        assert "Imported 600 rows" in nearkin(f"import {name} words.parquet").stderr
        assert nearkin(f"search {name} --id 007 --json")["hits"][0]["id"] == "007"
        assert nearkin(f"export {name} out.jsonl --json")["rows"] == 600
        assert "bound to a namespace" in nearkin(f"indexes show {name}", status=5).stderr
    nearkin(f"keys revoke {listed['id']}")
    monkeypatch.setenv("NEARKIN_API_KEY", key)
    nearkin(f"search {name} --id 007", status=5)
