"""Clean environments, which uv makes in a second or two."""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(command, cwd=ROOT, check=True, **options)


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", "--system-certs", *arguments, **options)


def install(programs, *requirements):
    uv("pip", "install", "--python", programs / "python", *requirements)


def new_environment(folder, *requirements, python=sys.executable):
    """Gives the folder of its programs."""
    uv("venv", "--python", python, folder)
    install(folder / "bin", *requirements)
    return folder / "bin"


def fresh_build_folder():
    """It lies as deep in the checkout as the usual one, so that ccache sees the same paths."""
    (ROOT / "build").mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(dir=ROOT / "build")
