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
from manifests import pod_of, resources, variables_of
from psycopg import sql

from tests.support.postgres import Cluster
from tests.support.s3 import ObjectStore
from tests.support.server import Server, free_port, ok
from tests.support.service_links import service_links

KEY = SECRETS["NEARKIN_API_KEY"]
# Takes the container's root, the volume, its mount point, and the command.
READ_ONLY_ROOT = """
mount --bind "$1" "$1" && mount -o remount,bind,ro "$1" && mount --bind "$2" "$1$3"
mount -t proc proc "$1/proc" && mount --rbind /dev "$1/dev" && mount -t tmpfs shm "$1/dev/shm"
root=$1 && shift 3 && exec chroot "$root" "$@"
"""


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


class Pod(Server):
    """A Deployment's container, with the user, privileges, root and variables that it would get.

    Only the port is the test's own.
    """

    def __init__(self, config, root, folder, found, deployment):
        super().__init__(folder / deployment, api_key=KEY)
        pod = pod_of(found, deployment)
        (self.spec,), users = pod["containers"], pod["securityContext"]
        os.chown(self.data_dir, 0, users["fsGroup"])  # as the kubelet prepares a volume
        self.data_dir.chmod(0o2775)
        (mount,) = self.spec["volumeMounts"]
        variables = dict(line.split("=", 1) for line in config["Env"]) | service_links("nearkin")
        variables |= variables_of(found, self.spec)
        self.enter = [
            *("unshare", "--mount", "sh", "-ec", READ_ONLY_ROOT, "-"),
            *(root, self.data_dir, mount["mountPath"], "setpriv", "--no-new-privs"),
            *(f"--reuid={users['runAsUser']}", f"--regid={users['runAsGroup']}"),
            *(f"--groups={users['fsGroup']}", "--bounding-set=-all", "--inh-caps=-all"),
            *("env", "-i", *(f"{name}={value}" for name, value in variables.items())),
        ]
        port = [f"--port={self.port}"] if "ports" in self.spec else []
        self.command = [*self.enter, *config["Entrypoint"], *self.spec["args"], *port]

    def start(self):
        super().start()
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            ok(self.http.get(self.spec[probe]["httpGet"]["path"], headers={"Authorization": ""}))
        return self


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


def test_runs_the_single_pod_under_its_restrictions(config, container, tmp_path):
    pod = Pod(config, container.root, tmp_path, resources("single"), "nearkin")
    assert "Read-only file system" in attempt([*pod.enter, "touch", "/tmp/file"]).stderr
    write_search_restart_read(pod)
    assert '"warning"' not in pod.log.read_text()
    assert not (pod.data_dir / "nearkin").stat().st_mode & 0o077


def test_runs_the_replicas_pods_under_their_restrictions(config, container, tmp_path):
    with Cluster() as cluster, ObjectStore() as s3:
        store = {
            "NEARKIN_DATABASE_URL": cluster.new_database(),
            "NEARKIN_STORAGE_URL": s3.new_url(),
        }
        found = resources("replicas", store=store | s3.variables)
        api = Pod(config, container.root, tmp_path, found, "nearkin-api")
        worker = Pod(config, container.root, tmp_path, found, "nearkin-worker")
        with worker.beside(*worker.command) as working:
            write_search_restart_read(api)
        assert working.returncode == 0
        assert s3.files(store["NEARKIN_STORAGE_URL"])


def test_the_health_check_takes_no_service_for_its_port(config, container):
    """The server would listen on 8000, which a network of its own makes safe to ask."""
    check = container.command(*config["Healthcheck"]["Test"][1:], **service_links("nearkin"))
    cut_off = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    assert "ConnectionRefusedError" in attempt([*cut_off, *check]).stderr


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
