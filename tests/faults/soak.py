"""The long runs, which `make soak` names. They use the real disk, and print what they saw."""

import math
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import datetime
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest

from bench.report import table
from nearkin.maintenance.backup import back_up
from nearkin.maintenance.opening import existing_store
from tests.faults.crashes import OPERATIONS, Crashes
from tests.faults.killing import (
    BUSY,
    EXCUSED,
    Killer,
    LaunchedKiller,
    LaunchedServer,
    check_after,
    job_processes,
    worker_of,
)
from tests.faults.launcher import Launcher
from tests.faults.ledger import Load
from tests.faults.visitors import Reader, Tenant
from tests.jobs.watching import read_job
from tests.replicas.troubles import run_with_troubles
from tests.store.machine import explore
from tests.support.postgres import Cluster
from tests.support.server import Server, ok, wait_until

KILLS = int(os.environ.get("SOAK_KILLS", 1000))  # on the two databases together
MINUTES = 10
# The stores that are killed side by side, since each mostly waits, and their shares of the kills.
# The first is a plain `nearkin serve`, and a launcher starts the others' processes.
SHARES = 0.1, 0.45, 0.45
_PACE = {"pause": 0.2, "job_pause": 0.5, "import_weight": 0.25}
TARGETS = "server", "all", "worker", "job"


@pytest.fixture(params=["sqlite", "postgres"])
def new_store(request, tmp_path_factory):
    """Gives a data folder, and the URL of its database."""
    with Cluster(on_disk=True) if request.param == "postgres" else nullcontext() as cluster:
        yield lambda: (tmp_path_factory.mktemp("soak") / "data", cluster and cluster.new_database())


@pytest.fixture
def serve(new_store):
    return lambda: Server(*new_store())


@pytest.fixture(scope="module")
def tallies():
    """Each run's, by its column in docs/benchmarks/soak.md. Prints that table at the end."""
    yield (columns := {})
    rows = {
        "`kill -9` of a job, a worker, a server or all of them": [
            [f"kills of {target}" for target in (*TARGETS, "api")]
        ],
        "Of Postgres, and of the object store": [["kills of postgres"], ["kills of s3"]],
        "Writes acknowledged": [["writes acknowledged"]],
        "Writes that got no answer, found whole and found absent": [
            [f"writes in doubt, found {state}"] for state in ("whole", "absent")
        ],
        "Comparisons with the ledger, all of which matched": [["comparisons"]],
        "Jobs that were killed three times, and failed": [
            [f"{kind} jobs failed" for kind in ("train", "compact", "import")]
        ],
    }

    def cell(tally, figures):
        return " and ".join(f"{sum(tally[name] for name in names):,}" for names in figures)

    cells = [[row, *(cell(tally, rows[row]) for tally in columns.values())] for row in rows]
    print("", table(["Kills", *columns], cells), sep="\n\n")


def report(figures):
    print("", *(f"    {name}: {value}" for name, value in sorted(figures.items())), sep="\n")


def endure_kills(server, new_killer, vectors, kills, seed, has_failed):
    """Returns the killer, once the store has been checked."""
    targets = random.Random(seed).choices(TARGETS, k=kills)
    try:
        with server:
            load = Load([server], vectors, EXCUSED, **_PACE, seed=seed)
            with load.running():
                killer = new_killer(server, load, seed)
                for number, target in enumerate(takewhile(lambda _: not has_failed, targets)):
                    if number % 16 == 15:  # or a slow machine might never see a job through
                        load.wait_for("train jobs succeeded")
                    killer.strike(target)
            check_after(server)
    except BaseException:
        has_failed.append(server)
        raise
    return killer


