"""The benchmarks. The pages under docs/benchmarks/ give their method and their figures."""

import argparse
from pathlib import Path

from bench import (
    anatomy,
    building,
    codes,
    cold,
    engine,
    growth,
    hard,
    hybrid,
    imports,
    listing,
    many,
    memory,
    methods,
    promise,
    published,
    qdrant,
    routes,
    scale,
    serving,
    shards,
    stages,
    tenants,
    text,
    traffic,
)
from bench.contenders.peers import PEERS
from bench.quick import QUICK, sized
from bench.report import Report

SETS = sized(["wordnet", "sift", "fashion", "vocabulary", "lifted"], quick=["wordnet"])
# Between them, these measure every goal in docs/benchmarks/engine.md.
OF_THE_ENGINE = ["engine", "avx2", "build", "tenfold"]
BENCHMARKS = {
    "engine": lambda asked, report: engine.compare(asked.sets, asked.peers, asked.stores, report),
    "avx2": lambda asked, report: engine.compare_on_avx2(asked.sets, asked.stores, report),
    "build": lambda asked, report: building.compare(asked.sets, report),
    "tenfold": lambda asked, report: scale.in_one_process(asked.stores, report),
    "peers": lambda asked, report: engine.fill_cache(asked.sets, asked.peers),
    "anatomy": lambda asked, report: anatomy.dissect(asked.sets, asked.stores, report),
    "codes": lambda asked, report: codes.compare_recall(asked.sets, report),
    "training": lambda asked, report: codes.compare_training(asked.sets, report),
    "methods": lambda asked, report: methods.compare(asked.sets, report),
    "rivals": lambda asked, report: methods.against_rivals(report),
    "published": lambda asked, report: published.reproduce(report),
    "serving": lambda asked, report: serving.measure(report, with_chroma=False),
    "chroma": lambda asked, report: serving.measure(report, with_chroma=True),
    "traffic": lambda asked, report: traffic.measure(asked.sets, asked.stores, report),
    "trickle": lambda asked, report: traffic.measure_trickle(asked.stores, report),
    "routes": lambda asked, report: routes.measure(report),
    "listing": lambda asked, report: listing.measure(asked.stores, report),
    "imports": lambda asked, report: imports.measure(report),
    "text": lambda asked, report: text.compare(asked.stores, report),
    "hybrid": lambda asked, report: hybrid.measure_quality(report),
    "hybrid-speed": lambda asked, report: hybrid.measure_speed(report),
    "stages": lambda asked, report: stages.measure(report),
    "qdrant": lambda asked, report: qdrant.measure(asked.stores, report),
    "scale": lambda asked, report: scale.compare(report),
    "many": lambda asked, report: many.measure(report),
    "cold": lambda asked, report: cold.measure(asked.sets[:2], asked.stores, report),
    "memory": lambda asked, report: memory.measure(report),
    "shards": lambda asked, report: shards.compare(report),
    "tenants": lambda asked, report: tenants.measure(asked.stores, report),
    "growth": lambda asked, report: growth.measure(report),
    "targets": lambda asked, report: promise.targets(asked.sets, report),
    "hard": lambda asked, report: hard.measure(asked.scenes, report),
    "filters": lambda asked, report: promise.filters(report),
    "codes-only": lambda asked, report: promise.codes_only(report),
    "churn": lambda asked, report: promise.churn(report),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=OF_THE_ENGINE, help=", ".join(BENCHMARKS))
    parser.add_argument("--sets", nargs="+", default=SETS, help="names, or paths of HDF5 files")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=sized([*PEERS], ["faiss"]))
    parser.add_argument("--stores", type=Path, help="keep Nearkin's indexes here, and reuse them")
    parser.add_argument(
        "--scenes", nargs="+", default=sized(None, ["tokens"]), help="for `hard`: only these"
    )
    parser.add_argument("--write-docs", action="store_true", help="put the tables into docs/")
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    if QUICK and arguments.write_docs:
        parser.error("a quick run measures nothing, so it cannot write the docs")
    for name in arguments.benchmarks:
        BENCHMARKS[name](arguments, Report(arguments.write_docs))
