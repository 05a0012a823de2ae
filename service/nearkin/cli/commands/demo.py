"""`nearkin demo`: the real commands, on real data, against a server of its own."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from nearkin.cli.terminal import plain, show
from nearkin.client import Client, NearkinError, Unreachable

_DATA = Path(__file__).with_name("demo_data")
_STEPS = {
    "Load 8,000 dictionary definitions, embedded by all-MiniLM-L6-v2. The index trains itself.": (
        "import words words.parquet --text-field text"
    ),
    "Search by meaning, with phrases that the same model has embedded.": (
        "search words --queries phrases.parquet -k 3 --field text"
    ),
    "Search by words. With a vector as well, the two rankings are fused.": (
        "search words --id ocean.n --text tide -k 3 --field text"
    ),
    "Filter on any field. These are the verbs that are nearest to a noun.": (
        """search words --id ocean.n --filter '{"pos": "verb"}' -k 3 --field text --explain"""
    ),
    "Check the recall against exact search. The target is 0.95.": "recall words",
    "Ask for more, and it searches harder.": "recall words --target-recall 0.99",
}


def demo(
    context: typer.Context,
    stay: Annotated[
        bool | None,
        typer.Option(help="Keep serving afterwards, until Ctrl-C.", show_default="in a terminal"),
    ] = None,
) -> None:
    """Import, train, search and measure, on bundled data and a temporary server."""
    for name in [name for name in os.environ if name.startswith("NEARKIN_")]:
        del os.environ[name]  # so that no real server or database is touched
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    with TemporaryDirectory(prefix="nearkin-demo-") as folder, chdir(folder), _server() as url:
        for file in _DATA.glob("*.parquet"):
            shutil.copyfile(file, file.name)
        os.environ["NEARKIN_URL"] = url
        for caption, command in _STEPS.items():
            show(plain(f"# {caption}", "dim"), plain(f"$ nearkin {command}", "bold green"))
            nearkin = context.find_root().command
            if status := nearkin.main(shlex.split(command), "nearkin", standalone_mode=False):
                raise typer.Exit(status)
            show("")
        show("For your own data: `nearkin serve`, then `nearkin import INDEX FILE`.")
        if sys.stdout.isatty() if stay is None else stay:
            with suppress(KeyboardInterrupt):
                show(plain(f"The console is at {url} until you press Ctrl-C.", "bold"))
                while True:  # `signal.pause` would miss one that came just before it
                    time.sleep(1)


@contextmanager
def _server() -> Iterator[str]:
    """Serves from the current folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-P", "-m", "nearkin", "serve", "--port", str(port)]
    log = Path("server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as server,
        Client(f"http://127.0.0.1:{port}", retries=0) as client,
    ):
        try:
            while not _is_up(client):
                if server.poll() is not None:
                    raise NearkinError(f"the server did not start: {log.read_text()[-1000:]}")
                time.sleep(0.1)
            yield client.url
        finally:
            server.terminate()


def _is_up(client: Client) -> bool:
    with suppress(Unreachable):
        client.indexes(limit=1)
        return True
    return False
