import os
import subprocess
import sys

import pytest

from nearkin import _native
from nearkin.settings import Settings


@pytest.mark.parametrize("wanted", _native.simd_levels())
def test_the_variable_forces_a_level(simd, wanted, monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", wanted)
    Settings.from_environment().apply_simd()
    assert _native.simd_level() == wanted


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_a_level_that_the_cpu_lacks_is_refused(command, tmp_path):
    lacking = next(level for level in ("avx512", "neon") if level not in _native.simd_levels())
    ended = subprocess.run(
        [sys.executable, "-m", "nearkin", command, "--data-dir", tmp_path],
        env=os.environ | {"NEARKIN_SIMD": lacking, "NEARKIN_PORT": "0"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ended.returncode == 1
    assert f"NEARKIN_SIMD is '{lacking}'" in ended.stderr
    assert "portable" in ended.stderr
    assert "Traceback" not in ended.stderr
