import os
import subprocess
import sys
from pathlib import Path


def run_quickly(cache, *arguments):
    """Runs `python -m bench` on tiny data, and returns what it printed."""
    environment = os.environ | {"BENCH_QUICK": "1", "BENCH_SETS": str(cache)}
    command, root = [sys.executable, "-m", "bench", *arguments], Path(__file__).parents[2]
    ended = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout
