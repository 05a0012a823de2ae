"""A worker and its servers may run on different processors."""

import sys

import numpy as np
import pytest

from nearkin import _native
from tests.support.server import ok

BITS = {"avx512": 8, "portable": 8, "avx2": 4, "neon": 4}
NARROW = [level for level in _native.simd_levels() if BITS[level] == 4]


@pytest.mark.skipif(not NARROW, reason="every instruction set of this CPU has the same default")
@pytest.mark.parametrize("is_server_narrow", [True, False])
def test_the_default_code_width_suits_the_server(start_server, is_server_narrow):
    serving, working = (NARROW[0], "portable") if is_server_narrow else ("portable", NARROW[0])
    server = start_server(background_worker=False, simd=serving)
    index, options = server.create(32), {"quantizer": "pq", "code_bytes": 4}
    index.add(np.random.default_rng(0).standard_normal((400, 32), np.float32))
    with server.beside("env", f"NEARKIN_SIMD={working}", sys.executable, "-m", "nearkin", "worker"):
        index.train(**options)
        compared = server.finish(ok(index.post("compare", {"candidates": [options]}), 202))
    assert index.describe()["model"]["bits"] == BITS[serving]
    assert compared["result"]["candidates"][0]["options"]["bits"] == BITS[serving]
