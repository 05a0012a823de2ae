"""The main job at both ends of what pyproject.toml allows. Every other test has the locked ones."""

import os
import tomllib

from environments import ROOT, fresh_build_folder, install, new_environment, run, uv
from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LOCKED = {
    line.partition("==")[0]: line
    for line in (ROOT / "requirements/dev.txt").read_text().splitlines()
}
# Only pandas moves, since users bring their own and it has to fit numpy.
TEST_TOOLS = "pandas", *map(LOCKED.get, ["hypothesis", "pytest", "pytest-asyncio", "pytest-xdist"])
# Creating, writing, importing each format, training, searching and exporting: over HTTP, by the
# three clients and on the command line.
MAIN_JOB = (
    "tests/api/test_openapi.py",
    "tests/api/test_rows.py",
    "tests/cli/test_commands.py::test_a_file_goes_in_is_trained_on_searched_and_comes_out",
    "tests/client/test_rows.py",
    "tests/client/test_text.py",
    "tests/files/test_column_types.py",
    "tests/files/test_json.py",
    "tests/files/test_matrices.py",
    "tests/files/test_over_http.py::test_a_file_becomes_searchable_rows",
    "tests/files/test_parquet.py",
    "tests/files/test_writing.py",
    "tests/hosting/test_without_linux.py",
    "tests/jobs/test_processes.py",
)


def install_nearkin(programs):
    """Builds it with the tools that are there, and then adds the tests' without moving any."""
    with fresh_build_folder() as build:
        install(programs, "--no-deps", "--no-build-isolation", f"-Cbuild-dir={build}", ".")
    pins = programs.parent / "pins.txt"
    with pins.open("w") as file:
        uv("pip", "freeze", "--python", programs / "python", "--exclude", "nearkin", stdout=file)
    install(programs, "-c", pins, *TEST_TOOLS)
    return dict(line.split("==") for line in pins.read_text().split())


def run_tests(programs, *arguments):
    base = f"--basetemp={programs.parent / 'tests'}"
    run(programs / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", base, *arguments)


def test_the_lowest_versions_do_the_main_job(tmp_path):
    wanted = PROJECT["project"]["dependencies"] + PROJECT["build-system"]["requires"]
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:", *wanted]
    programs = new_environment(tmp_path / "lowest", *lowest, "cmake>=4", "ninja>=1.13")
    versions = install_nearkin(programs)
    for requirement in map(Requirement, wanted):
        (bound,) = (Version(s.version) for s in requirement.specifier if s.operator == ">=")
        found = Version(versions[requirement.name])
        assert found.release[: len(bound.release)] == bound.release, f"{requirement} got {found}"
    run_tests(programs, *MAIN_JOB)


def test_the_newest_python_and_versions_do_the_main_job(tmp_path):
    newest = ["-r", "pyproject.toml", "-r", "requirements/build.txt"]
    programs = new_environment(tmp_path / "newest", *newest, python=os.environ["NEWEST_PYTHON"])
    install_nearkin(programs)
    run_tests(programs, "-k", "not postgres", *MAIN_JOB)
