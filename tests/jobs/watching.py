"""Looks at jobs, answers and processes from outside a server."""

import os
from contextlib import suppress
from pathlib import Path

from tests.support.embeddings import exact_neighbours
from tests.support.server import ok, wait_until


def jobs_of(index, **which):
    return ok(index.server.http.get("/v1/jobs", params={"index": index.name, **which}))["jobs"]


def read_job(server, job):
    return ok(server.http.get(f"/v1/jobs/{job['id']}"))


def answers(index, queries, **options):
    return [result["hits"] for result in index.search_many(queries, **options)]


def indexed_recall(index, rows, queries, metric="cosine", **options):
    """Recall at 10, once sure that every answer came from the index."""
    for result in index.search_many(queries, explain=True, **options):
        assert result["explain"]["plan"] == "index"
        assert result["explain"]["rows_scored_exactly"] == 0
    return index.recall(queries, exact_neighbours(rows, queries, metric), **options)


def _parent_if_running(pid):
    with suppress(OSError):
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return None if state == b"Z" else int(parent)


def _processes():
    """Each running process's parent, by its id."""
    pids = sorted(int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return {pid: parent for pid in pids if (parent := _parent_if_running(pid))}


def descendants(pid, generations=range(1, 9)):
    """Oldest generation first. The process's own children are the first."""
    processes, parents, found = _processes(), [pid], []
    for generation in range(1, max(generations) + 1):
        parents = [child for child, parent in processes.items() if parent in parents]
        found += parents * (generation in generations)
    return found


def still_running(pids):
    return set(filter(_parent_if_running, pids))


def held_training(index, **options):
    """Starts a training whose first attempt never ends, and waits until it is running.

    The job reads the index's one upload of samples, which a named pipe stands in for meanwhile.
    Returns the job, and the function that puts the samples back for the next attempt.
    """
    (path,) = (index.server.data_dir / "files").glob("*.samples")
    kept = path.rename(path.with_suffix(".kept"))
    os.mkfifo(path)
    job = ok(index.post("train", options), 202)
    wait_until(lambda: read_job(index.server, job)["state"] == "running", what="the job to start")
    return job, lambda: kept.replace(path)
