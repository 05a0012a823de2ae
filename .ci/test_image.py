"""The image, run by buildah in a chroot, which shares this host's network. Needs root."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg
import pytest
from composition import SECRETS, services
from journey import write_search_restart_read
from psycopg import sql

from tests.support.postgres import Cluster
from tests.support.server import Server, free_port

KEY = SECRETS["NEARKIN_API_KEY"]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def attempt(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def stop_container(buildah):
    """Sends SIGTERM to the container's command, as an engine would; buildah would kill it."""
    process = Path(f"/proc/{buildah.pid}")
    while (process / "comm").read_text().strip() != "nearkin":
        (child,) = " ".join(path.read_text() for path in process.glob("task/*/children")).split()
        process = Path("/proc", child)
    os.kill(int(process.name), signal.SIGTERM)
    buildah.wait(60)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Builds the image in a store of its own, and gives its configuration."""
    folder = tmp_path_factory.mktemp("image")
    storage = folder / "storage.conf"
    storage.write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    )
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CONTAINERS_STORAGE_CONF", str(storage))
            subprocess.run([Path(__file__).with_name("build-image"), folder], check=True)
            image = json.loads(output("buildah", "inspect", "--type", "image", "nearkin"))
            yield image["Docker"]["config"]
    finally:
        shutil.rmtree(folder)  # some gigabytes, which pytest would keep


class Container:
    """A fresh container, with the image's own user and environment."""

    def __init__(self, config, volume):
        self.config, self.volume = config, volume
        self.name = output("buildah", "from", "--pull-never", "nearkin")
        self.root = Path(output("buildah", "mount", self.name))
        (self.mount_point,) = config["Volumes"]
        # Or buildah would mount a volume of its own there, in place of ours.
        output("buildah", "config", "--volume", f"{self.mount_point}-", self.name)
        if not volume.exists():  # as an engine does, with the owner that the image gives
            output("cp", "-a", f"{self.root}{self.mount_point}", volume)

    def command(self, *words, **variables):
        options = ["--isolation=chroot", f"--volume={self.volume}:{self.mount_point}"]
        options += [f"--env={name}={value}" for name, value in variables.items()]
        return ["buildah", "run", *options, self.name, "--", *words]

    def entrypoint(self, arguments=None, **variables):
        words = self.config["Entrypoint"] + (arguments or self.config["Cmd"])
        return self.command(*words, **variables)


class ContainerServer(Server):
    """Each start is in a new container, so that only the volume carries anything over."""

    def __init__(self, config, folder, arguments=None, **variables):
        super().__init__(folder / "server", api_key=variables["NEARKIN_API_KEY"])
        self.config, self.volume, self.arguments = config, folder / "volume", arguments
        self.variables = variables | {"NEARKIN_PORT": self.port}

    def start(self):
        self.container = Container(self.config, self.volume)
        self.command = self.container.entrypoint(self.arguments, **self.variables)
        return super().start()

    def stop(self):
        self.http.close()
        stop_container(self.process)


@pytest.fixture
def container(config, tmp_path):
    return Container(config, tmp_path / "volume")


def test_runs_as_a_user_who_cannot_change_the_program(container):
    assert int(output(*container.command("id", "-u"))) != 0
    assert not output(*container.command("find", "/opt/nearkin", "-writable"))


def test_has_no_compiler(container):
    assert (container.root / "opt/nearkin/bin/nearkin").is_file()
    names = ["cc", "c++", "gcc", "g++", "clang", "cc1", "cc1plus", "ld", "cmake", "ninja"]
    found = [
        path
        for path in container.root.rglob("*")
        if path.name in names and not path.is_dir() and "share" not in path.parts
    ]
    assert not found


def test_refuses_to_serve_without_a_key(container):
    refusal = attempt(container.entrypoint(NEARKIN_PORT=free_port()))
    assert refusal.returncode == 1
    assert "set NEARKIN_API_KEY" in refusal.stderr


def test_the_health_check_needs_no_key_and_follows_the_server(config, container, tmp_path):
    server = ContainerServer(config, tmp_path, NEARKIN_API_KEY=KEY)
    check = container.command(*config["Healthcheck"]["Test"][1:], NEARKIN_PORT=server.port)
    with server:
        assert attempt(check).returncode == 0
        assert server.http.get("/v1/indexes", headers={"Authorization": ""}).status_code == 401
    assert attempt(check).returncode == 1


def test_keeps_its_data_in_the_volume(config, tmp_path):
    write_search_restart_read(ContainerServer(config, tmp_path, NEARKIN_API_KEY=KEY))


def test_runs_the_compose_files_commands_on_postgres(config, container, tmp_path):
    """The commands and variables are the compose file's; only the database's address differs."""
    stack = services()
    with Cluster() as cluster:
        address = f"127.0.0.1:{cluster.port}"
        require_password(cluster, address, stack["postgres"]["environment"]["POSTGRES_PASSWORD"])
        api, worker = stack["api"], stack["worker"]
        for variables in (api["environment"], worker["environment"]):
            url = variables["NEARKIN_DATABASE_URL"]
            variables["NEARKIN_DATABASE_URL"] = url.replace("@postgres/", f"@{address}/")

        command = container.entrypoint(worker["command"], **worker["environment"])
        with subprocess.Popen(command) as working:
            try:
                server = ContainerServer(config, tmp_path, api["command"], **api["environment"])
                write_search_restart_read(server)
                stop_container(working)
            finally:
                working.terminate()
        assert working.returncode == 0
    assert not list(container.volume.glob("*.sqlite"))


def require_password(cluster, address, password):
    url = f"postgresql://nearkin@{address}/postgres"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE nearkin")
        connection.execute(sql.SQL("ALTER ROLE nearkin PASSWORD {}").format(password))
    (cluster.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
    cluster.kill()
    cluster.start()
    with pytest.raises(psycopg.OperationalError, match="no password supplied"):
        psycopg.connect(url)
