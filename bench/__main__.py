"""The benchmarks. The pages under docs/benchmarks/ give their method and their figures."""

import argparse

from bench import (
    anatomy,
    codes,
    engine,
    growth,
    hard,
    methods,
    promise,
    published,
    scale,
    serving,
    shards,
)
from bench.report import Report

SETS = ["wordnet", "sift", "fashion", "vocabulary"]
BENCHMARKS = {
    "engine": lambda asked, report: engine.compare(asked.sets, asked.peers, report),
    "avx2": lambda asked, report: engine.compare_on_avx2(asked.sets, report),
    "anatomy": lambda asked, report: anatomy.dissect(asked.sets, report),
    "codes": lambda asked, report: codes.compare_recall(asked.sets, report),
    "training": lambda asked, report: codes.compare_training(asked.sets, report),
    "methods": lambda asked, report: methods.compare(asked.sets, report),
    "rivals": lambda asked, report: methods.against_rivals(report),
    "published": lambda asked, report: published.reproduce(report),
    "serving": lambda asked, report: serving.measure(report, with_chroma=False),
    "chroma": lambda asked, report: serving.measure(report, with_chroma=True),
    "scale": lambda asked, report: scale.compare(report),
    "shards": lambda asked, report: shards.compare(report),
    "growth": lambda asked, report: growth.measure(report),
    "targets": lambda asked, report: promise.targets(asked.sets, report),
    "hard": lambda asked, report: hard.measure(asked.scenes, report),
    "filters": lambda asked, report: promise.filters(report),
    "codes-only": lambda asked, report: promise.codes_only(report),
    "churn": lambda asked, report: promise.churn(report),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=["engine"], help=", ".join(BENCHMARKS))
    parser.add_argument("--sets", nargs="+", default=SETS, help="names, or paths of HDF5 files")
    parser.add_argument("--peers", nargs="+", choices=engine.PEERS, default=list(engine.PEERS))
    parser.add_argument("--scenes", nargs="+", help="for `hard`: only these")
    parser.add_argument("--write-docs", action="store_true", help="put the tables into docs/")
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    for name in arguments.benchmarks:
        BENCHMARKS[name](arguments, Report(arguments.write_docs))
