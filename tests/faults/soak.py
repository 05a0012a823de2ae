"""The long runs, which `make soak` names. They use the real disk, and print what they saw."""

import random
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from nearkin.maintenance.backup import back_up
from nearkin.maintenance.opening import existing_store
from tests.faults.crashes import OPERATIONS, Crashes
from tests.faults.killing import BUSY, EXCUSED, Killer, check_after, job_processes, worker_of
from tests.faults.ledger import Load
from tests.faults.visitors import Reader, Tenant
from tests.jobs.watching import read_job
from tests.replicas.troubles import run_with_troubles
from tests.store.machine import explore
from tests.support.postgres import Cluster
from tests.support.server import Server, ok, wait_until

KILLS = 100  # on each database
MINUTES = 10


@pytest.fixture(params=["sqlite", "postgres"])
def serve(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("soak") / "data"
    if request.param == "sqlite":
        yield lambda **settings: Server(folder, **settings)
        return
    with Cluster(on_disk=True) as cluster:
        yield lambda **settings: Server(folder, cluster.new_database(), **settings)


def report(figures):
    print("", *(f"    {name}: {value}" for name, value in sorted(figures.items())), sep="\n")


def test_kills(serve, embeddings):
    targets = random.Random(0).choices(["server", "all", "worker", "job"], k=KILLS)
    with serve(**BUSY) as server:
        with Load([server], embeddings.rows, EXCUSED, pause=0.1).running() as load:
            killer = Killer(server, load)
            for number, target in enumerate(targets):
                if number % 8 == 7:  # or a slow machine might never see a job through
                    load.wait_for("train jobs succeeded")
                killer.strike(target)
        check_after(server)
    report({**load.tally, "seconds for the last orphan to end": round(killer.slowest_exit, 2)})
    assert load.tally["kills during a job"] >= KILLS / 4


def test_replicas(tmp_path, embeddings):
    troubles = random.Random(0).sample(["api", "worker"] * 12 + ["postgres", "s3"] * 3, 30)
    report(run_with_troubles(tmp_path, embeddings.rows, troubles))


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
