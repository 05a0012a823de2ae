"""What an installation gives, and what the source archive holds."""

import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from environments import ROOT, fresh_build_folder, new_environment, run
from journey import write_search_restart_read

from tests.support.server import Server


def tracked(*paths):
    return set(run("git", "ls-files", *paths, capture_output=True, text=True).stdout.splitlines())


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Both are built from the checkout, where the tests have left caches that must stay out."""
    folder = tmp_path_factory.mktemp("dist")
    tools = new_environment(folder / "tools", "-r", "requirements/build.txt")
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
    with fresh_build_folder() as build:
        options = ["--sdist", "--wheel", "--no-isolation", f"-Cbuild-dir={build}"]
        run(tools / "python", "-m", "build", *options, "--outdir", folder, env=environment)
    return folder


def test_the_source_archive_holds_all_that_builds_and_nothing_untracked(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert names >= tracked("README.md", "pyproject.toml", "alembic", "service")
    assert names - tracked() == {"PKG-INFO"}


def test_the_wheel_holds_the_package_the_migrations_and_the_engine_alone(dist):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = {name.removeprefix("service/") for name in tracked("service/nearkin")}
    sources |= {name.replace("alembic", "nearkin/migrations", 1) for name in tracked("alembic")}
    assert names >= sources
    (engine,) = names - sources
    assert Path(engine).match("nearkin/_native.*.so")


@pytest.fixture(scope="module")
def installed(dist, tmp_path_factory):
    """The programs of a clean environment that has the wheel, and no extra."""
    folder, wheel = tmp_path_factory.mktemp("clean"), next(dist.glob("*.whl"))
    return new_environment(folder, "-c", "requirements/runtime.txt", wheel)


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_wheel_does_the_main_job(installed, tmp_path):
    write_search_restart_read(Server(tmp_path / "data", command=[installed / "nearkin", "serve"]))


def test_an_install_from_a_git_url_does_the_main_job(tmp_path):
    """With pip, as the manual has it. ccache is told where pip clones to."""
    programs, url = tmp_path / "clean" / "bin", f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", programs.parent)
    environment = os.environ | {"CCACHE_BASEDIR": tempfile.gettempdir()}
    run(programs / "pip", "install", "-q", "-c", "requirements/runtime.txt", url, env=environment)
    write_search_restart_read(Server(tmp_path / "data", command=[programs / "nearkin", "serve"]))


def test_the_wheels_demo_needs_no_network(installed):
    cut_off = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$0" demo']
    shown = subprocess.check_output([*cut_off, installed / "nearkin"], text=True)
    assert "moonlight.n" in shown
    assert shown.count("Recall@10 is ") == 2


def test_the_example_finds_paragraphs_by_their_meaning(dist, tmp_path):
    """No question has a word in common with its answer."""
    answers = {
        "baking bread": "Knead the dough, let it rise overnight, then give it an hour in the oven.",
        "my bicycle has a puncture": "Lever the tyre off the rim, then patch the inner tube.",
        "when to water houseplants": "Ferns like damp soil, but cacti should dry out first.",
    }
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "home.md").write_text("\n\n".join(answers.values()))
    wheel = f"{next(dist.glob('*.whl'))}[example]"
    programs = new_environment(tmp_path / "clean", "-c", "requirements/example.txt", wheel)

    with Server(tmp_path / "data", command=[programs / "nearkin", "serve"]) as server:

        def example(*arguments):
            command = [programs / "python", ROOT / "examples" / "semantic_search.py", *arguments]
            return subprocess.check_output(command, env=server.environment, text=True)

        assert example("add", "notes") == "3 paragraphs\n"
        for question, answer in answers.items():
            assert example("ask", question).splitlines()[1] == answer
        (tmp_path / "notes" / "home.md").write_text("Only this is left.")
        assert example("add", "notes") == "1 paragraphs\n"
