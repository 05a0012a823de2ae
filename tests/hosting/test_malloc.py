import os
import platform
import subprocess
import sys

import pytest

from bench.servers import private_bytes
from nearkin.host import return_free_memory

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the calls are glibc's")

SIX_THREADS = """
import ctypes, threading
from nearkin.host import limit_malloc_arenas

limit_malloc_arenas(2)
together = threading.Barrier(6)
for _ in range(5):
    threading.Thread(target=lambda: (bytes(10**4), together.wait())).start()
together.wait()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.parametrize(("chosen", "arenas"), [({}, 2), ({"MALLOC_ARENA_MAX": "4"}, 4)])
def test_threads_share_a_few_arenas_unless_the_operator_has_chosen(chosen, arenas):
    others = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    command = [sys.executable, "-c", SIX_THREADS]
    ran = subprocess.run(command, env=others | chosen, capture_output=True, text=True, check=True)
    assert ran.stderr.count("Arena ") == arenas


def test_the_pages_between_live_blocks_go_back_to_the_system():
    blocks = [os.urandom(2**14) for _ in range(2**13)]
    blocks = blocks[::64]
    before = private_bytes(os.getpid())
    return_free_memory()
    assert before - private_bytes(os.getpid()) > 2**25
