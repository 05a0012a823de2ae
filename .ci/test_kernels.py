"""The native code under the sanitizers, and the Arm kernels under an emulator."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
KERNELS = ROOT / "service" / "native" / "kernels"
SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all -g1"


def output(*command, **options):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout.strip()


def test_neon_agrees_with_the_portable_kernels(tmp_path):
    program = tmp_path / "compare_kernels"
    sources = [KERNELS / f"{name}.cpp" for name in ("dispatch", "portable", "neon")]
    flags = ["-std=c++20", "-O3", "-Wall", "-Wextra", "-Werror", "-static", f"-I{KERNELS.parent}"]
    compiler = "aarch64-linux-gnu-g++"
    output(compiler, *flags, "tests/native/compare_kernels.cpp", *sources, "-o", program)
    assert "neon agrees" in output("qemu-aarch64", program, "neon")


def test_the_kernel_tests_pass_under_the_sanitizers(tmp_path):
    site, pins = tmp_path / "site", str(ROOT / "requirements" / "build.txt")
    output(
        *(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, "."),
        f"--config-settings=build-dir={tmp_path / 'build'}",
        env=os.environ | {"CXXFLAGS": SANITIZE, "PIP_CONSTRAINT": pins, "CXX": "g++"},
    )
    runtimes = (output("g++", f"-print-file-name={name}.so") for name in ("libasan", "libstdc++"))
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # the interpreter's own would drown any of ours
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")]),
    }
    python = sys.executable, "-S"  # without the editable install's import hook
    locate = "from nearkin import _native; print(_native.__file__)"
    module = Path(output(*python, "-c", locate, env=environment))
    assert module.is_relative_to(site)
    assert b"__asan_report" in module.read_bytes()
    assert b"__ubsan_handle" in module.read_bytes()

    tests = sorted(ROOT.glob("tests/engine/test_kernel*.py"))
    assert " passed" in output(
        *python, "-m", "pytest", "-q", "--capture=sys", *tests, env=environment
    )
