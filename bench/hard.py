"""Does the recall target hold on hard searches? The scenes are in tests/recall/hard_scenes.py."""

import sysconfig
from pathlib import Path

import numpy as np

from bench.make_sets import bert_weights, embed
from bench.quick import QUICK, sized
from bench.report import Report, table
from bench.servers import scratch_server
from bench.sets import load_set
from nearkin.arrays import Floats
from tests.recall import hard_checks, hard_scenes
from tests.recall.hard_checks import QUERIES, TARGETS, Check
from tests.recall.scene import Material, Scene, plain, small_material
from tests.support.embeddings import load_embeddings


def _embedded_lines(files: list[Path]) -> Floats:
    lines = sorted({line.strip() for file in files for line in file.read_text().splitlines()})
    long = [line for line in lines if len(line) > 30]
    return embed(np.random.default_rng(0).choice(long, 1000, replace=False).tolist())


def _material() -> Material:
    if QUICK:
        return small_material(load_embeddings())
    text, pictures, tokens = map(load_set, ("wordnet", "fashion", "vocabulary"))
    assert text.metadata
    other_text = {
        "headwords": load_set("headwords").queries,
        "lines_of_licences": _embedded_lines(list(Path("/usr/share/common-licenses").iterdir())),
        "lines_of_Python": _embedded_lines(list(Path(sysconfig.get_path("stdlib")).glob("a*.py"))),
    }
    return Material(
        text.rows,
        text.queries,
        np.array([record["topic"] for record in text.metadata]),
        other_text,
        pictures.rows.reshape(-1, 28, 28),
        pictures.queries.reshape(-1, 28, 28),
        tokens.rows,
        tokens.queries,
        bert_weights("bert.encoder.layer.0.intermediate.dense.weight")[:1000],
    )


def sift(material: Material, rng: np.random.Generator) -> Scene:
    data = load_set("sift")
    halfway = (data.queries + rng.permutation(data.queries)) / 2
    return Scene("l2", data.rows, data.queries, plain(halfway_between_two=halfway))


def measure(names: list[str] | None, report: Report) -> None:
    """Each cell is the lower of two runs: with no audits, and just after audited easy traffic."""
    material, rows, short = _material(), [], 0
    for make_scene in (*hard_scenes.SCENES, sift):
        if names and make_scene.__name__ not in names:
            continue
        scene = make_scene(material, np.random.default_rng(0))
        with (
            scratch_server(audit_queries=False) as server,
            hard_checks.filled(server, scene) as index,
        ):
            checks = {kind: Check(scene, kind, sized(1000, quick=10)) for kind in scene.kinds}
            unaudited = {kind: check.recalls(index) for kind, check in checks.items()}
        with scratch_server() as server, hard_checks.filled(server, scene) as index:
            for kind, check in checks.items():
                hard_checks.after_easy_traffic(index, scene)
                audited = check.recalls(index)
                lower = {cell: min(found, audited[cell]) for cell, found in unaudited[kind].items()}
                short += len(hard_checks.shortfalls(lower))
                cells = (" / ".join(f"{lower[k, t]:.3f}" for t in TARGETS) for k in QUERIES)
                rows.append([make_scene.__name__.replace("_", " "), kind, *cells])
                print(*rows[-1], sep=" | ", flush=True)
    header = ["Rows", "Queries", *(f"k = {k:,}" for k in QUERIES)]
    figures = len(rows) * len(QUERIES) * len(TARGETS)
    summary = f"{short} of {figures} figures are more than 0.01 under their target."
    report.show("hard", f"{table(header, rows)}\n\n{summary}")