def test_kills(new_store, embeddings, tallies):
    began, has_failed = time.monotonic(), []
    with Launcher() as launcher, ThreadPoolExecutor(len(SHARES)) as pool:
        stores = [(Server(*new_store(), **BUSY), Killer)]
        stores += [
            (LaunchedServer(launcher, *new_store(), **BUSY), LaunchedKiller) for _ in SHARES[1:]
        ]
        runs = [
            pool.submit(endure_kills, *store, embeddings.rows, kills, seed, has_failed)
            for seed, store in enumerate(stores)
            for kills in [math.ceil(SHARES[seed] * KILLS / 2)]
        ]
        killers = [run.result() for run in runs]
    tally = sum((killer.load.tally for killer in killers), Counter())
    tallies["Postgres" if killers[0].server.settings().database_url else "SQLite"] = tally
    slowest = round(max(killer.slowest_exit for killer in killers), 2)
    seconds = round(time.monotonic() - began)
    report({**tally, "seconds": seconds, "seconds for the last orphan to end": slowest})
    assert tally["kills during a job"] >= KILLS / 2 / 4


def test_replicas(tmp_path, embeddings, tallies):
    troubles = random.Random(0).sample(["api", "worker"] * 12 + ["postgres", "s3"] * 3, 30)
    tallies["Replicas"] = run_with_troubles(tmp_path, embeddings.rows, troubles)
    report(tallies["Replicas"])


def test_jobs_resume(serve, embeddings):
    """With the default lease, from the kill of every process to the job's next start."""
    with serve() as server:
        index, waits = server.create(384), []
        index.add_samples(embeddings.rows[:2000])
        for _ in range(3):
            job = ok(index.post("train", {}), 202)
            wait_until(lambda: job_processes(server))
            first, killed_at = read_job(server, job), time.time()
            Killer(server, None).kill_all()
            assert (first["state"], server.finish(job)["state"]) == ("running", "succeeded")
            started_at = datetime.fromisoformat(read_job(server, job)["started_at"])
            waits.append(round(started_at.timestamp() - killed_at, 1))
    report({"seconds until the job ran again": waits})
    assert max(waits) < 15


def usage(pid):
    """Private memory in MiB, and open files. A mapped file holds a descriptor too."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1024, len(list(Path(f"/proc/{pid}/fd").iterdir()))


def test_mixed_load(serve, embeddings, tmp_path_factory):
    with serve() as server:
        load = Load([server], embeddings.rows, pause=0.3, job_pause=10, import_weight=0.05)
        load.clients += [Reader(load, 4), Reader(load, 5), Tenant(load, 6)]
        pids = {"server": server.process.pid, "worker": worker_of(server)[0]}
        minutes = []
        with load.running():
            for _ in range(MINUTES):
                samples = [
                    load.keep_up_for(2) or list(map(usage, pids.values())) for _ in range(30)
                ]
                minutes.append(np.median(samples, axis=0))
                with existing_store(server.settings()) as store:
                    assert back_up(store, tmp_path_factory.mktemp("backup")).is_sound
        check_after(server)
    figures = dict(load.tally)
    for name, (memory, files) in zip(pids, np.transpose(minutes, (1, 2, 0)), strict=True):
        figures[f"{name}, MiB by the minute"] = memory.round(1).tolist()
        figures[f"{name}, open files by the minute"] = files.tolist()
    report(figures)
    # Pools and caches fill in the first minutes.
    growth = np.median(minutes[-3:], axis=0) - np.median(minutes[3:6], axis=0)
    assert (growth <= [3, 4]).all(), growth


@pytest.mark.parametrize("keep_vectors", ["float32", "float16", "none"])
def test_many_histories(local, vectors, keep_vectors):
    report({"steps": explore(local, vectors, keep_vectors, histories=40)["steps"]})


@pytest.mark.parametrize("operation", OPERATIONS)
def test_resuming_after_every_crash(local, vectors, operation):
    crashes = Crashes(local, vectors, operation)
    for wreck in crashes.wrecks:
        crashes.recover(wreck, resume=True)
    report({"steps": len(crashes.steps), "distinct wrecks": len(crashes.wrecks)})
