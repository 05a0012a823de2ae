"""More indexes, with more files, than a server may have descriptors."""

import sys
from pathlib import Path

from tests.jobs.watching import descendants
from tests.support.server import ok, wait_until

INDEXES, OPEN = 600, 550


def test_under_a_hard_limit_of_1024_files(start_server, rows):
    command = ["prlimit", "--nofile=1024:1024", sys.executable, "-m", "nearkin", "serve"]
    server = start_server(command=command, max_open_indexes=OPEN)
    indexes, runners = [server.create(4, f"tenant-{number}") for number in range(INDEXES)], set()
    for number, index in enumerate(indexes):
        index.add(rows[number : number + 101, :4])

    def have_settled():
        runners.update(descendants(server.process.pid, generations=[3]))
        listed = ok(server.http.get("/v1/indexes"))["indexes"]
        return not any(index["pending_jobs"] for index in listed) and listed

    assert [index["segments"] for index in wait_until(have_settled, 600, pause=0.5)] == [
        1
    ] * INDEXES
    assert len(runners) <= 3, "small jobs share a process"
    for number, index in enumerate(indexes):
        assert index.search(rows[number + 100, :4], k=1)[0]["id"] == "100"
    process = Path(f"/proc/{server.process.pid}")
    assert len(list((process / "fd").iterdir())) < 100

    def maps_only_the_open():
        return OPEN < (process / "maps").read_text().count(f"{server.data_dir}/files/") <= 2 * OPEN

    # A round of housekeeping holds on to the indexes that were open when it began.
    wait_until(maps_only_the_open, 30, "closed indexes to be unmapped")
    assert "Traceback" not in server.log.read_text()
