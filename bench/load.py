"""HTTP load from wrk, which leaves nearly all of the processor to the server."""

import json
import re
import secrets
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.quick import sized

# Stands in a body for a text of the same length, which no other request has.
SERIAL = "SERIALSERIALSERIALSE"
_SCRIPT = """
local requests, serials, turn, sent, run = {}, {}, 0, 0, nil
function init(arguments)
  run, wrk.headers["Content-Type"] = arguments[3], "application/json"
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
    serials[#requests] = requests[#requests]:find(arguments[2], 1, true) or false
  end
end
function request()
  turn = turn % #requests + 1
  local text, at = requests[turn], serials[turn]
  if not at then return text end
  sent = sent + 1
  return text:sub(1, at - 1) .. string.format("%s%010d", run, sent) .. text:sub(at + 20)
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("RESULT %f %f %d\\n", summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Load(NamedTuple):
    per_second: float
    p99_milliseconds: float


def apply_load(
    url: str, bodies: Sequence[Any], seconds: int, connections: int = 8, key: str = ""
) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        script, lines = Path(folder) / "load.lua", Path(folder) / "bodies"
        script.write_text(_SCRIPT)
        lines.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        options = ["-t1", f"-c{connections}"]
        options += ["--header", f"Authorization: Bearer {key}"] if key else []
        options += ["--timeout", "30s", "-s", str(script), url, "--", str(lines)]
        # A quick run's one second may pass with no answer, on a machine that is busy.
        for duration in sized([seconds], quick=[1, 4, 16]):
            if (load := _run_wrk(f"-d{duration}s", *options)).per_second:
                return load
    raise TimeoutError(f"{url} answered no request in {duration} s")


def _run_wrk(*options: str) -> Load:
    command = ["wrk", *options, SERIAL, secrets.token_hex(5)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    per_second, p99, errors = map(float, re.findall(r"RESULT (.*)", output)[0].split())
    assert not errors, output
    return Load(per_second, p99)
