"""Jobs that fail, and processes that die."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from tests.jobs.watching import (
    answers,
    descendants,
    held_training,
    jobs_of,
    read_job,
    still_running,
)
from tests.support.damage import writable
from tests.support.server import wait_until


def files_of(server):
    return sorted(path.suffix for path in (server.data_dir / "files").iterdir())


def test_a_server_killed_during_training_and_again_after_it(
    start_server, new_database, rows, queries
):
    url = new_database()
    server = start_server(url)
    index = server.create(24, auto_train=False)
    index.add_samples(rows[-600:])
    index.add(rows[:1000])
    job, restore_samples = held_training(index, bits=4)
    for _ in range(5):
        index.call("vectors/delete", ids=[7])
        index.add(rows[1000:1001], [7])
    exact = answers(index, queries[:20], exact=True)

    started = wait_until(lambda: len(found := descendants(server.process.pid)) > 1 and found)
    server.kill()
    wait_until(lambda: not still_running(started), 60, "the server's children to end")
    restore_samples()
    server = index.server = start_server(url)
    assert answers(index, queries[:20], exact=True) == exact
    assert server.finish(job)["state"] == "succeeded"
    described, estimates = index.settle(), answers(index, queries[:20], rerank=0)
    assert (described["count"], described["unindexed"]) == (1000, 0)
    assert answers(index, queries[:20], exact=True) == exact

    server.kill()
    server = index.server = start_server(url)
    assert answers(index, queries[:20], rerank=0) == estimates
    assert index.settle()["model"] == described["model"]
    assert [found["id"] for found in jobs_of(index, kind="train")] == [job["id"]]
    wanted = [".codes", ".model", ".rows", ".samples", ".vectors"]
    wait_until(lambda: files_of(server) == wanted, what="stray files to be swept")


def test_a_killed_worker_takes_its_job_along_and_is_replaced(start_server, rows):
    server = start_server(lease_seconds=2)
    index = server.create(24, auto_train=False)
    index.add_samples(rows[:600])
    job, restore_samples = held_training(index, bits=4)
    # The worker, the two helpers that multiprocessing starts, and the job.
    started = wait_until(lambda: len(found := descendants(server.process.pid)) >= 4 and found)

    os.kill(started[0], signal.SIGKILL)
    restore_samples()
    wait_until(lambda: not still_running(started), 60, "the worker's children to end")
    assert server.finish(job)["state"] == "succeeded"


def test_a_job_whose_process_keeps_being_killed_fails_and_says_why(start_server, rows):
    server = start_server()
    index = server.create(24, auto_train=False)
    index.add_samples(rows[:600])
    job, _ = held_training(index)

    def kill_until_it_ends():
        for runner in descendants(server.process.pid, generations=[3]):
            # The worker marks it once it has started. One that died sooner would be started again,
            # without the fork server, and so out of this loop's sight.
            with suppress(FileNotFoundError, ProcessLookupError):
                if Path(f"/proc/{runner}/oom_score_adj").read_text() == "1000\n":
                    os.kill(runner, signal.SIGKILL)
        return (now := read_job(server, job))["finished_at"] and now

    ended = wait_until(kill_until_it_ends)
    assert ended["state"] == "failed"
    assert "was killed" in ended["error"]


def test_upkeep_that_always_fails_is_not_tried_again_at_once(start_server, rows):
    server = start_server()
    broken, sound = server.create(24), server.create(24)
    broken.add(rows[:300])
    broken.settle()
    (path,) = (server.data_dir / "files").glob("*.vectors")
    with writable(path).open("r+b") as file:
        file.write(b"damage")
    broken.call("vectors/delete", ids=list(range(100, 300)))
    wait_until(lambda: broken.describe()["last_error"])

    sound.add(rows[:300])
    sound.train(bits=2)
    assert sound.search(rows[5], k=1)[0]["id"] == "5"
    assert broken.post("search", {"vector": rows[5].tolist()}).json()["error"]["code"] == "damaged"
    (job,) = jobs_of(broken, kind="compact")
    assert job["state"] == "failed"
    assert f"{path.name} is damaged" in job["error"]
