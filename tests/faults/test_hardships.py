"""A real server whose disk fills, whose files change, or whose worker stalls or starves."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import filelock
import pytest

from tests.faults.killing import check_after, job_processes, send_signal, worker_of
from tests.jobs.watching import answers, descendants, jobs_of, read_job, still_running
from tests.support.server import Server, b64, ok, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these rely on Linux")


@pytest.fixture(scope="module")
def rows(embeddings):
    return embeddings.rows[:, :24]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hardships") / "data", lease_seconds=1) as running:
        yield running


def trained_index(server, rows):
    index = server.create(24, auto_train=False)
    index.add(rows[:300])
    index.train(bits=4)
    index.settle()
    return index


def end_idle_runners(server):
    """They would wait a quarter of a minute for another job."""
    send_signal(runners := job_processes(server), signal.SIGKILL)
    # A helper reaps each, and tells the worker, which would hang if it were paused in between.
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in runners))
    helpers = [Path(f"/proc/{pid}/status") for pid in descendants(server.process.pid, [2])]
    wait_until(lambda: all("(sleeping)" in status.read_text() for status in helpers))
    wait_until(lambda: not job_processes(server))


def has_open(pid, path):
    with suppress(FileNotFoundError):  # it has just closed some file
        return any(link.samefile(path) for link in Path(f"/proc/{pid}/fd").iterdir())


def is_paused(pid):
    """Its threads run on for a while after the signal has been sent."""
    with suppress(FileNotFoundError, ProcessLookupError):  # one has just ended
        statuses = Path(f"/proc/{pid}/task").glob("*/status")
        return all("(stopped)" in status.read_text() for status in statuses)


def error_of(response):
    return response.is_error and response.json()["error"]


def test_a_disk_that_fills_and_is_freed(start_server, new_database, rows):
    """The data folder is a small file system that only the server can see."""
    mounting = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*mounting, "mount -t tmpfs tmpfs /mnt"], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    script = 'mount -t tmpfs -o size=8m tmpfs "$NEARKIN_DATA_DIR" && exec "$0" -m nearkin serve'
    server = start_server(
        new_database(),
        command=[*mounting, script, sys.executable],
        max_tail_bytes=2**18,
        write_wait_seconds=0.5,
    )
    index = trained_index(server, rows)
    filler = Path(f"/proc/{server.process.pid}/root{server.data_dir}/filler")

    def fill():
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while file.write(bytes(2**16)):
                pass

    def add(start):
        items = [{"id": row, "vector": b64(rows[row])} for row in range(start, start + 200)]
        return error_of(index.post("vectors", {"items": items}))

    def is_refused():
        """A 429 does not count: the log may fill before its flush has had the time to fail."""
        nonlocal stored
        fill()
        error = add(stored)
        stored += 0 if error else 200
        return error and error["code"] != "overloaded" and error

    stored = 300
    refusal = wait_until(is_refused, what="a write to be refused")
    assert "disk is full" in refusal["message"], refusal
    fill()
    samples = index.post("samples", {"vectors": list(map(b64, rows[:5000]))})
    assert (samples.status_code, error_of(samples)["code"]) == (507, "disk_full")
    assert index.call("vectors/count") == {"count": stored}
    assert index.search(rows[stored - 1], k=1, exact=True)[0]["id"] == str(stored - 1)

    filler.unlink()
    wait_until(lambda: not add(stored), what="writes to be taken again")
    index.train(bits=4)
    found = answers(index, rows[: stored + 200], k=1, exact=True)
    assert [hits[0]["id"] for hits in found] == list(map(str, range(stored + 200)))
    assert index.describe()["count"] == stored + 200
    assert "Traceback" not in server.log.read_text()


def test_files_that_are_replaced_while_they_are_being_searched(shared, rows, tmp_path):
    before = set((shared.data_dir / "files").iterdir())
    index, query = trained_index(shared, rows), {"vector": b64(rows[7]), "rerank": 300, "k": 20}
    right = index.call("search", **query)
    paths = wait_until(
        lambda: len(new := {*(shared.data_dir / "files").iterdir()} - before) == 4 and new
    )
    vectors, codes = (next(p for p in paths if p.suffix == s) for s in (".vectors", ".codes"))
    other = trained_index(shared, rows)
    assert shared.run("backup", tmp_path / "backup").stdout.endswith(f"to {tmp_path}/backup.\n")

    def replace(path, data):
        """As an editor or rsync does, since the file itself is read-only."""
        assert not path.stat().st_mode & 0o222
        (new := path.with_suffix(".new")).write_bytes(data)
        new.chmod(0o400)
        new.rename(path)
        assert index.call("search", **query) == right
        assert other.search(rows[7], k=1)[0]["id"] == "7"

    replace(vectors, b"damage" + vectors.read_bytes()[6:])
    failed = shared.run("check")
    assert (failed.returncode, vectors.name in failed.stdout) == (1, True), failed
    replace(vectors, (tmp_path / "backup" / "files" / vectors.name).read_bytes())

    replace(codes, codes.read_bytes()[:100])
    assert f"{index.name}: 300 rows, repaired" in shared.run("check").stdout
    assert index.call("search", **query) == right
    check_after(shared)


def test_a_worker_that_is_paused_past_its_lease_publishes_nothing(shared, rows):
    index = shared.create(24, auto_train=False)
    index.add(rows[:2000])
    index.settle()
    end_idle_runners(shared)
    worker, helpers = worker_of(shared)[:1], descendants(shared.process.pid, generations=[2])
    send_signal(helpers, signal.SIGSTOP)  # the job is claimed, but its process cannot start yet
    try:
        job = ok(index.post("train", {"bits": 4}), 202)
        wait_until(lambda: read_job(shared, job)["state"] == "running")
        # The lock keeps the job from ending first, and both from being paused while they hold it.
        with filelock.FileLock(lock := shared.data_dir / "catalogue.sqlite.lock"):
            send_signal(helpers, signal.SIGCONT)
            training = wait_until(lambda: job_processes(shared))
            wait_until(lambda: has_open(training[0], lock), what="the worker to hand the job over")
            send_signal([*worker, *training], signal.SIGSTOP)
            wait_until(lambda: all(map(is_paused, [*worker, *training])), what="both to pause")
    finally:
        send_signal(helpers, signal.SIGCONT)
    try:
        with shared.beside(sys.executable, "-m", "nearkin", "worker"):
            ended = shared.finish(job)
            index.call("vectors/delete", ids=[5])
            settled = index.settle()
        send_signal(training, signal.SIGCONT)
        wait_until(lambda: not still_running(training), what="the old attempt to end")
    finally:
        send_signal([*worker, *training], signal.SIGCONT)
    assert (ended["state"], read_job(shared, job)) == ("succeeded", ended)
    assert (index.describe(), settled["count"]) == (settled, 1999)
    index.train(bits=2)
    check_after(shared)


def test_a_training_that_runs_out_of_memory_fails_and_nothing_else_does(shared, rows, embeddings):
    small, large = trained_index(shared, rows), shared.create(384)
    large.add_samples(embeddings.rows)
    # Jobs are forked from the largest of the worker's helpers, and inherit its limit.
    helper = max(descendants(shared.process.pid, generations=[2]), key=data_bytes)
    unlimited = resource.prlimit(helper, resource.RLIMIT_DATA)
    resource.prlimit(helper, resource.RLIMIT_DATA, (data_bytes(helper) + 2**25, unlimited[1]))
    try:
        job = shared.finish(ok(large.post("train", {}), 202))
    finally:
        resource.prlimit(helper, resource.RLIMIT_DATA, unlimited)
    assert (job["state"], "memory" in job["error"].lower()) == ("failed", True), job
    assert (len(jobs_of(large)), large.settle()["model"]) == (1, None)
    assert small.search(rows[7], k=1)[0]["id"] == "7"

    end_idle_runners(shared)
    for path in list((shared.data_dir / "files").glob("*.samples")):
        path.unlink()
        os.mkfifo(path)  # so that the training lasts until it is cancelled
    job = ok(large.post("train", {}), 202)

    def is_first_to_go():
        with suppress(OSError):  # some other job has just ended
            paths = [Path(f"/proc/{pid}/oom_score_adj") for pid in job_processes(shared)]
            return [path.read_text() for path in paths] == ["1000\n"]

    wait_until(is_first_to_go, what="the training to be offered to the kernel's OOM killer")
    ok(shared.http.post(f"/v1/jobs/{job['id']}/cancel"))
    large.drop()


def data_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[5]) * resource.getpagesize()
