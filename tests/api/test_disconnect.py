"""Long reads stop when their client leaves."""

import json
import sys

from nearkin.cores import usable_cores
from tests.api import gated_server
from tests.api.helpers import log_lines
from tests.api.sockets import send
from tests.support.server import ok, wait_until


def test_no_chunk_starts_once_the_client_has_left(start_server, tmp_path):
    command = [sys.executable, gated_server.__file__, tmp_path, "serve"]
    server = start_server(command=command, background_worker=False)
    started, shut = tmp_path / "started", tmp_path / "shut"
    index, many = server.create(2, metric="l2"), [[1, 0]] * 50_000
    index.add([[0, n] for n in range(600)])

    def leave_during(route, body):
        started.write_bytes(b"")
        shut.touch()
        refused = len(log_lines(server, code="client_gone"))
        with send(server, "POST", f"{index.path}/{route}", json.dumps(body).encode()):
            wait_until(started.read_bytes)
        ok(server.http.get("/readyz"))  # by when the server has seen the connection close
        shut.unlink()
        wait_until(lambda: len(log_lines(server, code="client_gone", status=499)) > refused, 30)
        return len(started.read_bytes())

    assert leave_during("search/batch", {"vectors": many}) <= usable_cores()
    assert leave_during("recall", {"queries": many}) <= usable_cores()
    assert leave_during("recall", {}) <= usable_cores()
    assert index.call("recall")["recall"] == 1
    assert "Traceback" not in server.log.read_text()
